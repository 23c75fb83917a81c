"""`pinprick detect` and `pinprick track`."""

from typing import Annotated

import typer
from typer import Argument, Option

from pinprick.cli.app import Cold, Device, ModelName, Out, Overwrite, Precision, Threshold, app
from pinprick.cli.display import exit_if_failed, print_table
from pinprick.core.errors import PinprickError


@app.command()
def detect(
    inputs: Annotated[list[str], Argument(help="Image files, folders or patterns.")],
    out: Out,
    model: ModelName = "infrared",
    threshold: Threshold = None,
    masks: Annotated[bool, Option("--masks", help="Also write each image's targets as a mask.")] = False,
    overlays: Annotated[bool, Option("--overlays", "--overlay", help="Also draw the targets on each image.")] = False,
    coco: Annotated[bool, Option("--coco", help="Also write COCO JSON.")] = False,
    yolo: Annotated[bool, Option("--yolo", help="Also write YOLO labels.")] = False,
    cold: Cold = False,
    bands: Annotated[str | None, Option(help="Bands to use, counted from 1, such as 3,2,1.")] = None,
    scale: Annotated[float | None, Option(help="Resample an aerial scene by this factor first.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes on this machine; by default, as many as pay.")] = None,
    scheduler: Annotated[str | None, Option(help="A Dask scheduler whose workers see the same paths.")] = None,
    device: Device = "cpu",
    precision: Precision = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Find spots in infrared frames, or objects in aerial scenes. After a kill, the same command resumes."""
    from pinprick.api.detection import detect_files

    if bands is not None and not all(band.strip().isdecimal() for band in bands.split(",")):
        raise PinprickError(f"--bands takes numbers with commas between them, not {bands!r}")
    detected = detect_files(
        inputs,
        out,
        model,
        threshold=threshold,
        bands=None if bands is None else [int(band) for band in bands.split(",")],
        scale=scale,
        cold=cold,
        masks=masks,
        overlays=overlays,
        coco=coco,
        yolo=yolo,
        device=device,
        precision=precision,
        workers=workers,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    if detected.images:
        failed = f", {len(detected.failures)} failed" if detected.failures else ""
        typer.echo(f"{detected.targets} found in {detected.images} image(s){failed}: {out / 'detections.csv'}")
    exit_if_failed(detected.failures)


@app.command()
def track(
    sequence: Annotated[str, Argument(help="A folder or pattern of frames, or a video, TIFF or FITS file.")],
    out: Out,
    model: ModelName = "motion",
    threshold: Threshold = None,
    video: Annotated[bool, Option("--video", help="Also write the frames with the tracks drawn on them.")] = False,
    cold: Cold = False,
    device: Device = "cpu",
    precision: Precision = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Follow small movers through a sequence."""
    from pinprick.api.tracking import track_file

    tracks = track_file(
        sequence,
        out,
        model,
        threshold=threshold,
        cold=cold,
        video=video,
        device=device,
        precision=precision,
        overwrite=overwrite,
    )
    typer.echo(f"{len(tracks)} track(s): {out / 'tracks.csv'}")
    if 0 < len(tracks) <= 20:
        summary = tracks.summary()
        print_table(
            [list(summary), *([f"{round(value, 2):g}" for value in row] for row in zip(*summary.values(), strict=True))]
        )
    exit_if_failed([tracks.fault] if tracks.fault else [])
