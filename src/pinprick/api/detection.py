"""Detecting over many files, into a result folder."""

import hashlib
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import cv2

from pinprick.api import work
from pinprick.api.executors import is_small, run_pieces, worthwhile_workers
from pinprick.api.journal import WHOLE, Journal, decode, open_journal
from pinprick.core.detections import Detections
from pinprick.core.errors import PinprickError, noting
from pinprick.core.progress import progress
from pinprick.io.exports import write_coco
from pinprick.io.files import AnyPath, distinct_names, distinct_stems, expand_inputs, write_text
from pinprick.io.images import IMAGE_SUFFIXES
from pinprick.io.model_folder import CARD_FILE, find_model, read_card, shipped_names
from pinprick.io.results import DETECTIONS_FILE, Run, Source, staged_result
from pinprick.io.scenes import stays_on_disk
from pinprick.io.tables import write_table
from pinprick.objects.model import best_first
from pinprick.runtime.model import Model

COCO_FILE = "detections.json"
HEADER = ("image", "x", "y", "xmin", "ymin", "xmax", "ymax", "score", "label")
SPOT_COLUMNS = ("area", "scr")


class Detected(NamedTuple):
    images: int
    targets: int
    failures: list[str]
    """A line for each file that could not be processed."""


def _stamp(path: Path) -> str:
    status = path.stat() if path.exists() else None
    return f"{status.st_size} {status.st_mtime_ns}" if status else ""


def detect_files(
    inputs: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    model: AnyPath = "infrared",
    *,
    threshold: float | None = None,
    bands: Sequence[int] | None = None,
    scale: float | None = None,
    cold: bool = False,
    masks: bool = False,
    overlays: bool = False,
    coco: bool = False,
    yolo: bool = False,
    device: str = "cpu",
    precision: str = "auto",
    workers: int | None = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Detected:
    """Files, folders or patterns to a result folder. Run again after a kill, the same call resumes.

    `workers=None` chooses their number. Workers are new interpreters, so a script that starts any needs Python's
    `if __name__ == "__main__"` guard.
    """
    folder, source = Path(out).absolute(), find_model(model)
    card = read_card(source)
    Model(card).check_detect(bands, scale, cold)
    failures: list[str] = []
    files = expand_inputs([inputs] if isinstance(inputs, str | PathLike) else inputs, IMAGE_SUFFIXES, failures)
    workers = workers or (worthwhile_workers(files) if device == "cpu" and not scheduler else 1)
    names = distinct_names(files)
    sources = [
        Source(name=name, path=str(path.absolute()), stem=stem)
        for name, path, stem in zip(names, files, distinct_stems(names), strict=True)
    ]
    with staged_result(folder, overwrite, resumable=True) as stage:
        orders = work.Orders(
            # By name, a shipped model is found wherever a cluster's workers have it installed.
            model=model if isinstance(model, str) and model in shipped_names() else str(source.absolute()),
            model_stamp=_stamp(source / CARD_FILE),
            device=device,
            precision=precision,
            threads=None,
            threshold=Model(card).threshold(threshold),
            bands=bands,
            scale=scale,
            cold=cold,
            masks=masks,
            overlays=overlays,
            yolo=yolo,
            out=stage.folder,
        )
        signature = hashlib.sha256(
            repr((orders.model_dump(exclude={"out"}), [source.path for source in sources])).encode()
        ).hexdigest()
        if workers > 1 and not scheduler:
            orders = orders.model_copy(update={"threads": max(1, cv2.getNumberOfCPUs() // workers)})
        if not scheduler:
            work.model_for(orders)  # a fault of the model is one error, and not one a file
        with open_journal(stage.folder, signature, overwrite) as journal:
            _Batch(orders, sources, journal, failures).run(workers, scheduler)
            done, targets = _write_rows(stage.folder, journal, sources, SPOT_COLUMNS if card.job == "spots" else ())
            if coco:
                write_coco(
                    stage.folder / COCO_FILE, ((names[file], found) for file, found in journal.finished()), card.classes
                )
            if yolo:
                write_text(stage.folder / "classes.txt", "".join(f"{name}\n" for name in card.classes))
        stage.run = Run(
            command="detect",
            job=card.job,
            model=card.name,
            threshold=orders.threshold,
            classes=card.classes,
            bands=list(bands) if bands else None,
            cold=cold,
            sources=done,
            failures=failures,
        )
    return Detected(len(done), targets, failures)


def _write_rows(
    folder: Path, journal: Journal, sources: list[Source], extras: Sequence[str]
) -> tuple[list[Source], int]:
    done, counts = [], []

    def rows() -> Iterator[tuple[object, ...]]:
        for file, found in journal.finished():
            done.append(sources[file])
            counts.append(len(found))
            columns = (
                column.round(3 if name != "score" else 5) if column.dtype.kind == "f" else column
                for name, column in found.table().items()
            )
            yield from (
                (sources[file].name, *row) for row in zip(*(column.tolist() for column in columns), strict=True)
            )

    write_table(folder / DETECTIONS_FILE, (*HEADER, *extras), rows())
    return done, sum(counts)


class _Batch:
    """Hands out what the journal lacks, and joins a scene's parts when the last is in."""

    def __init__(self, orders: work.Orders, sources: list[Source], journal: Journal, failures: list[str]) -> None:
        self._orders, self._sources, self._journal, self._failures = orders, sources, journal, failures
        self._part_counts: dict[int, int] = {}

    def run(self, workers: int, scheduler: str | None) -> None:
        pieces = list(self._pieces())
        lanes = (
            2 if all(map(is_small, pieces[:100])) or self._part_counts else 1
        )  # big images one at a time, for memory's sake
        failed = set()
        for piece, result in progress(
            run_pieces(self._orders, pieces, len(pieces), workers, scheduler, lanes), "detecting", len(pieces)
        ):
            if isinstance(result, str):
                self._journal.add(piece.file, _stamp(piece.path), piece.number, result)
            elif piece.file not in failed:
                failed.add(piece.file)
                with noting(self._failures):
                    raise result
        for file in sorted(self._part_counts.keys() - failed):
            path, stem = Path(self._sources[file].path), self._sources[file].stem
            parts = self._journal.parts(file, _stamp(path))
            with noting(self._failures):
                if len(parts) < self._part_counts[file]:
                    raise PinprickError(f"{path}: changed while it was being read")
                found = best_first(Detections.join([decode(parts[number]) for number in sorted(parts)]))
                self._journal.add(file, _stamp(path), WHOLE, work.finish_file(self._orders, path, stem, found))

    def _pieces(self) -> Iterator[work.Piece]:
        objects = read_card(find_model(self._orders.model)).job == "objects"
        for file, source in enumerate(self._sources):
            path = Path(source.path)
            done = self._journal.parts(file, _stamp(path))
            if WHOLE in done:
                continue
            with noting(self._failures):
                parts = work.plan_scene(self._orders, path) if objects and stays_on_disk(path) else []
                if parts:
                    self._part_counts[file] = len(parts)
                    yield from (
                        work.Piece(file, number, path, source.stem, part)
                        for number, part in enumerate(parts)
                        if number not in done
                    )
                else:
                    yield work.Piece(file, WHOLE, path, source.stem)
