"""A result folder: run.json says what made it, and is written last, so it also says that it is whole."""

from pathlib import Path
from typing import Literal

from pinprick.core.arrays import Array
from pinprick.core.card import FORMAT_VERSION, Job, Record
from pinprick.core.errors import file_error
from pinprick.io.files import read_record, write_record
from pinprick.io.tables import read_table

RUN_FILE = "run.json"
DETECTIONS_FILE = "detections.csv"
TRACKS_FILE = "tracks.csv"
OUTCOMES_FILE = "outcomes.csv"
EVALUATION_FILE = "evaluation.json"
MASKS_FOLDER = "masks"
BOX_COLUMNS = ("xmin", "ymin", "xmax", "ymax")


class Source(Record):
    """An input image or sequence."""

    name: str
    """As in the `image` column."""
    path: str
    """Absolute."""
    stem: str
    """Of its mask and other output files."""


class Run(Record):
    format_version: int = FORMAT_VERSION
    command: Literal["detect", "track", "evaluate"]
    job: Job
    model: str
    threshold: float
    classes: list[str] = ["target"]
    sources: list[Source]
    failures: list[str] = []


def write_run(folder: Path, run: Run) -> None:
    write_record(folder / RUN_FILE, run)


def read_run(folder: Path) -> Run:
    if not (folder / RUN_FILE).is_file():
        raise file_error(folder, f"not a finished result of detect, track or evaluate: it has no {RUN_FILE}")
    return read_record(folder / RUN_FILE, Run)


def read_detections(path: Path) -> dict[str, Array]:
    """The columns of a detections.csv, or of an outcomes.csv."""
    return read_table(path, numbers=("x", "y", *BOX_COLUMNS, "score"), texts=("image", "label"))
