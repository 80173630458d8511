"""Choosing what runs the network. A device or precision that was asked for is used, or is an error."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mlkd.core.card import ModelCard
from mlkd.core.errors import DehazeError, needs_extra
from mlkd.graph.folding import read_graph
from mlkd.graph.slicing import in_slices
from mlkd.graph.stored import naming_damage
from mlkd.weights import is_export, read_card

# What each device makes of a weights file, a GPU's default first. An export brings its own precision.
PRECISIONS = {"cpu": ("fp32", "bf16"), "cuda": ("fp32", "fp16"), "tensorrt": ("fp16", "fp32")}
CACHED_CHANNELS = {"fp32": 32, "bf16": 48}  # the fastest of those tried, and whole vectors of 8 or 16 lanes

Network = Callable[[np.ndarray], np.ndarray]  # from an NCHW image in [-1, 1] to its field


@dataclass(frozen=True, slots=True)
class Backend:
    run: Network
    card: ModelCard
    device: str
    precision: str


def describe(path: Path) -> tuple[ModelCard, str | None]:
    """Return the card of a weights file or an export, and an export's precision."""
    if not is_export(path):
        return read_card(path), None
    from mlkd.runtime.cpu import read_export

    _, card, precision = read_export(path)
    return card, precision


def _best_device(path: Path, card: ModelCard, precision: str) -> str:
    # On a reduced copy the network takes milliseconds on a CPU, and loading CUDA takes seconds.
    wants_gpu = not is_export(path) and (card.working_size is None or precision == "fp16")
    if wants_gpu and shutil.which("nvidia-smi") and find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            return "cuda"
    return "cpu"


def _open_network(path: Path, card: ModelCard, device: str, precision: str, threads: int) -> Network:
    if device == "cuda":
        if is_export(path):
            raise DehazeError(f"{path}: the cuda device runs weights files; run an export on tensorrt or cpu")
        with needs_extra("cuda", "the cuda device"):
            from mlkd.runtime.cuda import open_cuda
        return open_cuda(path, card, precision)
    if device == "tensorrt":
        with needs_extra("tensorrt", "the tensorrt device"):
            from mlkd.runtime.tensorrt import open_tensorrt

            return open_tensorrt(path, card, precision)
    from mlkd.runtime import cpu

    native = card.working_size is None
    if is_export(path):
        compiler = cpu.export_compiler(cpu.read_export(path)[0])
    elif precision == "bf16" and not cpu.has_bfloat16():  # OpenVINO would run fp32 without a word
        raise DehazeError("this CPU has no bf16 instructions; use fp32")
    else:
        graph = read_graph(path)
        with naming_damage(path):  # on a reduced copy, the maps fit the cache whole
            compiler = cpu.graph_compiler(in_slices(graph, CACHED_CHANNELS[precision]) if native else graph, precision)
    return cpu.CpuNetwork(naming_damage(path)(compiler), threads, native=native)


def _best_precision(device: str) -> str:
    if device == "cpu":
        from mlkd.runtime.cpu import has_bfloat16

        return "bf16" if has_bfloat16() else "fp32"
    return PRECISIONS[device][0]


def open_backend(path: Path, device: str, precision: str, threads: int) -> Backend:
    if device != "auto" and device not in PRECISIONS:
        raise DehazeError(f"unknown device {device!r}; choose from auto, {', '.join(PRECISIONS)}")
    card, exported = describe(path)
    device = _best_device(path, card, precision) if device == "auto" else device
    offered = (exported,) if exported else PRECISIONS[device]
    if precision != "auto" and precision not in offered:
        raise DehazeError(
            f"{path.name} runs on {device} in {' or '.join(offered)}, not {precision}; "
            "mlkd export makes files in fp32, fp16 and int8"
        )
    if precision == "auto":
        precision = exported or _best_precision(device)
    return Backend(_open_network(path, card, device, precision, threads), card, device, precision)
