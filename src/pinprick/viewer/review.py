"""A result's targets, and a person's corrections to them."""

import os
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, FiniteFloat

from pinprick.core.arrays import Array
from pinprick.core.card import Record
from pinprick.core.errors import PinprickError, file_error
from pinprick.io.files import parse_record, read_text
from pinprick.io.results import (
    BOX_COLUMNS,
    CORRECTIONS_FILE,
    DETECTIONS_FILE,
    OUTCOMES_FILE,
    TRACKS_FILE,
    read_detections,
    read_run,
)
from pinprick.io.tables import read_table

Index = Annotated[int, Field(ge=0)]
Verdict = Literal["", "accepted", "rejected"]


class Addition(Record):
    source: Index
    frame: Index = 0
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    label: str = Field(min_length=1, max_length=200)
    """The class, or in a sequence the track."""


class Correction(Record, defer_build=False):
    """One line of corrections.jsonl. Targets are numbered as the result's rows, then in the order added."""

    targets: list[Index] = []
    verdict: Verdict = ""
    add: Addition | None = None
    reviewed: Index | None = None
    """An image that was looked over, even if nothing in it needed changing."""


class Review:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run = read_run(folder)
        self.columns = self._read_columns()
        self.columns["verdict"] = np.full(len(self.columns["score"]), "", "U8")
        self.reviewed: set[int] = set()
        path = folder / CORRECTIONS_FILE
        # What follows the last line end is a write that a kill cut short.
        lines = read_text(path).split("\n")[:-1] if path.exists() else []
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    self._apply(parse_record(line, Correction, path))
            except PinprickError as error:
                raise file_error(path, str(error).removeprefix(f"{path}: "), number) from None

    def _read_columns(self) -> dict[str, Array]:
        if self.run.command == "track":
            table = read_table(path := self.folder / TRACKS_FILE, ("frame", "x", "y", "score", "size"), ("track",))
            xy, half = np.column_stack([table["x"], table["y"]]), table["size"][:, None] / 2
            boxes, labels, sources = np.hstack([xy - half, xy + half]), table["track"], np.zeros(len(xy), int)
        else:
            table = read_detections(
                path := self.folder / (DETECTIONS_FILE if self.run.command == "detect" else OUTCOMES_FILE)
            )
            indices = {source.name.strip(): index for index, source in enumerate(self.run.sources)}
            if unknown := {name.strip() for name in table["image"].tolist()} - indices.keys():
                raise file_error(path, f"{min(unknown)} is not one of the run's images")
            sources = np.array([indices[name.strip()] for name in table["image"].tolist()], int)
            boxes, labels = np.column_stack([table[name] for name in BOX_COLUMNS]), table["label"]
        return {
            "source": sources,
            "frame": table.get("frame", np.zeros(len(sources))).astype(int),
            "box": boxes,
            "score": table["score"],
            "label": labels.astype(object),
            "outcome": table.get("outcome", np.full(len(sources), "")).astype("U5"),
        }

    def _apply(self, correction: Correction) -> None:
        columns, added = self.columns, correction.add
        sources = [index for index in (correction.reviewed, added.source if added else None) if index is not None]
        if max(correction.targets, default=-1) >= len(columns["score"]) or max(sources, default=-1) >= len(
            self.run.sources
        ):
            raise PinprickError("no such target or image")
        if added:
            if added.box[2] <= added.box[0] or added.box[3] <= added.box[1]:
                raise PinprickError("the box is empty")
            row = added.model_dump() | {"score": 1, "outcome": "added", "verdict": "accepted"}
            columns |= {
                name: np.concatenate([column, np.array([row[name]], column.dtype)]) for name, column in columns.items()
            }
        columns["verdict"][correction.targets] = correction.verdict
        self.reviewed |= {*sources, *columns["source"][correction.targets].tolist()}

    def correct(self, correction: Correction) -> None:
        """Returns only once the correction is on the disk."""
        before = {name: column.copy() for name, column in self.columns.items()}, set(self.reviewed)
        self._apply(correction)
        try:
            with (self.folder / CORRECTIONS_FILE).open("a+b") as file:
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
                file.write(correction.model_dump_json(exclude_defaults=True).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            self.columns, self.reviewed = before
            raise

    def kept(self, source: int, threshold: float) -> Array:
        """Rows that stand as truth: the accepted, and of the undecided those that count at `threshold`."""
        verdicts, outcomes = self.columns["verdict"], self.columns["outcome"]
        standing = np.isin(outcomes, ("hit", "miss")) | ((outcomes == "") & (self.columns["score"] >= threshold))
        return np.flatnonzero(
            (self.columns["source"] == source) & ((verdicts == "accepted") | (standing & (verdicts == "")))
        )
