"""What `pinprick.load` returns. Each job's `model.py` has `build(card, engine)`, which makes one."""

from collections.abc import Sequence
from typing import Any

from pinprick.core.card import Card
from pinprick.core.detections import Detections
from pinprick.core.errors import PinprickError
from pinprick.io.images import ImageSource


class Model:
    """A job overrides the method that it supports."""

    def __init__(self, card: Card) -> None:
        self.card = card

    def __repr__(self) -> str:
        return f"<pinprick model {self.card.name!r} for {self.card.job}>"

    def detect(
        self,
        image: ImageSource,
        threshold: float | None = None,
        *,
        bands: Sequence[int] | None = None,
        scale: float | None = None,
        cold: bool = False,
    ) -> Detections:
        """Targets in one image, best first.

        `bands` picks bands, counted from 1. `scale` resamples an aerial scene by that factor first.
        `cold` looks for spots darker than their surroundings.
        """
        raise PinprickError(f"{self.card.name} follows movers in sequences; use it with track")

    def track(self, frames: Any, threshold: float | None = None) -> Any:
        """Trajectories in a sequence."""
        raise PinprickError(f"{self.card.name} looks at single images; use it with detect")

    def threshold(self, asked: float | None = None) -> float:
        """The threshold that was asked for, or else the card's."""
        if asked is not None and not 0 <= asked <= 1:
            raise PinprickError(f"a threshold lies between 0 and 1, not at {asked}")
        return self.card.threshold if asked is None else asked
