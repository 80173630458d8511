"""What a camera does to a scene: exposure, white balance, focus, sensor noise and JPEG."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from mlkd.data import jpeg
from mlkd.data.draws import Draws
from mlkd.data.lights import towards_blue
from mlkd.data.limits import Share, Within
from mlkd.data.maps import blurred, coordinates, level, resized

METERED_LEVEL = (0.75, 1.3)  # the hazy photo's mean over the clear one's
METERED_GAIN = (0.45, 1.05)
SCENE_COLOUR = 0.3  # the spread of the logarithm of each channel's gain
MOTTLE_SIDES = (4, 12, 36)  # in pixels
CAST_SHARE, VIGNETTE_SHARE = 0.4, 0.3  # of the automatic cameras


@dataclass(frozen=True, slots=True)
class Camera:
    regrade: Annotated[float, Within(0, 2.5)] = 0.0  # variation of the clear photo's exposure and colour
    soft_share: Share = 0.0  # of the photos slightly blurred, so that softness is not taken for haze
    coloured_share: Share = 0.0  # of the scenes given one strong colour, so that it is not taken for the haze's
    automatic_share: Share = 0.0  # of the photos whose camera meters the haze, and so exposes for less
    cast: Annotated[float, Within(0, 0.3)] = 0.0  # spread of those cameras' error in white balance
    vignette: Annotated[float, Within(0, 0.9)] = 0.0  # the most light that they lose in a corner
    noise: Share = 0.0
    mottle: Share = 0.0  # the strongest blotches of colour, as noise reduction and compression leave them
    jpeg_share: Share = 0.0
    jpeg_quality: Annotated[tuple[int, int], Within(1, 100)] = (70, 98)
    keep_grain: bool = False  # noise and JPEG's faults stay in the target, so that flat fog is best left at a gain of 1


@dataclass(frozen=True, slots=True)
class Shot:
    """The factors by which a camera's settings scale a scene."""

    brightness: Tensor  # a map
    cast: Tensor  # a colour


def regraded(photo: Tensor, camera: Camera, draws: Draws) -> Tensor:
    """Vary focus, exposure, white balance and saturation, so that a small set of photos is not learnt by heart."""
    if camera.soft_share:
        photo = torch.lerp(photo, blurred(photo), draws.uniform() * draws.chance(camera.soft_share))
    gain = (1 - camera.regrade * 0.4 * draws.uniform() ** 3) * (1 + camera.regrade * 0.025 * draws.normal(3))
    if camera.coloured_share:
        colour = torch.exp(SCENE_COLOUR * draws.normal(3) * draws.chance(camera.coloured_share))
        gain = gain * colour / colour.amax(1, keepdim=True)
    saturation = 1 + camera.regrade * draws.uniform(-0.3, 0.1)
    return torch.lerp(photo.mean(1, keepdim=True), photo, saturation).mul_(gain).clamp_(0, 1)


def choose_shot(hazy: Tensor, clear: Tensor, camera: Camera, draws: Draws) -> Shot:
    automatic = draws.chance(camera.automatic_share)
    gain = (draws.uniform(*METERED_LEVEL) * level(clear) / (level(hazy) + 1e-6)).clamp(*METERED_GAIN)
    down, across = coordinates(hazy, -1, 1)
    corners = draws.uniform(0, camera.vignette) * draws.chance(VIGNETTE_SHARE) * (down.square() + across.square()) / 2
    error = towards_blue(camera.cast * draws.normal().clamp(-2, 2), draws) + camera.cast / 6 * draws.normal(3)
    cast = torch.exp(error * (automatic & draws.chance(CAST_SHARE)))
    return Shot(torch.where(automatic, gain * (1 - corners), 1), cast / cast.amax(1, keepdim=True))


def _mottling(scene: Tensor, draws: Draws) -> Tensor:
    """Return blotches of several sizes, which change colour and not brightness."""
    height, width = scene.shape[2:]
    layers = [draws.normal(3, height // side + 2, width // side + 2) for side in MOTTLE_SIDES]
    blotches = torch.stack([resized(layer, layers[0]) for layer in layers]).sum(0)
    return resized(blotches - blotches.mean(1, keepdim=True), scene)


def recorded(scene: Tensor, camera: Camera, draws: Draws) -> Tensor:
    """Return the scene with noise, rounded to 8 bits, and for some images compressed."""
    grain = draws.normal(1, *scene.shape[2:]) * (camera.noise * draws.uniform() ** 2)
    if camera.mottle:
        grain = grain + _mottling(scene, draws) * (camera.mottle * draws.uniform())
    levels = (scene + grain).clamp_(0, 1).mul_(255).round_()
    if camera.jpeg_share:
        chosen = draws.some(camera.jpeg_share)
        levels[chosen] = jpeg.compressed(levels[chosen], draws.uniform(*camera.jpeg_quality).round()[chosen])
    return levels.div_(255)
