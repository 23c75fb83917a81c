"""Sequences with the true paths of their movers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.boxes import longer_sides
from pinprick.core.errors import file_error
from pinprick.datasets.splits import UNSPLIT, split_folders, subfolders
from pinprick.io.files import find_child, list_files
from pinprick.io.results import BOX_COLUMNS
from pinprick.io.sequences import FITS_SUFFIXES, VIDEO_SUFFIXES
from pinprick.io.tables import read_table
from pinprick.simulate.sequence import Simulation

TRUTH_FILE = "truth.csv"
MATCH_RADIUS = 3.0


class Paths(NamedTuple):
    """Points of tracks, true or found."""

    track: Array
    frame: Array
    xy: Array
    scores: Array
    radius: float = MATCH_RADIUS
    """How near a point must be to count as this truth."""


def truth_file(sequence: Path) -> Path | None:
    """A folder's truth.csv, or the CSV that has a file's stem."""
    return (
        find_child(sequence, TRUTH_FILE) if sequence.is_dir() else find_child(sequence.parent, f"{sequence.stem}.csv")
    )


def _labelled_in(folder: Path) -> list[Path]:
    if truth_file(folder):
        return [folder]
    entries = [*subfolders(folder), *list_files(folder, VIDEO_SUFFIXES | FITS_SUFFIXES | {".tif", ".tiff"})]
    return [entry for entry in entries if truth_file(entry)]


def find_sequences(root: Path) -> dict[str, list[Path]]:
    """Labelled sequences by split; empty if there are none."""
    if not root.is_dir():
        return {UNSPLIT: [root]} if root.is_file() and truth_file(root) else {}
    splits = {split: _labelled_in(folder) for split, folder in (split_folders(root) or {UNSPLIT: root}).items()}
    return splits if any(splits.values()) else {}


def read_paths(path: Path) -> Paths:
    """Rows of frame with x and y, or with a box; track and score are optional."""
    names = set(read_table(path, (), ("frame",)))
    boxed = set(BOX_COLUMNS) <= names and not {"x", "y"} <= names
    table = read_table(path, ("frame", *(BOX_COLUMNS if boxed else "xy"), *({"score"} & names)))
    frames = table["frame"]
    if (frames < 0).any() or (frames % 1).any():
        raise file_error(path, "frames are whole numbers, counted from 0")
    tracks, scores = table.get("track", np.full(len(frames), "1")), table.get("score", np.ones(len(frames)))
    if not boxed:
        return Paths(tracks, frames.astype(int), np.column_stack([table["x"], table["y"]]), scores)
    boxes = np.column_stack([table[name] for name in BOX_COLUMNS])
    radius = max(MATCH_RADIUS, float(np.median(longer_sides(boxes))) / 2) if len(boxes) else MATCH_RADIUS
    return Paths(tracks, frames.astype(int), (boxes[:, :2] + boxes[:, 2:]) / 2, scores, radius)


def read_truth(sequence: Path) -> Paths:
    path = truth_file(sequence)
    assert path
    return read_paths(path)


def simulated_truth(simulation: Simulation) -> Paths:
    rows = simulation.truth()
    return Paths(rows[:, 0], rows[:, 1].astype(int), rows[:, 2:], np.ones(len(rows)))
