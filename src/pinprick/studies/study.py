"""A study is data: tables of rows, each row a model to train or to take, with a budget and seeds."""

import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from pinprick.core.card import Options, Record
from pinprick.core.errors import choose, file_error
from pinprick.io.files import read_text


class Row(Record):
    model: str
    label: str
    train: bool = True
    """False takes the model as it is: shipped, or training-free."""
    set: Options = {}
    seeds: list[int] = [0]
    steps: int | None = None
    """Where the row is not to be compared at the study's own budget."""
    dataset: str | None = None
    """Likewise, in place of the study's."""


class Table(Record):
    title: str
    rows: list[str]
    metrics: list[str]
    label: str | None = None
    """In place of the rows' own."""
    test: str = "test"
    """One of the study's tests."""
    paper: dict[str, list[float]] = {}
    """The paper's values for the first metrics, by row; only where its data are the same as ours."""


class Test(Record):
    dataset: str | None = None
    """By default, what the row was trained on."""
    cloud: float | None = None
    """Score under cloud that leaves this share of the contrast."""
    snr: float | None = None
    """Score on movers of this SNR, simulated over the data set's target-free pictures."""

    @model_validator(mode="after")
    def _one_hardship(self) -> Self:
        if self.cloud is not None and self.snr is not None:
            raise ValueError("a test takes cloud or snr, not both")
        return self


class Study(Record):
    title: str
    dataset: str
    """Within --data."""
    also: list[str] = []
    steps: int
    set: Options = {}
    full_set: Options = {}
    """In place of `set` under the paper's own recipe."""
    tests: dict[str, Test] = {"test": Test()}
    rows: dict[str, Row]
    tables: list[Table]
    curves: list[str] = []
    """The rows whose losses and test curves are drawn."""
    features: dict[str, list[str]] = {}
    """By row, the layers whose outputs are drawn."""
    figures: list[Literal["speed", "trajectories"]] = []


def read_study(name: str) -> Study:
    """One of ours by its name, or a TOML file."""
    ours = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
    path = Path(name) if name.lower().endswith(".toml") else choose("a study", name, ours)
    try:
        study = Study.checked(tomllib.loads(read_text(path)))
        for table in study.tables:
            choose("a table's test", table.test, study.tests)
        for row in (*(row for table in study.tables for row in table.rows), *study.curves, *study.features):
            choose("a row", row, study.rows)
    except ValueError as error:
        raise file_error(path, error) from None
    return study
