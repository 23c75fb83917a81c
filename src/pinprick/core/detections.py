"""What `detect` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.core.errors import PinprickError
from pinprick.core.limits import MAX_IMAGE_SAMPLES
from pinprick.core.tabular import Tabular


@dataclass(frozen=True, eq=False)
class Detections(Tabular):
    """Targets in one image, a row each. The first pixel's centre is (0.5, 0.5)."""

    xy: Floats
    boxes: Floats
    """xmin, ymin, xmax, ymax."""
    scores: Floats
    labels: Array
    """Class names."""
    shape: tuple[int, int]
    """The image's height and width."""
    columns: dict[str, Array] = field(default_factory=dict)
    """Further measurements, such as area."""
    mask: Mask | None = field(default=None, repr=False)
    """Target pixels at the image's size, from models that outline their targets."""
    image: Array | None = field(default=None, repr=False)
    """The pixels that were searched, where they were in memory whole: what a notebook draws on."""

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.xy.shape != (count, 2) or self.boxes.shape != (count, 4):
            raise ValueError(f"{count} scores need xy of ({count}, 2) and boxes of ({count}, 4)")
        if any(len(column) != count for column in (self.labels, *self.columns.values())):
            raise ValueError(f"every column needs {count} rows")

    @classmethod
    def from_boxes(cls, boxes: Array, scores: Array, labels: Array, shape: tuple[int, int]) -> "Detections":
        boxes = np.asarray(boxes, float).reshape(-1, 4)
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        return cls(centres, boxes, np.asarray(scores, float), np.asarray(labels, str), shape)

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        """The rows of one or more results for the same image."""
        return replace(
            parts[0],
            xy=np.concatenate([part.xy for part in parts]),
            boxes=np.concatenate([part.boxes for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
            columns={key: np.concatenate([part.columns[key] for part in parts]) for key in parts[0].columns},
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Array | slice | int) -> "Detections":
        """Some of the rows, without the mask, which would no longer match them."""
        rows = np.array([rows]) if isinstance(rows, int | np.integer) else rows
        return replace(
            self,
            xy=self.xy[rows],
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            labels=self.labels[rows],
            columns={key: column[rows] for key, column in self.columns.items()},
            mask=None,
        )

    def target_mask(self) -> Mask:
        """The model's own outlines, or else the boxes filled."""
        if self.mask is not None:
            return self.mask
        if self.shape[0] * self.shape[1] > MAX_IMAGE_SAMPLES:
            raise PinprickError(f"a mask of more than {MAX_IMAGE_SAMPLES:,} pixels is past the limit")
        mask = np.zeros(self.shape, bool)
        for left, top, right, bottom in self.boxes.round().astype(int):
            mask[top:bottom, left:right] = True
        return mask

    def over(self, image: Array) -> "Detections":
        return replace(self, image=image)

    def table(self) -> dict[str, Array]:
        """The columns of detections.csv, less the image's name."""
        places = dict(zip(("x", "y", "xmin", "ymin", "xmax", "ymax"), (*self.xy.T, *self.boxes.T), strict=True))
        return {**places, "score": self.scores, "label": self.labels, **self.columns}

    def picture(self) -> Array:
        from pinprick.core.drawing import draw_detections

        return draw_detections(self)
