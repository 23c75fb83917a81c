"""A result folder: run.json says what made it, and is written last, so it also says that it is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from pinprick.core.arrays import Array
from pinprick.core.card import FORMAT_VERSION, Job, Record
from pinprick.core.errors import file_error
from pinprick.io.files import STAGE_FOLDER, publish, read_record, refuse_existing, remove, write_record
from pinprick.io.tables import read_table

RUN_FILE = "run.json"
DETECTIONS_FILE = "detections.csv"
TRACKS_FILE = "tracks.csv"
OUTCOMES_FILE = "outcomes.csv"
EVALUATION_FILE = "evaluation.json"
CORRECTIONS_FILE = "corrections.jsonl"
MASKS_FOLDER = "masks"
BOX_COLUMNS = ("xmin", "ymin", "xmax", "ymax")


class Source(Record):
    """An input image or sequence."""

    name: str
    """As in the `image` column."""
    path: str
    """Absolute."""
    stem: str = Field(pattern=r"^[^/\\]*$")
    """Of its mask and other output files."""


class Run(Record):
    format_version: int = FORMAT_VERSION
    command: Literal["detect", "track", "evaluate"]
    job: Job
    model: str
    threshold: float
    classes: list[str] = ["target"]
    bands: list[int] | None = None
    cold: bool = False
    sources: list[Source]
    failures: list[str] = []
    outputs: list[str] = []
    """The files and folders that the run made: all that --overwrite removes."""


@dataclass
class Stage:
    folder: Path
    run: Run | None = None
    """Set by the block when it has written everything else."""


def refuse_result(out: Path, overwrite: bool) -> None:
    refuse_existing(
        (out / name for name in (DETECTIONS_FILE, TRACKS_FILE, OUTCOMES_FILE, RUN_FILE, MASKS_FOLDER)), overwrite
    )


@contextmanager
def staged_result(out: Path, overwrite: bool, resumable: bool = False) -> Iterator[Stage]:
    """A result is made in a hidden folder, and takes an earlier one's place only once it is whole."""
    refuse_result(out, overwrite)
    stage = Stage(out / STAGE_FOLDER)
    stage.folder.mkdir(parents=True, exist_ok=True)
    try:
        yield stage
    except BaseException:
        if not resumable or not any(stage.folder.iterdir()):
            remove(stage.folder)
        raise
    assert stage.run
    if stage.run.failures and not stage.run.sources:  # nothing worked, so there is no result
        remove(stage.folder)
        return
    for leftover in stage.folder.rglob(".partial-*"):
        leftover.unlink()
    made = sorted(entry.name for entry in stage.folder.iterdir())
    earlier = read_run(out).outputs if (out / RUN_FILE).exists() else []
    for name in made:
        if (out / name).is_dir() and name not in earlier:
            raise file_error(out / name, "is not from an earlier result, and would be lost; choose another --out")
    # Corrections are a person's work: they are set aside, and never deleted.
    if (corrections := out / CORRECTIONS_FILE).exists():
        corrections.rename(corrections.with_stem(f"{corrections.stem}-{corrections.stat().st_mtime_ns}"))
    write_record(stage.folder / RUN_FILE, stage.run.model_copy(update={"outputs": made}))
    for entry in (out / RUN_FILE, *(entry for entry in out.iterdir() if entry.name in earlier)):
        remove(entry)
    publish(stage.folder, out, overwrite, last=RUN_FILE)


def read_run(folder: Path) -> Run:
    if not (folder / RUN_FILE).is_file():
        raise file_error(folder, f"not a finished result of detect, track or evaluate: it has no {RUN_FILE}")
    return read_record(folder / RUN_FILE, Run)


def read_detections(path: Path) -> dict[str, Array]:
    """The columns of a detections.csv, or of an outcomes.csv."""
    return read_table(path, numbers=("x", "y", *BOX_COLUMNS, "score"), texts=("image", "label"))
