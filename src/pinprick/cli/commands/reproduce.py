"""`pinprick reproduce` and `pinprick features`: the commands for studying the methods."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pinprick.cli.app import ModelName, Out, Overwrite, app


@app.command()
def reproduce(
    study: Annotated[str, Argument(help="hode-net, rf-net, convlstm, tmsi-net, or a TOML file of your own.")],
    data: Annotated[Path, Option(help="The folder that holds the data sets.")],
    out: Annotated[Path | None, Option(help="Where runs and results go; out/STUDY by default.")] = None,
    full: Annotated[bool, Option("--full", help="Train by the paper's own recipe.")] = False,
    steps: Annotated[int | None, Option(min=1, help="Another budget for each row.")] = None,
    dataset: Annotated[str | None, Option(help="Another data set within --data, such as whole VEDAI.")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda, for training.")] = "auto",
) -> None:
    """Rebuild a paper's tables and figures. The same command goes on where it stopped."""
    from pinprick.studies import running

    folder = out or Path("out") / Path(study).stem
    table = running.reproduce(study, data, folder, full=full, steps=steps, dataset=dataset, device=device)
    typer.echo(table.read_text(encoding="utf-8"))


@app.command()
def features(
    image: Path,
    out: Out,
    model: ModelName = "tmsi-net",
    layer: Annotated[list[str] | None, Option(help="A layer's name; by default, the top layers.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a network's feature maps: for tmsi-net, `stem` is before the template layer and `tmsi` after."""
    from pinprick.api.features import feature_figure
    from pinprick.io.files import refuse_existing, write_bytes

    path = out / f"{image.stem}-features.png"
    refuse_existing([path], overwrite)
    write_bytes(path, feature_figure(model, image, layer or ()))
    typer.echo(path)
