"""A network as plain data: ONNX operators over named arrays. Weights files carry one, so they run without torch."""

from dataclasses import dataclass, field
from typing import Any

GRAPH_KEY = "mlkd.graph"  # in a weights file's metadata
INPUT = "image"
# Every ONNX file of ours has these two tensors, between which lies the network alone.
VIEW, FIELD = "view", "field"
PRECISION_KEY = "mlkd.precision"  # in an ONNX file's metadata


@dataclass(frozen=True, slots=True)
class Node:
    operator: str
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any] = field(default_factory=dict)
