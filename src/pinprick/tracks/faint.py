"""Movers too faint for any one frame: straight seeds, grown along curves by a particle filter."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.motion import move, sample_at
from pinprick.tracks.background import Excess, local_fit
from pinprick.tracks.sightings import Sightings
from pinprick.tracks.stacking import CLIP, Seeds, Sheet, stack
from pinprick.tracks.views import STRETCH

REACH = 16
"""A seed is grown this many frames each way."""
DELAY = STRETCH + 2 * REACH
PARTICLES = 256
SEED_SIGNIFICANCE = 4.0
AMPLITUDE = 2.1
"""The significance that the filter expects of a target in one frame."""
ACCELERATION = 0.045
SURPLUS = 10
"""Log odds that a path needs beyond the logarithm of the frame's pixels."""
LEAST_SUPPORT = 1.5
LEAST_TRAVEL = 6
BRIGHT = 7
MEMORY_REACH = 32
SLOWEST = 0.3
RING_RADIUS = 3.2
RING_ANGLES = np.arange(12) * np.pi / 6


class Whitener:
    """Leaves what is new in each frame's significance, because path sums take frames to be independent.

    Compression, fixed patterns and evolving cloud all make them otherwise.
    """

    def __init__(self) -> None:
        self._past: list[Floats] = []

    def __call__(self, excess: Excess) -> Floats:
        # At the very edge the background rests on too few frames.
        significance = excess.significance * cv2.erode(excess.shown, np.ones((5, 5), np.uint8))
        # What one frame shows plainly is neither for nor against a faint path, or its flanks would seed some.
        bright = cv2.dilate((significance > BRIGHT).view(np.uint8), np.ones((9, 9), np.uint8)) > 0
        values = significance.clip(-CLIP, CLIP)
        values[bright] = 0
        last, usual = self._past or (values, values)
        new = values - local_fit(values, [last, usual], MEMORY_REACH, 0.02) if self._past else values.copy()
        self._past = [values, usual + np.float32(0.2) * (values - usual)]
        new[bright] = 0.4 * AMPLITUDE
        return new.clip(-CLIP, CLIP)


def _follow(sheets: Sequence[Sheet], xy: Array, velocities: Array, gains: Array) -> tuple[Array, Array]:
    """Each seed's smoothed place in each sheet, and each sheet's log likelihood ratio given those before it."""
    rng = np.random.default_rng(sheets[0].time)
    count = len(xy)
    # The same draws serve every seed, so that one seed's path does not depend on which others there are.
    draws = rng.standard_normal((len(sheets) + 2, PARTICLES, 2), np.float32)
    places = xy[:, None].astype(np.float32) + 0.9 * draws[-1]
    speeds = velocities[:, None].astype(np.float32) + 0.18 * draws[-2]
    states = np.dstack([places, speeds]).astype(np.float32)
    agility = (ACCELERATION * np.maximum(np.linalg.norm(velocities, axis=1), 1)).astype(np.float32)[:, None, None]
    rungs = (np.arange(count)[:, None] + (np.arange(PARTICLES) + 0.5) / PARTICLES).ravel()
    history, evidence = [], np.empty((len(sheets), count))
    for step, sheet in enumerate(sheets):
        seen = sample_at(sheet.values, cv2.transform(states[..., :2], sheet.pose[:2]))
        ladder = np.exp(AMPLITUDE * gains[:, None] * seen - AMPLITUDE**2 / 2).cumsum(axis=1)
        evidence[step] = np.log(ladder[:, -1] / PARTICLES)
        parents = np.searchsorted((ladder / ladder[:, -1:] + np.arange(count)[:, None]).ravel(), rungs)
        states = states.reshape(-1, 4).take(parents, axis=0).reshape(count, PARTICLES, 4)
        history.append((states[..., :2].reshape(-1, 2).copy(), parents))
        states[..., 2:] += agility * draws[step]
        states[..., :2] += states[..., 2:]
    line, path = np.arange(count * PARTICLES), []
    for places, parents in reversed(history):
        path.append(places.take(line, axis=0).reshape(count, PARTICLES, 2).mean(axis=1))
        line = parents[line]
    return np.array(path[::-1]), evidence


def _grow(sheets: Sequence[Sheet], first: int, stop: int, seeds: Seeds) -> tuple[Array, Array]:
    """Paths and evidence over all `sheets`, for seeds from those between `first` and `stop`."""
    half, gains = seeds.velocities * (stop - first - 1) / 2, 1 / seeds.unruliness
    onward, gained = _follow(sheets[first:], seeds.xy - half, seeds.velocities, gains)
    back, earlier = _follow(sheets[:stop][::-1], seeds.xy + half, -seeds.velocities, gains)
    middle = (stop - first) // 2
    return np.vstack([back[::-1][: first + middle], onward[middle:]]), np.vstack([earlier[::-1][:first], gained])


def _is_point(sheets: Sequence[Sheet], places: Array) -> bool:
    """Whether the mean along a path falls away on all sides. Along a swaying stem or a cloud's edge it does not."""
    ring = np.column_stack([np.cos(RING_ANGLES), np.sin(RING_ANGLES)]) * RING_RADIUS
    offsets = np.vstack([[0, 0], ring])
    centre, *around = np.mean(
        [sample_at(sheet.values, (xy + offsets)[None])[0] for sheet, xy in zip(sheets, places, strict=True)], axis=0
    )
    chance = 2 / np.sqrt(len(sheets))  # the largest of those means in noise alone
    return bool(np.abs(around - np.median(around)).max() < chance + 0.2 * centre)


class FaintSearch:
    def __init__(self) -> None:
        self._sheets: list[Sheet] = []
        self._start = 0
        self._votes: dict[int, list[tuple[float, ...]]] = defaultdict(list)

    def push(self, sheet: Sheet | None) -> int:
        """Returns the time before which all votes are in. None ends the sequence."""
        self._sheets += [] if sheet is None else [sheet]
        count = self._sheets[-1].time + 1 if self._sheets else 0
        while self._start + (0 if sheet is None else STRETCH + REACH - 1) < count:
            self._sheets = [kept for kept in self._sheets if kept.time >= self._start - REACH]
            sheets = self._sheets[: self._start + STRETCH + REACH - self._sheets[0].time]
            if len(sheets) >= STRETCH:
                self._search(sheets, min(self._start - sheets[0].time, len(sheets) - STRETCH), sheet is None)
            self._start += STRETCH
        return count if sheet is None else self._start - REACH

    def _search(self, sheets: list[Sheet], first: int, ending: bool) -> None:
        pixels = sheets[0].values.size
        seeds = stack(sheets[first : first + STRETCH], SEED_SIGNIFICANCE, 16 + pixels // 6000)
        if not len(seeds.xy):
            return
        paths, evidence = _grow(sheets, first, first + STRETCH, seeds)
        sums = np.vstack([np.zeros(len(seeds.xy)), evidence.cumsum(axis=0)])
        starts = sums[: first + STRETCH // 2].argmin(axis=0)
        stops = first + STRETCH // 2 + sums[first + STRETCH // 2 :].argmax(axis=0)
        for seed, (start, stop) in enumerate(zip(starts, stops, strict=True)):
            running, path = sums[:, seed], paths[:, seed]
            odds = running[stop] - running[start] - np.log(pixels) - SURPLUS
            if odds < 0:
                continue
            seen = np.array([move(sheet.pose, xy) for sheet, xy in zip(sheets, path, strict=True)])
            # Still in the scene is a star, and still on the sensor is its fixed pattern.
            if min(np.linalg.norm(np.ptp(places[start:stop], axis=0)) for places in (path, seen)) < max(
                LEAST_TRAVEL, SLOWEST * (stop - start)
            ):
                continue
            if not _is_point(sheets[start:stop], seen[start:stop]):
                continue
            # A point needs evidence on both sides of it; but a target is likely to be there when the sequence
            # starts, and still there when it ends.
            before = running[1:] - np.minimum.accumulate(running)[:-1]
            after = np.maximum.accumulate(running[::-1])[::-1][1:] - running[:-1]
            before = np.maximum(before, running[1:] + 5) if sheets[0].time == 0 else before
            after = (
                np.maximum(after, running[-1] - running[:-1] + 5)
                if ending and sheets[-1] is self._sheets[-1]
                else after
            )
            for sheet, xy, support in zip(sheets, seen, np.minimum(before, after), strict=True):
                if support > LEAST_SUPPORT:
                    self._votes[sheet.time].append((min(support, 15), *xy, 1 - 0.4 * np.exp(-odds / 10)))

    def join(self, sightings: Sightings, significance: Floats) -> Sightings:
        """Adds the faint points of that frame. Paths from several seeds that agree make one point."""
        votes = np.array(sorted(self._votes.pop(sightings.time, []), reverse=True)).reshape(-1, 4)
        while len(votes):
            distances = np.linalg.norm(votes[:, 1:3] - votes[0, 1:3], axis=1)
            close = votes[distances < 2]
            xy = np.average(close[:, 1:3], axis=0, weights=close[:, 0])
            sightings = sightings.with_faint(
                xy, close[:, 3].max(), float(sample_at(significance, xy[None, None])[0, 0])
            )
            votes = votes[distances >= (2 if len(close) > 1 and (distances >= 2).sum() > 1 else 3.5)]
        return sightings
