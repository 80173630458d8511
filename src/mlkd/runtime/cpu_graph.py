"""A graph as an OpenVINO model."""

import math
from typing import Any

import numpy as np

from mlkd.core.graph import INPUT, Node
from mlkd.graph.stored import Graph
from mlkd.runtime.private_imports import import_openvino

openvino = import_openvino()
ops = openvino.opset13
Constant = openvino.op.Constant  # given a bare array, an operator copies it through a list

LONGEST_BY_MATRIX = 1024  # a matrix's work grows with the square of a side
VECTOR = 16  # floats that a CPU handles at once
WIDE = 64  # maps on which saving a pass repays a further step
FAR_BEYOND_ANY_FIELD = 1e30
SUBPIXEL_ORDERS = {"CRD": "depth_first", "DCR": "blocks_first"}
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
        result = ops.convolution(features, Constant(weight), *geometry)
    else:
        result = ops.group_convolution(features, Constant(weight[:, None]), *geometry)
    return result if bias is None else ops.add(result, Constant(bias.reshape(1, -1, 1, 1)))


def _by_matrices(node: Node, features: Any) -> Any:
    """Pool or enlarge maps of a known, modest size. OpenVINO's own ways pad a few channels to 16, and take longer."""
    _, channels, height, width = features.shape
    if node.operator == "Resize":
        rows, columns = (_enlarging(side, node.attributes["scale"]) for side in (height, width))
        return ops.matmul(Constant(rows), ops.matmul(features, Constant(columns), False, True), False, False)
    cell = node.attributes["strides"][0]
    grouped_rows = ops.reshape(features, [1, channels * height // cell, cell, width], False)
    reduce = ops.reduce_max if node.operator == "MaxPool" else ops.reduce_mean
    shorter = ops.reshape(reduce(grouped_rows, [2]), [1, channels, height // cell, width], False)
    if node.operator == "MaxPool":
        return openvino.opset1.max_pool(shorter, [1, cell], [0, 0], [0, 0], [1, cell])
    run = math.gcd(width, VECTOR * cell)  # the same small matrix serves every such run of a row
    averaging = np.eye(run // cell, dtype=np.float32).repeat(cell, axis=1) / np.float32(cell)
    means = ops.matmul(ops.reshape(shorter, [-1, run], False), Constant(averaging), False, True)
    return ops.reshape(means, [1, channels, height // cell, width // cell], False)


def _enlarging(cells: int, scale: int) -> np.ndarray:
    """Return the matrix of a bilinear enlargement with half-pixel centres."""
    positions = ((np.arange(cells * scale) + 0.5) / scale - 0.5).clip(0, cells - 1)
    return (1 - np.abs(positions[:, None] - np.arange(cells))).clip(min=0).astype(np.float32)


def _for_known_shape(node: Node, features: Any) -> Any | None:
    """Return a faster form of the node than OpenVINO's own, if a known shape allows one."""
    _, channels, height, width = features.shape
    match node.operator:
        case "Resize" if max(height, width) <= LONGEST_BY_MATRIX:
            return _by_matrices(node, features)
        case "MaxPool" | "AveragePool" if channels <= 3 and width <= LONGEST_BY_MATRIX:
            return _by_matrices(node, features)
        case "GlobalAveragePool" if width >= WIDE:
            row_means = ops.avg_pool(features, [1, width], [0, 0], [0, 0], [1, width], True)
            return ops.reduce_mean(row_means, [2, 3], keep_dims=True)
        case "DepthToSpace" if width >= WIDE // 2 and node.attributes == {"blocksize": 2, "mode": "DCR"}:
            # Convolutions keep their channels last in memory, so the outer transposes cost nothing.
            halves = ops.reshape(ops.transpose(features, [0, 2, 3, 1]), [height, width, 2, channels // 2], False)
            rows = ops.reshape(ops.transpose(halves, [0, 2, 1, 3]), [1, 2 * height, 2 * width, channels // 4], False)
            return ops.transpose(rows, [0, 3, 1, 2])
    return None


def _operation(node: Node, inputs: list[Any]) -> Any:
    if inputs[0].get_output_partial_shape(0).is_static and (faster := _for_known_shape(node, inputs[0])) is not None:
        return faster
    given = node.attributes
    match node.operator:
        case "Conv":
            return _convolution(*inputs, **given)
        case "Concat":
            return ops.concat(inputs, given["axis"])
        case "GlobalAveragePool":
            return ops.reduce_mean(*inputs, [2, 3], keep_dims=True)
        case "DepthToSpace":
            return ops.depth_to_space(*inputs, SUBPIXEL_ORDERS[given["mode"]], given["blocksize"])
        case "Resize":
            scales, axes = np.full(2, given["scale"], np.float32), np.array([2, 3])
            return ops.interpolate(*inputs, Constant(scales), "linear_onnx", "scales", axes=Constant(axes))
        case "MaxPool":
            return openvino.opset1.max_pool(*inputs, given["strides"], [0, 0], [0, 0], given["kernel_shape"])
        case "AveragePool":
            return ops.avg_pool(*inputs, given["strides"], [0, 0], [0, 0], given["kernel_shape"], True)
    return PLAIN[node.operator](*inputs)


def build_model(graph: Graph, shape: tuple[int, ...]) -> Any:
    """Return the model for an NCHW image of this shape, in which −1 leaves a side free."""
    values: dict[str, Any] = {**graph.arrays, INPUT: ops.parameter(shape, np.float32)}
    for node in graph.nodes:
        values[node.output] = _operation(node, [values[name] for name in node.inputs])
    # In bf16, OpenVINO keeps a last plain step in fp32, and with it the sums of the convolution before.
    # A field with eight bits of precision would mottle flat fog.
    field = ops.clamp(values[graph.nodes[-1].output], -FAR_BEYOND_ANY_FIELD, FAR_BEYOND_ANY_FIELD)
    return openvino.Model([field], [values[INPUT]])
