"""What a job gives the training loop. Each job's `task.py` has `prepare(request)`, which returns a Task."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pinprick.core.arrays import Array, Engine
from pinprick.core.card import Card, Job, Options, Score
from pinprick.nn.recipe import Recipe


@dataclass(frozen=True)
class Request:
    datasets: list[Path]
    """The user's data set, then any that are added to it. Their test parts are never read."""
    architecture: str
    options: Options
    """For the network: the starting model's, then the user's."""
    recipe: Recipe
    start: Card | None
    """The model that is being fine-tuned."""

    @property
    def earlier_threshold(self) -> float | None:
        return self.start.threshold if self.start else None

    def card(self, job: Job, normalisation: str, sizes: Sequence[float], **more: Any) -> Card:
        """The new model's card; `sizes` are the training objects' longer sides."""
        low, high = np.percentile(sizes, [1, 99]).round(1).tolist()
        fields = {"architecture": self.architecture, "options": self.options, "object_sizes": (low, high)}
        return Card(name=self.architecture, job=job, normalisation=normalisation, **(fields | more))

    def calibrated(self, card: Card, threshold: float, metrics: dict[str, float]) -> Card:
        defined = {name: value for name, value in metrics.items() if np.isfinite(value)}
        score = Score(dataset=" + ".join(path.name for path in self.datasets), split="val", metrics=defined)
        return card.model_copy(update={"threshold": threshold, "scores": [score]})


class Task(Protocol):
    card: Card
    """The new model's card, as far as the data decide it: bands, classes, sizes, options."""
    files: list[Path]
    """The images or frames that are trained on; an epoch is as many samples."""
    initial: dict[str, Array]
    """Tensors of the network that come from the user's files, by name."""
    failures: list[str]
    """A line for each file that had to be left out."""

    def sample(self, rng: np.random.Generator) -> tuple[Array, ...]:
        """One batch, drawn from `rng` alone, as the arguments of `Network.loss`. May run in a worker."""

    def calibrate(self, card: Card, engine: Engine) -> Card:
        """`card` with the threshold that suits the validation data, and with its scores there."""
