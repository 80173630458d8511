"""`mlkd export`"""

import re
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from mlkd.cli.options import Model
from mlkd.core.errors import DehazeError, needs_extra

MAX_PIXELS = 200_000_000  # in one batch; the check runs the file, with several float copies of its input


def _parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)[x×]([1-9]\d*)", text.lower())):
        raise DehazeError(f"--size is width x height, such as 1920x1080, not {text}")
    return int(match[2]), int(match[1])


def export(
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The .onnx file to write.")],
    model: Model = "general",
    precision: Annotated[str, typer.Option(help="fp32, fp16 or int8.")] = "fp32",
    calibration: Annotated[Path | None, typer.Option(help="For int8: a folder of typical photos.")] = None,
    agreement: Annotated[float | None, typer.Option(help="For int8: dB of PSNR against fp32 to keep.")] = None,
    size: Annotated[str | None, typer.Option(help="Fix the size, such as 1920x1080. [default: any]")] = None,
    batch: Annotated[int, typer.Option(min=0, max=256, help="Images in each call; 0 leaves it free.")] = 1,
    field_only: Annotated[bool, typer.Option("--field", help="Give the field, not the picture.")] = False,
    random_weights: Annotated[bool, typer.Option("--random-weights", help="Untrained mlkd-t or mlkd-s.")] = False,
) -> None:
    """Write a model as one self-contained ONNX file, checked against its source."""
    with needs_extra("export", "export"):
        from mlkd.export import exporter
        from mlkd.export.pipeline import Interface
    from mlkd.weights import locate

    interface = Interface(batch or None, _parse_size(size) if size else None, field_only)
    if interface.size and interface.size[0] * interface.size[1] * (batch or 2) > MAX_PIXELS:
        raise DehazeError(f"--size and --batch come to more than {MAX_PIXELS // 10**6} megapixels")
    with exporter.untrained_weights(model) if random_weights else nullcontext(locate(model)) as weights:
        report = exporter.export(
            weights, output, precision, interface, calibration, agreement or exporter.INT8_AGREEMENT_DB
        )
    layers = (
        f", {report.int8_convolutions} of {report.convolutions} convolutions in int8" if precision == "int8" else ""
    )
    print(
        f"{output}: {precision}{layers}. PSNR against the source model, where 50 dB is the most: "
        f"mean {report.mean_agreement_db:.1f} dB, worst {report.worst_agreement_db:.1f} dB."
    )
