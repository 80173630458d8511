"""Finding plain borders and bars, which are no part of the scene: the network does not see them, and they stay.

A border is a run of lines of one colour that ends in a sharp, straight edge. A flat sky is none, because it fades into
the scene or ends in a skyline.
"""

from typing import NamedTuple

import numpy as np

PROBES = 48  # the pixels that are read along a line
STRIDE = 16  # the first search reads only every so many lines
RINGING = 8  # the lines before an edge that compression may have disturbed
PLAIN = 2.5 / 255  # the mean difference from a border's colour that noise explains
EDGE = 12 / 255  # the least step from a border to the picture
EDGE_SHARE = 0.7  # of the probes, which must take that step
DEEPEST = 0.45  # of the image, for a border that faces another of its colour
DEEPEST_ALONE = 0.125  # a deeper one may be a blank sky over a level horizon
KEPT_SHARE = 0.6  # of a bar that is expected, which must have its colour; subtitles may cover the rest
SMALLEST_SIDE = 32


class Borders(NamedTuple):
    """How deep each border is, as a fraction of the image's height or width."""

    top: float = 0.0
    bottom: float = 0.0
    left: float = 0.0
    right: float = 0.0

    def inside(self, height: int, width: int) -> tuple[slice, slice]:
        """Return the picture's rows and columns in a copy of this size. There is at least one of each."""
        return _between(self.top, self.bottom, height), _between(self.left, self.right, width)


def _between(before: float, after: float, size: int) -> slice:
    first = min(round(before * size), size - 1)
    return slice(first, max(size - round(after * size), first + 1))


class _Side:
    """An image's lines, counted inwards from one of its sides."""

    def __init__(self, lines: np.ndarray, colours: int, white: float) -> None:
        step = max(1, lines.shape[1] // PROBES)
        self._probes, self._colours, self._white = lines[:, step // 2 :: step], colours, white
        outermost = self._read(slice(1))[0]
        self.colour = outermost.sum(0) / len(outermost)  # every frame pays for these, and `mean` is slow to call
        self._strays = np.abs(outermost - self.colour).sum() / outermost.size
        self.is_plain = bool(self._strays <= PLAIN)

    def _read(self, lines: slice) -> np.ndarray:
        values = np.divide(self._probes[lines], self._white, dtype=np.float32)
        if values.shape[2] > self._colours:  # what lies under transparent pixels does not count
            values[:, :, :-1] *= values[:, :, -1:]
        return values

    def differences(self, lines: slice) -> np.ndarray:
        """Return how far each probe is from the side's colour, as lines × probes × channels."""
        return np.abs(self._read(lines) - self.colour)

    def is_plain_to(self, depth: int) -> bool:
        lines = slice(0, max(1, depth - RINGING), max(1, depth // STRIDE))
        return self.is_plain and bool(self.differences(lines).mean((1, 2)).max() <= PLAIN)

    def looks_painted(self) -> bool:
        """Say whether the outermost line is black, white, or flatter than any camera's sky."""
        return self.is_plain and bool(self._strays == 0 or self.colour.max() < 0.1 or self.colour.min() > 0.97)

    def border_depth(self, deepest: float) -> int:
        """Return the lines in this side's border, if it has one within that fraction of the image."""
        limit = int(len(self._probes) * deepest)
        busy = self.differences(slice(0, limit + STRIDE, STRIDE)).mean((1, 2)) > PLAIN
        if not busy.any():
            return 0
        first = max(0, (int(busy.argmax()) - 1) * STRIDE)
        steps = self.differences(slice(first, first + STRIDE + 2 * RINGING)).max(2)
        ends = steps.shape[1] // 4  # which may lie in other borders
        steps = np.sort(steps[:, ends : steps.shape[1] - ends], axis=1)
        typical = steps[:, int(steps.shape[1] * (1 - EDGE_SHARE))]  # the step that most of each line takes
        if not (typical > EDGE).any():
            return 0
        # Ringing can pass for the edge, which is where the step reaches half of its full height.
        start = int(np.argmax(typical > EDGE))
        full_height = typical[start : start + 4].max()
        edge = start + int(np.argmax(typical[start:] >= full_height / 2))
        # A sharp edge takes its step at once. A sky that fades, or meets a skyline, has begun earlier.
        before = steps[edge - 2, steps.shape[1] // 2] if edge >= 2 else 0
        is_sharp = before < full_height / 4 and typical[edge : edge + 2].max() > 0.8 * full_height
        depth = first + edge
        return depth if is_sharp and depth <= limit and self.is_plain_to(depth) else 0

    def is_mostly_plain_to(self, depth: int) -> bool:
        """Say whether these lines are of the side's colour, but for something like a subtitle."""
        lines = self._read(slice(0, max(1, depth - RINGING), max(1, depth // STRIDE)))
        return bool((np.abs(lines - self.colour).max(2) <= 2 * PLAIN).mean() >= KEPT_SHARE)


def _facing_depths(lines: np.ndarray, colours: int, white: float, earlier: tuple[float, ...]) -> list[float]:
    """Return the fractions of an image's lines that are border, at their start and at their end."""
    sides = [_Side(each, colours, white) for each in (lines, lines[::-1])]
    alike = all(side.is_plain for side in sides) and np.abs(sides[0].colour - sides[1].colour).max() <= 2 * PLAIN
    if alike:
        found = [side.border_depth(DEEPEST) for side in sides]
    else:
        found = [side.border_depth(DEEPEST_ALONE) if side.looks_painted() else 0 for side in sides]
    depths = []
    for side, own, facing, fraction in zip(sides, found, found[::-1], earlier, strict=True):
        depth, kept = own, round(fraction * len(lines))
        if facing and not own and alike and side.is_mostly_plain_to(facing):  # white fog in a white frame; a caption
            depth = facing
        # A video's bar stays where it is, through dark scenes and compression's jitter.
        if kept and (abs(depth - kept) <= 2 if own else side.looks_painted() and side.is_mostly_plain_to(kept)):
            depth = kept
        depths.append(depth / len(lines))
    return depths


def find_borders(pixels: np.ndarray, colours: int, white: float, earlier: Borders = Borders()) -> Borders:  # noqa: B008
    """Return the borders of rows × columns × channels, in which alpha may follow the `colours`.

    `earlier` are those of a video's previous frame.
    """
    if min(pixels.shape[:2]) < SMALLEST_SIDE:
        return Borders()
    top, bottom = _facing_depths(pixels, colours, white, earlier[:2])
    rows, _ = Borders(top, bottom).inside(*pixels.shape[:2])
    return Borders(top, bottom, *_facing_depths(pixels[rows].swapaxes(0, 1), colours, white, earlier[2:]))
