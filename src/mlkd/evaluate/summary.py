"""Scores as a table, as JSON and as per-image rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from mlkd.data.layouts import Sample
from mlkd.evaluate.scoring import METRICS, PROTOCOLS, Scores

HEADINGS = {"psnr": "PSNR", "ssim": "SSIM (full size)", "ssim_reduced": "SSIM (reduced)"}


def table_rows(scores: Sequence[Scores]) -> list[list[str]]:
    """Return the paper's Table 2 for these methods, heading first."""
    rows = [["Method", *HEADINGS.values(), "Parameters", "MACs at 256×256"]]
    for entry in scores:
        method, means = entry.method, entry.means()
        rows.append(
            [
                method.name,
                *(f"{mean:.2f}" if metric == "psnr" else f"{mean:.4f}" for metric, mean in means.items()),
                f"{method.parameters / 1e6:.3f}M" if method.parameters else "–",
                f"{method.multiply_accumulates / 1e9:.2f}G" if method.multiply_accumulates else "–",
            ]
        )
    return rows


def protocol_lines(samples: Sequence[Sample]) -> list[str]:
    inputs = "pairs" if samples[0].hazy else "clear photos, each its own input, since no hazy ones were found"
    return [f"Means over {len(samples)} {inputs}.", *(f"{HEADINGS[key]}: {text}." for key, text in PROTOCOLS.items())]


def as_record(scores: Sequence[Scores]) -> dict[str, Any]:
    """Return the first method's scores, with every method's under `methods`."""
    methods = [
        {
            "method": entry.method.name,
            **entry.means(),
            "count": len(entry.images),
            "parameters": entry.method.parameters,
            "multiply_accumulates": entry.method.multiply_accumulates,
        }
        for entry in scores
    ]
    return {**methods[0], "protocols": PROTOCOLS, "methods": methods}


def image_rows(samples: Sequence[Sample], scores: Sequence[Scores]) -> Iterator[list[str | float]]:
    yield ["method", "image", *METRICS]
    for entry in scores:
        for sample, image in zip(samples, entry.images, strict=True):
            yield [entry.method.name, sample.source.name, *(round(value, 5) for value in image.values())]
