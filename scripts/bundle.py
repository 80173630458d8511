"""Puts a finished run into the package, with its scores on its card: python scripts/bundle.py RUN TEST_SET..."""

import sys
from dataclasses import replace
from pathlib import Path

from mlkd import Dehazer
from mlkd.data.layouts import find_samples
from mlkd.evaluate.methods import from_callable
from mlkd.evaluate.scoring import score
from mlkd.nn.storage import load_network, save_network
from mlkd.weights import BUNDLED

run, *test_sets = map(Path, sys.argv[1:])
dehazer = Dehazer(run)
card, method = dehazer.card, from_callable(run.name, dehazer)
scores = {folder.name: round(score(find_samples(folder), [method])[0].means()["psnr"], 2) for folder in test_sets}
target = BUNDLED / f"{card.name}.safetensors"
save_network(load_network(dehazer.path, card), replace(card, scores=card.scores | scores), target)
