"""The still scene behind a stretch of frames, and what each frame holds beyond it."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.contrast import CELL, local_mean, refine
from pinprick.core.motion import move, translation, warp
from pinprick.tracks.views import View

MOST_MARGIN = 64
FIT_REACH = 14
SPREAD_REACH = 12


class Background(NamedTuple):
    level: Floats
    unrest: Floats
    """How much each pixel varies among the frames, as a deviation."""
    pose: Array


@cache
def _sorting_network(count: int) -> list[tuple[int, int]]:
    """Batcher's merge exchange (Knuth's algorithm 5.2.2M)."""
    pairs, top = [], 1 << max(count - 1, 1).bit_length() - 1
    p = top
    while p:
        q, r, d = top, 0, p
        while d:
            pairs += [(i, i + d) for i in range(count - d) if i & p == r]
            d, q, r = q - p, q // 2, p
        p //= 2
    return pairs


def sort_planes(planes: list[Array]) -> None:
    """Sorts each pixel's values, in place: several times faster than np.sort along a short axis."""
    spare = np.empty_like(planes[0])
    for low, high in _sorting_network(len(planes)):
        np.minimum(planes[low], planes[high], out=spare)
        np.maximum(planes[low], planes[high], out=planes[high])
        planes[low], spare = spare, planes[low]


def common_canvas(views: Sequence[Array], shape: Sequence[int]) -> tuple[Array, tuple[int, int]]:
    """The pose and shape of a canvas that holds frames with these poses, on the middle one's pixel grid."""
    middle, last = views[len(views) // 2], np.array(shape[::-1]) - 1
    corners = np.vstack(
        [
            move(middle @ np.linalg.inv(pose), np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * last)
            for pose in views
        ]
    )
    start = np.maximum(corners.min(axis=0), -MOST_MARGIN).round()
    width, height = (
        (np.minimum(corners.max(axis=0), last + MOST_MARGIN).round() - start + 1).astype(int).tolist()
    )
    return translation(-start) @ middle, (height, width)


def estimate_background(stretch: Sequence[View], samples: Sequence[View]) -> Background:
    """The mean of the middle half of `samples`, aligned. A mover must not cover a pixel in a quarter of them."""
    shape = stretch[0].shape
    pose, size = common_canvas([view.pose for view in stretch], shape)
    inverse = np.linalg.inv(pose)

    def paint(view: View, canvas: Array) -> Array:
        return warp(view.smooth[: shape[0], : shape[1]], view.pose @ inverse, size, cv2.INTER_CUBIC, canvas)

    # Where a sample does not reach, the one nearer in time stands in for it.
    base = np.zeros(size, np.float32)
    for view in (stretch[0], stretch[-1], stretch[len(stretch) // 2]):
        base = paint(view, base)
    planes, middle = [], stretch[len(stretch) // 2].time
    for side in (
        [view for view in samples if view.time < middle][::-1],
        [view for view in samples if view.time >= middle],
    ):
        plane = base
        for view in side:
            planes.append(plane := paint(view, plane.copy()))
    sort_planes(planes)
    quarter = (len(planes) + 1) // 4
    kept = planes[quarter : len(planes) - quarter]
    # From the lower half alone, which bright movers leave be.
    unrest = (planes[len(planes) // 2] - planes[len(planes) // 8]) / np.float32(1.1)
    return Background(sum(kept[1:], kept[0]) / np.float32(len(kept)), cv2.blur(unrest, (3, 3)), pose)


class Excess(NamedTuple):
    """A frame against its background, in the frame's own pixels."""

    level: Floats
    residual: Floats
    noise: Floats
    """The deviation to expect of the residual."""
    significance: Floats


def subtract_background(view: View, background: Background) -> Excess:
    to_canvas, shape = background.pose @ np.linalg.inv(view.pose), view.smooth.shape
    level = warp(background.level, to_canvas, shape, cv2.INTER_CUBIC, view.smooth.copy())
    residual = view.smooth - level
    if view.shown is not None:
        residual *= view.shown
    residual -= _explained(residual, level)
    floor = np.float32(
        0.2 * min(view.quantum, float(view.smooth.max()) / 10) + 1e-30
    )  # compressed video can be dead still
    sizes = np.abs(residual)
    sizes = np.minimum(
        sizes, refine(3 * local_mean(sizes, SPREAD_REACH, view.shown))
    )  # or a target would dim itself
    spread = refine(np.maximum(1.28 * local_mean(sizes, SPREAD_REACH, view.shown), abs(floor)))
    unrest = warp(background.unrest, to_canvas, shape)
    # A few samples' unrest scatters about the true noise, so only what is clearly above it counts.
    noise = np.maximum(spread, 1.5 * unrest - spread)
    return Excess(level, residual, noise, residual / noise)


def _explained(residual: Floats, level: Floats) -> Floats:
    """The part of the residual that is the background, locally a little shifted, brighter or more blurred.

    That covers parallax, what registration missed, gain control and changing seeing, in one regression.
    """
    terms = [
        level,
        cv2.Sobel(level, -1, 1, 0, ksize=1),
        cv2.Sobel(level, -1, 0, 1, ksize=1),
        cv2.Laplacian(level, -1),
    ]
    coarse = [np.ascontiguousarray(term[::2, ::2]) for term in (*terms, residual)]
    cells = (level.shape[1] // CELL // 2 or 1, level.shape[0] // CELL // 2 or 1)
    rows, columns = np.triu_indices(len(coarse))
    sums = np.dstack(
        [
            cv2.resize(coarse[i] * coarse[j], cells, interpolation=cv2.INTER_AREA)
            for i, j in zip(rows, columns, strict=True)
        ]
    )
    moments = np.empty((*cells[::-1], len(coarse), len(coarse)))
    moments[..., rows, columns] = moments[..., columns, rows] = cv2.GaussianBlur(
        sums, (0, 0), FIT_REACH / CELL / 2
    )
    # Where the background is no stronger than the residual, it explains nothing.
    ridge = 0.5 * moments[..., -1:, -1:] + 1e-6 * moments[..., :1, :1] + 1e-60
    factors = np.linalg.solve(moments[..., :-1, :-1] + ridge * np.eye(len(terms)), moments[..., :-1, -1:])[
        ..., 0
    ]
    explained = np.zeros_like(level)
    for term, factor in zip(terms, np.moveaxis(factors.astype(np.float32), 2, 0), strict=True):
        cv2.accumulateProduct(term, cv2.resize(factor, level.shape[::-1]), explained)
    return explained
