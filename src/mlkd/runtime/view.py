"""The view: the reduced RGB copy of an image that the network sees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mlkd.core.planes import Plane, picking
from mlkd.core.reduction import reduced, sampled
from mlkd.runtime.borders import Borders, find_borders

ViewShape = Callable[[int, int], tuple[int, int]]  # from an image's height and width


@dataclass(frozen=True, slots=True)
class View:
    rgb: np.ndarray  # float32 from 0 to 1, rows × columns × 3, lying as the image is stored
    borders: Borders = Borders()  # which the view leaves out


def _fitted(samples: np.ndarray, shape: tuple[int, int], peak: float) -> np.ndarray:
    if samples.shape[:2] == shape:
        by_channel = np.ascontiguousarray(samples.transpose(2, 0, 1))  # as `reduced` lays them out
        return np.multiply(by_channel, 1 / peak, dtype=np.float32).transpose(1, 2, 0)
    return reduced(samples, shape, peak)


def _reduced_colours(samples: np.ndarray, shape: tuple[int, int], colours: int, peak: float) -> np.ndarray:
    """Reduce the colour channels. What is transparent takes the mean colour of the rest."""
    if samples.shape[2] == colours:
        return _fitted(samples, shape, peak)
    values = _fitted(samples, shape, peak)
    opacity = values[:, :, -1:]
    if opacity.min() > 0.999:
        return values[:, :, :-1]
    # The black behind a map's transparent corners would pass for deep shadow, and so for clear air.
    samples = samples if samples.shape[:2] == shape else sampled(samples, shape)
    visible = _fitted(np.multiply(samples[:, :, :-1], samples[:, :, -1:], dtype=np.float32), shape, peak**2)
    return visible + (1 - opacity) * visible.sum((0, 1)) / max(float(opacity.sum()), 1e-6)


def _as_rgb(reductions: Sequence[np.ndarray], planes: Sequence[Plane]) -> np.ndarray:
    if planes[0].mix is picking("rgb"):
        return reductions[0]
    mix = np.hstack([plane.mix for plane in planes])
    channels = np.concatenate(
        [values.transpose(2, 0, 1) - np.float32(plane.black) for values, plane in zip(reductions, planes, strict=True)]
    )
    unmix = np.linalg.inv(mix.T) if len(channels) == 3 else np.full((3, 1), 1 / mix.sum(), np.float32)
    rgb = np.einsum("ij,jrc->irc", unmix, channels)
    return rgb.clip(0, 1, out=rgb).transpose(1, 2, 0)


def view_of(planes: Sequence[Plane], view_shape: ViewShape, earlier: Borders = Borders()) -> View:  # noqa: B008
    """Return the view of an image whose first plane has its full size. A video passes on its `earlier` borders."""
    first = planes[0]
    view_shape(*first.samples.shape[:2])  # which refuses an image that is too large
    borders = find_borders(first.samples, first.mix.shape[1], first.peak, earlier)
    pictures = [plane.samples[borders.inside(*plane.samples.shape[:2])] for plane in planes]
    shape = view_shape(*pictures[0].shape[:2])
    reductions = [
        _reduced_colours(picture, shape, plane.mix.shape[1], plane.peak)
        for picture, plane in zip(pictures, planes, strict=True)
    ]
    return View(_as_rgb(reductions, planes), borders)
