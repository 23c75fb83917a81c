"""`pinprick evaluate`, `check` and `models`: the commands that print a table."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pinprick.cli.app import Device, Overwrite, Precision, Threshold, app
from pinprick.cli.display import exit_if_failed, print_metrics, print_table

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Dataset = Annotated[Path, Argument(help="A folder of images with masks or boxes, or of sequences.")]


@app.command()
def evaluate(
    dataset: Dataset,
    model: Annotated[str | None, Option(help="A name from `pinprick models`, or a model folder.")] = None,
    predictions: Annotated[Path | None, Option(help="Saved masks, detections.csv or tracks.csv to score.")] = None,
    split: Annotated[str | None, Option(help="train, val, test, all, or LISTS/test; test if there is one.")] = None,
    threshold: Threshold = None,
    as_json: AsJson = False,
    out: Annotated[Path | None, Option(help="Also write a report, plots and each outcome here.")] = None,
    device: Device = "cpu",
    precision: Precision = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Score a model, or anyone's predictions, with 95 % intervals."""
    from pinprick.api import evaluation

    result = evaluation.evaluate(
        dataset,
        model,
        predictions=predictions,
        split=split,
        threshold=threshold,
        out=out,
        device=device,
        precision=precision,
        overwrite=overwrite,
    )
    if as_json:
        typer.echo(evaluation.evaluation_json(result))
    else:
        typer.echo(f"{result.model} on {result.dataset} ({result.split})")
        print_metrics(result.metrics, result.intervals)
    exit_if_failed(result.failures)


@app.command()
def check(dataset: Dataset, as_json: AsJson = False) -> None:
    """Count a data set's objects, and list its bad labels and the images that are in two splits."""
    from pinprick.datasets import checking

    findings = checking.check(dataset)
    if as_json:
        typer.echo(json.dumps(asdict(findings), indent=2))
    else:
        typer.echo(f"{findings.format}; {findings.empty} without objects")
        for split, count in findings.images.items():
            classes = ", ".join(f"{number} {name}" for name, number in findings.objects[split].items())
            unit = "sequences" if findings.job == "tracks" else "images"
            typer.echo(f"{split}: {count} {unit}, {sum(findings.objects[split].values())} objects ({classes})")
        most = max(findings.sizes.values(), default=1)
        print_table(
            [(f"{sizes} px", str(count), "#" * round(40 * count / most)) for sizes, count in findings.sizes.items()]
        )
        for kind, lines in (
            ("clipped", findings.clipped),
            ("duplicate", findings.duplicates),
            ("fault", findings.faults),
        ):
            for line in lines:
                typer.echo(f"{kind}: {line}")
    exit_if_failed(findings.faults)


@app.command()
def models(as_json: AsJson = False) -> None:
    """List the models that come with pinprick."""
    from pinprick.api.models import models as shipped

    cards = sorted(shipped(), key=lambda card: (card.job, not card.learned))
    if as_json:
        typer.echo(json.dumps([card.model_dump() for card in cards], indent=2))
    else:
        print_table([(card.name, card.job, card.description) for card in cards])
