"""Shift and stack: a few frames' significance summed along every straight path."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.contrast import coarsen, pad_to, refine
from pinprick.core.motion import local_peaks, move, warp

CLIP = 3.9
"""Significance is clipped here, so that one cosmic ray cannot pass for a path."""
FASTEST = 3.5  # pixels a frame
NOISE_EXTREME = 2.75
"""The typical deepest sum at a pixel, over all paths, in noise that is independent from frame to frame."""


class Sheet(NamedTuple):
    """One frame's significance."""

    time: int
    values: Floats
    pose: Array


class Seeds(NamedTuple):
    """The best straight paths, at the middle of the frames, in scene coordinates."""

    xy: Array
    velocities: Array
    significance: Array
    unruliness: Array
    """How much wider than independent noise the sums scatter around there."""


@cache
def _hypotheses(count: int, fastest: float) -> tuple[Array, Array]:
    """Velocities whose paths' ends are a pixel apart, and each one's offset in each frame."""
    reach = int(fastest * (count - 1) / 2)
    ends = np.argwhere(np.ones((2 * reach + 1,) * 2)) - reach
    ends = ends[(np.hypot(*ends.T) <= reach + 0.3) & ends.any(axis=1)]
    velocities = ends / ((count - 1) / 2)
    return velocities, (velocities[:, None] * (np.arange(count) - (count - 1) / 2)[:, None]).round().astype(int)


def stack(sheets: Sequence[Sheet], least: float, most: int, fastest: float = FASTEST) -> Seeds:
    count, pose, (height, width) = len(sheets), sheets[len(sheets) // 2].pose, sheets[0].values.shape
    velocities, offsets = _hypotheses(count, fastest)
    inverse, pad = np.linalg.inv(pose), int(np.abs(offsets).max())
    # Bytes, in flat rows: every path is then a few additions of contiguous memory, 64 pixels at a time.
    kind = np.int8 if count <= 8 else np.int16
    scale, stride = np.iinfo(kind).max // count / CLIP, width + pad
    planes = np.zeros((count, height + 2 * pad + 2, stride), kind)
    for plane, sheet in zip(planes, sheets, strict=True):
        aligned = warp(sheet.values, sheet.pose @ inverse, (height, width))
        plane[pad + 1 : pad + 1 + height, :width] = np.rint(aligned.clip(-CLIP, CLIP) * np.float32(scale))
    flat, length = planes.reshape(count, -1), height * stride
    starts = (pad + 1 + offsets[..., 1]) * stride + offsets[..., 0]
    highest, lowest, total = np.zeros((3, length), kind)
    for first, second, *others in starts.tolist():
        np.add(flat[0, first : first + length], flat[1, second : second + length], out=total)
        for plane, start in zip(flat[2:], others, strict=True):
            total += plane[start : start + length]
        np.maximum(highest, total, out=highest)
        np.minimum(lowest, total, out=lowest)

    # No target is darker than its background, so the deepest sums show what clutter alone can do.
    unit = np.float32(scale * np.sqrt(count))
    best, depth = (sums.reshape(height, stride)[:, :width] / unit for sums in (highest, lowest))
    typical = np.sqrt(cv2.GaussianBlur(coarsen(pad_to(depth**2, 8)), (0, 0), 1.5))
    unruliness = refine(np.maximum(typical / np.float32(NOISE_EXTREME), 1))[:height, :width]
    best = best / unruliness
    rows, columns = local_peaks(best, least, 5, most)
    sums = flat[np.arange(count), (rows * stride + columns)[:, None, None] + starts].sum(axis=2)
    chosen = velocities[sums.argmax(axis=1)] @ inverse[:2, :2].T
    return Seeds(
        move(inverse, np.column_stack([columns, rows])), chosen, best[rows, columns], unruliness[rows, columns]
    )
