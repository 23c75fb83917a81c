"""The command's tree, and the options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pinprick.core.errors import PinprickError

app = typer.Typer(
    help="Find things a few pixels across: infrared spots, dim movers, planes and cars from above.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
simulate = typer.Typer(help="Make simulated data, with its truth.", no_args_is_help=True)
app.add_typer(simulate, name="simulate")

Out = Annotated[Path, typer.Option(help="The folder to write to.", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what an earlier run left in --out.")]
ModelName = Annotated[str, typer.Option("--model", help="A name from `pinprick models`, or a model folder.")]
Threshold = Annotated[float | None, typer.Option(help="From 0 to 1; the default is the model's own.")]
Device = Annotated[str, typer.Option(help="cpu, or a PyTorch device such as cuda.")]
Precision = Annotated[str, typer.Option(help="auto (bf16 on CPUs that have it), bf16 or f32.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Cold = Annotated[bool, typer.Option("--cold", help="Look for targets darker than their surroundings.")]
Changes = Annotated[list[str] | None, typer.Option("--set", help="NAME=VALUE; may be given several times.")]


def parse_changes(pairs: list[str] | None) -> dict[str, Any]:
    import yaml

    changes = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        try:
            changes[key] = yaml.safe_load(text if equals else "[")
        except yaml.YAMLError:
            raise PinprickError(f"--set takes NAME=VALUE, not {pair!r}") from None
    return changes
