"""Poses: 3 x 3 matrices from scene to frame coordinates, with pixel centres at integers as OpenCV has them."""

from collections.abc import Sequence

import cv2
import numpy as np

from pinprick.core.arrays import Array


def move(matrix: Array, xy: Array) -> Array:
    return np.asarray(xy @ matrix[:2, :2].T + matrix[:2, 2])


def translation(shift: Array | Sequence[float]) -> Array:
    return np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]], float)


def warp(
    pixels: Array, to_source: Array, shape: Sequence[int], flags: int = cv2.INTER_LINEAR, over: Array | None = None
) -> Array:
    """What falls outside `pixels` is taken from `over`, which is written to, or else is 0."""
    border = cv2.BORDER_CONSTANT if over is None else cv2.BORDER_TRANSPARENT
    return cv2.warpAffine(pixels, to_source[:2], (shape[1], shape[0]), over, flags | cv2.WARP_INVERSE_MAP, border)


def sample_at(pixels: Array, xy: Array) -> Array:
    """Bilinear values of one band at rows x columns x 2 places; 0 outside."""
    return np.asarray(cv2.remap(pixels, xy.astype(np.float32, copy=False), None, cv2.INTER_LINEAR))


def local_peaks(values: Array, least: float, apart: int, most: int) -> tuple[Array, Array]:
    """Rows and columns of the highest local maxima above `least`, best first."""
    flat = np.flatnonzero((values > least) & (values >= cv2.dilate(values, np.ones((apart, apart), np.uint8))))
    rows, columns = np.divmod(
        flat[np.argsort(-values.ravel()[flat].astype(float), kind="stable")[:most]], values.shape[1]
    )
    return rows, columns
