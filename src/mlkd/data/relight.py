"""The second target: a dehazed scene with the exposure, colour and crispness of a clear day.

Every change grows with the haze, so a clear photo stays as it is, however dim or tinted.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from mlkd.data.camera import Shot
from mlkd.data.haze import MAP_REDUCTION, HazyScene
from mlkd.data.limits import Share, Within
from mlkd.data.maps import blurred, level, ramp, reduced, resized, weighted_mean

EXPOSED_VEIL = (0.05, 0.35)  # the ground's mean veil: from where exposure and colour start to change, to in full
CRISP_VEIL = (0.005, 0.05)  # the same for local contrast
DAYLIGHT = (0.17, 0.3)  # the hazy photo's mean: from night, which stays dark, to day
HIGHLIGHT = 0.88  # exposure rises no further once the highlights reach this
DEEPEST_CUT = 0.15  # a photo whose darkest tones lie higher is pale by nature
GREY_WORLD, LARGEST_BALANCE = 0.4, 0.12  # how much of what colour is left in the mean goes, and at most
LARGEST_DETAIL = 0.1  # a stronger step is an outline, and sharpening it would draw a halo


@dataclass(frozen=True, slots=True)
class Relight:
    brightness: Annotated[float, Within(0, 0.9)] = 0.45  # a darker ground is lifted to this mean
    max_brightening: Annotated[float, Within(1, 100)] = 100.0  # but to at most this many times what it was as shot
    palest: Share = 0.55  # exposure rises no further once the mean reaches this
    deepening: Share = 0.0  # how far the darkest tones are taken down to black
    max_lift: Annotated[float, Within(1, 10)] = 2.5  # of the exposure, and again of the shadows
    neutrality: Share = 0.7  # how much of the camera's cast and of the remaining haze's tint goes
    contrast: Annotated[float, Within(0, 2)] = 0.35  # local contrast added
    saturation: Annotated[float, Within(0, 2)] = 1.0  # below 1, it offsets the colour that brightening adds


@dataclass(frozen=True, slots=True)
class Tone:
    """Brightens the deepest shadows `lift` times, and a sky hardly at all. Black and white stay."""

    lift: Tensor

    def gain(self, grey: Tensor) -> Tensor:
        return 1 + (self.lift - 1) * (1 - grey) ** 3

    def __call__(self, photo: Tensor) -> Tensor:
        return photo * self.gain(photo.amax(1, keepdim=True))


def _white_balance(photo: Tensor, relight: Relight) -> Tensor:
    """Tinted haze tints the light as well, and no camera setting tells by how much. Pale things show it best."""
    colour = weighted_mean(photo, photo.amin(1, keepdim=True)) + 1e-3
    balance = (colour.mean(1, keepdim=True) / colour).log() * (GREY_WORLD * relight.neutrality)
    return balance.clamp(-LARGEST_BALANCE, LARGEST_BALANCE).exp()


def _top_twentieth(maps: Tensor) -> Tensor:
    values = maps.flatten(1)
    return values.topk(max(1, values.shape[1] // 20), sorted=False).values.mean(1).view(-1, 1, 1, 1)


def _deepened(photo: Tensor, share: Tensor) -> Tensor:
    """Take away this share of what flare and leftover haze add to the darkest tones."""
    darkest = -_top_twentieth(-photo[:, :, ::2, ::2].amin(1))
    return photo.sub_(darkest.clamp(max=DEEPEST_CUT) * share * (1 - photo)).clamp_(min=0)


def _exposure(photo: Tensor, palest: Tensor, relight: Relight) -> Tensor:
    highlight = _top_twentieth(photo.amax(1))
    return torch.minimum(HIGHLIGHT / (highlight + 1e-6), palest / (level(photo) + 1e-6)).clamp(1, relight.max_lift)


def _lift(grey: Tensor, ground: Tensor, wanted: Tensor, relight: Relight) -> Tensor:
    """Return the lift that brings the ground to the brightness wanted."""
    missing = wanted - weighted_mean(grey, ground)
    gained_per_lift = weighted_mean(grey * (1 - grey) ** 3, ground) + 1e-6
    return (1 + missing / gained_per_lift).clamp(1, relight.max_lift)


def _detail(grey: Tensor) -> Tensor:
    surroundings = resized(blurred(reduced(grey, MAP_REDUCTION)), grey)
    return torch.tanh((grey - surroundings) / LARGEST_DETAIL) * LARGEST_DETAIL


def clear_day(scene: HazyScene, shot: Shot, relight: Relight) -> tuple[Tensor, Tone]:
    """Return the relit target, and the curve that anything in front of the scene gets with it."""
    ground = 1 - scene.sky + 1e-3
    haziness = weighted_mean(scene.veil, ground)
    amount = ramp(haziness, *EXPOSED_VEIL) * ramp(level(scene.hazy * shot.brightness), *DAYLIGHT)

    neutrality = amount * relight.neutrality
    tint = (scene.airlight - scene.airlight.mean(1, keepdim=True)) * scene.remaining_veil
    photo = (scene.target - resized(tint * neutrality, scene.target)).mul_(shot.brightness)
    grey_cast = shot.cast.mean(1, keepdim=True)
    photo = photo.mul_(torch.lerp(shot.cast, grey_cast, neutrality)).clamp_(0, 1)

    if relight.deepening:
        photo = _deepened(photo, relight.deepening * ramp(haziness, *CRISP_VEIL))

    small = reduced(photo, MAP_REDUCTION)
    as_shot = reduced((scene.hazy * shot.cast).mean(1, keepdim=True) * shot.brightness, MAP_REDUCTION)
    exposure = _exposure(small, (level(as_shot) * relight.max_brightening).clamp(max=relight.palest), relight)
    visible_ground = resized(ground * (1.05 - scene.remaining_veil), small)
    # Even under thin haze, the ground does not end darker than it was shot, unless it was brighter than wanted.
    wanted = weighted_mean(as_shot, visible_ground).clamp(max=relight.brightness)
    wanted = torch.lerp(wanted, (wanted * relight.max_brightening).clamp(max=relight.brightness), amount)
    exposed = (small.mean(1, keepdim=True) * exposure**amount).clamp(max=1)
    tone = Tone(_lift(exposed, visible_ground, wanted, relight))
    photo = photo.mul_((exposure * _white_balance(small, relight)) ** amount).clamp_(max=1)

    # The gain follows the surroundings and not the pixel, or brightening would flatten the detail.
    grey = photo.mean(1, keepdim=True)
    detail = _detail(grey)
    crispness = resized(relight.contrast * ramp(haziness, *CRISP_VEIL) * (1 - scene.sky), photo)
    photo = torch.lerp(grey, photo, 1 + amount * (relight.saturation - 1)).addcmul_(detail, crispness)
    return photo.mul_(tone.gain((grey - detail).clamp_(0, 1))).clamp_(0, 1), tone
