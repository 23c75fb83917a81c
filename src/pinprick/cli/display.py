"""Printing that several commands share."""

from collections.abc import Mapping, Sequence

import typer


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_metrics(metrics: Mapping[str, float], intervals: Mapping[str, tuple[float, float]] | None = None) -> None:
    from pinprick.core.evaluation import metric_rows

    print_table(metric_rows(metrics, intervals or {}))


def exit_if_failed(failures: Sequence[str]) -> None:
    """Each failure has had its own line already."""
    if failures:
        raise typer.Exit(2)
