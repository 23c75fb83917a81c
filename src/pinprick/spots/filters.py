"""Local filters for small targets. Frames run from 0 to 1, and their edges are repeated outwards."""

from collections.abc import Callable, Sequence
from functools import reduce

import cv2
import numpy as np

from pinprick.core.arrays import Floats
from pinprick.core.sorting import sort_planes

DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


def _shifter(values: Floats, reach: int) -> Callable[[int, int], Floats]:
    """Gives the picture as it is seen from so many rows down and columns to the right."""
    padded, (height, width) = np.pad(values, reach, "edge"), values.shape
    return lambda down, right: padded[reach + down : reach + down + height, reach + right : reach + right + width]


def top_hat(frame: Floats, size: int = 9) -> Floats:
    """The frame less its morphological opening by a square."""
    return np.asarray(cv2.morphologyEx(frame, cv2.MORPH_TOPHAT, np.ones((size, size), np.uint8)))


def max_median(frame: Floats, size: int = 15) -> Floats:
    """Deshpande et al. 1999: the frame less the largest of the medians along four lines, which keeps edges out."""
    reach = size // 2
    shifted = _shifter(frame, reach)

    def median(down: int, right: int) -> Floats:
        planes = [shifted(step * down, step * right).copy() for step in range(-reach, reach + 1)]
        sort_planes(planes)
        return planes[reach]

    return frame - reduce(np.maximum, (median(*direction) for direction in DIRECTIONS))


def ilcm(frame: Floats, size: int = 8) -> Floats:
    """Han et al. 2014: on blocks half a block apart, the maximum times the mean over the brightest neighbour's mean.

    The paper ends with a map of blocks. Here a block's value goes to its pixels that lie nearer its maximum
    than its mean, so that there are outlines to score.
    """
    step, (height, width) = size // 2, frame.shape
    padded = np.pad(frame + np.float32(1 / 255), [(0, -side % step + step) for side in frame.shape], "edge")
    square, places = np.ones((size, size), np.uint8), np.s_[:height:step, :width:step]
    means = cv2.blur(padded, (size, size), anchor=(0, 0))[places]
    maxima = cv2.dilate(padded, square, anchor=(0, 0))[places]
    shifted = _shifter(means, 2)
    around = reduce(
        np.maximum, (shifted(2 * sign * down, 2 * sign * right) for down, right in DIRECTIONS for sign in (-1, 1))
    )
    saliency = maxima * means / around
    saliency = np.maximum(saliency - saliency.mean(), 0)

    def at_pixels(blocks: Floats, down: int, right: int) -> Floats:
        return _shifter(blocks, 1)(down, right).repeat(step, 0).repeat(step, 1)[:height, :width]

    covering = [(down, right) for down in (-1, 0) for right in (-1, 0)]
    halfway = (maxima + means) / 2
    return reduce(
        np.maximum,
        (at_pixels(saliency, *block) * (padded[:height, :width] > at_pixels(halfway, *block)) for block in covering),
    )


def mpcm(frame: Floats, sizes: Sequence[int] = (3, 5, 7, 9)) -> Floats:
    """Wei et al. 2016: the least product of a patch's differences from opposite neighbours, at its best scale.

    Differences below zero count as zero, so that only bright targets respond.
    """

    def contrast(size: int) -> Floats:
        means = np.asarray(cv2.blur(frame, (size, size), borderType=cv2.BORDER_REPLICATE))
        shifted = _shifter(means, size)
        pairs = (
            [np.maximum(means - shifted(far * down, far * right), 0) for far in (size, -size)]
            for down, right in DIRECTIONS
        )
        return reduce(np.minimum, (ahead * behind for ahead, behind in pairs))

    return reduce(np.maximum, map(contrast, sizes))
