"""`mlkd run`"""

from pathlib import Path
from typing import Annotated

import typer

from mlkd.cli import options, photo_run
from mlkd.jobs.settings import PhotoSettings


def run(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Photos or folders.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="A file or a folder. [default: NAME-dehazed, beside the input]")
    ] = None,
    model: options.Model = "general",
    strength: Annotated[
        float, typer.Option("--strength", "-s", help="0 changes nothing, 1 is what the model learnt, 4 is the most.")
    ] = 1.0,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs; never an input.")] = False,
    quality: photo_run.Quality = None,
    strip_metadata: photo_run.StripMetadata = False,
    compare: photo_run.Compare = False,
    haze_map: photo_run.HazeMap = False,
    html: photo_run.Html = None,
    workers: photo_run.Workers = None,
) -> None:
    """Remove the haze from photos."""
    settings = PhotoSettings(
        model=model,
        device=device,
        precision=precision,
        strength=strength,
        overwrite=overwrite,
        quality=quality,
        strip_metadata=strip_metadata,
        compare=compare,
        haze_map=haze_map,
        html=html,
        workers=workers,
    )
    raise typer.Exit(photo_run.run_photos([Path(name) for name in inputs], output, settings))
