"""Magnified cut-outs: a 3-pixel target is invisible in a thumbnail."""

from collections.abc import Sequence

import cv2
import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.drawing import to_rgb
from pinprick.core.windows import Window
from pinprick.io.scenes import Scene

CHIP_SIDE = 32


def cut_chip(scene: Scene, box: Sequence[float], side: int) -> Array:
    """The surroundings of a box, centred on it, stretched to their own range, `side` pixels square."""
    reach = int(min(max(CHIP_SIDE / 2, 0.8 * (box[2] - box[0]), 0.8 * (box[3] - box[1])), 1024))
    height, width = scene.shape
    x, y = (int(np.clip((box[0] + box[2]) / 2, 0, width - 1)), int(np.clip((box[1] + box[3]) / 2, 0, height - 1)))
    window = Window(max(y - reach, 0), max(x - reach, 0), min(y + reach, height), min(x + reach, width))
    raster = scene.read(window)
    shown = raster.pixels[..., :3] if raster.valid is None else raster.pixels[raster.valid][..., :3]
    low, high = (float(shown.min()), float(shown.max())) if shown.size else (0, 1)
    picture = to_rgb(raster.pixels, (low, high if high > low else low + 1))
    margins = ((window.top - y + reach, y + reach - window.bottom), (window.left - x + reach, x + reach - window.right))
    square = np.pad(picture, (*margins, (0, 0)))
    return cv2.resize(square, (side, side), interpolation=cv2.INTER_NEAREST if 2 * reach <= side else cv2.INTER_AREA)
