"""Puts a finished run into the package, with its scores on its card: python scripts/bundle.py RUN TEST_SET..."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from mlkd import Dehazer
from mlkd.data.layouts import Sample, find_pairs, find_samples
from mlkd.evaluate.methods import from_callable
from mlkd.evaluate.scoring import score
from mlkd.nn.storage import load_network, save_network
from mlkd.weights import BUNDLED


def pairs_in(folder: Path) -> list[Sample]:
    """In a set without haze, each photo is its own truth."""
    samples = find_samples(folder)
    return samples if samples[0].hazy else find_pairs(folder, folder)


run, *test_sets = map(Path, sys.argv[1:])
dehazer = Dehazer(run, precision="fp32", relight=0)  # as a truth is exposed
card, method = dehazer.card, from_callable(run.name, dehazer)
scores = {folder.name: round(score(pairs_in(folder), [method])[0].means()["psnr"], 2) for folder in test_sets}
name = re.sub(r"-\d+$", "", card.name)  # the later runs of one model are numbered
target = BUNDLED / f"{name}.safetensors"
save_network(load_network(dehazer.path, card), replace(card, name=name, scores=card.scores | scores), target)
