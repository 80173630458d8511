"""`mlkd eval`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from mlkd.cli.options import Device, Precision


def evaluate(
    data: Annotated[Path, typer.Argument(help="A folder of hazy and clear photos.")],
    models: Annotated[list[str] | None, typer.Option("--model", "-m", help="A model to score; repeatable.")] = None,
    baselines: Annotated[list[str] | None, typer.Option("--baseline", help="input or dcp; repeatable.")] = None,
    results: Annotated[list[Path] | None, typer.Option(help="A folder of another tool's results; repeatable.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    csv: Annotated[Path | None, typer.Option(dir_okay=False, help="Write each image's scores here.")] = None,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Write a report with pictures here.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Score methods by PSNR and SSIM. With none named, score the default model."""
    from rich.console import Console
    from rich.progress import Progress

    from mlkd.core.tables import markdown_table, write_csv
    from mlkd.data.layouts import find_samples
    from mlkd.evaluate import methods, summary
    from mlkd.evaluate.report import write_report
    from mlkd.evaluate.scoring import score
    from mlkd.runtime.dehazer import Dehazer
    from mlkd.weights import DEFAULT_MODEL

    samples = find_samples(data)
    names = models or ([] if baselines or results else [DEFAULT_MODEL])
    chosen = [
        *(methods.from_dehazer(name, Dehazer(name, device, precision)) for name in names),
        *map(methods.from_baseline, baselines or ()),
        *(methods.from_results(folder, samples) for folder in results or ()),
    ]
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Scoring", total=len(samples))
        scores = score(samples, chosen, lambda: bar.advance(task))

    if as_json:
        print(json.dumps(summary.as_record(scores), indent=2))
    else:
        print(markdown_table(summary.table_rows(scores)), "", *summary.protocol_lines(samples), sep="\n")
    if csv:
        write_csv(csv, summary.image_rows(samples, scores))
    if html:
        write_report(html, f"Scores on {data.resolve().name}", samples, scores)
