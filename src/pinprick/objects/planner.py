"""The receptive-field detector's planner: from the sizes of objects to a network's strides and depth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.errors import PinprickError

MOST_UNITS = 6
FIELD_RATIOS = (3.0, 2.0)
"""Receptive field over typical object size, for the smallest and the largest band."""


class Band(NamedTuple):
    low: float
    high: float
    objects: int
    stride: int
    units: int
    """Residual units of two 3x3 convolutions, after the convolutions that reach the stride."""
    field: int


def plan_bands(sizes: Array, count: int = 3) -> list[Band]:
    """Cuts the objects' longer sides into bands of equal count, each with the finest stride that can cover it."""
    if count not in (2, 3):
        raise PinprickError(f"the planner makes 2 or 3 bands, not {count}")
    edges = np.quantile(sizes, np.linspace(0, 1, count + 1) * 0.998).round(1)
    edges = np.maximum.accumulate(edges - np.arange(count + 1)) + np.arange(count + 1)  # at least 1 px wide
    counts = np.bincount(np.searchsorted(edges[1:-1], sizes), minlength=count)
    bands, field, stride = [], 1, 1
    for low, high, objects, ratio in zip(edges, edges[1:], counts, np.linspace(*FIELD_RATIOS, count), strict=False):
        needed = max(ratio * (low + high) / 2, high)
        units = MOST_UNITS + 1
        while units > MOST_UNITS:
            field, stride = field + 2 * stride, 2 * stride  # RF(i) = RF(i-1) + (k - 1) * strides before i
            units = max(1, math.ceil((needed - field) / (4 * stride)))
        field += 4 * stride * units
        bands.append(Band(float(low), float(high), int(objects), stride, units, field))
    return bands


def describe_plan(bands: Sequence[Band]) -> str:
    return "\n".join(
        f"band {index}: {band.low:g} to {band.high:g} px, {band.objects} objects: "
        f"stride {band.stride}, {band.units} units, receptive field {band.field} px"
        for index, band in enumerate(bands, start=1)
    )
