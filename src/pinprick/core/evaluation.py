"""What `evaluate` returns, whatever the job."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.card import Job

Interval = tuple[float, float]


class Outcome(NamedTuple):
    """A detection that hit or was false, or a true target that was missed: a row of outcomes.csv."""

    image: str
    """A key of `Evaluation.sources`."""
    frame: int
    """0 but in sequences."""
    x: float
    y: float
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    score: float
    """0 for a miss."""
    label: str
    outcome: Literal["hit", "false", "miss"]

    @classmethod
    def at(
        cls,
        image: str,
        xy: Array,
        box: Array,
        score: float,
        label: str,
        outcome: Literal["hit", "false", "miss"],
        frame: int = 0,
    ) -> "Outcome":
        return cls._make((image, frame, *map(float, xy), *map(float, box), float(score), label, outcome))


@dataclass(frozen=True)
class Plot:
    name: str
    """The stem of its file."""
    title: str
    x_label: str
    y_label: str
    lines: dict[str, tuple[list[float], list[float]]]
    """x and y values by their legend."""
    log_x: bool = False


@dataclass(frozen=True)
class Evaluation:
    job: Job
    split: str
    metrics: dict[str, float]
    """NaN where the data cannot define one."""
    intervals: dict[str, Interval] = field(default_factory=dict)
    """95 % bootstrap intervals of some of the metrics."""
    plots: list[Plot] = field(default_factory=list, repr=False)
    outcomes: list[Outcome] = field(default_factory=list, repr=False)
    sources: dict[str, Path] = field(default_factory=dict, repr=False)
    """The images or sequences that were scored, by name."""
    failures: list[str] = field(default_factory=list)
    """A line for each file that could not be scored."""
    seen_in_training: int = 0
    """How many of the sources the model was trained on."""
    dataset: str = ""
    model: str = ""


def metric_rows(metrics: Mapping[str, float], intervals: Mapping[str, Interval]) -> list[tuple[str, str, str]]:
    """Name, value and interval as text, for the metrics that the data define."""
    return [
        (name, f"{value:.4g}", "({:.4g} to {:.4g})".format(*intervals[name]) if name in intervals else "")
        for name, value in metrics.items()
        if np.isfinite(value)
    ]


def choose_threshold(thresholds: Array, merits: Array, tolerance: float, earlier: float | None) -> int:
    """An index among those near the best, because a small validation set has lucky peaks and long ties.

    It is the middle one, or the nearest to an `earlier` threshold that other data chose.
    """
    merits = np.nan_to_num(merits)
    top = np.flatnonzero(merits >= merits.max() * (1 - tolerance))
    return int(top[(len(top) - 1) // 2 if earlier is None else np.abs(thresholds[top] - earlier).argmin()])


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")


def bootstrap(
    count: int, statistics: Callable[[Array], Mapping[str, float]], rounds: int = 1000
) -> dict[str, Interval]:
    """95 % percentile intervals of `statistics(indices)` over `count` units drawn with replacement."""
    rng = np.random.default_rng(0)
    draws = [statistics(rng.integers(count, size=count)) for _ in range(rounds)]
    intervals = {}
    for name in draws[0]:
        if values := [draw[name] for draw in draws if np.isfinite(draw[name])]:
            low, high = np.percentile(values, [2.5, 97.5])
            intervals[name] = (float(low), float(high))
    return intervals
