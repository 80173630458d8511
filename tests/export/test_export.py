import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
from onnx import TensorProto, numpy_helper

from mlkd import DehazeError, Dehazer
from mlkd.data.scenes import generated_scene, veiled
from mlkd.export import exporter
from mlkd.export.exporter import export
from mlkd.export.pipeline import Interface, build_pipeline
from mlkd.graph.folding import read_graph
from mlkd.metrics import psnr
from mlkd.runtime.cpu import onnx_runner
from mlkd.weights import locate

HAZY = veiled(generated_scene(135, 203, 7), 1.0)
# From the ONNX parser's table of operators (onnx-tensorrt, docs/operators.md), in TensorRT 10.
TENSORRT_OPERATORS = {
    *("Add", "AveragePool", "Cast", "Clip", "Concat", "Conv", "DepthToSpace", "DequantizeLinear", "Div"),
    *("GlobalAveragePool", "Max", "MaxPool", "Mul", "Neg", "Pad", "QuantizeLinear", "Relu", "Resize", "Round"),
    *("Shape", "Sigmoid", "Slice", "Sub", "Transpose", "Gather", "Min", "Range"),
}


@pytest.fixture(scope="module")
def exports(tmp_path_factory, pair_folder):
    folder = tmp_path_factory.mktemp("exports")
    for precision in ("fp32", "fp16", "int8"):
        export(locate("general"), folder / f"{precision}.onnx", precision, calibration=pair_folder / "clear")
    return {path.stem: path for path in folder.iterdir()}


def in_onnx_runtime(path, batch):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"hazy": batch})[0]


def attributes(node):
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


@pytest.mark.parametrize(("precision", "least_db"), [("fp32", 49.9), ("fp16", 48), ("int8", 36)])
def test_both_runtimes_and_the_dehazer_give_the_sources_picture(exports, precision, least_db):
    path, source = exports[precision], Dehazer()
    first = in_onnx_runtime(path, HAZY[None])[0]
    second = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(HAZY[None])[0][0]
    reloaded = Dehazer(path)
    assert min(psnr(first, second), psnr(first, source(HAZY)), psnr(reloaded(HAZY), source(HAZY))) > least_db
    assert (reloaded.card, reloaded.precision) == (source.card, precision)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_graph_keeps_tensorrts_rules(exports, precision):
    model = onnx.load(exports[precision])
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    makers = {node.output[0]: node for node in model.graph.node}
    assert [(opset.domain, 9 <= opset.version <= 20) for opset in model.opset_import] == [("", True)]
    assert {node.op_type for node in model.graph.node} <= TENSORRT_OPERATORS
    for node in model.graph.node:
        given = attributes(node)
        if {"hazy", "dehazed"} & {*node.input, *node.output}:
            assert node.op_type == "Cast"  # uint8 is only for the network's own input and output
        if node.op_type == "Resize":
            assert given == {"mode": b"linear", "coordinate_transformation_mode": b"half_pixel"}
        if node.op_type == "Slice":
            assert node.input[3] in constants
        if node.op_type == "QuantizeLinear":
            scale, zero = constants[node.input[1]], constants[node.input[2]]
            assert (scale.dtype, zero.dtype, zero.any(), (scale > 0).all()) == (np.float32, np.int8, False, True)
            per_channel = node.input[0] in constants
            assert scale.shape == (constants[node.input[0]].shape[:1] if per_channel else ())
            assert given == ({"axis": 0} if per_channel else {})
        if node.op_type == "DequantizeLinear":
            quantize = makers[node.input[0]]
            assert quantize.op_type == "QuantizeLinear"
            assert np.array_equal(constants[quantize.input[1]], constants[node.input[1]])
            assert not constants[node.input[2]].any()
        if node.op_type == "Conv":
            quantized = [name in makers and makers[name].op_type == "DequantizeLinear" for name in node.input[:2]]
            assert quantized[0] == quantized[1]
            assert all(constants[bias].dtype.kind == "f" for bias in node.input[2:])
    pairs = sum(node.op_type == "QuantizeLinear" for node in model.graph.node)
    assert pairs > 30 if precision == "int8" else pairs == 0
    assert "field" in makers
    assert not any(makers[name].op_type == "DequantizeLinear" for name in makers["field"].input if name in makers)


def test_nothing_in_fp16_comes_near_overflow(exports):
    model = onnx.shape_inference.infer_shapes(onnx.load(exports["fp16"]))
    halves = [info for info in model.graph.value_info if info.type.tensor_type.elem_type == TensorProto.FLOAT16]
    pooled = {node.input[0] for node in model.graph.node if node.op_type == "GlobalAveragePool"}
    assert len(halves) > 100
    assert not pooled & {info.name for info in halves}
    model.graph.output.extend(halves)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    noise = np.random.default_rng(0).integers(0, 2, (1, 2160, 3840, 3), np.uint8) * np.uint8(255)
    for frame in (noise, np.zeros_like(noise), np.full_like(noise, 255)):
        assert max(np.abs(tensor).max() for tensor in session.run(None, {"hazy": frame})) < 65504 / 16


@pytest.mark.parametrize("interface", [Interface(batch=None), Interface(2, (135, 203)), Interface(2, field_only=True)])
def test_a_native_model_in_each_interface(random_model, tmp_path, interface):
    _, weights = random_model()
    export(weights, tmp_path / "m.onnx", interface=interface)
    result, source = (
        in_onnx_runtime(tmp_path / "m.onnx", np.stack([HAZY, HAZY[::-1]])),
        Dehazer(weights, precision="fp32"),
    )
    if interface.field_only:
        np.testing.assert_allclose(result[0, 0, :135, :203] + 1, source.estimate(HAZY).gain[:, :, 0], atol=1e-4)
    else:
        assert np.abs(result[1].astype(int) - source(HAZY[::-1])).max() <= 1
    other_size = HAZY[:50, :31]
    assert psnr(Dehazer(tmp_path / "m.onnx")(other_size), source(other_size)) == 50


def test_every_runtime_reduces_any_shape_as_the_dehazer_does(relighting_model):
    source = Dehazer(relighting_model)
    model = build_pipeline(read_graph(relighting_model), source.card, "fp32", Interface(field_only=True))
    model.graph.output.append(onnx.helper.make_tensor_value_info("view", TensorProto.FLOAT, None))
    session, in_openvino = (
        onnxruntime.InferenceSession(model.SerializeToString()),
        onnx_runner(model.SerializeToString()),
    )
    for size in [(1, 1), (48, 72), (1080, 1920), (701, 333), (9, 2000), (100, 801)]:
        image = np.random.default_rng(0).integers(0, 256, (1, *size, 3), np.uint8)
        expected = source.view(image[0]).rgb.transpose(2, 0, 1)[None] * 2 - 1
        for _, view in (session.run(None, {"hazy": image}), in_openvino(image)):
            np.testing.assert_allclose(view, expected, atol=1e-5)


def test_relight_is_fixed_in_a_field_of_four_channels_and_free_again_in_a_dehazer(relighting_model, tmp_path, mlkd_cli):
    target, source = tmp_path / "m.onnx", Dehazer(relighting_model, precision="fp32", relight=0.25)
    command = ("export", "-m", relighting_model, "--field", "--relight", 0.25, "--size", "203x135", "-o", target)
    assert mlkd_cli(*command)[0] == 0
    (field,) = in_onnx_runtime(target, HAZY[None])
    assert len(field) == 4
    np.testing.assert_allclose(field[0] + 1, source.estimate(HAZY).gain[:, :, 0], atol=1e-4)
    reloaded = Dehazer(target, relight=0)
    assert psnr(reloaded(HAZY), source.adjusted(relight=0)(HAZY)) == 50
    assert reloaded.measure(HAZY) == pytest.approx(source.measure(HAZY), abs=1e-4)


def test_a_file_is_replaced_only_when_asked_and_an_input_never(random_model, tmp_path, mlkd_cli):
    target, weights = tmp_path / "m.onnx", random_model()[1]
    target.write_text("the earlier export")
    status, _, message = mlkd_cli("export", "-m", weights, "-o", target)
    assert (status, "--overwrite" in message, target.read_text()) == (1, True, "the earlier export")
    assert mlkd_cli("export", "-m", weights, "-o", target, "--overwrite")[0] == 0
    assert Dehazer(target).card.name == "random"
    (tmp_path / "link.onnx").symlink_to(weights)
    assert mlkd_cli("export", "-m", weights, "-o", tmp_path / "link.onnx", "--overwrite")[0] == 1


def test_random_weights_give_the_papers_network(tmp_path, mlkd_cli):
    status, report, _ = mlkd_cli(
        "export", "--model", "mlkd-t", "--random-weights", "--size", "40x24", "-o", tmp_path / "t.onnx"
    )
    assert (status, "PSNR against the source" in report) == (0, True)
    assert in_onnx_runtime(tmp_path / "t.onnx", HAZY[None, :24, :40]).shape == (1, 24, 40, 3)
    assert "360,072 parameters" in mlkd_cli("models", tmp_path / "t.onnx")[1]


def test_a_file_that_fails_its_check_is_not_published(random_model, tmp_path, monkeypatch):
    other = exporter.read_graph(random_model(heads=4, expand=True)[1])
    monkeypatch.setattr(exporter, "read_graph", lambda path: other)
    (tmp_path / "m.onnx").write_text("the earlier export")
    with pytest.raises(DehazeError, match="not written"):
        export(random_model()[1], tmp_path / "m.onnx", overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the earlier export"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--precision", "int8"], "--calibration"),
        (["--precision", "int4"], "unknown precision"),
        (["--agreement", "40"], "only to --precision int8"),
        (["--relight", "2"], "relight must be"),
        (["--size", "4k"], "1920x1080"),
    ],
)
def test_bad_options_are_named(tmp_path, mlkd_cli, options, cause):
    status, _, message = mlkd_cli("export", "-o", tmp_path / "m.onnx", *options)
    assert (status, cause in message, list(tmp_path.iterdir())) == (1, True, [])
