"""`mlkd train`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from mlkd.cli import training
from mlkd.core.errors import needs_extra


def train(
    recipe_file: Annotated[Path, typer.Argument(metavar="RECIPE", help="A TOML recipe.")],
    data: training.DataFolders = None,
    test: Annotated[list[Path] | None, typer.Option(help="Report training scenes that this test set has too.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The run's folder. [default: runs/NAME]")
    ] = None,
    steps: training.Steps = None,
    minutes: training.Minutes = None,
    settings: training.Settings = None,
    device: training.TrainingDevice = "auto",
    workers: training.Workers = None,
    compiled: Annotated[
        bool, typer.Option("--compile", help="Use torch.compile; meant for long runs on a GPU.")
    ] = False,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="Time between checkpoints.")] = 120,
) -> None:
    """Train or fine-tune a model. The same command resumes a run that was stopped."""
    with needs_extra("train", "training"):
        from mlkd.train.corpus import load_corpus
        from mlkd.train.machine import open_machine
        from mlkd.train.trainer import Trainer

    recipe = training.read_recipe(recipe_file, data, test, settings, steps, minutes)
    corpus = load_corpus(recipe.data)
    with open_machine(device) as machine:
        pace = replace(training.choose_pace(machine, workers), compile=compiled, checkpoint_seconds=checkpoint_seconds)
        trainer = Trainer(recipe, corpus, output or Path("runs") / recipe.name, machine, pace)
        if machine.leads:
            training.describe_corpus(recipe, corpus, trainer.folder)
        weights = training.run(trainer)
    if machine.leads:
        print(weights)
