"""The one folder outside --out that pinprick writes to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("PINPRICK_CACHE") or user_cache_path("pinprick"))


@contextmanager
def redirected(variable: str) -> Iterator[None]:
    """While a library starts up, points the setting for its own cache into ours, unless the user has set it."""
    if variable in os.environ:
        yield
        return
    os.environ[variable] = str(cache_folder() / variable.lower())
    try:
        yield
    finally:
        os.environ.pop(variable, None)
