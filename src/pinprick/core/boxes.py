"""Geometry of boxes, which are rows of xmin, ymin, xmax, ymax."""

import cv2
import numpy as np

from pinprick.core.arrays import Array, Ints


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
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
    return np.asarray(cv2.dnn.NMSBoxes(rectangles, scores.tolist(), 0, overlap), int).ravel()
