"""Scoring a spot model, or anyone's folder of masks, at the frames' own size."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.core.errors import PinprickError, naming, noting
from pinprick.core.evaluation import Evaluation, Outcome, Plot, bootstrap, choose_threshold
from pinprick.core.progress import progress
from pinprick.datasets.masks import MaskFinder
from pinprick.datasets.splits import choose_split, find_splits, locate_split
from pinprick.io.files import distinct_names, find_child
from pinprick.io.images import read_image
from pinprick.io.results import MASKS_FOLDER
from pinprick.spots.metrics import Counts, count_frame, frame_outcomes, summarise
from pinprick.spots.model import SpotModel

log = logging.getLogger(__name__)

THRESHOLDS = np.array([0.01, 0.02, *np.arange(0.05, 0.96, 0.05).round(2), 0.98])


def sweep(scores: Floats, truth: Mask) -> list[Counts]:
    """A frame's counts at each of THRESHOLDS."""
    counts: list[Counts] = []
    for threshold in THRESHOLDS.tolist():
        found = scores > threshold
        same = counts and counts[-1].found_pixels == np.count_nonzero(found)
        counts.append(counts[-1] if same else count_frame(found, truth))
    return counts


def best_threshold(frames: Iterable[tuple[Floats, Mask]], earlier: float | None) -> tuple[float, dict[str, float]]:
    """The threshold that best serves outlines and target counts together, and the metrics there."""
    table = np.array([sweep(scores, truth) for scores, truth in frames])
    metrics = [summarise(table[:, index]) for index in range(len(THRESHOLDS))]
    best = choose_threshold(THRESHOLDS, np.array([row["niou"] + 2 * row["f1"] for row in metrics]), 0.005, earlier)
    return float(THRESHOLDS[best]), metrics[best]


def _as_scores(values: Array) -> Floats:
    """A saved mask or probability map on the scale 0 to 1."""
    whole = values.dtype.kind in "iu" and values.max() > 1
    full_scale = (255 if values.max() < 256 else 65535) if whole else 1
    return (values / full_scale).astype(np.float32)


def evaluate(source: SpotModel | Path, dataset: Path, split: str | None, threshold: float | None) -> Evaluation:
    root, split = locate_split(dataset, split)
    split, images = choose_split(root, find_splits(root), split)
    finder = MaskFinder()
    if finder.folder(images[0].parent) is None:
        log.warning("%s has no masks folder: its frames are scored as target-free", dataset)
    threshold = (
        source.threshold(threshold) if isinstance(source, SpotModel) else 0.5 if threshold is None else threshold
    )
    counts, sweeps, sources = [], [], {}
    outcomes: list[Outcome] = []
    failures: list[str] = []
    for name, image in progress(zip(distinct_names(images), images, strict=True), "scoring", len(images)):
        with noting(failures):
            raster = read_image(image)
            truth = finder.truth(image, raster.shape)
            if isinstance(source, SpotModel):
                with naming(image):
                    scores = source.score_map(raster.grey(), raster.valid)
            else:
                scores = _as_scores(finder.values(image, raster.shape, find_child(source, MASKS_FOLDER) or source))
            counts.append(count_frame(scores > threshold, truth))
            sweeps.append(sweep(scores, truth))
            outcomes += frame_outcomes(name, scores, scores > threshold, truth)
            sources[name] = image
    if not counts:
        raise PinprickError(f"{dataset}: no frame could be scored")
    table = np.array(counts)
    intervals = bootstrap(len(table), lambda rows: summarise(table[rows]))
    return Evaluation("spots", split, summarise(table), intervals, _roc(np.array(sweeps)), outcomes, sources, failures)


def _roc(sweeps: Array) -> list[Plot]:
    rows = [summarise(sweeps[:, index]) for index in range(len(THRESHOLDS))]
    lines = {
        legend: ([row[f"{prefix}fa"] for row in rows], [row[f"{prefix}pd"] for row in rows])
        for legend, prefix in (("by target", ""), ("by pixel", "pixel_"))
    }
    return [Plot("roc", "ROC", "Fa (share of pixels)", "Pd", lines, log_x=True)]
