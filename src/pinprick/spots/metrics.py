"""IoU, nIoU, and Pd and Fa both by target and by pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.core.evaluation import Outcome, ratio
from pinprick.core.matching import match_points
from pinprick.spots.blobs import blob_pixels, label_blobs

MATCH_RADIUS = 3.0


class Counts(NamedTuple):
    """One frame's tallies, from which every metric follows."""

    pixels: int
    true_pixels: int
    found_pixels: int
    shared_pixels: int
    targets: int
    hits: int
    false_targets: int
    false_target_pixels: int


def count_frame(found: Mask, truth: Mask) -> Counts:
    _, found_areas, found_xy = label_blobs(found)
    _, true_areas, true_xy = label_blobs(truth)
    matched, _ = match_points(found_xy, true_xy, MATCH_RADIUS)
    return Counts(
        found.size,
        int(true_areas.sum()),
        int(found_areas.sum()),
        int(np.count_nonzero(found & truth)),
        len(true_areas),
        len(matched),
        len(found_areas) - len(matched),
        int(found_areas.sum() - found_areas[matched].sum()),
    )


def summarise(frames: Sequence[Counts] | Array) -> dict[str, float]:
    table = np.asarray(frames, float)
    total = Counts(*table.sum(axis=0))
    _, true_pixels, found_pixels, shared, *_ = table.T
    unions = true_pixels + found_pixels - shared
    scored = unions > 0  # IoU is undefined for an empty frame in which nothing was found
    return {
        "iou": ratio(shared.sum(), unions.sum()),
        "niou": ratio((shared[scored] / unions[scored]).sum(), scored.sum()),
        "pd": ratio(total.hits, total.targets),
        "fa": ratio(total.false_target_pixels, total.pixels),
        "pixel_pd": ratio(total.shared_pixels, total.true_pixels),
        "pixel_fa": ratio(total.found_pixels - total.shared_pixels, total.pixels - total.true_pixels),
        "f1": ratio(2 * total.hits, total.targets + total.hits + total.false_targets),
        "false_targets_per_frame": ratio(total.false_targets, len(table)),
    }


def frame_outcomes(name: str, scores: Floats, found: Mask, truth: Mask) -> list[Outcome]:
    boxes, areas, xy = label_blobs(found)
    true_boxes, _, true_xy = label_blobs(truth)
    hits, seen = (set(indices.tolist()) for indices in match_points(xy, true_xy, MATCH_RADIUS))
    outcomes = []
    for index, box in enumerate(boxes):
        score = float(scores[box[1] : box[3], box[0] : box[2]][blob_pixels(found, box, areas[index])].max())
        outcomes.append(Outcome.at(name, xy[index], box, score, "target", "hit" if index in hits else "false"))
    missed = (index for index in range(len(true_xy)) if index not in seen)
    return outcomes + [Outcome.at(name, true_xy[index], true_boxes[index], 0, "target", "miss") for index in missed]
