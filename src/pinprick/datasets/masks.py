"""Frames with masks of their targets."""

from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array, Mask
from pinprick.core.errors import file_error
from pinprick.datasets.splits import Companions
from pinprick.io.images import IMAGE_SUFFIXES, read_image


class MaskFinder(Companions):
    def __init__(self) -> None:
        super().__init__(r"(.*[_-])?(masks?|labels?|gt|annotations?)", IMAGE_SUFFIXES, ("", "_pixels0", "_mask", "_gt"))

    def truth(self, image: Path, shape: tuple[int, int]) -> Mask:
        """An image's targets. Images with no mask folder at all are target-free."""
        folder = self.folder(image.parent)
        if folder is None:
            return np.zeros(shape, bool)
        values = self.values(image, shape, folder)
        # Small values number the targets; in a mask of 0 and 255, they are left by JPEG or by resizing.
        return np.asarray(values > (values.max() / 2 if values.max() >= 128 or values.dtype.kind == "f" else 0))

    def values(self, image: Path, shape: tuple[int, int], folder: Path) -> Array:
        """The pixels of the image's file in `folder`, which must be there and have the image's size."""
        path = self.find(image, folder)
        if path is None:
            raise file_error(image, f"has no mask in {folder}; a frame without targets needs a black one")
        mask = read_image(path)
        if mask.shape != shape:
            sizes = [f"{width}x{height}" for height, width in (mask.shape, shape)]
            raise file_error(path, f"the mask is {sizes[0]}, but its image {image.name} is {sizes[1]}")
        values = mask.pixels.max(axis=2)
        return np.asarray(values if mask.valid is None else np.where(mask.valid, values, np.zeros_like(values)))
