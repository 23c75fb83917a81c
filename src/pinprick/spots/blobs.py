"""From a map of scores to measured targets."""

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.core.detections import Detections
from pinprick.io.images import Raster

SURROUND = 10
"""The clutter is measured this many pixels around a target's box."""


def label_blobs(mask: Mask) -> tuple[Array, Array, Array]:
    """Of the 8-connected blobs: boxes, areas and centroids, in our convention."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return np.zeros((0, 4), int), np.zeros(0, int), np.zeros((0, 2))
    # Labelling only the occupied part saves most of the time on a nearly empty frame.
    occupied = mask[top : top + height, left : left + width].view(np.uint8)
    _, _, stats, centres = cv2.connectedComponentsWithStats(occupied)
    corners = stats[1:, :2] + np.array([left, top])
    return (np.hstack([corners, corners + stats[1:, 2:4]]), stats[1:, 4], centres[1:] + np.array([left, top]) + 0.5)


def blob_pixels(mask: Mask, box: Array, area: int) -> Mask:
    """Within its box, the pixels of one blob, without others that reach into the box."""
    inside = mask[box[1] : box[3], box[0] : box[2]]
    if np.count_nonzero(inside) == area:
        return inside
    _, labels, stats, _ = cv2.connectedComponentsWithStats(inside.view(np.uint8))
    spanning = (stats[1:, 2] == inside.shape[1]) & (stats[1:, 3] == inside.shape[0])
    return np.asarray(labels == 1 + spanning.argmax())


def measure_blobs(score_map: Floats, threshold: float, frame: Floats, raster: Raster, label: str) -> Detections:
    mask = score_map > threshold
    boxes, areas, xy = label_blobs(mask)
    scores, ratios = np.zeros(len(areas)), np.full(len(areas), np.nan)
    for index, (left, top, right, bottom) in enumerate(boxes.tolist()):
        rows, columns = np.nonzero(blob_pixels(mask, boxes[index], areas[index]))
        rows, columns = rows + top, columns + left
        scores[index] = score_map[rows, columns].max()
        around = np.s_[max(top - SURROUND, 0) : bottom + SURROUND, max(left - SURROUND, 0) : right + SURROUND]
        clear = ~mask[around] if raster.valid is None else ~mask[around] & raster.valid[around]
        clutter = frame[around][clear].astype(float)
        if clutter.size:
            heights = frame[rows, columns] - clutter.mean()
            if (spread := clutter.std()) > 0:
                ratios[index] = abs(heights.mean()) / spread
            if (weights := np.maximum(heights, 0)).any():
                xy[index] = np.array([columns @ weights, rows @ weights]) / weights.sum() + 0.5
    order = np.argsort(-scores, kind="stable")
    return Detections(
        xy[order],
        boxes[order].astype(float),
        scores[order],
        np.full(len(order), label),
        raster.shape,
        {"area": areas[order], "scr": ratios[order]},
        mask,
        raster.pixels,
    )
