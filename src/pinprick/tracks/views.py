"""Frames made ready for comparing, and the buffer that hands them out a stretch at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.core.contrast import CELL, contrast_floor, detail_and_spread, neighbour_step, pad_to

SPOT_SIGMA = 0.9
"""Frames are smoothed by this: the matched filter of the smallest targets."""
STRETCH = 8
AHEAD = 32
NEAR_SAMPLES, NEAR_SPAN = 20, 40
HISTORY = 128
"""Of frames older than the near ones, every STRETCH-th is kept this long, to show up very slow movers."""


class View(NamedTuple):
    """A frame less its local mean. The pictures are padded to multiples of CELL."""

    time: int
    shape: tuple[int, int]
    detail: Floats
    smooth: Floats
    texture: Floats
    """On cells: how rough the frame is there."""
    quantum: float
    """The smallest usual difference between pixels: one count, in most files."""
    shown: Floats | None
    """1 where pixels are valid, if any are not."""
    pose: Array

    @classmethod
    def of(cls, time: int, frame: Floats, valid: Mask | None, pose: Array) -> "View":
        detail, spread = detail_and_spread(frame, valid)
        shown = None if valid is None else pad_to(cv2.erode(valid.astype(np.float32), np.ones((5, 5))), CELL)  # type: ignore[arg-type]
        smooth = np.asarray(cv2.GaussianBlur(detail, (7, 7), SPOT_SIGMA, borderType=cv2.BORDER_CONSTANT))
        texture = spread + np.float32(contrast_floor(frame, detail, valid))
        return cls(
            time,
            (frame.shape[0], frame.shape[1]),
            detail,
            smooth,
            texture,
            neighbour_step(frame, valid, 0.1),
            shown,
            pose,
        )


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
    between = (
        (oldest + start) // 2 // STRETCH * STRETCH if start - oldest > last - stop else (stop + last) // 2
    )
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
            yield Stretch(
                *([self._views[time] for time in times] for times in choose_times(self._start, self._count))
            )
            self._start += STRETCH
            for time in list(self._views):
                if time < self._start - (NEAR_SPAN if time % STRETCH else HISTORY):
                    del self._views[time]
                elif time < self._start:  # only its smooth picture is still of use
                    self._views[time] = self._views[time]._replace(detail=self._views[time].smooth)
