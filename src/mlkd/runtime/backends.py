"""Choosing what runs the network."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlkd.core.card import ModelCard
from mlkd.core.errors import DehazeError
from mlkd.weights import read_card
from mlkd.weights.graph import read_graph


@dataclass(frozen=True, slots=True)
class Backend:
    run: Callable[[np.ndarray], np.ndarray]  # from an NCHW image in [-1, 1] to its field
    card: ModelCard
    device: str
    precision: str


def open_backend(path: Path, device: str, precision: str) -> Backend:
    if device not in ("auto", "cpu"):
        raise DehazeError(f"unknown device {device!r}; choose auto or cpu")
    if precision not in ("auto", "fp32"):
        raise DehazeError(f"unknown precision {precision!r}; choose auto or fp32")
    from mlkd.runtime.cpu import CpuBackend

    card = read_card(path)
    return Backend(CpuBackend(read_graph(path)), card, "cpu", "fp32")
