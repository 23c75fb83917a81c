"""What `pinprick.load` returns. Each job's `model.py` has `build(card, engine)`, which makes one."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import signature
from typing import Any, TypeVar

from pinprick.core.card import Card
from pinprick.core.detections import Detections
from pinprick.core.errors import PinprickError, choose, naming
from pinprick.core.memory import keep_heap_warm
from pinprick.core.tracks import Tracks
from pinprick.io.images import ImageSource
from pinprick.io.sequences import SequenceSource

T = TypeVar("T")

MOST_ENLARGEMENT = 8


class Model:
    """A job overrides the method that it supports."""

    def __init__(self, card: Card) -> None:
        self.card = card
        keep_heap_warm()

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
        self.check_detect(bands, scale, cold)
        threshold = self.threshold(threshold)
        with naming(image):
            return self._detect(image, threshold, bands, scale, cold)

    def _detect(
        self, image: ImageSource, threshold: float, bands: Sequence[int] | None, scale: float | None, cold: bool
    ) -> Detections:
        raise NotImplementedError

    def check_detect(self, bands: Sequence[int] | None, scale: float | None, cold: bool) -> None:
        """Refuses what cannot suit this model, whatever the image."""
        name, job = self.card.name, self.card.job
        if job == "tracks":
            raise PinprickError(f"{name} follows movers in sequences; use it with track")
        if job == "objects" and cold:
            raise PinprickError(f"{name} finds objects whether dark or bright; cold is for infrared spots")
        if job == "spots" and scale not in (None, 1):
            raise PinprickError(f"{name} works at a frame's own size, and takes no scale")
        if job == "spots" and bands is not None and len(bands) != 1:
            raise PinprickError(f"{name} looks at one band, not at {len(bands)}")
        if scale is not None and not 0 < scale <= MOST_ENLARGEMENT:
            raise PinprickError(f"a scale is above 0 and at most {MOST_ENLARGEMENT}, not {scale}")

    def track(self, frames: SequenceSource, threshold: float | None = None, *, cold: bool = False) -> Tracks:
        """Trajectories in a folder of frames, a video, TIFF or FITS file, an array or an iterable of frames."""
        raise self._not_a_tracker()

    def tracker(self, threshold: float | None = None, *, cold: bool = False) -> Any:
        """For a live camera: an object to `push` frames to."""
        raise self._not_a_tracker()

    def _not_a_tracker(self) -> PinprickError:
        return PinprickError(f"{self.card.name} looks at single images; use it with detect")

    def threshold(self, asked: float | None = None) -> float:
        """The threshold that was asked for, or else the card's."""
        if asked is not None and not 0 <= asked <= 1:
            raise PinprickError(f"a threshold lies between 0 and 1, not at {asked}")
        return self.card.threshold if asked is None else asked


def configured(card: Card, methods: Mapping[str, Callable[..., T]]) -> Callable[..., T]:
    """The training-free method that a card names, with the card's options."""
    method = choose("a training-free architecture", card.architecture, methods)
    try:
        signature(method).bind_partial(**card.options)
    except TypeError as error:
        raise PinprickError(f"{card.name}: bad option: {error}") from None
    return partial(method, **card.options)
