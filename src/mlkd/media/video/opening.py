"""Opening files, URLs, cameras and pipes for FFmpeg, with errors that are fit to show."""

import ssl
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from mlkd.core.errors import DehazeError
from mlkd.media.video.addresses import Address
from mlkd.media.video.settings import VideoSettings

PIPE_BYTES = 1 << 20
# Tags need not be UTF-8. PyAV 19 keeps their bytes unasked, and has dropped the option; it needs Python 3.11.
KEEP_TAG_BYTES: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__ < "19" else {}
TLS_SCHEMES = ("https", "rtmps", "rtsps", "tls")
CAUSES = {
    av.error.ExitError: "timed out",  # PyAV enforces a time limit by asking FFmpeg to exit
    av.error.InvalidDataError: "it is not a video, or its header is damaged",
    av.error.EOFError: "it ends before its first frame",
}
# We offer each protocol the options of all. PyAV 19 would print those left over, with any secret in their values.
warnings.filterwarnings("ignore", "The .+ did not use these options", module=r"mlkd\.")


@contextmanager
def explained(address: Address, failure: str) -> Iterator[None]:
    """Reword FFmpeg's errors, and leave the original out: it quotes the URL, password and all."""
    try:
        yield
    except av.FFmpegError as error:
        cause = CAUSES.get(type(error), error.strerror) if "read" in failure else error.strerror
        if address.kind == "pipe" and isinstance(error, av.error.InvalidDataError):
            cause = "it is in no known format; raw frames need --size"
        if address.kind == "url" and "written" in failure and isinstance(error, av.error.InvalidDataError):
            cause = "the server refused the stream; check the path and the password"
        if address.scheme in TLS_SCHEMES and cause == "Input/output error":
            cause = "the secure connection failed; is its certificate trusted?"
        raise DehazeError(f"{address}: {failure}: {cause}") from None


def file_url(path: str | Path) -> str:
    """Without the prefix, FFmpeg takes whatever comes before a colon for a protocol."""
    return f"file:{Path(path).absolute()}"


def network_options(address: Address, timeout_s: float) -> dict[str, str]:
    microseconds = str(int(timeout_s * 1e6))
    options = {"rw_timeout": microseconds}
    if address.scheme.startswith("rtsp"):
        options["timeout"] = microseconds  # to RTMP, this name means "act as a server"
    # FFmpeg accepts any certificate unless told otherwise, and PyAV's build may not find the system's authorities.
    options["tls_verify"] = "1"
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    return options


def widen_pipe(descriptor: int) -> None:
    """Linux moves 64 kB at a time by default, which is a hundred wake-ups for each frame."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def raw_format(name: str) -> av.VideoFormat:
    try:
        return av.VideoFormat(name)
    except ValueError:
        raise DehazeError(f"unknown pixel format {name!r}; try rgb24, bgr24 or yuv420p") from None


def camera_device(name: str, platform: str = sys.platform) -> tuple[str, str]:
    """Return FFmpeg's name for the camera, and its driver."""
    if platform == "darwin":
        return f"{name}:none", "avfoundation"
    if platform == "win32":
        return f"video={name}", "dshow"
    return f"/dev/video{name}" if name.isdecimal() else name, "v4l2"


def open_input(address: Address, settings: VideoSettings) -> InputContainer:
    options: dict[str, str] = {}
    demuxer = timeout = None
    if address.kind in ("camera", "pipe"):
        if settings.size:
            options["video_size"] = "{}x{}".format(*settings.size)
        if settings.frame_rate:
            options["framerate"] = str(settings.frame_rate)
    match address.kind:
        case "file":
            location = file_url(address.location)
        case "url":
            location, timeout = address.location, settings.timeout_s
            # Probing lasts up to five seconds by default, and RTP over UDP loses packets when we are busy.
            options = network_options(address, timeout) | {"analyzeduration": "1000000", "rtsp_flags": "prefer_tcp"}
        case "camera":
            (location, demuxer), timeout = camera_device(address.location), settings.timeout_s
        case "pipe":
            location = "pipe:0"
            widen_pipe(0)
            if settings.size:
                demuxer = "rawvideo"
                options |= {"pixel_format": raw_format(settings.pixel_format).name, "probesize": "32"}
    with explained(address, "cannot be read"):
        return av.open(
            location,
            "r",
            format=demuxer,
            container_options=options | dict(settings.input_options),
            timeout=timeout,
            **KEEP_TAG_BYTES,
        )
