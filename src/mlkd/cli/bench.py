"""`mlkd bench`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from mlkd.cli.options import Device, Model
from mlkd.core.errors import DehazeError

# Each suite, and the packages beyond a plain install that it needs.
SUITES = {
    "precision": ("onnx",),
    "network": ("onnx", "torch"),
    "api": (),
    "command": (),
    "folder": (),
    "video": ("av",),
    "training": ("torch",),
}
QUICK_SHRINK = 8


def bench(
    suites: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(SUITES)}. [default: all]")] = None,
    model: Model = "general",
    device: Device = "auto",
    against: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="A peer's ONNX file; repeatable.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Pairs for the PSNR of each precision.")] = None,
    calibration: Annotated[Path | None, typer.Option(help="Other photos, to calibrate int8 on.")] = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to repeat each job.")] = 1.5,
    quick: Annotated[bool, typer.Option("--quick", help="Tiny inputs: only a check that all runs.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
) -> None:
    """Measure latency, throughput and memory on this machine, and the paper's Table 3."""
    from importlib.util import find_spec
    from tempfile import TemporaryDirectory

    from mlkd.bench import calls, commands, report, training
    from mlkd.bench.setup import Setup
    from mlkd.bench.timing import Result

    if unknown := set(suites or ()) - SUITES.keys():
        raise DehazeError(f"unknown suite {min(unknown)!r}; choose from {', '.join(SUITES)}")
    runners = (
        calls.precision,
        calls.network,
        calls.api,
        commands.command,
        commands.folder,
        commands.video,
        training.training,
    )
    results: list[Result] = []
    with TemporaryDirectory() as scratch:
        setup = Setup(
            Path(scratch), model, device, tuple(against or ()), data, calibration, seconds, QUICK_SHRINK if quick else 1
        )
        for suite, runner in zip(SUITES, runners, strict=True):
            if suites and suite not in suites:
                continue
            missing = [] if suites else [package for package in SUITES[suite] if not find_spec(package)]
            typer.echo(f"{suite}: skipped, without {' and '.join(missing)}" if missing else f"{suite}…", err=True)
            results += [] if missing else runner(setup)
    print(json.dumps(report.as_record(results), indent=2) if as_json else report.as_table(results))
