"""Scoring an object model on whole scenes, through `detect`, or anyone's detections.csv."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pinprick.core.detections import Detections
from pinprick.core.errors import PinprickError, file_error, noting
from pinprick.core.evaluation import Evaluation, Outcome, Plot, bootstrap
from pinprick.core.progress import progress
from pinprick.datasets.boxes import open_boxes
from pinprick.datasets.boxes.labels import Labels
from pinprick.datasets.splits import choose_split, locate_split
from pinprick.io.files import distinct_names
from pinprick.io.results import BOX_COLUMNS, DETECTIONS_FILE, read_detections
from pinprick.objects.metrics import HIT, IGNORED, OVERLAPS, RECALLS, Judged, Ranking, Truth, judge
from pinprick.objects.model import ObjectModel

log = logging.getLogger(__name__)


def truth_of(labels: Labels) -> Truth:
    return Truth(labels.boxes, np.array(labels.names, str), np.array(labels.difficult, bool))


def class_renaming(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Which of `theirs` each of `ours` is: by name, whatever the case and dashes, or as the only one of each."""
    if len(ours) == len(theirs) == 1:
        return {ours[0]: theirs[0]}

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold())) or name

    by_plain = {plain(name): name for name in theirs}
    return {name: name if name in theirs else by_plain[plain(name)] for name in ours if plain(name) in by_plain}


def _saved(source: Path, images: Sequence[Path]) -> tuple[list[str], Callable[[Path, Labels], Detections]]:
    path = source / DETECTIONS_FILE if source.is_dir() else source
    table = read_detections(path)
    boxes = np.column_stack([table[name] for name in BOX_COLUMNS])
    rows = defaultdict(list)
    for row, name in enumerate(table["image"].tolist()):
        rows[name.replace("\\", "/").rpartition("/")[2]].append(row)
    if rows and not any(image.name in rows or image.stem in rows for image in images):
        raise file_error(path, "names none of the split's images")

    def detections(image: Path, labels: Labels) -> Detections:
        own = rows.get(image.name) or rows[image.stem]
        return Detections.from_boxes(boxes[own], table["score"][own], table["label"][own], labels.shape)

    return sorted(set(table["label"].tolist())), detections


def evaluate(source: ObjectModel | Path, dataset: Path, split: str | None, threshold: float | None) -> Evaluation:
    root, split = locate_split(dataset, split)
    boxes = open_boxes(root)
    split, images = choose_split(root, boxes.splits, split)
    if isinstance(source, Path):
        (classes, detections), threshold = _saved(source, images), threshold or 0
    else:
        classes, threshold = source.card.classes, source.threshold(threshold)

        def detections(image: Path, labels: Labels) -> Detections:
            return replace(source.detect(image, 0), image=None)

    failures: list[str] = []
    results, sources = [], {}
    for name, image in progress(zip(distinct_names(images), images, strict=True), "scoring", len(images)):
        with noting(failures):
            labels = boxes.read(image)
            results.append((detections(image, labels), truth_of(labels)))
            sources[name] = image
    boxes.warn_of_clipping()
    if not results:
        raise PinprickError(f"{dataset}: no image could be scored")
    labelled = sorted({str(name) for _, truth in results for name in truth.names})
    renaming = class_renaming(classes, boxes.classes or labelled)
    if classes and labelled and not renaming:
        raise file_error(dataset, f"its classes ({', '.join(labelled)}) include none of {', '.join(classes)}")
    judged = [
        judge(replace(found, labels=np.array([renaming.get(name, name) for name in found.labels], str)), truth)
        for found, truth in results
    ]
    ranking = Ranking(judged)

    def resampled(rows: np.ndarray) -> dict[str, float]:
        repeats = np.bincount(rows, minlength=len(judged))
        return {"ap50": ranking.average([0], repeats), "ap50_95": ranking.average(range(len(OVERLAPS)), repeats)}

    lines = {name: (RECALLS.tolist(), ranking.precisions(name).tolist()) for name in ranking.classes}
    plot = Plot("precision-recall", "Precision and recall at IoU 0.5", "recall", "precision", lines)
    outcomes = [row for name, image in zip(sources, judged, strict=True) for row in _outcomes(name, image, threshold)]
    intervals = bootstrap(len(judged), resampled, rounds=200)
    return Evaluation("objects", split, ranking.metrics(threshold), intervals, [plot], outcomes, sources, failures)


def _outcomes(name: str, image: Judged, threshold: float) -> list[Outcome]:
    found, truth, verdicts = image.found, image.truth, image.verdicts[0]
    outcomes = [
        Outcome.at(
            name,
            found.xy[row],
            found.boxes[row],
            found.scores[row],
            str(found.labels[row]),
            "hit" if verdicts[row] == HIT else "false",
        )
        for row in np.flatnonzero((found.scores > threshold) & (verdicts != IGNORED))
    ]
    missed = image.counted[0] & (image.seen <= threshold)
    return outcomes + [
        Outcome.at(name, (box[:2] + box[2:]) / 2, box, 0, str(label), "miss")
        for box, label in zip(truth.boxes[missed], truth.names[missed], strict=True)
    ]
