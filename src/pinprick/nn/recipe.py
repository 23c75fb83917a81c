"""How a network is trained."""

import math
from typing import Literal

from pydantic import Field

from pinprick.core.card import Options, Record


class Recipe(Record):
    optimiser: Literal["adamw", "adagrad", "sgd"] = "adamw"
    learning_rate: float = Field(3e-3, gt=0)
    weight_decay: float = Field(0.02, ge=0)
    momentum: float = Field(0.9, ge=0, lt=1)
    """For SGD."""
    batch: int = Field(16, ge=1)
    crop: int = Field(96, ge=16)
    """The side of a training sample, in pixels."""
    cuts: dict[float, float] | None = None
    """From each share of the budget on, the learning rate's factor. None is warm-up and cosine decay."""
    average: bool = True
    """Keep a moving average of the weights, and make that the model."""
    steps: int | None = Field(None, ge=1)
    """The recipe's own length, where the user gives no budget."""
    epochs: int | None = Field(None, ge=1)
    """Likewise, in passes over the training samples."""
    sampling: Options = {}
    """Settings of the job's sampler."""

    def changed(self, changes: Options) -> tuple["Recipe", Options]:
        """With those of `changes` that name its fields or its sampler's. The others are the network's options."""
        fields, options = self.model_dump(), {}
        for key, value in changes.items():
            if key.startswith("sampling."):
                fields["sampling"][key.removeprefix("sampling.")] = value
            elif key in fields:
                fields[key] = value
            else:
                options[key] = value
        return Recipe.checked(fields), options

    def rate_factor(self, progress: float) -> float:
        """The learning rate's factor once `progress`, from 0 to 1, of the budget is spent."""
        if self.cuts is None:
            return min(1, 0.02 + progress / 0.04) * (0.01 + 0.99 * (1 + math.cos(math.pi * progress)) / 2)
        return self.cuts.get(max((share for share in self.cuts if share <= progress), default=-1), 1)
