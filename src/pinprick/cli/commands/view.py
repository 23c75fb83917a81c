"""`pinprick view` and `pinprick demo`: the commands that end in a page."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pinprick.cli.app import Overwrite, app
from pinprick.core.errors import require


@app.command()
def view(
    folder: Annotated[Path, Argument(help="The --out of detect, track or evaluate.")],
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1; by default any free one.")] = 0,
    browser: Annotated[bool, Option("--open", help="Also open the page in your browser.")] = False,
    export: Annotated[Path | None, Option(help="Only write the reviewed images here, as a data set.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Look at a result in a local page, and correct it."""
    if export:
        from pinprick.viewer.exporting import export_dataset
        from pinprick.viewer.review import Review

        typer.echo(f"{export_dataset(Review(folder), export, overwrite=overwrite)} reviewed: {export}")
        return
    require("fastapi", "uvicorn")
    from pinprick.viewer.server import serve

    def announce(address: str) -> None:
        typer.echo(f"{address} (Ctrl+C stops it)")
        if browser:
            typer.launch(address)

    serve(folder, port, announce)


@app.command()
def demo(
    out: Annotated[Path, Option(help="The folder to write to.")] = Path("out/demo"), overwrite: Overwrite = False
) -> None:
    """Run all three jobs on simulated input, and write a report."""
    from pinprick.api.demo import run_demo

    lines, report = run_demo(out, overwrite)
    typer.echo("\n".join([*lines, f"report: {report}"]))
