"""Sightings into tracks: gated by distance, across gaps, with the camera's motion taken out."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.motion import move
from pinprick.core.tracks import Point
from pinprick.tracks.sightings import SCORE, SHARP, SIZE, Sightings

LONGEST_GAP = 12
LEAST_HITS = 5
LEAST_COHERENCE = 18
"""Log odds that a chain of sightings is one object and not chance."""
LEAST_TRAVEL = 2.5
HELD = 600
"""Frames of a track's past that are kept until it proves to be a mover."""
JUMP = 9.0
"""The deviation, in pixels, of the occasional jump that no motion model foresaw."""
MISS = 1.2


class Chain:
    """A track, from its first sighting on. It is reported once it has proved to be a mover."""

    def __init__(self, time: int, row: Array, place: Array) -> None:
        self.number = 0
        self.time, self.row, self.place = time, row, place
        self.velocity = np.zeros(2)
        self.drift = np.zeros(2)  # its velocity on the sensor
        self.scatter = 2.5
        self.hits, self.coherence = 1, 0.0
        self.recent_score = row[SCORE]
        self.held: deque[Array] = deque([np.array([time, *row, *place])], HELD)

    def add(self, time: int, row: Array, place: Array, odds: float, poses: dict[int, Array]) -> None:
        gap = time - self.time
        for step in range(1, gap):
            between = self.place + (place - self.place) * step / gap
            guessed = [min(row[SCORE], self.row[SCORE]) / 2, np.nan, row[SIZE], np.nan]
            self.held.append(np.array([self.time + step, *move(poses[self.time + step], between), *guessed, *between]))
        self.held.append(np.array([time, *row, *place]))
        errors = (place - self.place) / gap - self.velocity, (row[:2] - self.row[:2]) / gap - self.drift
        rate = max(1 / self.hits, 0.3)
        self.velocity, self.drift = self.velocity + rate * errors[0], self.drift + rate * errors[1]
        surprise = min(float(np.linalg.norm(error)) for error in errors) * gap**0.5
        self.scatter += max(rate / 2, 0.2) * (
            min(surprise, 3 * self.scatter + 1) * (0.3 if self.hits == 1 else 1) - self.scatter
        )
        self.time, self.row, self.place = time, row, place
        self.hits, self.coherence = self.hits + 1, self.coherence + odds
        self.recent_score += max(1 / self.hits, 0.1) * (row[SCORE] - self.recent_score)

    def is_mover(self, threshold: float) -> bool:
        if self.hits < LEAST_HITS or self.coherence < LEAST_COHERENCE or self.recent_score <= threshold:
            return False
        rows = np.array(self.held)
        seen = rows[np.isfinite(rows[:, 1 + SHARP])]
        lone = seen[seen[:, 1 + SHARP] > 0, 1:3]
        if len(lone) and np.unique(lone, axis=0, return_counts=True)[1].max() > 0.4 * len(seen):
            return False  # a hot pixel
        travel = _travel(seen[:, -2:])
        if travel < max(LEAST_TRAVEL, 0.4 * float(np.median(seen[:, 1 + SIZE]))):
            return False
        # The less it has moved, the longer it must have been convincing: clutter flickers from place to place.
        sure_frames = np.clip(80 / travel, 4, 16)
        return bool((rows[-80:, 1 + SCORE] - threshold).sum() >= sure_frames * (1 - threshold) * 0.8)


def _travel(places: Array) -> float:
    """The extent of a path, by medians of a few places each, so that jitter and stray links add none."""
    count = min(max(len(places) // 3, 1), 5)
    medians = np.median(places[len(places) % count :].reshape(-1, count, 2), axis=1)
    return float(np.linalg.norm(np.ptp(medians, axis=0)))


class Linker:
    def __init__(self, pixels: int, threshold: float) -> None:
        self._pixels, self._threshold = pixels, threshold
        self._chains: list[Chain] = []
        self._poses: dict[int, Array] = {}
        self._reported = 0

    def push(self, sightings: Sightings) -> Iterator[Point]:
        """The points that are now certain, with `frame` still the sightings' time."""
        time, pose, rows = sightings
        self._poses[time] = pose
        self._poses.pop(time - LONGEST_GAP - 1, None)
        places = move(np.linalg.inv(pose), rows[:, :2])
        free = np.ones(len(rows), bool)
        for chain, index, odds in self._assign(time, rows, places):
            chain.add(time, rows[index], places[index], odds, self._poses)
            free[index] = False
            if not chain.number and chain.is_mover(self._threshold):
                chain.number = self._reported = self._reported + 1
            # A track that has faded into clutter is held back until it is convincing again.
            while chain.number and chain.held and min(chain.recent_score, 2 * rows[index, SCORE]) > self._threshold / 2:
                when, x, y, score, snr, size, _, scene_x, scene_y = chain.held.popleft().tolist()
                yield Point(chain.number, int(when), x + 0.5, y + 0.5, score, snr, size, scene_x + 0.5, scene_y + 0.5)
        self._chains = [chain for chain in self._chains if time - chain.time < min(chain.hits + 1, LONGEST_GAP)]
        self._chains += [Chain(time, rows[index], places[index]) for index in np.flatnonzero(free)]

    def _assign(self, time: int, rows: Array, places: Array) -> Iterator[tuple[Chain, int, float]]:
        """Pairs, likeliest first, by the log odds of the chain's next step against a chance sighting."""
        chains = self._chains
        if not chains or not len(rows):
            return
        gaps = np.array([[time - chain.time] for chain in chains])

        def misses(starts: list[Array], velocities: list[Array], seen: Array) -> Array:
            expected = np.array(starts) + gaps * np.array(velocities)
            return np.asarray((expected[:, :1] - seen[:, 0]) ** 2 + (expected[:, 1:] - seen[:, 1]) ** 2)

        # A followed target is steadier on the sensor, and so is any target when registration slips.
        in_scene = misses([chain.place for chain in chains], [chain.velocity for chain in chains], places)
        on_sensor = misses([chain.row[:2] for chain in chains], [chain.drift for chain in chains], rows[:, :2])
        squares = np.minimum(in_scene, on_sensor + 0.5)
        scatter, hits, usual = np.array([(chain.scatter, chain.hits, chain.recent_score) for chain in chains]).T[
            ..., None
        ]
        variances = (0.3 + scatter**2) * (0.5 + gaps / 2)
        jumps = np.where(hits == 1, 0.3, 0.03)
        wide = (JUMP + scatter) ** 2
        density = (
            (1 - jumps) / variances * np.exp(-squares / (2 * variances)) + jumps / wide * np.exp(-squares / (2 * wide))
        ) / (2 * np.pi)
        scores = rows[:, SCORE]
        rivals = len(scores) - np.searchsorted(np.sort(scores), scores / 2)
        likeness = np.log(np.minimum(scores / usual, usual / scores))
        odds = (
            np.log(density * min(self._pixels, 100_000) / rivals + 1e-30)
            + 1.5 * likeness
            - MISS * np.minimum(gaps - 1, 2)
        )
        # What is established has the first claim, and a chain does not leap onto something fainter.
        priority = odds + np.log(hits.clip(max=20)) + 4 * np.array([[chain.number > 0] for chain in chains])
        pairs = np.argwhere((odds > 0) & ((squares < 16 * variances) | (scores > 0.5)))
        used_chains, used_rows = set(), set()
        for first, second in pairs[np.argsort(-priority[tuple(pairs.T)], kind="stable")].tolist():
            if first not in used_chains and second not in used_rows:
                used_chains.add(first)
                used_rows.add(second)
                yield chains[first], second, min(float(odds[first, second]), 6)
