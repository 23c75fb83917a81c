"""Making a data set of boxes, an image at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from pinprick.core.arrays import Array
from pinprick.core.detections import Detections
from pinprick.datasets.splits import UNSPLIT
from pinprick.io.exports import write_coco, yolo_lines
from pinprick.io.files import write_text
from pinprick.io.images import lossless_suffix, write_image


class Writer:
    def __init__(self, root: Path, classes: Sequence[str] = ()) -> None:
        self._root = root
        self._classes = list(classes)
        self._splits: dict[str, list[tuple[Path, Detections]]] = defaultdict(list)

    def add(
        self, split: str, stem: str, pixels: Array, boxes: Array, names: Sequence[str], difficult: Sequence[bool] = ()
    ) -> None:
        image = self._root / "images" / ("" if split == UNSPLIT else split) / f"{stem}{lossless_suffix(pixels)}"
        write_image(image, pixels)
        self.label(split, image, (pixels.shape[0], pixels.shape[1]), boxes, names, difficult)

    def label(
        self,
        split: str,
        image: Path,
        shape: tuple[int, int],
        boxes: Array,
        names: Sequence[str],
        difficult: Sequence[bool] = (),
    ) -> None:
        """For an image that is in its place already."""
        self._classes += [name for name in dict.fromkeys(names) if name not in self._classes]
        objects = Detections.from_boxes(boxes, np.ones(len(names)), np.array(names), shape)
        self._splits[split].append(
            (image, replace(objects, columns={"iscrowd": np.array(difficult or [False] * len(names), int)}))
        )


class YoloWriter(Writer):
    def finish(self) -> None:
        for image, objects in (entry for entries in self._splits.values() for entry in entries):
            path = self._root / "labels" / image.relative_to(self._root / "images").with_suffix(".txt")
            write_text(
                path, yolo_lines(objects.boxes, [self._classes.index(name) for name in objects.labels], objects.shape)
            )
        splits = {split: f"images/{split}" for split in self._splits if split != UNSPLIT}
        content = {**splits, "names": dict(enumerate(self._classes))}
        write_text(self._root / "data.yaml", yaml.safe_dump(content, allow_unicode=True, sort_keys=False))


class CocoWriter(Writer):
    """Unlike YOLO, it can mark an object as one that does not count."""

    def finish(self) -> None:
        for split, entries in self._splits.items():
            write_coco(
                self._root / "annotations" / f"{split}.json",
                ((image.name, objects) for image, objects in entries),
                self._classes,
            )
