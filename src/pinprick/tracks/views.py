"""Frames made ready for comparing, and the buffer that hands them out a stretch at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.core.contrast import contrast_floor, detail_and_spread, neighbour_step

SPOT_SIGMA = 0.9
RIM = 2
STRETCH = 8
AHEAD = 32
NEAR_SAMPLES, NEAR_SPAN = 20, 40
HISTORY = 128
"""Of frames older than the near ones, every STRETCH-th is kept this long, to show up very slow movers."""


class View(NamedTuple):
    """The pictures are padded to multiples of CELL."""

    time: int
    shape: tuple[int, int]
    detail: Floats
    """The frame less its local mean."""
    smooth: Floats
    """The frame smoothed; NaN where it is invalid, and at its edges, where smoothing cannot be right."""
    texture: Floats
    """On cells: how rough the frame is there."""
    quantum: float
    """The smallest usual difference between pixels: one count, in most files."""
    pose: Array

    @classmethod
    def of(cls, time: int, frame: Floats, valid: Mask | None, pose: Array) -> "View":
        height, width = frame.shape
        detail, spread = detail_and_spread(frame, valid)
        known = frame if valid is None else np.where(valid, frame, np.float32("nan"))
        level = frame[0, 0] if valid is None else frame.flat[valid.argmax()]
        smooth = np.full_like(detail, np.nan)
        inner = np.s_[RIM : height - RIM, RIM : width - RIM]
        smooth[inner] = spot_filter(known - level)[inner]
        texture = spread + np.float32(contrast_floor(frame, detail, valid))
        return cls(time, (height, width), detail, smooth, texture, neighbour_step(frame, valid, 0.1), pose)


def spot_filter(pixels: Floats) -> Floats:
    """The matched filter of the smallest targets."""
    return np.asarray(cv2.GaussianBlur(pixels, (2 * RIM + 1,) * 2, SPOT_SIGMA))


class Times(NamedTuple):
    """The frames that one stretch is judged by."""

    stretch: list[int]
    near: list[int]
    far: list[int]


def choose_times(start: int, count: int) -> Times:
    """For the stretch from `start`, when `count` frames have been seen."""
    stop, last = min(start + STRETCH, count), min(start + STRETCH + AHEAD, count) - 1
    first = max(0, min(start + (STRETCH - NEAR_SPAN) // 2, last + 1 - NEAR_SPAN))
    near = np.unique(np.linspace(first, min(first + NEAR_SPAN - 1, last), NEAR_SAMPLES).round().astype(int))
    oldest = max(0, start - HISTORY)
    between = (oldest + start) // 2 // STRETCH * STRETCH if start - oldest > last - stop else (stop + last) // 2
    return Times(list(range(start, stop)), near.tolist(), [oldest, min(between, last), last])


class Stretch(NamedTuple):
    views: list[View]
    near: list[View]
    far: list[View]


class ViewBuffer:
    def __init__(self) -> None:
        self._views: dict[int, View] = {}
        self._start = self._count = 0

    def push(self, view: View | None) -> Iterator[Stretch]:
        """The stretches that this view completes; None ends the sequence."""
        if view is not None:
            self._views[view.time] = view
            self._count += 1
        while self._start + (0 if view is None else STRETCH + AHEAD - 1) < self._count:
            yield Stretch(*([self._views[time] for time in times] for times in choose_times(self._start, self._count)))
            self._start += STRETCH
            for time in list(self._views):
                if time < self._start - (NEAR_SPAN if time % STRETCH else HISTORY):
                    del self._views[time]
                elif time < self._start:  # only its smooth picture is still of use
                    self._views[time] = self._views[time]._replace(detail=self._views[time].smooth)
