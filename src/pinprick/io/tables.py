"""CSV files, in which text stays text when a spreadsheet opens them."""

import csv
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from io import StringIO
from itertools import chain
from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.errors import file_error
from pinprick.io.files import atomic_path, read_text

# A spreadsheet takes a cell that starts with one of these for a formula. The apostrophe is the escape.
_ESCAPED_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def _cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_ESCAPED_STARTS) else value
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else round(float(value), 7)
    return value


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in chain([header], rows))


def write_columns(path: Path, columns: Mapping[str, Array]) -> None:
    """Degrees keep seven decimals, and all other numbers three."""
    rounded = (
        column.round(3) if column.dtype.kind == "f" and name not in ("ra", "dec") else column
        for name, column in columns.items()
    )
    write_table(path, list(columns), zip(*(column.tolist() for column in rounded), strict=True))


def read_table(path: Path, numbers: Collection[str], texts: Collection[str] = ()) -> dict[str, Array]:
    """Columns by lower-case name. Those named must be there; `numbers` are floats, all others text."""
    rows = _rows(path)
    header = [name.strip().lower() for name in next(rows, (0, []))[1]]
    if missing := [name for name in (*numbers, *texts) if name not in header]:
        raise file_error(path, f"the first row must name the columns, and lacks {', '.join(missing)}")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise file_error(path, f"two columns are named {repeated[0]}")
    columns: dict[str, list[float | str]] = {name: [] for name in header if name}
    for line, row in rows:
        if len(row) < len(header) or any(row[len(header) :]):
            raise file_error(path, f"{len(row)} values under {len(header)} columns", line)
        for name, cell in zip(header, row, strict=False):
            if name in numbers:
                columns[name].append(_number(cell, name, path, line))
            elif name:
                escaped = cell.startswith("'") and cell[1:].startswith(_ESCAPED_STARTS)
                columns[name].append(cell[1:] if escaped else cell.strip())
    return {name: np.array(values, float if name in numbers else str) for name, values in columns.items()}


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    text = read_text(path)
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
    except csv.Error as error:
        raise file_error(path, error, reader.line_num) from None


def _number(cell: str, column: str, path: Path, line: int) -> float:
    try:
        if math.isfinite(value := float(cell)):
            return value
    except ValueError:
        pass
    raise file_error(path, f"{column} is {cell!r}, not a number such as 12.5", line)
