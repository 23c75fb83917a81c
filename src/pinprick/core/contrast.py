"""Normalisation by local contrast, which training and detection share."""

import cv2
import numpy as np

from pinprick.core.arrays import Floats, Mask

CELL = 8
"""Smooth maps are computed on cells of this many pixels; a frame's sides must be multiples of it."""


def coarsen(values: Floats) -> Floats:
    return np.asarray(cv2.resize(values, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA))


def refine(cells: Floats) -> Floats:
    return np.asarray(cv2.resize(cells, None, fx=CELL, fy=CELL, interpolation=cv2.INTER_LINEAR))


def local_mean(values: Floats, reach: float, weights: Floats | None = None) -> Floats:
    """A Gaussian mean on cells, with a sigma of `reach` pixels. `values` are 0 where `weights` are."""

    def blur(pixels: Floats) -> Floats:
        return np.asarray(cv2.GaussianBlur(coarsen(pixels), (0, 0), reach / CELL, borderType=cv2.BORDER_REFLECT))

    if weights is None:
        return blur(values)
    support = np.maximum(blur(weights), np.float32(1e-12))
    return blur(values) / (support if values.ndim == 2 else support[..., None])


def pad_to(pixels: Floats, multiple: int) -> Floats:
    """Repeats the last row and column until both sides are multiples."""
    rows, columns = (-side % multiple for side in pixels.shape[:2])
    if not rows and not columns:
        return pixels
    return np.asarray(cv2.copyMakeBorder(pixels, 0, rows, 0, columns, cv2.BORDER_REPLICATE))


def contrast_floor(spread: Floats) -> float:
    """What is added to the local spread, so that a blip in a frame's calmest part is not blown up.

    The roughest fifth of the frame barely counts: a black border must not hide a dim target.
    """
    cells = spread.ravel()
    rank = int(0.8 * (cells.size - 1))
    return float(0.25 * np.minimum(cells, np.partition(cells, rank)[rank]).mean() + 0.002 * cells.mean())


def detail_and_spread(frame: Floats, valid: Mask | None = None) -> tuple[Floats, Floats]:
    """A frame less its local mean, and on cells the local mean of that detail's size."""
    # Taking a pixel off first leaves exact zeros for a constant frame, and small numbers to round.
    if valid is None:
        detail, weights = pad_to(frame - frame.flat[frame.size // 2], CELL), None
    else:
        level = np.nan_to_num(frame.flat[valid.argmax()], posinf=0, neginf=0)
        detail = pad_to(np.where(valid, frame, level) - level, CELL)
        weights = pad_to(valid.astype(np.float32), CELL)
    background = local_mean(detail, 10, weights)
    detail -= refine(background)
    if weights is not None:
        detail *= weights
    rounding = 1e-6 * float(np.abs(background).max()) + 1e-30
    return detail, local_mean(np.abs(detail), 12, weights) + np.float32(rounding)


def local_contrast(frame: Floats, valid: Mask | None = None, least_floor: float = 0) -> Floats:
    """Each pixel's height above its surroundings, in units of their roughness; 0 where it is invalid.

    Gain and offset cancel, and all of it is float32, so reduced precision afterwards loses nothing.
    """
    detail, spread = detail_and_spread(frame, valid)
    counted = spread if valid is None or not valid.any() else spread[coarsen(pad_to(valid.astype(np.float32), CELL)) > 0]
    detail *= refine(1 / (spread + np.float32(max(contrast_floor(counted), least_floor))))
    return detail[: frame.shape[0], : frame.shape[1]]
