"""Where a video comes from or goes to, and how to name that place without giving away a password."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mlkd.core.errors import DehazeError
from mlkd.media.formats import is_video_name

MUXERS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".ts": "mpegts",
    ".mts": "mpegts",
    ".m2ts": "mpegts",
}
URL_MUXERS = {"rtsp": "rtsp", "rtsps": "rtsp", "rtmp": "flv", "rtmps": "flv", "rtp": "rtp_mpegts"}
URL = re.compile(r"([a-z][a-z0-9+]+)://([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
CAMERA = re.compile(r"camera:(.+)|(/dev/video\d+|/dev/v4l/.+)")


@dataclass(frozen=True, slots=True)
class Address:
    kind: Literal["file", "url", "camera", "pipe"]
    location: str = field(repr=False)
    label: str  # safe to show

    def __str__(self) -> str:
        return self.label

    @property
    def scheme(self) -> str:
        return self.location.partition("://")[0] if self.kind == "url" else ""

    @classmethod
    def parse(cls, text: str | Path) -> "Address":
        """A `Path` is always a file. A string may also be a URL, `camera:NAME`, a V4L2 device or `-`."""
        if isinstance(text, str):
            if text == "-":
                return cls("pipe", text, "the pipe")
            if url := URL.fullmatch(text):
                scheme, authority, rest = url.groups()
                return cls("url", f"{scheme.lower()}://{authority}{rest}", _url_label(scheme, authority, rest))
            if (camera := CAMERA.fullmatch(text)) and not os.path.isfile(text):  # noqa: PTH113 - never raises
                return cls("camera", camera[1] or camera[2], text)
        return cls("file", str(text), str(text))


def _url_label(scheme: str, authority: str, rest: str) -> str:
    """Keep only the host, since cameras and services also put passwords and keys in the path and the query."""
    if "@" in rest:  # perhaps a password with a slash in it, whose first half would pass for the host
        return f"{scheme}://…"
    return f"{scheme}://{authority.rpartition('@')[2]}{'/…' if rest.strip('/') else ''}"


def is_video(address: Address) -> bool:
    name = address.location
    return address.kind != "file" or (is_video_name(Path(name)) and not os.path.isdir(name))  # noqa: PTH112


def muxer_for(target: Address) -> str:
    if target.kind == "url":
        return URL_MUXERS.get(target.scheme, "mpegts")
    suffix = Path(target.location).suffix.lower()
    if target.kind != "file" or suffix not in MUXERS:
        raise DehazeError(f"{target}: a video's name must end in one of {', '.join(MUXERS)}")
    return MUXERS[suffix]
