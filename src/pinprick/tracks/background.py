"""The still scene behind a stretch of frames, and what each frame holds beyond it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.contrast import CELL, local_mean, refine
from pinprick.core.motion import move, translation, warp
from pinprick.core.sorting import sort_planes
from pinprick.runtime.tiles import round_up
from pinprick.tracks.views import View

MOST_MARGIN = 64
LEVEL_REACH = 8
FIT_REACH = 14
SPREAD_REACH = 12


class Background(NamedTuple):
    level: Floats
    unrest: Floats
    """How much each pixel varies among the frames, as a deviation."""
    pose: Array


def common_canvas(views: Sequence[Array], shape: Sequence[int]) -> tuple[Array, tuple[int, int]]:
    """The pose and shape of a canvas that holds frames with these poses, on the middle one's pixel grid."""
    middle, last = views[len(views) // 2], np.array(shape[::-1]) - 1
    corners = np.vstack(
        [move(middle @ np.linalg.inv(pose), np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * last) for pose in views]
    )
    start = np.maximum(corners.min(axis=0), -MOST_MARGIN).round()
    width, height = (np.minimum(corners.max(axis=0), last + MOST_MARGIN).round() - start + 1).astype(int).tolist()
    return translation(-start) @ middle, (round_up(height, CELL), round_up(width, CELL))


def aligned(pixels: Floats, to_source: Array, shape: Sequence[int]) -> Floats:
    """NaN where `pixels` do not reach."""
    return np.asarray(
        cv2.warpAffine(
            pixels,
            to_source[:2],
            (shape[1], shape[0]),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=(np.nan,),
        )
    )


def levelled_difference(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The difference less its local mean, 0 where either is NaN; and 1 where neither is.

    Levelling differences and not frames is what keeps it exact: a frame's own local mean shifts with its edges.
    """
    difference = first - second
    known = np.isfinite(difference).astype(np.float32)
    cv2.patchNaNs(difference, 0)
    difference -= refine(local_mean(difference, LEVEL_REACH, known))
    difference *= known
    return difference, known


def estimate_background(stretch: Sequence[View], samples: Sequence[View]) -> Background:
    """The mean of the middle half of `samples`, aligned. A mover must not cover a pixel in a quarter of them."""
    pose, size = common_canvas([view.pose for view in stretch], stretch[0].shape)
    inverse, middle = np.linalg.inv(pose), stretch[len(stretch) // 2]
    base = aligned(middle.smooth, middle.pose @ inverse, size)
    for view in (stretch[0], stretch[-1]):
        other = aligned(view.smooth, view.pose @ inverse, size)
        offsets = (base - other)[::4, ::4]
        offsets = offsets[np.isfinite(offsets)]
        base = np.where(np.isnan(base), other + (offsets.mean() if offsets.size else 0), base)
    planes = []
    for side in (
        [view for view in samples if view.time < middle.time][::-1],
        [view for view in samples if view.time >= middle.time],
    ):
        nearer = np.zeros(size, np.float32)
        for view in side:
            difference, known = levelled_difference(aligned(view.smooth, view.pose @ inverse, size), base)
            # Where a sample does not reach, the one nearer in time stands in for it.
            cv2.accumulateProduct(nearer, 1 - known, difference)
            planes.append(nearer := difference)
    sort_planes(planes)
    quarter = (len(planes) + 1) // 4
    kept = planes[quarter : len(planes) - quarter]
    # From the lower half alone, which bright movers leave be.
    unrest = (planes[len(planes) // 2] - planes[len(planes) // 8]) / np.float32(1.1)
    return Background(base + sum(kept[1:], kept[0]) / np.float32(len(kept)), cv2.blur(unrest, (3, 3)), pose)


class Excess(NamedTuple):
    """A frame against its background, in the frame's own pixels."""

    shown: Floats
    """1 where there is something to compare."""
    residual: Floats
    noise: Floats
    """The deviation to expect of the residual."""
    significance: Floats


def subtract_background(view: View, background: Background) -> Excess:
    to_canvas, shape = background.pose @ np.linalg.inv(view.pose), view.smooth.shape
    level = aligned(background.level, to_canvas, shape)
    residual, shown = levelled_difference(view.smooth, level)
    residual = (residual - _explained(residual, level)) * shown
    floor = np.float32(
        0.2 * min(view.quantum, float(view.detail.max()) / 10) + 1e-30
    )  # compressed video can be dead still
    sizes = np.abs(residual)
    sizes = np.minimum(sizes, refine(3 * local_mean(sizes, SPREAD_REACH, shown)))  # or a target would dim itself
    spread = refine(np.maximum(1.28 * local_mean(sizes, SPREAD_REACH, shown), abs(floor)))
    unrest = warp(background.unrest, to_canvas, shape)
    # A few samples' unrest scatters about the true noise, so only what is clearly above it counts.
    noise = np.maximum(spread, 1.5 * unrest - spread)
    return Excess(shown, residual, noise, residual / noise)


def _explained(residual: Floats, level: Floats) -> Floats:
    """The part of the residual that is the background, locally a little shifted, brighter or more blurred.

    That covers parallax, what registration missed, gain control and changing seeing, in one regression.
    """
    orders = ((1, 0), (0, 1), (2, 0), (0, 2))
    slopes = [cv2.patchNaNs(cv2.Sobel(level, -1, across, down, ksize=1), 0) for across, down in orders]
    terms = [levelled_difference(level, np.zeros_like(level))[0], *slopes]
    # Where the background is no stronger than the residual, it explains nothing.
    return local_fit(residual, terms, FIT_REACH, 0.5)


def local_fit(values: Floats, terms: Sequence[Floats], reach: float, ridge: float) -> Floats:
    """The least-squares mix of `terms` for `values`, with factors that change over `reach` pixels."""
    coarse = [np.ascontiguousarray(term[::2, ::2]) for term in (*terms, values)]
    cells = (values.shape[1] // CELL // 2 or 1, values.shape[0] // CELL // 2 or 1)
    rows, columns = np.triu_indices(len(coarse))
    products = (coarse[row] * coarse[column] for row, column in zip(rows, columns, strict=True))
    sums = np.dstack([cv2.resize(product, cells, interpolation=cv2.INTER_AREA) for product in products])
    moments = np.empty((*cells[::-1], len(coarse), len(coarse)))
    moments[..., rows, columns] = moments[..., columns, rows] = cv2.GaussianBlur(sums, (0, 0), reach / CELL / 2)
    diagonal = ridge * moments[..., -1:, -1:] + 1e-6 * moments[..., :1, :1] + 1e-60
    factors = np.linalg.solve(moments[..., :-1, :-1] + diagonal * np.eye(len(terms)), moments[..., :-1, -1:])
    fit = np.zeros_like(values)
    for term, factor in zip(terms, np.moveaxis(factors[..., 0].astype(np.float32), 2, 0), strict=True):
        cv2.accumulateProduct(term, cv2.resize(factor, values.shape[::-1]), fit)
    return fit
