"""What a job gives the training loop. Each job's `task.py` has `prepare(request)`, which returns a Task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.card import Card, Options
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
    seed: int


class Task(Protocol):
    @property
    def card(self) -> Card:
        """The new model's card, as far as the data decide it: bands, classes, sizes, options."""

    @property
    def files(self) -> list[Path]:
        """The images or frames that are trained on; an epoch is as many samples."""

    def sample(self, rng: np.random.Generator) -> tuple[Array, ...]:
        """One batch, drawn from `rng` alone, as the arguments of `Network.loss`. May run in a worker."""

    def calibrate(self, card: Card, engine: "Runner") -> Card:
        """`card` with the threshold that suits the validation data, and with its scores there."""


class Runner(Protocol):
    def __call__(self, batch: Array, /) -> Array: ...
