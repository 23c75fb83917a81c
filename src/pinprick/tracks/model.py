"""Tracking a sequence, whole or a frame at a time."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from pinprick.core.arrays import Array, Engine, Floats
from pinprick.core.card import Card
from pinprick.core.errors import PinprickError, naming
from pinprick.core.progress import progress
from pinprick.core.tracks import Point, Tracks
from pinprick.io.images import ImageSource, read_image
from pinprick.io.sequences import SequenceSource, check_same_size, read_frames
from pinprick.runtime.model import Model, configured
from pinprick.tracks import clips
from pinprick.tracks.astrometry import sky_columns
from pinprick.tracks.classical import METHODS
from pinprick.tracks.finders import MotionFinder
from pinprick.tracks.linking import HELD, LEAST_HITS, Linker
from pinprick.tracks.sightings import Finder, Sightings

log = logging.getLogger(__name__)

SMALLEST_SIDE = 16


class Tracker:
    """Takes frames one at a time. A frame's points come at most `delay` frames after it.

    A new track is held back until it has proved to be a mover, and then brings its earlier points along.
    """

    def __init__(self, finder: Finder, threshold: float, cold: bool = False) -> None:
        self.delay = finder.delay
        self.count = 0
        self.first: Array | None = None
        self._finder, self._threshold, self._cold = finder, threshold, cold
        self._linker: Linker | None = None
        self._last: Floats | None = None
        self._taken = 0
        # For each frame that the finder was given, its number and those of its repeats.
        self._numbers: deque[list[int]] = deque(maxlen=HELD + 2 * finder.delay)

    def push(self, image: ImageSource) -> list[Point]:
        raster = read_image(image)
        self.first = raster.pixels.copy() if self.first is None else self.first
        check_same_size(self.count, raster.shape, self.first.shape)
        frame, number = raster.grey(), self.count
        self.count += 1
        shown = frame if raster.valid is None else frame[raster.valid]
        if min(raster.shape) < SMALLEST_SIDE or not shown.size or shown.min() == shown.max():
            return []
        if self._last is not None and np.array_equal(frame, self._last, equal_nan=raster.valid is not None):
            self._numbers[-1].append(number)  # counted twice, its noise would look like evidence
            return []
        self._numbers.append([number])
        self._last, self._taken = frame, self._taken + 1
        self._linker = self._linker or Linker(frame.size, self._threshold)
        return list(self._link(self._finder.push(-frame if self._cold else frame, raster.valid)))

    def finish(self) -> list[Point]:
        """The points of the last frames."""
        return list(self._link(self._finder.finish())) if self._taken >= LEAST_HITS else []

    def _link(self, found: Iterable[Sightings]) -> Iterator[Point]:
        assert self._linker
        assert self.first is not None
        height, width = self.first.shape[:2]
        for sightings in found:
            for point in self._linker.push(sightings):
                if 0 <= point.x <= width and 0 <= point.y <= height:
                    yield from (point._replace(frame=number) for number in self._numbers[point.frame - self._taken])


class TrackModel(Model):
    def __init__(self, card: Card, make_finder: Callable[[], Finder]) -> None:
        super().__init__(card)
        self.make_finder = make_finder

    def tracker(self, threshold: float | None = None, *, cold: bool = False) -> Tracker:
        return Tracker(self.make_finder(), self.threshold(threshold), cold)

    def track(self, frames: SequenceSource, threshold: float | None = None, *, cold: bool = False) -> Tracks:
        tracker = self.tracker(threshold, cold=cold)
        points: list[Point] = []
        headers: dict[int, Any] = {}
        fault = None
        try:
            for frame in progress(read_frames(frames), "frames"):
                with naming(frame.source):
                    points += tracker.push(frame.raster)
                if frame.header is not None:
                    headers[tracker.count - 1] = frame.header
        except PinprickError as error:
            if not tracker.count:
                raise
            fault = f"{error}; the tracks of the first {tracker.count} frames are kept"
            log.error("error: %s", fault)
        if tracker.count < LEAST_HITS and not fault:
            name = frames if isinstance(frames, str | PathLike) else "the sequence"
            amount = "a single frame; for that, use detect" if tracker.count == 1 else f"{tracker.count} frames"
            raise PinprickError(f"{name}: tracking needs at least {LEAST_HITS} frames, and this is {amount}")
        tracks = Tracks.from_points(points + tracker.finish(), tracker.first)
        sky = sky_columns(headers, tracks.frame, tracks.xy) if headers else {}
        return replace(tracks, columns=tracks.columns | sky, fault=fault)


def build(card: Card, engine: Engine | None) -> TrackModel:
    if engine is None:
        return TrackModel(card, configured(card, METHODS))
    return TrackModel(
        card, partial(clips.ClipFinder if card.normalisation == clips.NORMALISATION else MotionFinder, engine)
    )
