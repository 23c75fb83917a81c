"""What each kind of model finds in a frame, before linking."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from pinprick.core.arrays import Array, Floats, Mask

POINT_SIZE = 3.0
SURE_SIGNIFICANCE = 5


class Sightings(NamedTuple):
    time: int
    """Counts only the frames that are neither blank nor repeats."""
    pose: Array
    rows: Array
    """x and y in the frame, with pixel centres at integers; then the columns below."""

    @classmethod
    def of(
        cls,
        time: int,
        pose: Array,
        xy: Array,
        scores: Array,
        snr: Array | float = np.nan,
        sizes: Array | float = POINT_SIZE,
        sharp: Array | float = 0,
    ) -> "Sightings":
        return cls(time, pose, np.column_stack(np.broadcast_arrays(*xy.reshape(-1, 2).T, scores, snr, sizes, sharp)))

    def with_faint(self, xy: Array, score: float, snr: float) -> "Sightings":
        """A point of a faint path takes the place of what one frame showed there, unless that is plain to see."""
        near = np.linalg.norm(self.rows[:, :2] - xy, axis=1) < np.maximum(self.rows[:, SIZE], 3.5)
        plain = near & (self.rows[:, SNR] > SURE_SIGNIFICANCE)
        if plain.any():
            rows = self.rows.copy()
            rows[plain, SCORE] = np.maximum(rows[plain, SCORE], score)
            return self._replace(rows=rows)
        kept = ~near | (self.rows[:, SHARP] < 0)
        return self._replace(rows=np.vstack([self.rows[kept], [*xy, score, snr, POINT_SIZE, -1]]))


SCORE, SNR, SIZE, SHARP = 2, 3, 4, 5
"""SHARP is 1 for a lone pixel, and -1 for a point of a faint path."""


class Finder(Protocol):
    delay: int
    """The most frames by which its sightings trail its input."""

    def push(self, frame: Floats, valid: Mask | None) -> Iterator[Sightings]:
        """The sightings of every frame that this one settles, in order."""

    def finish(self) -> Iterator[Sightings]: ...
