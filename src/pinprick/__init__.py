"""Find things a few pixels across: infrared spots, dim movers, planes and cars from above."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinprick.api.models import load as load
    from pinprick.core.detections import Detections as Detections
    from pinprick.core.errors import PinprickError as PinprickError

__version__ = "0.1.0"

# Imported on first use, so that `import pinprick` costs nothing.
_HOMES = {
    "Detections": "core.detections",
    "PinprickError": "core.errors",
    "load": "api.models",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pinprick' has no attribute {name!r}")
    return getattr(import_module(f"pinprick.{_HOMES[name]}"), name)
