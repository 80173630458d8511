"""Another dehazer's ONNX file, on whichever stock runtime runs it fastest."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mlkd.bench.timing import Job, side_by_side
from mlkd.core.errors import DehazeError
from mlkd.runtime.cpu import CORE
from mlkd.runtime.private_imports import import_onnxruntime


def nearest_peer(peers: Sequence[Path], parameters: int) -> Path | None:
    """Return the file whose size is closest to that of so many float32 weights."""
    return min(peers, key=lambda peer: abs(peer.stat().st_size - 4 * parameters), default=None)


def fastest_run(peer: Path, width: int, height: int) -> tuple[str, Job]:
    """Return a name and a job that runs the peer's network on one NCHW float image."""
    image = np.random.default_rng(0).random((1, 3, height, width), np.float32)
    try:
        model = CORE.read_model(peer)
        model.reshape(list(image.shape))
        request = CORE.compile_model(model, "CPU").create_infer_request()
    except RuntimeError as error:
        raise DehazeError(f"{peer}: not an ONNX model that takes a float image of shape {image.shape}") from error
    jobs: dict[str, Job] = {f"{peer.stem} on OpenVINO": lambda: request.infer([image])}
    if find_spec("onnxruntime"):
        session = import_onnxruntime().InferenceSession(peer, providers=["CPUExecutionProvider"])
        jobs[f"{peer.stem} on ONNX Runtime"] = lambda: session.run(None, {session.get_inputs()[0].name: image})
    for job in jobs.values():
        job()
    name = min(side_by_side(jobs, 0.3), key=lambda timing: timing.median_ms).name
    return name, jobs[name]
