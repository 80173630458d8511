"""`mlkd ablate`"""

from pathlib import Path
from typing import Annotated

import typer

from mlkd.cli import training
from mlkd.core.errors import needs_extra


def ablate(
    test: Annotated[Path, typer.Option(help="The pairs to score each variant on.")],
    recipe_file: Annotated[
        Path | None, typer.Argument(metavar="[RECIPE]", help="Without one, the paper's 30 epochs.")
    ] = None,
    data: training.DataFolders = None,
    networks: Annotated[list[str] | None, typer.Option("--network", help="mlkd-t or mlkd-s; repeatable.")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each variant.")] = 3,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for runs and results.")] = Path(
        "runs/ablation"
    ),
    steps: training.Steps = None,
    minutes: training.Minutes = None,
    settings: training.Settings = None,
    device: training.TrainingDevice = "auto",
    workers: training.Workers = None,
) -> None:
    """Train and score the eight variants of the paper's section 5. The same command resumes."""
    with needs_extra("train", "an ablation"):
        from mlkd.data.layouts import find_samples
        from mlkd.train.ablation import plan, score_trial
        from mlkd.train.ablation_report import write_ablation
        from mlkd.train.corpus import load_corpus
        from mlkd.train.machine import open_machine
        from mlkd.train.trainer import Trainer

    recipe = training.read_recipe(recipe_file, data, [test], settings, steps, minutes)
    trials = list(plan(recipe, networks or [recipe.model.network], seeds))
    corpus, test_samples = load_corpus(recipe.data), find_samples(test)
    weights = []
    with open_machine(device) as machine:
        if machine.leads:
            training.describe_corpus(recipe, corpus, output)
        pace = training.choose_pace(machine, workers)
        for trial in trials:
            weights.append(training.run(Trainer(trial.recipe, corpus, output / trial.recipe.name, machine, pace)))
    if machine.leads:
        outcomes = [score_trial(*run, test_samples, machine.device.type) for run in zip(trials, weights, strict=True)]
        print(write_ablation(outcomes, output))
