"""Finding scenes that a training set shares with a test set, by content: names and sizes differ between copies."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from mlkd.data.images import read_rgb

SIDE = 16
SAME_SCENE = 0.8  # correlation of the thumbnails' slopes


def _signature(path: Path) -> np.ndarray:
    thumbnail = np.asarray(read_rgb(path).convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32)
    slopes = np.concatenate([np.diff(thumbnail, axis=0).ravel(), np.diff(thumbnail, axis=1).ravel()])
    slopes = np.sign(slopes) * np.sqrt(np.abs(slopes))  # or one horizon would make any two landscapes alike
    return slopes / (np.linalg.norm(slopes) + 1e-6)


def shared_scenes(training: Sequence[Path], test: Sequence[Path]) -> dict[Path, Path]:
    """Map each training photo that shows a test scene to that test photo."""
    with ThreadPoolExecutor(4) as pool:
        known = np.stack(list(pool.map(_signature, test)))
        likenesses = (known @ signature for signature in pool.map(_signature, training))
        pairs = zip(training, likenesses, strict=True)
        return {path: test[int(likeness.argmax())] for path, likeness in pairs if likeness.max() > SAME_SCENE}
