"""Geometry of boxes, which are rows of xmin, ymin, xmax, ymax."""

import cv2
import numpy as np

from pinprick.core.arrays import Array, Ints

CROWD = 2000  # OpenCV compares every pair, which is the faster way up to here


def box_areas(boxes: Array) -> Array:
    return np.asarray((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]))


def longer_sides(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2:4] - boxes[:, :2]).max(axis=1))


def clip_boxes(boxes: Array, shape: tuple[int, int]) -> Array:
    return boxes.clip(0, [shape[1], shape[0]] * 2)


def box_corners(boxes: Array) -> Array:
    """N x 4 x 2, anticlockwise on a north-up map."""
    return boxes[:, [[0, 1], [0, 3], [2, 3], [2, 1]]]


def enclosing_box(points: Array) -> Array:
    """Of points along the last axis but one."""
    return np.concatenate([points.min(axis=-2), points.max(axis=-2)], axis=-1)


def box_iou(first: Array, second: Array) -> Array:
    """Of every pair."""
    sides = np.minimum(first[:, None, 2:4], second[:, 2:4]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(axis=2)
    return np.asarray(shared / np.maximum(box_areas(first)[:, None] + box_areas(second) - shared, 1e-12))


def suppress_overlaps(boxes: Array, scores: Array, overlap: float) -> Ints:
    """Indices, best first, of the boxes that no better kept box overlaps by more than that IoU."""
    if len(boxes) > CROWD and overlap > 0:
        return _suppress_in_crowd(boxes, scores, overlap)
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
    return np.asarray(cv2.dnn.NMSBoxes(rectangles, scores.tolist(), 0, overlap), int).ravel()


def _suppress_in_crowd(boxes: Array, scores: Array, overlap: float) -> Ints:
    """Compares a box only with those whose left edge is near enough to its own for such an overlap."""
    order = np.argsort(boxes[:, 0])
    left, top, right, bottom = np.ascontiguousarray(boxes[order].T)
    areas, slack = (right - left) * (bottom - top), (right - left) * (1 - overlap)
    starts, stops = np.searchsorted(left, left - slack / overlap), np.searchsorted(left, left + slack)
    standing, kept = np.ones(len(boxes), bool), []
    for box in np.lexsort((order, -scores[order])).tolist():
        if standing[box]:
            kept.append(box)
            near = slice(starts[box], stops[box])
            width = np.minimum(right[near], right[box]) - np.maximum(left[near], left[box])
            height = np.minimum(bottom[near], bottom[box]) - np.maximum(top[near], top[box])
            standing[near] &= width * np.maximum(height, 0) * (1 + overlap) <= overlap * (areas[near] + areas[box])
    return order[kept]
