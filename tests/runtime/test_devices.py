import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch

from mlkd import DehazeError, Dehazer
from mlkd.data.scenes import generated_scene, veiled
from mlkd.export.exporter import export
from mlkd.export.pipeline import Interface
from mlkd.metrics import psnr
from mlkd.nn.storage import load_network
from mlkd.runtime import cpu, tensorrt
from mlkd.runtime.cpu import has_bfloat16
from mlkd.runtime.cuda import TorchModel

HAS = {"cuda": torch.cuda.is_available(), "tensorrt": tensorrt.PROVIDER in onnxruntime.get_available_providers()}
HAZY = veiled(generated_scene(96, 128), 1.0)
VIEW = HAZY.transpose(2, 0, 1)[None] / np.float32(127.5) - 1


@pytest.fixture(scope="module")
def general():
    dehazer = Dehazer()
    return dehazer, load_network(dehazer.path, dehazer.card).field(torch.from_numpy(VIEW)).detach().numpy()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("device", HAS)
def test_a_gpu_gives_the_cpus_picture(general, device, precision):
    if not HAS[device]:
        pytest.skip(f"no {device} device")
    dehazer = Dehazer(device=device, precision=precision)
    assert (dehazer.device, dehazer.precision) == (device, precision)
    assert psnr(dehazer(HAZY), general[0](HAZY)) > 45


@pytest.mark.parametrize(("device", "advice"), [("cuda", "CUDA build of torch"), ("tensorrt", "onnxruntime-gpu")])
def test_a_missing_device_says_what_to_install(device, advice):
    if HAS[device]:
        pytest.skip(f"{device} is here")
    with pytest.raises(DehazeError, match=advice):
        Dehazer(device=device)


def test_bf16_gives_nearly_the_same_picture_or_is_refused(general):
    if has_bfloat16():
        assert psnr(Dehazer(precision="bf16")(HAZY), general[0](HAZY)) > 40
    else:
        with pytest.raises(DehazeError, match="no bf16 instructions"):
            Dehazer(precision="bf16")


@pytest.mark.parametrize("model", ["general", "outdoor"])
def test_auto_takes_bf16_where_the_cpu_has_it_and_the_field_keeps_its_precision(model):
    dehazer = Dehazer(model, "cpu")
    assert dehazer.precision == ("bf16" if has_bfloat16() else "fp32")
    assert psnr(dehazer(HAZY), Dehazer(model, "cpu", "fp32")(HAZY)) > 45
    gain = dehazer.estimate(HAZY).gain
    assert len(np.unique(gain)) > gain.size / 2  # bf16 has 128 values in an octave


@pytest.mark.parametrize("native", [False, True])
def test_only_a_few_shapes_stay_compiled(native):
    compiled = weakref.WeakValueDictionary()

    def compiler(shape, threads):
        compiled[shape] = run = lambda image: shape
        return run

    network = cpu.CpuNetwork(compiler, 1, native=native)
    for rows in range(1, 200):
        image = np.zeros((1, 3, rows, 4))
        assert [network(image) for _ in range(3)] == [cpu.ANY_SHAPE if native else image.shape] * 2 + [image.shape]
    assert len(compiled) <= cpu.VIEW_SHAPES


def test_a_gpu_gets_one_photo_at_a_time(random_model):
    model, inside, most = TorchModel(random_model()[0], "cpu", "fp32"), [], []

    def field(view):
        inside.append(view)
        time.sleep(0.01)
        most.append(len(inside))
        return inside.pop()

    model._network.field = field
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model, [VIEW] * 8))
    assert max(most) == 1


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 0.02)])
def test_the_cuda_code_on_the_cpu(general, precision, tolerance):
    dehazer, field = general
    model = TorchModel(load_network(dehazer.path, dehazer.card), "cpu", precision)
    np.testing.assert_allclose(model(VIEW), field, atol=tolerance)
    assert all(np.isfinite(model(np.full_like(VIEW, level))).all() for level in (-1, 1))


def test_the_model_given_to_tensorrt_is_the_network_alone(general, tmp_path):
    dehazer, field = general
    export(dehazer.path, tmp_path / "fixed.onnx", interface=Interface(batch=2, size=(30, 50)))
    for path, precision in ((dehazer.path, "fp16"), (tmp_path / "fixed.onnx", "fp32")):
        session = onnxruntime.InferenceSession(
            tensorrt.network_alone(path, precision), providers=["CPUExecutionProvider"]
        )
        np.testing.assert_allclose(session.run(None, {"view": VIEW})[0], field, atol=0.02)


@pytest.fixture
def pretend_tensorrt(monkeypatch, tmp_path):
    """Make TensorRT and a GPU seem to be installed; return the stand-in for its module."""
    library = SimpleNamespace(__version__="10.3.0", gpu="Orin")
    monkeypatch.setitem(sys.modules, "tensorrt", library)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [tensorrt.PROVIDER])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(tensorrt, "gpu_name", lambda: library.gpu)
    monkeypatch.setattr(tensorrt, "user_cache_path", lambda name: tmp_path)
    return library


@pytest.mark.skipif(HAS["tensorrt"], reason="TensorRT is here")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_fails_to_load_is_an_error_and_not_the_cpu(pretend_tensorrt):
    with pytest.raises(DehazeError, match=r"cannot use TensorRT.*fallback to CPU EP has been explicitly disabled"):
        Dehazer(device="tensorrt")
    pretend_tensorrt.__version__ = "11.1.0"
    with pytest.raises(DehazeError, match="needs TensorRT 10, not 11"):
        Dehazer(device="tensorrt")


def test_each_gpu_version_and_kind_of_view_has_its_own_engine(pretend_tensorrt, monkeypatch, relighting_model):
    engines = []

    def on_the_cpu(runtime, model, options):
        engines.append(options)
        return runtime.InferenceSession(model)

    monkeypatch.setattr(tensorrt, "_session", on_the_cpu)
    for pretend_tensorrt.__version__, pretend_tensorrt.gpu in [("10.3", "Orin"), ("10.9", "Orin"), ("10.9", "L4")] * 2:
        dehazer = Dehazer(relighting_model, "tensorrt", "fp32")
    assert psnr(dehazer(HAZY), Dehazer(relighting_model)(HAZY)) == 50
    dehazer(HAZY[:8], wraps=True)
    assert len({options["trt_engine_cache_path"] for options in engines}) == 4
    assert int(engines[-1]["trt_profile_max_shapes"].split("x")[-1]) > dehazer.view_shape(8, 128)[1]
