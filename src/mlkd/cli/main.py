"""The `mlkd` command. Command modules import their heavy parts inside the function, to start quickly."""

import sys

import typer

from mlkd.cli.ablate import ablate
from mlkd.cli.bench import bench
from mlkd.cli.evaluate import evaluate
from mlkd.cli.export import export
from mlkd.cli.messages import say
from mlkd.cli.models import models
from mlkd.cli.run import run
from mlkd.cli.train import train
from mlkd.core.errors import DehazeError

app = typer.Typer(
    help="Remove haze from photos and video.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


for command in (run, models, train, evaluate, ablate, export, bench):
    app.command("eval" if command is evaluate else None)(command)


def main() -> None:
    try:
        app()
    except DehazeError as error:
        say(f"mlkd: {error}")
        sys.exit(1)
