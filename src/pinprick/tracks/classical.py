"""Classical track-before-detect, on the same registered residuals as `motion`."""

from collections.abc import Iterator

import cv2
import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.motion import local_peaks, move, warp
from pinprick.tracks.background import Excess
from pinprick.tracks.finders import RegisteredFinder
from pinprick.tracks.sightings import Sightings
from pinprick.tracks.stacking import CLIP, Sheet, stack
from pinprick.tracks.views import View

WINDOW = 15
HOP = 5
MOST_PATHS = 200


class WindowFinder(RegisteredFinder):
    """Searches windows of WINDOW frames, and keeps each one's middle."""

    delay = RegisteredFinder.delay + WINDOW

    def __init__(self, speed: float = 2) -> None:
        super().__init__()
        self._speed = speed
        self._sheets: list[Sheet] = []
        self._done = 0

    def _paths(self, sheets: list[Sheet]) -> tuple[Array, Array]:
        """Frames x paths x 2 places in the scene, and each path's margin over noise, in deviations."""
        raise NotImplementedError

    def _look(self, view: View, excess: Excess, far: list[View]) -> Iterator[Sightings]:
        self._sheets = [*self._sheets[1 - WINDOW :], Sheet(view.time, excess.significance, view.pose)]
        stop = view.time + 1 - (WINDOW - HOP) // 2
        if len(self._sheets) == WINDOW and stop - self._done >= HOP:
            yield from self._emit(stop)

    def _flush(self) -> Iterator[Sightings]:
        if len(self._sheets) > 2:
            yield from self._emit(self._sheets[-1].time + 1)

    def _emit(self, stop: int) -> Iterator[Sightings]:
        paths, margins = self._paths(self._sheets)
        # Many paths share part of a target's own; each loses to the better one that it touches.
        gaps = np.linalg.norm(paths[:, :, None] - paths[:, None], axis=3)
        kept = ~np.tril((gaps < 3).sum(axis=0) >= 3, -1).any(axis=1)
        scores = 1 / (1 + np.exp(-2 * margins[kept]))
        for sheet, places in zip(self._sheets, paths[:, kept], strict=True):
            if self._done <= sheet.time < stop:
                yield Sightings.of(sheet.time, sheet.pose, move(sheet.pose, places), scores)
        self._done = stop


class MatchedFilter(WindowFinder):
    """Reed et al.'s three-dimensional matched filter, as a bank of constant velocities."""

    def _paths(self, sheets: list[Sheet]) -> tuple[Array, Array]:
        level = np.sqrt(2 * np.log(sheets[0].values.size * 100))  # the highest that noise is expected to reach
        seeds = stack(sheets, level - 0.7, MOST_PATHS, self._speed)
        times = np.arange(len(sheets)) - (len(sheets) - 1) / 2
        return seeds.xy + times[:, None, None] * seeds.velocities, seeds.significance - level


class DynamicProgramming(WindowFinder):
    """Barniv's: each pixel's merit is its own significance plus the best merit it can be reached from."""

    def _paths(self, sheets: list[Sheet]) -> tuple[Array, Array]:
        inverse, reach = np.linalg.inv(sheets[len(sheets) // 2].pose), max(1, round(self._speed * 0.7))
        merits, square = [np.zeros_like(sheets[0].values)], np.ones((2 * reach + 1,) * 2, np.uint8)
        for sheet in sheets:
            aligned = warp(sheet.values, sheet.pose @ inverse, sheet.values.shape).clip(-CLIP, CLIP)
            merits.append(aligned + cv2.dilate(merits[-1], square))
        middle, high = np.percentile(merits[-1], [50, 84])
        standing = (merits[-1] - middle) / (high - middle + 1e-6) - 0.8 * np.sqrt(2 * np.log(merits[-1].size))
        rows, columns = local_peaks(standing, -0.7, 5, MOST_PATHS)
        steps, last = np.argwhere(square) - reach, np.array(standing.shape) - 1
        trail = [np.column_stack([rows, columns])]
        for merit in merits[-2:0:-1]:
            options = np.clip(trail[-1][:, None] + steps, 0, last)
            trail.append(options[np.arange(len(rows)), merit[options[..., 0], options[..., 1]].argmax(axis=1)])
        return move(inverse, np.array(trail)[::-1, :, ::-1]), standing[rows, columns]


METHODS = {"matched-filter": MatchedFilter, "dynamic-programming": DynamicProgramming}
