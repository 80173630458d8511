"""Options that several commands share."""

from typing import Annotated

import typer

Model = Annotated[str, typer.Option("--model", "-m", help="A bundled model's name, or a weights file.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or tensorrt.")]
Precision = Annotated[str, typer.Option(help="auto, or a number format such as fp32.")]
