"""The training loss."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlkd.data.draws import constant
from mlkd.data.maps import blurred, level, reduced, resized
from mlkd.data.synthesis import Lesson
from mlkd.nn.network import MLKDNet, reconstruct
from mlkd.train.recipe import Loss

ERROR_FLOOR = 4e-4  # a mean squared error in [-1, 1]: 40 dB is good enough
DISTRACTION_WEIGHT = 0.4  # of an error on a distraction, against one on the scene
BAR_WEIGHT = 2.0  # of one that lifts black or dims white there


def _slopes(maps: Tensor) -> Tensor:
    return maps.diff(dim=2).abs().mean() + maps.diff(dim=3).abs().mean()


def _steps_within_cells(picture: Tensor) -> Tensor:
    """Return how brightness steps down and across within each 2×2 cell."""
    top_left, top_right, bottom_left, bottom_right = functional.pixel_unshuffle(picture.mean(1, keepdim=True), 2).split(
        1, 1
    )
    falling, rising = bottom_right - top_left, top_right - bottom_left
    return torch.cat([falling - rising, falling + rising], dim=1) / 2


def _as_enlarged(field: Tensor) -> Tensor:
    """Return each cell's mean after the field has been enlarged bilinearly."""
    taps = constant((1 / 8, 3 / 4, 1 / 8), field.device)
    kernel = torch.outer(taps, taps).expand(field.shape[1], 1, 3, 3)
    return functional.conv2d(functional.pad(field, (1, 1, 1, 1), mode="replicate"), kernel, groups=field.shape[1])


class _Picture(NamedTuple):
    """A picture in [-1, 1], in the form in which it is compared.

    For a guided field that is the means of its cells and the steps within them: a third of the work of all pixels.
    """

    values: Tensor
    steps: Tensor | None = None

    @classmethod
    def of(cls, picture: Tensor, *, by_cells: bool) -> "_Picture":
        return cls(reduced(picture, 2) * 2 - 1, _steps_within_cells(picture) * 2) if by_cells else cls(picture * 2 - 1)


def _weight(error: Tensor, target: Tensor, covered: Tensor) -> Tensor:
    # Results are clipped in use, so a black bar may as well be driven below black.
    on_bars = torch.where(error * target > 0, 0, BAR_WEIGHT)
    return 1 + covered * (torch.where(target.abs() > 0.98, on_bars, DISTRACTION_WEIGHT) - 1)


def _twin_difference(error: Tensor, covered: Tensor, twins: int) -> Tensor:
    """Twins share their target, apart from the distraction, so their errors differ as their results do."""
    difference = error[-twins:].flip(3) - error[:twins]
    return (difference.abs() * (1 - resized(covered[-twins:], error).flip(3))).mean()


def _rim_difference(error: Tensor, covered: Tensor, twins: int) -> Tensor:
    """Return how twins differ right beside the distraction, which is its halo."""
    difference, covered = error[-twins:].flip(3) - error[:twins], covered[-twins:].flip(3)
    nearness = resized(blurred(reduced(covered, 4)), covered)
    rim = nearness * (covered < 0.01)
    return (difference.abs() * rim).sum() / (3 * rim.sum() + 1)


class Objective(nn.Module):
    """A network with its loss, as one module that can be compiled and spread over processes."""

    def __init__(self, network: MLKDNet, weights: Loss, *, mixed_precision: bool) -> None:
        super().__init__()
        self.network, self.weights, self.mixed_precision = network, weights, mixed_precision

    def forward(self, lesson: Lesson) -> Tensor:
        architecture = self.network.architecture
        view = (lesson.hazy * 2 - 1).contiguous(memory_format=torch.channels_last)
        with torch.autocast(view.device.type, torch.bfloat16, enabled=self.mixed_precision):
            features = self.network.features(view)
        maps = self.network.read_out(view, features.float())  # bfloat16 has too few steps for a picture
        maps = (_as_enlarged(maps) if architecture.guided else maps).contiguous()

        hazy, *targets = (_Picture.of(each, by_cells=architecture.guided) for each in (lesson.hazy, *lesson.targets))
        covered = None if lesson.covered is None else resized(lesson.covered, hazy.values)
        as_shot, *rest = maps.split(4, dim=1)
        loss = self._field_loss(as_shot, hazy, targets[0], covered, lesson.twins)
        if architecture.relights:  # a real pair has one truth, for both fields
            loss = (loss + self._field_loss(rest[0], hazy, targets[-1], covered, lesson.twins)) / 2
        if architecture.measures and lesson.veil is not None:
            error = rest[-1] - resized(lesson.veil, maps)
            loss = loss + self.weights.veil * (error.abs().mean() + level(error).abs().mean())
        return loss

    def _field_loss(
        self, field: Tensor, hazy: _Picture, target: _Picture, covered: Tensor | None, twins: int
    ) -> Tensor:
        weights = self.weights
        error = reconstruct(hazy.values, field) - target.values
        if covered is not None:
            error = error * _weight(error.detach(), target.values, covered)
        halved = reduced(error, 2)
        loss = error.new_zeros(())
        if weights.l1:
            loss = loss + weights.l1 * error.abs().mean()
        if weights.log_error:  # as in mean PSNR, dense haze does not drown out the mild
            loss = loss + weights.log_error * torch.log1p(level(error.square()) / ERROR_FLOOR).mean()
        if weights.detail and hazy.steps is not None and target.steps is not None:
            # Only the gain can restore what is finer than the field, so this pins the gain down.
            missed = ((field[:, :1] + 1) * hazy.steps - target.steps).abs()
            loss = loss + weights.detail * 2 * (missed if covered is None else missed * (1 - covered)).mean()
        elif weights.detail:
            loss = loss + weights.detail * _slopes(halved)
        if weights.colour:  # a cast shows more than the same error in brightness
            loss = loss + weights.colour * (halved - halved.mean(1, keepdim=True)).abs().mean()
        if weights.cast:  # and one over the whole picture more than any other
            overall = halved.mean((2, 3))
            loss = loss + weights.cast * (overall - overall.mean(1, keepdim=True)).abs().mean()
        if weights.roughness:  # stripes and blotches
            loss = loss + weights.roughness * _slopes(field)
        if weights.black and covered is not None:  # a cell's mean hides that the box behind white letters turns grey
            black_lifted = torch.relu(-field[:, :1] - field[:, 1:])
            loss = loss + weights.black * (black_lifted * covered).mean()
        if weights.twins and twins and covered is not None:
            loss = loss + weights.twins * _twin_difference(halved, covered, twins)
        if weights.rim and twins and covered is not None:
            loss = loss + weights.rim * _rim_difference(error, covered, twins)
        return loss
