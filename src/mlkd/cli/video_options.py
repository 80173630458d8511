"""The options of `mlkd run` that are for video."""

import re
from fractions import Fraction
from typing import Annotated

import typer

from mlkd.core.errors import DehazeError

Codec = Annotated[
    str | None,
    typer.Option(help="Video: h264, hevc, vp9, av1, prores, ffv1 or an FFmpeg encoder. [default: the source's]"),
]
Crf = Annotated[int | None, typer.Option(min=0, max=63, help="Video: quality; lower is better. [default: 18 or 20]")]
Preset = Annotated[str | None, typer.Option(help="Video: the encoder's speed, such as veryfast or slow.")]
Size = Annotated[
    str | None, typer.Option(metavar="WxH", help="Video: the size of raw frames on standard input, or of a camera.")
]
Rate = Annotated[str | None, typer.Option(metavar="FPS", help="Video: their frame rate, such as 30 or 30000/1001.")]
PixelFormat = Annotated[str, typer.Option(help="Video: the layout of raw frames, in and out.")]
Timeout = Annotated[float, typer.Option(min=0.1, max=2000, help="Live: seconds of silence that count as a break.")]
Reconnect = Annotated[float, typer.Option(min=0, help="Live: seconds to keep trying after a break, or inf.")]
Drop = Annotated[
    bool | None,
    typer.Option("--drop/--no-drop", help="Live: skip frames when behind. [default: for cameras and live URLs]"),
]
InputOptions = Annotated[
    list[str] | None,
    typer.Option("--input-option", metavar="KEY=VALUE", help="Video: an FFmpeg option for opening the source."),
]


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"([1-9]\d{0,4})[xX×]([1-9]\d{0,4})", text)):
        raise DehazeError(f"--size is a width and a height, such as 1920x1080, not {text!r}")
    return int(sides[1]), int(sides[2])


def parse_rate(text: str | None) -> Fraction | None:
    if text is None:
        return None
    try:
        rate = Fraction(text)
    except (ValueError, ZeroDivisionError):
        rate = Fraction(0)
    if rate <= 0:
        raise DehazeError(f"--rate is a number of frames a second, such as 30 or 30000/1001, not {text!r}")
    return rate


def parse_input_options(pairs: list[str] | None) -> dict[str, str]:
    if not all("=" in pair for pair in pairs or ()):
        raise DehazeError("--input-option takes KEY=VALUE")
    return dict(pair.split("=", 1) for pair in pairs or ())
