"""The haze correction as an affine map for each pixel, which can be enlarged to any size."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mlkd.core.cores import CORES
from mlkd.core.errors import DehazeError
from mlkd.core.pixels import upright, white
from mlkd.core.planes import Plane, luma_mix, picking
from mlkd.runtime.borders import Borders
from mlkd.runtime.enlargement import apply_enlarged
from mlkd.runtime.images import Picture, checked_pixels, colour_channels, from_pillow, to_pillow


@dataclass(frozen=True, slots=True)
class Field:
    """`result = gain × pixel + offset`, where white is 1. Both are float32, rows × columns × channels.

    The gain has one channel, or as many as the offset. Whatever the image's size, the field covers all that lies within
    its `borders`, and those stay as they are. A model that measures haze gives the `veil`: 1 − transmission,
    as rows × columns.
    """

    gain: np.ndarray
    offset: np.ndarray
    veil: np.ndarray | None = None
    borders: Borders = Borders()

    @property
    def haze(self) -> float | None:
        """The veil's mean, from 0 (clear) to 1."""
        return None if self.veil is None else min(max(float(self.veil.mean()), 0.0), 1.0)

    @classmethod
    def from_network(cls, maps: np.ndarray) -> "Field":
        """Convert K and B, rows × columns × channels. Their J = K·I − B + I holds where black is −1."""
        k, b = maps[:, :, :1], maps[:, :, 1:]
        return cls(1 + k, (k + b) * np.float32(-0.5))

    def scaled(self, strength: float) -> "Field":
        """Return the field that changes each pixel this many times as much."""
        factor = np.float32(strength)
        return replace(self, gain=1 + (self.gain - 1) * factor, offset=self.offset * factor)

    def mixed(self, mix: np.ndarray, black: float = 0) -> "Field":
        """Return an RGB field's equal for channels that are `rgb @ mix + black`, such as grey, BGR or chroma."""
        if mix is picking("rgb") and not black:
            return self
        # The gain is the same for red, green and blue, so it holds for any mix of them, about that mix's black.
        offset = np.einsum("ij,irc->jrc", mix, self.offset.transpose(2, 0, 1)).transpose(1, 2, 0)
        if black:
            offset += (1 - self.gain) * np.float32(black)
        return replace(self, offset=offset)

    def closed(self, orientation: int = 1) -> "Field":
        """Return the field with its left and right edges made equal, for a 360° picture with this EXIF orientation."""
        gain, offset = self.gain.copy("K"), self.offset.copy("K")
        for maps in (upright(gain, orientation), upright(offset, orientation)):
            maps[:, 0] = maps[:, -1] = (maps[:, 0] + maps[:, -1]) / 2
        return replace(self, gain=gain, offset=offset)

    def apply(
        self,
        pixels: Picture,
        *,
        out: np.ndarray | None = None,
        top: int = 0,
        height: int | None = None,
        peak: float | None = None,
        threads: int = CORES,
    ) -> Picture:
        """Return the corrected image, which is any that `Dehazer` takes. Alpha is copied.

        `out` is an array of the same shape and type, and may be `pixels` itself. For a strip of a taller image, give
        its `top` row and the image's `height`. `peak` is the value of white, where that is not the type's own.
        Raises `DehazeError` for an image, an `out` or a strip that does not fit.
        """
        array = pixels if isinstance(pixels, np.ndarray) else from_pillow(pixels)[0]
        source = checked_pixels(array, peak)
        if out is None:
            out = np.empty(array.shape, source.dtype)
        elif (out.shape, out.dtype) != (array.shape, source.dtype) or not out.flags.writeable:
            raise DehazeError(f"out must be a writable {source.dtype} array of shape {array.shape}")
        height = len(source) if height is None else height
        if not 0 <= top <= height - len(source):
            raise DehazeError(f"{len(source)} rows from row {top} do not fit in a height of {height}")
        field = self._for_colours(colour_channels(source))
        field._correct(source, np.atleast_3d(out), top, height, peak or white(source.dtype), threads)
        return out if isinstance(pixels, np.ndarray) else to_pillow(out, pixels)

    def apply_to_planes(
        self, planes: Iterable[Plane], outs: Iterable[np.ndarray] | None = None, threads: int = CORES
    ) -> None:
        """Apply an RGB field to a frame's planes: in place, or into an array for each."""
        planes = list(planes)
        for plane, out in zip(planes, outs or (plane.samples for plane in planes), strict=True):
            self.mixed(plane.mix, plane.black)._correct(plane.samples, out, 0, len(out), plane.peak, threads)

    def _for_colours(self, colours: int) -> "Field":
        if colours == 1 and self.offset.shape[2] == 3:
            return replace(self, gain=self.gain.mean(2, keepdims=True)).mixed(luma_mix())
        return replace(self, offset=np.broadcast_to(self.offset, (*self.offset.shape[:2], colours)))

    def _correct(self, source: np.ndarray, out: np.ndarray, top: int, height: int, peak: float, threads: int) -> None:
        rows, columns = self.borders.inside(height, source.shape[1])
        # The same rows, counted within this strip.
        first, end = max(rows.start - top, 0), max(rows.stop - top, 0)
        if any(self.borders):
            for border in np.s_[:first], np.s_[end:], np.s_[:, : columns.start], np.s_[:, columns.stop :]:
                out[border] = source[border]
        inside = np.s_[first:end, columns]
        if source[inside].size:
            apply_enlarged(
                self.gain,
                self.offset,
                source[inside],
                out[inside],
                top=max(top - rows.start, 0),
                height=rows.stop - rows.start,
                peak=peak,
                threads=threads,
            )
