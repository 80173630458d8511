"""Training batches. Each is a function of the seed and its number alone, so a run resumes exactly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from mlkd.data.haze import Haze, add_haze
from mlkd.data.images import read_depth, read_rgb
from mlkd.data.layouts import Sample, read_pair

CACHE_PIXELS = 400_000_000  # about 1.6 GB a process; the rest of a larger set streams from disk
SMALLEST_VIEW = 0.7  # of the short side, in crops of whole scenes


class Batch(NamedTuple):
    clear: Tensor  # uint8, NCHW
    hazy: Tensor | None
    depth: Tensor | None  # negative for a photo without a depth map
    seed: int

    def pair(self, haze: Haze, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return input and target in [-1, 1], adding haze if the data set has none."""
        clear = self.clear.to(device, non_blocking=True) / 255
        if self.hazy is not None:
            hazy = self.hazy.to(device, non_blocking=True) / 255
        else:
            hazy, clear = add_haze(clear, haze, self.seed, None if self.depth is None else self.depth.to(device))
        return hazy * 2 - 1, clear * 2 - 1


def _stacked(crops: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2)


class Batches(Dataset[Batch]):
    """An endless series of randomly cropped and mirrored batches, reshuffled for each epoch.

    With `whole_scenes`, a crop shows most of the photo, reduced; otherwise it keeps the photo's own scale.
    Process `rank` of `processes` gets its share of each batch.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        *,
        size: int,
        crop: int,
        whole_scenes: bool,
        seed: int,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self._samples, self._size, self._crop, self._whole_scenes = samples, size, crop, whole_scenes
        self._seed, self._rank, self._processes = seed, rank, processes
        self._order = (-1, np.empty(0, np.int64))
        self._cache: dict[Sample, list[Image.Image]] = {}
        self._cached_pixels = 0

    def __getitem__(self, number: int) -> Batch:
        positions = range(number * self._size + self._rank, (number + 1) * self._size, self._processes)
        crops = [self._crops(position) for position in positions]
        clear = _stacked([layers[0] for layers in crops])
        seed = int(np.random.SeedSequence([self._seed, number, self._rank]).generate_state(1)[0])
        if self._samples[0].hazy:
            return Batch(clear, _stacked([layers[1] for layers in crops]), None, seed)
        if all(len(layers) == 1 for layers in crops):
            return Batch(clear, None, None, seed)
        unknown = np.full((self._crop, self._crop, 1), -1, np.float32)
        return Batch(clear, None, _stacked([layers[1] if len(layers) > 1 else unknown for layers in crops]), seed)

    def _sample_at(self, position: int) -> Sample:
        epoch, index = divmod(position, len(self._samples))
        if self._order[0] != epoch:
            self._order = (epoch, np.random.default_rng([self._seed, 0, epoch]).permutation(len(self._samples)))
        return self._samples[self._order[1][index]]

    def _layers(self, sample: Sample) -> list[Image.Image]:
        """Return the clear photo, then its hazy twin or depth map if it has one."""
        if sample in self._cache:
            return self._cache[sample]
        layers = list(read_pair(sample)[::-1]) if sample.hazy else [read_rgb(sample.clear)]
        if self._whole_scenes and (excess := min(layers[0].size) // (2 * self._crop)) > 1:
            layers = [layer.reduce(excess) for layer in layers]
        if sample.depth:
            depth = read_depth(sample.depth)
            layers.append(depth.reduce(max(1, depth.width // layers[0].width)))
        if self._cached_pixels < CACHE_PIXELS:
            self._cache[sample] = layers
            self._cached_pixels += sum(layer.width * layer.height for layer in layers)
        return layers

    def _crops(self, position: int) -> list[np.ndarray]:
        layers = self._layers(self._sample_at(position))
        random = np.random.default_rng([self._seed, 1, position])
        width, height = layers[0].size
        shortest = min(width, height)
        side = min(self._crop, shortest)
        if self._whole_scenes:  # never less than at the photo's own scale, since enlarging blurs
            side = max(side, round(shortest * random.uniform(SMALLEST_VIEW, 1)))
        left, top = int(random.integers(width - side + 1)), int(random.integers(height - side + 1))
        direction = random.choice([1, -1])
        box = np.array([left, top, left + side, top + side])
        boxes = (tuple(box * (layer.size * 2) / (width, height, width, height)) for layer in layers)
        crops = (
            layer.resize((self._crop, self._crop), Image.Resampling.BILINEAR, own_box)
            for layer, own_box in zip(layers, boxes, strict=True)
        )
        return [np.atleast_3d(np.asarray(crop))[:, ::direction] for crop in crops]
