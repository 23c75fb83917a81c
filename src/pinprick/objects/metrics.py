"""Average precision as COCO defines it, with no cap on detections."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.boxes import box_areas, box_iou
from pinprick.core.detections import Detections

OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
SIZES = {"under_8": (0, 8), "8_to_16": (8, 16), "16_to_32": (16, 32), "over_32": (32, np.inf)}
"""Ranges of the square root of a box's area."""
CRITERIA = [(overlap, (0, np.inf)) for overlap in OVERLAPS] + [(0.5, sizes) for sizes in SIZES.values()]
FALSE, IGNORED, HIT = 0, -1, 1


class Truth(NamedTuple):
    boxes: Array
    names: Array
    difficult: Array


class Judged(NamedTuple):
    """One image's detections, best first, and its objects, under each of CRITERIA."""

    found: Detections
    truth: Truth
    verdicts: Array
    """Criteria x detections."""
    counted: Array
    """Criteria x objects: whether missing it counts."""
    seen: Array
    """For each object, the score of the detection that found it at IoU 0.5, or -1."""


def _candidates(found: Detections, truth: Truth) -> list[tuple[int, Array, Array]]:
    """For each detection that overlaps objects of its class by half: its index, theirs, and the IoUs."""
    pairs = []
    for start in range(0, len(found), 512):  # bounds the memory on a scene with very many objects
        rows = slice(start, start + 512)
        overlaps = box_iou(found.boxes[rows], truth.boxes) * (found.labels[rows, None] == truth.names)
        for row in np.flatnonzero((overlaps >= 0.5).any(axis=1)):
            columns = np.flatnonzero(overlaps[row] >= 0.5)
            pairs.append((start + int(row), columns, overlaps[row, columns]))
    return pairs


def judge(found: Detections, truth: Truth) -> Judged:
    found = found[np.argsort(-found.scores, kind="stable")]
    limits = np.array([sizes for _, sizes in CRITERIA])
    least = np.array([[overlap] for overlap, _ in CRITERIA])

    def in_range(boxes: Array) -> Array:
        sizes = np.sqrt(box_areas(boxes))
        return np.asarray((sizes >= limits[:, :1]) & (sizes <= limits[:, 1:]))

    counted = in_range(truth.boxes) & ~truth.difficult
    verdicts = np.where(in_range(found.boxes), FALSE, IGNORED).astype(np.int8)
    taken, seen = np.zeros_like(counted), np.full(len(truth.boxes), -1.0)
    for row, columns, overlaps in _candidates(found, truth):
        # An object that counts is preferred to one that does not, whatever the overlap.
        merit = np.where((overlaps >= least) & ~taken[:, columns], overlaps + counted[:, columns], 0)
        matched = np.flatnonzero(merit.any(axis=1))
        best = columns[merit.argmax(axis=1)][matched]
        taken[matched, best] = True
        verdicts[matched, row] = np.where(counted[matched, best], HIT, IGNORED)
        if matched.size and matched[0] == 0:
            seen[best[0]] = found.scores[row]
    return Judged(found, truth, verdicts, counted, seen)


class Ranking:
    """All images' detections in one order, from which every figure follows."""

    def __init__(self, images: Sequence[Judged]) -> None:
        scores = np.concatenate([image.found.scores for image in images])
        order = np.argsort(-scores, kind="stable")
        self.scores = scores[order]
        self._verdicts = np.hstack([image.verdicts for image in images])[:, order]
        self._images = np.repeat(np.arange(len(images)), [len(image.found) for image in images])[order]
        labels = np.concatenate([image.found.labels for image in images])[order]
        self.classes = sorted({str(name) for image in images for name in image.truth.names})
        self._rows = {name: np.flatnonzero(labels == name) for name in self.classes}
        self._counts = {
            name: np.array([image.counted[:, image.truth.names == name].sum(axis=1) for image in images])
            for name in self.classes
        }
        self._once = np.ones(len(images))

    def precisions(self, name: str, criterion: int = 0, repeats: Array | None = None) -> Array:
        """The best precision at each of RECALLS or beyond. `repeats` counts each image that many times."""
        repeats = self._once if repeats is None else repeats
        objects = repeats @ self._counts[name][:, criterion]
        if not objects:
            return np.full(len(RECALLS), np.nan)
        verdicts, weights = (self._verdicts[criterion, self._rows[name]], repeats[self._images[self._rows[name]]])
        hits, tries = np.cumsum(weights * (verdicts == HIT)), np.cumsum(weights * (verdicts != IGNORED))
        best = np.maximum.accumulate((hits / np.maximum(tries, 1))[::-1])[::-1]
        return np.append(best, 0)[np.searchsorted(hits / objects, RECALLS)]

    def average(self, criteria: Sequence[int], repeats: Array | None = None) -> float:
        values = [self.precisions(name, criterion, repeats).mean() for name in self.classes for criterion in criteria]
        defined = [value for value in values if np.isfinite(value)]
        return float(np.mean(defined)) if defined else float("nan")

    def at_thresholds(self, thresholds: Array) -> dict[str, Array]:
        """Precision, recall and F1 at IoU 0.5, over all classes together."""
        above = np.searchsorted(-self.scores, -thresholds)
        hits, false = (np.append(0, np.cumsum(self._verdicts[0] == kind))[above] for kind in (HIT, FALSE))
        objects = sum(counts[:, 0].sum() for counts in self._counts.values())
        with np.errstate(invalid="ignore"):
            return {
                "precision": hits / (hits + false),
                "recall": hits / objects,
                "f1": 2 * hits / (hits + false + objects),
            }

    def metrics(self, threshold: float) -> dict[str, float]:
        metrics = {"ap50": self.average([0]), "ap50_95": self.average(range(len(OVERLAPS)))}
        metrics |= {f"ap50_{name}": self.average([len(OVERLAPS) + index]) for index, name in enumerate(SIZES)}
        metrics |= {f"ap50/{name}": float(self.precisions(name).mean()) for name in self.classes}
        return metrics | {name: float(values[0]) for name, values in self.at_thresholds(np.array([threshold])).items()}
