"""Template matching, which needs the `train` extra."""

from typing import TYPE_CHECKING

from pinprick.core.arrays import Array
from pinprick.core.errors import require

if TYPE_CHECKING:
    from pinprick.objects.correlation import Matches


def match_templates(maps: Array, templates: Array, device: str = "cpu") -> "Matches":
    """The best normalised correlation of each of the (N, H, W) maps with each of the (K, h, w) templates."""
    require("torch")
    from pinprick.objects.correlation import best_matches

    return best_matches(maps, templates, device)
