"""`pinprick simulate ...` and `pinprick rescale`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pinprick.cli.app import Changes, Out, Overwrite, Seed, app, parse_changes, simulate
from pinprick.cli.display import exit_if_failed

Bodies = Annotated[
    list[str] | None, Argument(help="boat, car, pickup, tractor, truck, van, plane, bus, trailer, or mesh files.")
]
Up = Annotated[str | None, Option(help="The axis of your meshes that points up: x, y or z.")]
Resolution = Annotated[float | None, Option(min=1e-6, help="Metres a pixel, to give each body its true size.")]


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@simulate.command()
def frames(
    out: Out,
    count: Annotated[int, Option(min=1)] = 20,
    width: Annotated[int, Option(min=16, max=10_000)] = 320,
    height: Annotated[int, Option(min=16, max=10_000)] = 256,
    targets: Annotated[int, Option(min=0)] = 3,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Infrared frames of cloud with small targets, and their masks."""
    from pinprick.api.simulation import write_frames

    write_frames(out, count, (height, width), targets, seed, overwrite)
    typer.echo(f"{count} frames: {out}")


@simulate.command()
def sequence(
    out: Out,
    background: Annotated[Path | None, Option(help="A target-free picture or a folder of them; else cloud.")] = None,
    snr: Annotated[float | None, Option(help="A target's peak over the noise's deviation; 2 by default.")] = None,
    frames: int | None = None,
    targets: int | None = None,
    width: int | None = None,
    height: int | None = None,
    changes: Changes = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Gaussian movers under a shaking camera, with their truth.

    --set takes sigma, speed, turn, crossing, flicker, noise, shake, drift, parallax, pattern, hot_pixels,
    cosmic_rays, seeing and stars.
    """
    from pinprick.api.simulation import write_sequence
    from pinprick.simulate.sequence import Scenario

    scenario = Scenario.checked(
        _given(snr=snr, frames=frames, targets=targets, width=width, height=height) | parse_changes(changes)
    )
    write_sequence(out, scenario, background, seed, overwrite)
    typer.echo(f"{scenario.frames} frames and their truth: {out}")


@simulate.command()
def templates(
    out: Out,
    bodies: Bodies = None,
    side: Annotated[int, Option(min=4, max=512, help="In pixels.")] = 30,
    resolution: Resolution = None,
    up: Up = None,
    changes: Changes = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Render TMSI-Net's bank of templates, and a contact sheet.

    --set takes the sun's, air's and camera's parameters, as they are named in the imaging.json it writes.
    """
    from pinprick.api.simulation import write_templates
    from pinprick.simulate.imaging import Imaging
    from pinprick.simulate.templates import PAPER_CLASSES

    imaging = Imaging.checked(parse_changes(changes))
    count = write_templates(out, bodies or PAPER_CLASSES, imaging, side, resolution, up, seed, overwrite)
    typer.echo(f"{count} templates and a contact sheet: {out}")


@simulate.command()
def scenes(
    out: Out,
    bodies: Bodies = None,
    backgrounds: Annotated[Path | None, Option(help="Aerial pictures without such objects; else generated.")] = None,
    count: Annotated[int, Option(min=1, help="Scenes.")] = 100,
    objects: Annotated[int | None, Option(help="Objects, or rows of them, a scene; 8 by default.")] = None,
    row: Annotated[int | None, Option(help="Park up to this many side by side.")] = None,
    smallest: Annotated[float | None, Option(help="The least length in pixels; 10 by default.")] = None,
    largest: Annotated[float | None, Option(help="The greatest length in pixels; 48 by default.")] = None,
    resolution: Resolution = None,
    up: Up = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Render objects onto backgrounds with exact labels, to train a class from a 3D model alone."""
    from pinprick.api.simulation import write_scenes
    from pinprick.simulate.scenes import Layout

    layout = Layout.checked(_given(count=objects, row=row, smallest=smallest, largest=largest, resolution=resolution))
    write_scenes(out, bodies or ["plane"], backgrounds, count, layout, up, seed, overwrite)
    typer.echo(f"{count} scenes and their labels: {out}")


@simulate.command()
def clouds(
    dataset: Annotated[Path, Argument(help="Images with boxes or masks.")],
    out: Out,
    transmission: Annotated[float, Option(help="The share of contrast left under the thickest cloud.")] = 0.4,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Copy a data set under cloud and haze of random place and thickness, with its labels."""
    from pinprick.api.simulation import write_clouds

    failures = write_clouds(dataset, out, transmission, seed, overwrite)
    typer.echo(f"the data set under cloud: {out}")
    exit_if_failed(failures)


@app.command()
def rescale(
    dataset: Annotated[Path, Argument(help="Images with boxes.")],
    out: Out,
    size: Annotated[float, Option(min=1, help="Each scene shrinks until its median object is this long.")] = 20,
    smallest: Annotated[float, Option(help="Objects that end up shorter lose their label.")] = 6,
    paint: Annotated[bool, Option("--paint", help="Also paint those objects over.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Turn a data set of boxes into one of small objects."""
    from pinprick.api import simulation

    failures = simulation.rescale(dataset, out, size, smallest, paint, overwrite)
    typer.echo(f"the rescaled data set: {out}")
    exit_if_failed(failures)
