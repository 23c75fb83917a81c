"""The `pinprick` command: arguments and display only."""

import logging
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from pinprick.cli import commands
from pinprick.cli.app import app
from pinprick.core.errors import PinprickError


def main(arguments: Sequence[str] | None = None) -> None:
    for command in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{command.name}")
    if isinstance(sys.stdout, TextIOWrapper):  # a name that the terminal cannot show must not end the run
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("pinprick")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="pinprick")
    except PinprickError as error:
        log.error("error: %s", error)
        sys.exit(2)
    except OSError as error:  # a full disk, a folder that cannot be written
        log.error("error: %s%s", f"{error.filename}: " if error.filename else "", error.strerror or error)
        sys.exit(2)
    finally:
        log.removeHandler(handler)
