"""PSNR and SSIM (equations 7 and 8) of 8-bit images, height × width × channels."""

import numpy as np

PEAK = 255.0
CEILING_DB = 50.0  # an exact match would otherwise make a mean infinite
WINDOW, SIGMA = 11, 1.5
C1, C2 = (0.01 * PEAK) ** 2, (0.03 * PEAK) ** 2
STRIP = 32  # rows at a time, so that memory does not grow with the height


def psnr(result: np.ndarray, truth: np.ndarray) -> float:
    """Return the peak signal-to-noise ratio in dB, up to `CEILING_DB`."""
    errors = (
        np.subtract(result[top : top + STRIP], truth[top : top + STRIP], dtype=float)
        for top in range(0, len(truth), STRIP)
    )
    mean_square = sum(float(np.square(error).sum()) for error in errors) / truth.size
    return min(CEILING_DB, 10 * float(np.log10(PEAK**2 / max(mean_square, 1e-12))))


def _blurred_rows(maps: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Filter along the first axis, keeping only positions where the whole window fits."""
    return np.einsum("...t,t->...", np.lib.stride_tricks.sliding_window_view(maps, len(taps), axis=0), taps)


def ssim(result: np.ndarray, truth: np.ndarray) -> float:
    """Return the mean SSIM over channels and 11×11 Gaussian windows. The window shrinks to fit a tiny image."""
    window = min(WINDOW, *truth.shape[:2])
    taps = np.exp(-((np.arange(window) - (window - 1) / 2) ** 2) / (2 * SIGMA**2))
    taps /= taps.sum()
    total, count = 0.0, 0
    for top in range(0, len(truth) - window + 1, STRIP):
        x, y = (image[top : top + STRIP + window - 1].astype(float) for image in (result, truth))
        mean_x, mean_y, squares, product = (
            _blurred_rows(_blurred_rows(maps, taps).swapaxes(0, 1).copy(), taps)
            for maps in (x, y, x * x + y * y, x * y)
        )
        cross, power = mean_x * mean_y, mean_x**2 + mean_y**2
        similarity = (2 * cross + C1) * (2 * (product - cross) + C2) / ((power + C1) * (squares - power + C2))
        total, count = total + float(similarity.sum()), count + similarity.size
    return total / count


def _pooled_rows(image: np.ndarray, rows: int) -> np.ndarray:
    """Average rows in the bins of PyTorch's adaptive pooling, which may overlap by one."""
    size = len(image)
    return np.stack([image[row * size // rows : -(-(row + 1) * size // rows)].mean(0) for row in range(rows)])


def reduced_ssim(result: np.ndarray, truth: np.ndarray) -> float:
    """Return SSIM as DehazeFormer and LKD-Net take it: after pooling to a short side of about 256 pixels."""
    height, width = truth.shape[:2]
    factor = round(min(height, width) / 256)
    if factor > 1:
        result, truth = (
            _pooled_rows(_pooled_rows(image, height // factor).swapaxes(0, 1), width // factor)
            for image in (result, truth)
        )
    return ssim(result, truth)
