"""Normalisation by local contrast, which training and detection share."""

import cv2
import numpy as np

from pinprick.core.arrays import Floats, Mask

CELL = 8
"""Smooth maps are computed on cells of this many pixels; a frame's sides must be multiples of it."""


def coarsen(values: Floats) -> Floats:
    # Halving has a SIMD path that other factors lack.
    for _ in range(CELL.bit_length() - 1):
        values = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return values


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


def _sample_rows(frame: Floats, valid: Mask | None) -> Floats:
    stride = 1 + frame.shape[0] // 24
    return frame[::stride] if valid is None else np.where(valid[::stride], frame[::stride], np.nan)


def _quantile(ordered: Floats, share: float) -> float:
    """Of sorted values: with SIMD, sorting is faster than selecting."""
    return float(ordered[int(share * ordered.size)]) if ordered.size else 0


def neighbour_step(frame: Floats, valid: Mask | None, share: float) -> float:
    """A quantile of the differences between neighbouring pixels that differ at all."""
    rows = _sample_rows(frame, valid)
    steps = np.abs(rows[:, 1:] - rows[:, :-1])
    return _quantile(np.sort(steps[steps > 0]), share)


def _usual_range(sample: Floats) -> float:
    """A black border, or any blank far below everything else, does not count."""
    ordered = np.sort(sample)
    low, high = _quantile(ordered, 0.03), _quantile(ordered, 0.97)
    above = _quantile(ordered[ordered > low], 0.03)
    return high - above if 0 < 8 * (high - above) < high - low else high - low


def contrast_floor(frame: Floats, detail: Floats, valid: Mask | None = None) -> float:
    """What is added to the local spread, so that a blemish in a calm sky is not blown up.

    It follows the frame's range and its strongest detail, but only within reach of its typical step between
    neighbours: a hot pixel, a black border or a warm horizon must not hide a dim target.
    """
    step, peak = neighbour_step(frame, valid, 0.5), float(detail.max())
    sample = _sample_rows(frame, valid)[:, ::4]
    # The last bound is for a frame without noise, whose only steps are its targets' own.
    by_detail = min(max(0.6 * step, min(0.025 * peak, 2 * step)), peak / 10)
    return max(by_detail, min(0.018 * _usual_range(sample[np.isfinite(sample)]), 3.5 * step))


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
    floor = max(contrast_floor(frame, detail, valid), least_floor)
    detail *= refine(1 / (spread + np.float32(floor)))
    return detail[: frame.shape[0], : frame.shape[1]]
