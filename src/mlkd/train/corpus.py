"""A recipe's data: found, checked, and split into training and validation scenes."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlkd.core.errors import DehazeError
from mlkd.data.layouts import Sample, check_sizes, find_samples
from mlkd.train.recipe import Data


@dataclass(frozen=True, slots=True)
class Corpus:
    training: list[Sample]
    validation: list[Sample]

    def fingerprint(self) -> str:
        """Return a digest of the file names, which stays the same when the folder moves."""
        return hashlib.sha256(ascii([sample.source.name for sample in self.training]).encode()).hexdigest()


def load_corpus(data: Data) -> Corpus:
    if not data.folders:
        raise DehazeError("the recipe names no data: pass --data FOLDER")
    samples = [sample for folder in data.folders for sample in find_samples(Path(folder))]
    if len({sample.hazy is None for sample in samples}) > 1:
        raise DehazeError("some folders hold pairs and others only clear photos; train on one kind at a time")
    check_sizes(samples)
    # The split is by scene, since RESIDE has up to 35 hazy copies of each.
    scenes = list(dict.fromkeys(sample.clear for sample in samples))
    count = min(len(scenes) - 1, int(np.ceil(len(scenes) * data.validation)))
    held_out = {scenes[index] for index in np.random.default_rng(0).permutation(len(scenes))[:count]}
    return Corpus(
        training=[sample for sample in samples if sample.clear not in held_out],
        validation=[sample for sample in samples if sample.clear in held_out],
    )
