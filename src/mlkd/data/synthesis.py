"""From clear photos to what the network is taught with: weather, then a camera, then whatever is in front of it."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import torch
from torch import Tensor

from mlkd.data.camera import Camera, Shot, choose_shot, recorded, regraded
from mlkd.data.depth import Depth
from mlkd.data.distractions import Distractions, draw_distractions
from mlkd.data.draws import Draws
from mlkd.data.haze import Haze, HazyScene, add_haze
from mlkd.data.maps import level, resized
from mlkd.data.relight import Relight, Tone, clear_day
from mlkd.data.weather import Weather


@dataclass(frozen=True, slots=True)
class Synthesis:
    weathers: tuple[Weather, ...] = (Weather(),)
    haze: Haze = Haze()
    camera: Camera = Camera()
    distractions: Distractions = Distractions()
    relight: Relight | None = None  # None for a network with one field


class Lesson(NamedTuple):
    """A batch's inputs and their right answers, NCHW in [0, 1]."""

    hazy: Tensor
    targets: tuple[Tensor, ...]  # at the camera's exposure, and then, if there are two, relit
    veil: Tensor | None = None  # 1 − t, where it is known
    covered: Tensor | None = None  # the opacity of distractions
    twins: int = 0  # the last this many are mirrored copies of the first


def _with_twins(batch: Tensor, count: int) -> Tensor:
    return torch.cat([batch, batch[:count].flip(3)])


def _twinned(scene: HazyScene, count: int, tint: float, draws: Draws) -> HazyScene:
    """Add mirrored copies of the first `count` images, under air of another colour."""
    scene = HazyScene(*(_with_twins(getattr(scene, field.name), count) for field in fields(scene)))
    if tint:
        airlight = scene.airlight[-count:]
        shift = (airlight * (1 + tint * draws.for_batch_of(count).normal(3))).clamp_(0, 1) - airlight
        airlight.add_(shift)
        for picture, veil in ((scene.hazy, scene.veil), (scene.target, scene.remaining_veil)):
            picture[-count:].add_(resized(veil[-count:] * resized(shift, veil), picture)).clamp_(0, 1)
    return scene


def _distract(lesson: Lesson, photos: Tensor, tone: Tone | None, count: int, draws: Draws) -> Lesson:
    """Lay a distraction over the last `count` images, in place."""
    picture, opacity = draw_distractions(photos[draws.order()[:count]], draws.for_batch_of(count))
    lesson.hazy[-count:].lerp_(picture, opacity)
    lesson.targets[0][-count:].lerp_(picture, opacity)
    if tone:
        lesson.targets[1][-count:].lerp_(Tone(tone.lift[-count:])(picture), opacity)
    covered = torch.zeros_like(lesson.hazy[:, :1])
    covered[-count:] = opacity
    return lesson._replace(covered=covered)


def synthesise(clear: Tensor, depth: Depth | None, synthesis: Synthesis, seed: int) -> Lesson:
    """Make a lesson of NCHW photos in [0, 1], on their device."""
    draws, camera, distractions = Draws.seeded(seed, clear), synthesis.camera, synthesis.distractions
    clear = regraded(clear.contiguous(), camera, draws)
    scene = add_haze(clear, depth, synthesis.weathers, synthesis.haze, draws)
    shot = choose_shot(scene.hazy, scene.target, camera, draws)
    if twins := round(distractions.twin_share * len(clear)):
        scene = _twinned(scene, twins, distractions.twin_tint, draws)
        shot = Shot(_with_twins(shot.brightness, twins), _with_twins(shot.cast, twins))

    factors = shot.brightness * shot.cast
    lesson, tone = Lesson(scene.hazy * factors, (scene.target * factors,), scene.veil, twins=twins), None
    if synthesis.relight:
        relit, tone = clear_day(scene, shot, synthesis.relight)
        lesson = lesson._replace(targets=(*lesson.targets, relit))
    # A twin's original stays uncovered, so that the two can be compared.
    if count := min(twins + round(distractions.share * len(clear)), len(clear)):
        lesson = _distract(lesson, clear, tone, count, draws)

    hazy = recorded(lesson.hazy, camera, draws.for_batch_of(len(lesson.hazy)))
    grain = hazy - lesson.hazy
    if not camera.keep_grain:  # a photo without haze is still its own target
        grain *= level(scene.veil) == 0
    return lesson._replace(hazy=hazy, targets=tuple(target.add_(grain).clamp_(0, 1) for target in lesson.targets))
