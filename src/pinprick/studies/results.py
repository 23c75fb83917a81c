"""What a study measured, and its tables."""

from collections.abc import Iterator

import numpy as np

from pinprick.core.card import FORMAT_VERSION, Record
from pinprick.core.evaluation import Plot
from pinprick.studies.study import Study, Table

MILLIONTHS = ("fa", "pixel_fa")


class Scores(Record):
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    plots: list[Plot] = []


class Measured(Record):
    """One row under one seed."""

    format_version: int = FORMAT_VERSION
    row: str
    seed: int
    command: str | None
    parameters: int | None
    milliseconds: float
    """For one image or frame, as `pinprick.studies.timing` takes it."""
    tests: dict[str, Scores]


class Results(Record):
    format_version: int = FORMAT_VERSION
    study: str
    budget: str
    processor: str
    runs: list[Measured]

    def of(self, row: str) -> list[Measured]:
        return [run for run in self.runs if run.row == row]


def _number(metric: str, value: float) -> str:
    return f"{value * 1e6:.1f}" if metric in MILLIONTHS else f"{value:.3f}" if abs(value) < 100 else f"{value:,.0f}"


def _cell(run: Measured, test: str, metric: str) -> str:
    if metric in ("parameters", "milliseconds"):
        value = getattr(run, metric)
        return "" if value is None else f"{value:,.{1 if value < 100 else 0}f}"
    scores = run.tests[test]
    if metric not in scores.metrics:
        return ""
    interval = " to ".join(_number(metric, end) for end in scores.intervals.get(metric, ()))
    return _number(metric, scores.metrics[metric]) + f" ({interval})" * bool(interval)


def _table(study: Study, table: Table, results: Results) -> Iterator[str]:
    names = [f"{metric} (1e-6)" if metric in MILLIONTHS else metric for metric in table.metrics]
    header = ["", *names, *["paper"] * bool(table.paper)]
    yield from (f"## {table.title}", "", f"| {' | '.join(header)} |", "|---" * len(header) + "|")
    for row in table.rows:
        cells = [
            table.label or study.rows[row].label,
            *(_cell(results.of(row)[0], table.test, metric) for metric in table.metrics),
        ]
        paper = " / ".join(
            _number(metric, value) for metric, value in zip(table.metrics, table.paper.get(row, ()), strict=False)
        )
        yield f"| {' | '.join(cells + [paper] * bool(table.paper))} |"
    metric = table.metrics[0]
    for row in (row for row in table.rows if len(results.of(row)) > 1):
        values = [run.tests[table.test].metrics[metric] for run in results.of(row)]
        listed = ", ".join(_number(metric, value) for value in values)
        label, deviation = study.rows[row].label, np.std(values, ddof=1)
        yield from ("", f"{label} under {len(values)} seeds: {metric} {listed}; deviation {deviation:.3f}.")
    yield ""


def markdown(study: Study, results: Results, figures: list[str]) -> str:
    intro = (
        f"Written by `pinprick reproduce {results.study}`. Trained rows: {results.budget}, from scratch. "
        f"In brackets, 95 % bootstrap intervals over the test set. Times are on {results.processor}."
    )
    lines = [
        f"# {study.title}",
        "",
        intro,
        "",
        *(line for table in study.tables for line in _table(study, table, results)),
    ]
    return "\n".join([*lines, *(f"![{name}]({name})" for name in figures), ""])
