"""`pinprick train` and `pinprick export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pinprick.cli.app import Changes, ModelName, Out, Overwrite, Seed, app, parse_changes
from pinprick.cli.display import exit_if_failed, print_metrics


@app.command()
def train(
    dataset: Annotated[Path, Argument(help="A folder of images with masks or boxes, or of sequences.")],
    out: Out,
    model: ModelName = "infrared",
    minutes: Annotated[float | None, Option(help="The time budget; 5 if no budget is given.")] = None,
    steps: Annotated[int | None, Option(help="The budget in steps, which makes a run repeatable.")] = None,
    scratch: Annotated[bool, Option("--scratch", help="Start from random weights, not the model's.")] = False,
    also: Annotated[list[Path] | None, Option(help="Another data set to mix in, such as empty frames.")] = None,
    recipe: Annotated[str, Option(help="default, or paper for the published one.")] = "default",
    changes: Changes = None,
    seed: Seed = 0,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    processes: Annotated[int, Option(min=1, help="Train in this many processes, one a GPU.")] = 1,
    overwrite: Overwrite = False,
) -> None:
    """Train on your own labels; --out is then a model. After a kill, the same command resumes."""
    from pinprick.api import training

    trained = training.train(
        dataset,
        model,
        out=out,
        minutes=minutes,
        steps=steps,
        scratch=scratch,
        also=also or (),
        recipe=recipe,
        changes=parse_changes(changes),
        seed=seed,
        device=device,
        processes=processes,
        overwrite=overwrite,
    )
    typer.echo(f"{out} is a model, with a threshold of {trained.card.threshold:g}. On validation data:")
    print_metrics(trained.card.scores[0].metrics)
    exit_if_failed(trained.failures)


@app.command()
def export(
    model: Annotated[str, Argument(help="A name from `pinprick models`, or a model folder.")],
    out: Annotated[Path | None, Option(help="An .onnx file, or a folder; the default is here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model's ONNX graph and card, after checking the graph against PyTorch."""
    from pinprick.api import training

    path, difference = training.export(model, out, overwrite=overwrite)
    typer.echo(f"{path}: parity with PyTorch holds, largest difference {difference:.1e}")
