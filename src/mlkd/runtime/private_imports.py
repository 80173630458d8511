"""Importing inference runtimes without their telemetry, and without touching the user's settings for them."""

import importlib
import os
import sys
import threading
from types import ModuleType
from typing import Any

CONVERTER = "openvino.tools.ovc"
ONNX_RUNTIME_SWITCH = "ORT_DISABLE_TELEMETRY"
_lock = threading.Lock()


def _converter_on_demand(name: str) -> Any:
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return importlib.import_module(CONVERTER).convert_model


def import_openvino() -> ModuleType:
    """OpenVINO reports usage when it imports its model converter, so that waits until the caller asks for it."""
    with _lock:
        if "openvino" not in sys.modules:
            sys.modules[CONVERTER] = None  # type: ignore[assignment]
            try:
                vars(importlib.import_module("openvino")).setdefault("__getattr__", _converter_on_demand)
            finally:
                del sys.modules[CONVERTER]
    return importlib.import_module("openvino")


def import_onnxruntime() -> ModuleType:
    """ONNX Runtime reads its switch as it loads, so the variable is set for just that long."""
    with _lock:
        before = os.environ.get(ONNX_RUNTIME_SWITCH)
        os.environ[ONNX_RUNTIME_SWITCH] = "1"
        try:
            return importlib.import_module("onnxruntime")
        finally:
            del os.environ[ONNX_RUNTIME_SWITCH]
            if before is not None:
                os.environ[ONNX_RUNTIME_SWITCH] = before
