"""Errors that a user can mend. The command prints them as one line and exits with code 2."""

from importlib.util import find_spec
from os import PathLike

EXTRA_OF_MODULE = {
    "accelerate": "train",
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


def require(*modules: str) -> None:
    """Call before importing optional modules: a missing one names the command that installs it."""
    for module in modules:
        if find_spec(module) is None:
            raise PinprickError(
                f"this needs {module}; in pinprick's source folder, "
                f'run: pip install ".[{EXTRA_OF_MODULE[module]}]"'
            )
