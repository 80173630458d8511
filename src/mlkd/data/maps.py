"""Small operations on batches of pictures and maps, all NCHW."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional


def resized(maps: Tensor, like: Tensor) -> Tensor:
    """Return the maps at the size of `like`."""
    size = like.shape[2], like.shape[3]
    if maps.shape[2:] == size:
        return maps
    if maps.shape[2] > size[0]:
        return functional.adaptive_avg_pool2d(maps, size)
    return functional.interpolate(maps, size, mode="bilinear")


def reduced(maps: Tensor, factor: int) -> Tensor:
    """Return the means of squares this wide. On a CPU, adding slices is several times as fast as pooling."""
    rows = reduce(torch.add, maps.unflatten(2, (-1, factor)).unbind(3))
    return reduce(torch.add, rows.unflatten(3, (-1, factor)).unbind(4)) / factor**2


def blurred(maps: Tensor) -> Tensor:
    return functional.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)


def coordinates(like: Tensor, low: float = 0, high: float = 1) -> tuple[Tensor, Tensor]:
    """Return how far down each row lies, and how far across each column."""
    down, across = (torch.linspace(low, high, side, device=like.device) for side in like.shape[2:])
    return down.view(1, 1, -1, 1), across.view(1, 1, 1, -1)


def level(photo: Tensor) -> Tensor:
    """Return each photo's mean value."""
    return photo.mean((1, 2, 3), keepdim=True)


def weighted_mean(maps: Tensor, weight: Tensor) -> Tensor:
    return (maps * weight).mean((2, 3), keepdim=True) / (weight.mean((2, 3), keepdim=True) + 1e-9)


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    """Return 0 up to `start` and 1 from `end`."""
    return ((values - start) / (end - start)).clamp(0, 1)


def powered(photo: Tensor, exponent: Tensor) -> Tensor:
    return photo.clamp(min=1e-6).log_().mul_(exponent).exp_()  # on a CPU, several times as fast as pow


def stretched(maps: Tensor) -> Tensor:
    """Return each map scaled to run from 0 to 1."""
    low, high = maps.amin((2, 3), keepdim=True), maps.amax((2, 3), keepdim=True)
    return (maps - low) / (high - low + 1e-6)
