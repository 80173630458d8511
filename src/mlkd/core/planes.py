"""Samples that are a known linear mix of red, green and blue: an RGB or grey array, or one plane of a YUV frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np


@dataclass(frozen=True, slots=True)
class Plane:
    """`samples / peak = rgb @ mix + black`, for RGB from 0 to 1. Alpha, if any, follows the channels of `mix`."""

    samples: np.ndarray  # rows × columns × channels, sharing the frame's memory
    mix: np.ndarray
    black: float
    peak: float


@cache
def picking(letters: str) -> np.ndarray:
    """Return the mix of channels that are plain colours, such as "bgr" or "g". Each call gives the same object."""
    return np.eye(3, dtype=np.float32)[:, ["rgb".index(letter) for letter in letters]]


def luma_mix(red: float = 0.299, blue: float = 0.114) -> np.ndarray:
    """Return the mix of a grey channel, by default BT.601's."""
    return np.array([[red], [1 - red - blue], [blue]], np.float32)


def yuv_planes(
    samples: Sequence[np.ndarray], red: float = 0.299, blue: float = 0.114, *, bits: int = 8, full_range: bool = False
) -> list[Plane]:
    """Describe Y alone, or Y, U and V, or Y and interleaved UV. `red` and `blue` are their weights in Y."""
    peak = (1 << bits) - 1
    level = (1 << (bits - 8)) / peak
    black, luma_span, chroma_span = (0.0, 1.0, 1.0) if full_range else (16 * level, 219 * level, 224 * level)
    luma = luma_mix(red, blue)
    chroma = (picking("br") - luma) * chroma_span / np.array([2 - 2 * blue, 2 - 2 * red], np.float32)
    chroma_mixes = np.hsplit(chroma, 2) if len(samples) == 3 else [chroma]
    return [
        Plane(samples[0], luma * luma_span, black, peak),
        *(Plane(plane, mix, 128 * level, peak) for plane, mix in zip(samples[1:], chroma_mixes, strict=False)),
    ]
