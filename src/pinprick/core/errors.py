"""Errors that a user can mend. The command prints them as one line and exits with code 2."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

EXTRA_OF_MODULE = {
    "astropy": "fits",
    "av": "video",
    "distributed": "cluster",
    "embreex": "mesh",
    "fastapi": "view",
    "onnx": "train",
    "pandas": "pandas",
    "pyogrio": "geo",
    "rasterio": "geo",
    "safetensors": "train",
    "shapely": "geo",
    "torch": "train",
    "trimesh": "mesh",
    "uvicorn": "view",
}


class PinprickError(ValueError):
    """A mistake in what was asked for or given."""


def file_error(path: str | PathLike[str], cause: object, line: int | None = None) -> PinprickError:
    """An error that names the file, the line if there is one, and the cause."""
    place = f"{path}" if line is None else f"{path}, line {line}"
    return PinprickError(f"{place}: {' '.join(str(cause).split())}")


@contextmanager
def noting(failures: list[str]) -> Iterator[None]:
    """Report one file's error and add it to `failures`, so that the other files are still processed."""
    try:
        yield
    except PinprickError as error:
        logging.getLogger(__name__).error("error: %s", error)
        failures.append(str(error))


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name on an error from code that sees only its pixels."""
    try:
        yield
    except PinprickError as error:
        if isinstance(source, str | PathLike) and not str(error).startswith(f"{Path(source)}"):
            raise file_error(source, error) from None
        raise


def require(*modules: str) -> None:
    """Call before importing optional modules: a missing one names the command that installs it."""
    for module in modules:
        if find_spec(module) is None:
            raise PinprickError(
                f'this needs {module}; in pinprick\'s source folder, run: pip install ".[{EXTRA_OF_MODULE[module]}]"'
            )


def choose(option: str, value: str, choices: Mapping[str, T]) -> T:
    if value not in choices:
        raise PinprickError(f"{option} is one of {', '.join(choices)}, not {value!r}")
    return choices[value]
