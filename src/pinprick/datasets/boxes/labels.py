"""What every box format is read into."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.errors import PinprickError, file_error

log = logging.getLogger(__name__)

ROUNDING = 0.05  # pixels outside the image that are put down to a label's last digit


@dataclass
class Labels:
    """One image's objects, in our pixel convention."""

    shape: tuple[int, int]
    names: list[str] = field(default_factory=list)
    difficult: list[bool] = field(default_factory=list)
    """Such objects are neither learned from nor scored."""
    resolution: float | None = None
    """Metres a pixel."""
    faults: list[str] = field(default_factory=list)
    clipped: list[str] = field(default_factory=list)
    """The file and line of each box that reached outside the image, or had no area."""
    _boxes: list[list[float]] = field(default_factory=list)
    _place: str = ""

    @property
    def boxes(self) -> Array:
        return np.array(self._boxes, float).reshape(-1, 4)

    @contextmanager
    def entry(self, path: Path, place: str) -> Iterator[None]:
        """Around the parsing of one object: a fault is kept with its place, and the next object is read."""
        self._place = f"{path}, {place}"
        try:
            yield
        except PinprickError as error:
            self.faults.append(str(file_error(self._place, error)))

    def add(self, box: Sequence[float], name: str, difficult: bool = False) -> None:
        height, width = self.shape
        if box[2] < box[0] or box[3] < box[1]:
            raise PinprickError("the box has a negative width or height")
        if box[0] > width or box[1] > height or box[2] < 0 or box[3] < 0:
            raise PinprickError(f"the box lies outside its {width}x{height} image")
        inside = [min(max(value, 0), limit) for value, limit in zip(box, (width, height) * 2, strict=True)]
        empty = inside[0] == inside[2] or inside[1] == inside[3]
        if empty or math.dist(inside, box) > ROUNDING:
            self.clipped.append(self._place)
        if not empty:
            self._boxes.append(inside)
            self.names.append(name)
            self.difficult.append(difficult)

    def add_polygon(self, xs: Sequence[float], ys: Sequence[float], name: str, difficult: bool = False) -> None:
        self.add([min(xs), min(ys), max(xs), max(ys)], name, difficult)


def numbers(words: Sequence[object]) -> list[float]:
    values = []
    for word in words:
        try:
            values.append(float(word))  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise PinprickError(f"{word!r} is not a number")
    return values


@dataclass
class BoxSet:
    """A data set whose labels are read on demand, so that training never opens a test label."""

    format: str
    splits: dict[str, list[Path]]
    parse: Callable[[Path], Labels]
    classes: list[str] = field(default_factory=list)
    """Those that the set declares, in its order; most formats declare none."""
    clipped: list[str] = field(default_factory=list)

    def read(self, image: Path) -> Labels:
        labels = self.parse(image)
        if labels.faults:
            raise PinprickError(labels.faults[0])
        self.clipped += labels.clipped
        return labels

    def warn_of_clipping(self) -> None:
        if self.clipped:
            log.warning("warning: clipped %d box(es) to the image, the first at %s", len(self.clipped), self.clipped[0])
