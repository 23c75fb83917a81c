"""Writing boxes as YOLO."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from pinprick.core.arrays import Array
from pinprick.datasets.splits import UNSPLIT
from pinprick.io.exports import yolo_lines
from pinprick.io.files import refuse_existing, write_text
from pinprick.io.images import write_image

DESCRIPTION_FILE = "data.yaml"


class YoloWriter:
    """Makes a data set an image at a time. Its data.yaml comes last, and marks it as whole."""

    def __init__(self, root: Path, classes: Sequence[str] = (), overwrite: bool = False) -> None:
        refuse_existing([root / DESCRIPTION_FILE, root / "images"], overwrite)
        self._root = root
        self._classes = list(classes)
        self._splits: set[str] = set()

    def add(self, split: str, stem: str, pixels: Array, boxes: Array, names: Sequence[str]) -> None:
        self._classes += [name for name in dict.fromkeys(names) if name not in self._classes]
        self._splits.add(split)
        folder = "" if split == UNSPLIT else split
        suffix = "png" if pixels.dtype == np.uint8 and np.atleast_3d(pixels).shape[2] in (1, 3) else "tif"
        write_image(self._root / "images" / folder / f"{stem}.{suffix}", pixels)
        indices = [self._classes.index(name) for name in names]
        write_text(self._root / "labels" / folder / f"{stem}.txt", yolo_lines(boxes, indices, pixels.shape))

    def finish(self) -> None:
        splits = {split: f"images/{split}" for split in sorted(self._splits - {UNSPLIT})}
        content = {**splits, "names": dict(enumerate(self._classes))}
        write_text(
            self._root / DESCRIPTION_FILE, yaml.safe_dump(content, allow_unicode=True, sort_keys=False)
        )
