"""Both inference runtimes report usage by default. Each process here has no network, whatever it tries."""

import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from mlkd.data.scenes import generated_scene

ISOLATE = ["unshare", "--map-root-user", "--net"]
can_isolate = shutil.which("unshare") and subprocess.run([*ISOLATE, "true"], capture_output=True).returncode == 0
pytestmark = pytest.mark.skipif(not can_isolate, reason="needs a Linux network namespace")

# The hook sees Python's sockets. The kernel's counters of unroutable packets see native code's too.
WATCHED = """
import atexit, os, pathlib, sys
log = open(os.environ["ATTEMPTS"], "a", buffering=1)
watched = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "urllib.Request")
sys.addaudithook(lambda event, arguments: event in watched and print(event, file=log))
counters = lambda: [path.read_text() for path in sorted(pathlib.Path("/proc/net").glob("snmp*"))]
before = counters()
atexit.register(lambda: counters() != before and print("packets", file=log))
"""


def traces(code, folder):
    """Return what the code tried on the network, and the files that it left in a new home folder."""
    home, attempts = folder / "home", folder / "attempts"
    home.mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), "ATTEMPTS": str(attempts)}
    subprocess.run([*ISOLATE, sys.executable, "-c", WATCHED + code], env=environment, cwd=folder, check=True)
    return attempts.read_text().split(), [path.name for path in home.rglob("*") if path.is_file()]


def test_a_run_opens_no_connection_and_leaves_no_identifier(tmp_path):
    Image.fromarray(generated_scene(60, 80)).save(tmp_path / "in.jpg")
    code = """
from mlkd.cli.main import app
app(["run", "in.jpg", "-o", "out.jpg"], standalone_mode=False)
assert not {"torch", "openvino_telemetry"} & sys.modules.keys() and "CI" not in os.environ
"""
    assert traces(code, tmp_path) == ([], [])
    assert (tmp_path / "out.jpg").exists()


def test_nor_does_onnx_runtime_as_we_load_it(tmp_path):
    code = """
from mlkd.runtime import tensorrt
from mlkd.weights import locate
tensorrt.import_onnxruntime().InferenceSession(tensorrt.network_alone(locate("general"), "fp32"))
assert "ORT_DISABLE_TELEMETRY" not in os.environ
"""
    assert traces(code, tmp_path) == ([], [])


def test_the_watch_sees_native_traffic(tmp_path):
    code = """
import ctypes, socket, struct
address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4B8x", 9, 127, 0, 0, 1)
libc = ctypes.CDLL(None)
libc.connect(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0), address, len(address))
"""
    assert traces(code, tmp_path) == (["packets"], [])
