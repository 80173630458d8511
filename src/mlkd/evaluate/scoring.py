"""Running methods over a data set."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from mlkd.core.cores import CORES
from mlkd.core.errors import DehazeError
from mlkd.data.layouts import Sample, check_sizes, read_pair
from mlkd.evaluate.methods import Method
from mlkd.metrics import CEILING_DB, psnr, reduced_ssim, ssim

METRICS = {"psnr": psnr, "ssim": ssim, "ssim_reduced": reduced_ssim}
PROTOCOLS = {
    "psnr": f"8-bit RGB at full size, at most {CEILING_DB:g} dB an image",
    "ssim": "RGB at full size, 11×11 Gaussian window",
    "ssim_reduced": "the same after pooling to a short side of about 256 px, as DehazeFormer and LKD-Net do",
}
MAX_THREADS = 8  # each holds a pair and a result in memory


@dataclass(frozen=True, slots=True)
class Scores:
    method: Method
    images: list[dict[str, float]]  # each metric, in the order of the samples

    def means(self) -> dict[str, float]:
        return {metric: fmean(image[metric] for image in self.images) for metric in METRICS}


def _score_sample(sample: Sample, methods: Sequence[Method]) -> list[dict[str, float]]:
    hazy, clear = map(np.asarray, read_pair(sample))
    rows = []
    for method in methods:
        result = method.restore(hazy, sample.source)
        if result.shape != clear.shape or result.dtype != np.uint8:
            raise DehazeError(
                f"{method.name}: its result for {sample.source.name} is {result.dtype} {result.shape}, "
                f"not uint8 {clear.shape}"
            )
        rows.append({name: metric(result, clear) for name, metric in METRICS.items()})
    return rows


def score(
    samples: Sequence[Sample], methods: Sequence[Method], advance: Callable[[], None] = lambda: None
) -> list[Scores]:
    """Return each method's scores. Methods are called from several threads; `advance` once for each sample."""
    check_sizes(samples)
    scores = [Scores(method, []) for method in methods]
    pool = ThreadPoolExecutor(min(CORES, MAX_THREADS))
    try:
        for rows in pool.map(lambda sample: _score_sample(sample, methods), samples):
            for entry, row in zip(scores, rows, strict=True):
                entry.images.append(row)
            advance()
    finally:
        pool.shutdown(cancel_futures=True)
    return scores
