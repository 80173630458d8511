"""Things in a frame that are not behind the haze. Without them, one black patch would pass for a clear day."""

import math
from dataclasses import astuple, dataclass
from typing import Annotated

import torch
from torch import Tensor

from mlkd.data.draws import Draws, constant
from mlkd.data.limits import Range, Share, Within
from mlkd.data.maps import coordinates, reduced, resized

BOX, OVAL = (14.0, 30.0), (2.0, 3.0)
NEVER, ALWAYS, ANYWHERE, ENDLESS = (0.0, 0.0), (1.0, 1.0), (-1.0, 1.0), (9.0, 9.0)


@dataclass(frozen=True, slots=True)
class Distractions:
    share: Share = 0.0  # of the photos
    twin_share: Share = 0.0  # of the photos that a batch holds again: mirrored, shot anew, and with a distraction
    twin_tint: Annotated[float, Within(0, 0.3)] = 0.0  # spread of the colour of a twin's air, around its original's


@dataclass(frozen=True, slots=True)
class Kind:
    """A superellipse and what fills it, as ranges to draw from. The frame runs from −1 to 1 both ways."""

    half_width: Range
    half_height: Range
    across: Range = NEVER  # its centre
    down: Range = NEVER
    squareness: Range = BOX
    turn: Range = NEVER  # radians
    wobble: Range = NEVER
    outside: Range = NEVER  # this and the rest are chances
    lettered: Range = NEVER
    letters_alone: Range = NEVER
    shaded: Range = NEVER
    pictured: Range = NEVER


OFTEN, NEAR_CENTRE = (0.5, 0.5), (-0.03, 0.03)
TOP, BOTTOM = (-0.95, -0.75), (0.75, 0.95)
THING = {"squareness": (2.0, 5.0), "turn": (-0.5, 0.5), "wobble": (0.0, 0.25), "shaded": OFTEN, "pictured": OFTEN}
PANEL = {"squareness": (2.0, 12.0), "turn": (-0.06, 0.06), "shaded": (0.9, 0.9), "pictured": (0.3, 0.3)}
WRITING = {"across": (-0.7, 0.7), "lettered": ALWAYS, "letters_alone": (0.35, 0.35)}
KINDS: dict[str, tuple[float, Kind]] = {  # each with its share
    "letterbox": (0.7, Kind(ENDLESS, (0.65, 0.99), down=NEAR_CENTRE, outside=ALWAYS)),
    "pillarbox": (0.7, Kind((0.55, 0.99), ENDLESS, across=NEAR_CENTRE, outside=ALWAYS)),
    "border": (0.7, Kind((0.8, 0.99), (0.75, 0.99), outside=ALWAYS)),
    "stitched corners": (1, Kind((0.7, 1.1), (0.7, 1.1), turn=(-0.6, 0.6), wobble=(0.0, 0.08), outside=ALWAYS)),
    "round mask": (0.6, Kind((0.65, 1.3), (0.9, 1.35), squareness=OVAL, outside=ALWAYS)),
    "clock": (1.3, Kind((0.12, 0.5), (0.03, 0.11), down=TOP, **WRITING)),
    "caption": (0.9, Kind((0.12, 1.0), (0.03, 0.13), down=BOTTOM, **WRITING)),
    "logo or privacy mask": (1, Kind((0.05, 0.3), (0.06, 0.3), ANYWHERE, ANYWHERE, (2.0, 20.0), lettered=OFTEN)),
    "wiper or pole": (0.8, Kind((0.01, 0.07), (0.7, 2.0), ANYWHERE, (0.0, 1.0), turn=(-1.3, 1.3), shaded=OFTEN)),
    "dashboard": (2.5, Kind((1.1, 4.0), (0.15, 0.6), (-0.3, 0.3), (1.0, 1.1), **PANEL)),
    "roof or eave": (0.4, Kind((1.1, 4.0), (0.1, 0.4), ANYWHERE, (-1.1, -1.0), **PANEL)),
    "thing on the ground": (2, Kind((0.07, 0.4), (0.15, 0.6), ANYWHERE, (0.5, 1.1), **THING)),
    "thing at the side": (1, Kind((0.1, 0.5), (0.3, 1.5), (0.85, 1.1), ANYWHERE, **THING)),
    "passing thing": (1, Kind((0.05, 0.3), (0.08, 0.6), ANYWHERE, ANYWHERE, **THING)),
}
SHARES = tuple(share for share, _ in KINDS.values())
RANGES = tuple(astuple(kind) for _, kind in KINDS.values())


def _paint(draws: Draws) -> Tensor:
    """Return mostly black or nearly so, sometimes white, and sometimes any colour."""
    which = draws.uniform()
    dark = draws.uniform(0, 0.16) * (1 + 0.2 * draws.normal(3)).clamp(min=0) * (which > 0.3)
    return torch.where(which < 0.72, dark, torch.where(which < 0.87, 1, draws.uniform(channels=3) * draws.uniform()))


def draw_distractions(photos: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Return a picture and its opacity, to lay over each of a batch. Near things are cut from these clear photos."""
    ranges = constant(RANGES, draws.device)[draws.choice(constant(SHARES, draws.device))]
    half_width, half_height, across, down, squareness, turn, wobble, *chances = draws.between(ranges)
    outside, lettered, letters_alone, shaded, pictured = (draws.chance(chance) for chance in chances)
    size, (rows, columns) = photos.shape[2:], coordinates(photos, -1, 1)

    x, y = columns * torch.where(draws.chance(0.5), 1, -1) - across, rows - down
    x, y = (x * turn.cos() + y * turn.sin()) / half_width, (y * turn.cos() - x * turn.sin()) / half_height
    radius = torch.logaddexp(x.abs().log() * squareness, y.abs().log() * squareness).div_(squareness).exp_()
    radius = radius * (1 + wobble * draws.clouds(size, (6, 12, 24)))
    pixels_per_radius = torch.minimum(half_width, half_height) * math.sqrt(size[0] * size[1]) / 2
    softness = torch.where(shaded, 1 + 4 * draws.uniform() ** 3, 1)  # near things are often out of focus
    opacity = ((1 - radius) * pixels_per_radius / softness + 0.5).clamp_(0, 1)
    opacity = torch.where(outside, 1 - opacity, opacity)

    paint = _paint(draws)
    shades = draws.uniform(0.02, 0.25) * (1 + 0.1 * draws.normal(3))
    shades = shades * (1 + draws.uniform(0.1, 0.7) * draws.clouds(size, (8, 16, 32)))
    picture = torch.where(pictured, photos * draws.uniform(0.2, 1), torch.where(shaded, shades, paint))
    strokes = resized(reduced(draws.normal(1, *size), 2), photos)
    letters = ((strokes - draws.uniform(0, 0.45)) * 6).clamp_(0, 1) * (lettered & (radius < 0.85))
    ink = torch.where(paint.mean(1, keepdim=True) < 0.5, 1.0, 0.0)
    alone = lettered & letters_alone
    picture = torch.where(alone, paint, torch.lerp(picture, ink, letters))
    return picture.clamp_(0, 1), torch.where(alone, opacity * letters, opacity)
