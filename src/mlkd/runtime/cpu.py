"""The CPU back end, on OpenVINO."""

import os
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mlkd.core.card import CARD_KEY, ModelCard
from mlkd.core.cores import CORES
from mlkd.core.errors import DehazeError
from mlkd.core.graph import FIELD, MAPS, PRECISION_KEY, VIEW
from mlkd.graph.stored import Graph, naming_damage
from mlkd.runtime.cpu_graph import build_model, openvino, ops
from mlkd.runtime.request_pool import RequestPool, ShapeCounter
from mlkd.runtime.threads import no_fork

# One for the whole process. Each Core swaps the thread's signal stack, and freeing them out of order
# leaves a dangling one, on which the next Ctrl-C or child's exit crashes.
CORE = openvino.Core()
HINTS = {"fp32": "f32", "bf16": "bf16"}
ANY_SHAPE = (1, 3, -1, -1)
VIEW_SHAPES = 12  # that stay compiled; photos of every aspect up to 2:1, either way up, need about as many
NATIVE_SHAPES = 2
LARGEST_NATIVE_SHAPE = 1 << 19  # in pixels; each shape keeps its own feature maps, of about 1 GB a megapixel

Shape = tuple[int, ...]
Run = Callable[[np.ndarray], np.ndarray]
Compiler = Callable[[Shape, int], Run]  # for an input's shape and a number of threads


def has_bfloat16() -> bool:
    """Go by OpenVINO's own default. Its list of capabilities also names CPUs that only convert the format."""
    return CORE.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16


@cache
def _first_compiling_process() -> int:
    return os.getpid()


def compile_request(model: Any, threads: int = CORES, precision: str = "fp32") -> Any:
    """Compile a model for one caller at a time. OpenVINO's own streams would serve more, but hang after a fork."""
    # Left alone, OpenVINO pins the caller's thread to a core, and lowers the precision on some CPUs.
    settings = {"ENABLE_CPU_PINNING": False, "INFERENCE_PRECISION_HINT": HINTS[precision]}
    settings["INFERENCE_NUM_THREADS"] = min(threads, CORES)
    if _first_compiling_process() != os.getpid():
        settings["NUM_STREAMS"] = 0  # or it would hand the work to an idle thread of the parent's, which is not here
    return CORE.compile_model(model, "CPU", settings).create_infer_request()


def _runner(request: Any) -> Run:
    return lambda image: request.infer(openvino.Tensor(image, shared_memory=True))[0]


def graph_compiler(graph: Graph, precision: str) -> Compiler:
    return lambda shape, threads: _runner(compile_request(build_model(graph, shape), threads, precision))


def export_compiler(network: Any) -> Compiler:
    def compile_network(shape: Shape, threads: int) -> Run:
        model = network.clone()
        model.reshape(list(shape))
        return _runner(compile_request(model, threads))

    return compile_network


def read_onnx(content: bytes) -> Any:
    with no_fork():
        return CORE.read_model(content)


def onnx_runner(content: bytes, threads: int = 1) -> Callable[..., tuple[np.ndarray, ...]]:
    """Return a function from the inputs of a whole ONNX model to its outputs."""
    request = compile_request(read_onnx(content), threads)
    return lambda *inputs: request.infer(inputs).to_tuple()


def read_export(path: Path) -> tuple[Any, ModelCard, str]:
    """Return the network inside an exported file, free of the file's fixed sizes, with its card and precision."""
    try:
        model = read_onnx(path.read_bytes())
        card, precision = (model.get_rt_info(["framework", key]).astype(str) for key in (CARD_KEY, PRECISION_KEY))
    except (RuntimeError, OSError) as error:
        raise DehazeError(f"{path}: not an ONNX file that mlkd exported, or one from a newer mlkd") from error
    card = ModelCard.from_json(card, path)  # first, since a newer format may name its tensors otherwise
    tensors = {name: output for node in model.get_ops() for output in node.outputs() for name in output.get_names()}
    view = ops.parameter(ANY_SHAPE, np.float32)
    with naming_damage(path):
        for consumer in tensors[VIEW].get_target_inputs():
            consumer.replace_source_output(view.output(0))
        network = openvino.Model([tensors[MAPS if MAPS in tensors else FIELD]], [view])
        network.validate_nodes_and_infer_types()
    return network, card, precision


class CpuNetwork:
    """Runs a network, compiled for the shapes that it meets. A fixed shape is faster than a free one.

    Views come in few shapes, so each is compiled when it first comes. A network at native size is compiled for any
    shape, and again for a modest one that repeats. There are as many copies as the cores can run at once.
    """

    def __init__(self, compiler: Compiler, threads: int, *, native: bool) -> None:
        threads = threads if native else 1  # a view's layers are so small that cores would only wait for each other

        def pool_for(shape: Shape) -> RequestPool[Run]:
            return RequestPool(lambda: compiler(shape, threads), max(1, CORES // threads))

        self._pool_for = lru_cache(NATIVE_SHAPES if native else VIEW_SHAPES)(pool_for)
        self._any_shape = pool_for(ANY_SHAPE) if native else None
        self._seen = ShapeCounter(NATIVE_SHAPES)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        is_worth_fixing = image[0, 0].size <= LARGEST_NATIVE_SHAPE and self._seen.repeats(image.shape)
        pool = None if is_worth_fixing else self._any_shape
        with (pool or self._pool_for(image.shape)).borrowed() as run:
            return run(image)
