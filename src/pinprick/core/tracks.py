"""What `track` returns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pinprick.core.arrays import Array, Floats, Ints
from pinprick.core.tabular import Tabular


class Point(NamedTuple):
    track: int
    frame: int
    x: float
    y: float
    score: float
    snr: float
    """Its height after smoothing, over the noise there; NaN where it was not measured."""
    size: float
    scene_x: float
    """With the camera's motion taken out: in the first frame's coordinates."""
    scene_y: float


@dataclass(frozen=True, eq=False)
class Tracks(Tabular):
    """Movers' positions, a row for each track and frame, in each frame's own pixel coordinates.

    `len` counts tracks, and iterating gives each as a Tracks of its own.
    """

    track: Ints
    frame: Ints
    xy: Floats
    scores: Floats
    columns: dict[str, Array] = field(default_factory=dict)
    image: Array | None = field(default=None, repr=False)
    """The first frame: what a notebook draws on."""
    fault: str | None = None
    """Why the sequence ended early, if it did. The tracks up to there are kept."""

    @classmethod
    def from_points(cls, points: Iterable[Point], image: Array | None = None) -> "Tracks":
        table = np.array(sorted(points), float).reshape(-1, len(Point._fields))
        columns = dict(zip(Point._fields[5:], table[:, 5:].T, strict=True))
        return cls(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:4], table[:, 4], columns, image)

    def __len__(self) -> int:
        return len(np.unique(self.track))

    def __iter__(self) -> Iterator["Tracks"]:
        order = np.lexsort((self.frame, self.track))
        for rows in np.split(order, np.unique(self.track[order], return_index=True)[1])[1:]:
            columns = {name: column[rows] for name, column in self.columns.items()}
            yield Tracks(self.track[rows], self.frame[rows], self.xy[rows], self.scores[rows], columns, self.image)

    @property
    def scene_xy(self) -> Floats:
        has_scene = "scene_x" in self.columns
        return np.column_stack([self.columns["scene_x"], self.columns["scene_y"]]) if has_scene else self.xy

    def table(self) -> dict[str, Array]:
        """The columns of tracks.csv."""
        places = {"x": self.xy[:, 0], "y": self.xy[:, 1]}
        return {"track": self.track, "frame": self.frame, **places, "score": self.scores, **self.columns}

    def summary(self) -> dict[str, Array]:
        """A row a track. Speed is in pixels a frame against the scene."""
        rows = []
        for one in self:
            lag = min(5, len(one.frame) - 1)  # over single frames, jitter would pass for speed
            steps = np.linalg.norm(one.scene_xy[lag:] - one.scene_xy[: len(one.frame) - lag], axis=1)
            speed = np.mean(steps / np.maximum(one.frame[lag:] - one.frame[: len(steps)], 1))
            measured = one.columns["snr"][np.isfinite(one.columns["snr"])]
            snr = np.median(measured) if measured.size else np.nan
            rows.append((one.track[0], one.frame[0], one.frame[-1], len(one.frame), speed, snr, one.scores.mean()))
        names = ("track", "first_frame", "last_frame", "length", "speed", "snr", "score")
        return {name: np.array([row[index] for row in rows]) for index, name in enumerate(names)}

    def picture(self) -> Array:
        from pinprick.core.drawing import draw_tracks

        return draw_tracks(self)


def rows_by_frame(frames: Array) -> defaultdict[int, list[int]]:
    rows = defaultdict(list)
    for row, frame in enumerate(frames.tolist()):
        rows[frame].append(row)
    return rows
