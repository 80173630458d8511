"""The CPU back end, on OpenVINO."""

import threading
from typing import Any

import numpy as np

from mlkd.core.graph import INPUT, Node
from mlkd.runtime.private_imports import import_openvino
from mlkd.weights.graph import Graph

openvino = import_openvino()
ops = openvino.opset13

PLAIN = {
    "Add": ops.add,
    "Sub": ops.subtract,
    "Mul": ops.multiply,
    "Neg": ops.negative,
    "Relu": ops.relu,
    "Sigmoid": ops.sigmoid,
}


def _convolution(features: Any, weight: np.ndarray, bias: np.ndarray | None = None, **given: Any) -> Any:
    geometry = (given["strides"], given["pads"][:2], given["pads"][2:], given["dilations"])
    if given["group"] == 1:
        result = ops.convolution(features, weight, *geometry)
    else:
        result = ops.group_convolution(features, weight[:, None], *geometry)
    return result if bias is None else ops.add(result, bias.reshape(1, -1, 1, 1))


def _operation(node: Node, inputs: list[Any]) -> Any:
    given = node.attributes
    match node.operator:
        case "Conv":
            return _convolution(*inputs, **given)
        case "Concat":
            return ops.concat(inputs, given["axis"])
        case "GlobalAveragePool":
            return ops.reduce_mean(*inputs, [2, 3], keep_dims=True)
        case "DepthToSpace":
            return ops.depth_to_space(*inputs, "depth_first", given["blocksize"])
        case "MaxPool":
            return openvino.opset1.max_pool(*inputs, given["strides"], [0, 0], [0, 0], given["kernel_shape"])
        case "AveragePool":
            return ops.avg_pool(*inputs, given["strides"], [0, 0], [0, 0], given["kernel_shape"], True)
    return PLAIN[node.operator](*inputs)


def build_model(graph: Graph) -> Any:
    values: dict[str, Any] = {**graph.arrays, INPUT: ops.parameter([1, 3, -1, -1], np.float32)}
    for node in graph.nodes:
        values[node.output] = _operation(node, [values[name] for name in node.inputs])
    return openvino.Model([values[graph.nodes[-1].output]], [values[INPUT]])


class CpuBackend:
    """Maps an NCHW image in [-1, 1] to its field. One call uses every core, so threads take turns."""

    def __init__(self, graph: Graph) -> None:
        # Left alone, OpenVINO lowers the precision on some CPUs and pins the caller's thread to a core.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        self._request = openvino.Core().compile_model(build_model(graph), "CPU", settings).create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, image: np.ndarray) -> np.ndarray:
        with self._lock:
            return self._request.infer([image])[0]
