"""Generated hazy scenes, for checks and benchmarks that must not depend on files."""

import numpy as np
from PIL import Image


def generated_scene(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Return an 8-bit RGB picture with a photo's falling spectrum and deep shadows."""
    random = np.random.default_rng(seed)
    scene = np.zeros((height, width, 3), np.float32)
    for cells in (4, 12, 40, 160, 640):
        shape = (max(1, cells * height // max(height, width)), max(1, cells * width // max(height, width)))
        noise = random.integers(0, 192, (*shape, 1), np.uint8) + random.integers(0, 64, (*shape, 3), np.uint8)
        scene += np.asarray(Image.fromarray(noise).resize((width, height), Image.Resampling.BILINEAR)) * np.float32(
            cells**-0.25
        )
    low, high = np.percentile(scene[:: 1 + height // 200, :: 1 + width // 200], (2, 100))
    return (((scene - float(low)) / (float(high - low) + 1e-6)).clip(0, 1) ** 1.3 * 255).astype(np.uint8)


def veiled(image: np.ndarray, density: float, airlight: float = 0.9) -> np.ndarray:
    """Return an 8-bit image under grey haze that thickens to this optical depth at the top."""
    transmission = np.exp(-density * np.linspace(1, 0.4, len(image), dtype=np.float32))[:, None, None]
    return (image * transmission + 255 * airlight * (1 - transmission)).round().astype(np.uint8)
