"""The dark channel prior (He, Sun and Tang, 2009), refined by a guided filter: the classic baseline."""

import numpy as np

PATCH = 15
HAZE_REMOVED = 0.95
LEAST_TRANSMISSION = 0.1
BRIGHTEST_SHARE = 0.001
GUIDE_RADIUS, GUIDE_SMOOTHING = 60, 1e-3


def _dark_channel(image: np.ndarray) -> np.ndarray:
    dark = np.pad(np.minimum.reduce(list(np.moveaxis(image, 2, 0))), PATCH // 2, mode="edge")
    for _ in range(2):
        dark = np.minimum.reduce([dark[shift : len(dark) - PATCH + 1 + shift] for shift in range(PATCH)]).T
    return dark


def _box_mean(plane: np.ndarray) -> np.ndarray:
    for _ in range(2):
        rows = np.arange(len(plane))
        first, last = np.maximum(rows - GUIDE_RADIUS, 0), np.minimum(rows + GUIDE_RADIUS + 1, len(plane))
        sums = np.pad(plane.cumsum(0, dtype=float), ((1, 0), (0, 0)))
        plane = ((sums[last] - sums[first]) / (last - first)[:, None]).T
    return plane


def _guided(plane: np.ndarray, guide: np.ndarray) -> np.ndarray:
    guide_mean, plane_mean = _box_mean(guide), _box_mean(plane)
    variance = _box_mean(guide * guide) - guide_mean**2
    slope = (_box_mean(guide * plane) - guide_mean * plane_mean) / (variance + GUIDE_SMOOTHING)
    return _box_mean(slope) * guide + _box_mean(plane_mean - slope * guide_mean)


def dark_channel_prior(hazy: np.ndarray) -> np.ndarray:
    """Dehaze an 8-bit RGB image."""
    image = hazy.astype(np.float32) / 255
    dark = _dark_channel(image).ravel()
    count = max(1, int(dark.size * BRIGHTEST_SHARE))
    haziest = image.reshape(-1, 3)[np.argpartition(dark, -count)[-count:]]
    airlight = haziest[haziest.sum(1).argmax()].clip(1 / 255)
    transmission = _guided(1 - HAZE_REMOVED * _dark_channel(image / airlight), image.mean(2))
    clear = (image - airlight) / transmission.clip(LEAST_TRANSMISSION, 1)[:, :, None] + airlight
    return (clear.clip(0, 1) * 255).round().astype(np.uint8)
