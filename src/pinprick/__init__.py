"""Find things a few pixels across: infrared spots, dim movers, planes and cars from above."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinprick.api.detection import detect_files as detect_files
    from pinprick.api.evaluation import evaluate as evaluate
    from pinprick.api.models import load as load
    from pinprick.api.models import models as models
    from pinprick.api.tracking import track_file as track_file
    from pinprick.api.training import export as export
    from pinprick.api.training import train as train
    from pinprick.core.detections import Detections as Detections
    from pinprick.core.errors import PinprickError as PinprickError
    from pinprick.core.evaluation import Evaluation as Evaluation
    from pinprick.core.tracks import Tracks as Tracks
    from pinprick.datasets.checking import check as check
    from pinprick.objects.matching import match_templates as match_templates
    from pinprick.studies.running import reproduce as reproduce

__version__ = "0.1.0"

# Imported on first use, so that `import pinprick` costs nothing.
_HOMES = {
    "Detections": "core.detections",
    "Evaluation": "core.evaluation",
    "PinprickError": "core.errors",
    "Tracks": "core.tracks",
    "check": "datasets.checking",
    "detect_files": "api.detection",
    "evaluate": "api.evaluation",
    "export": "api.training",
    "load": "api.models",
    "match_templates": "objects.matching",
    "models": "api.models",
    "reproduce": "studies.running",
    "track_file": "api.tracking",
    "train": "api.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pinprick' has no attribute {name!r}")
    return getattr(import_module(f"pinprick.{_HOMES[name]}"), name)
