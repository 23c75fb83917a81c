"""Everything that decides what a training run makes."""

import shlex
from pathlib import Path

from pydantic import Field

from pinprick.core.card import Options, Record
from pinprick.nn.recipe import Recipe


class Settings(Record):
    datasets: list[Path]
    model: str
    """As the user gave it."""
    architecture: str
    start: Path | None
    """The model folder whose weights are fine-tuned."""
    options: Options
    preset: str
    changes: Options
    """The user's own `--set` values, for the record."""
    recipe: Recipe
    minutes: float | None = Field(gt=0)
    steps: int | None = Field(ge=1)
    seed: int
    processes: int = Field(ge=1)

    def resumes_as(self, other: "Settings") -> bool:
        """Folders may have moved since, and a later release may have another default recipe."""
        return self.command() == other.command()

    def command(self) -> str:
        """The command that makes this model, with folders by name alone: cards get shared."""
        first, *others = (dataset.name for dataset in self.datasets)
        words = ["pinprick", "train", first, "--model", Path(self.model).name]
        words += [word for other in others for word in ("--also", other)]
        words += ["--scratch"] * (self.start is None)
        words += ["--recipe", self.preset] * (self.preset != "default")
        words += [word for key, value in self.changes.items() for word in ("--set", f"{key}={value}")]
        words += ["--minutes", f"{self.minutes:g}"] if self.minutes else []
        words += ["--steps", str(self.steps)] if self.steps else []
        words += ["--processes", str(self.processes)] * (self.processes > 1)
        return shlex.join([*words, "--seed", str(self.seed)])
