"""What the `motion` network is shown of a frame."""

from collections.abc import Iterator

import cv2
import numpy as np

from pinprick.core.arrays import Floats
from pinprick.core.contrast import refine
from pinprick.tracks.background import Excess, aligned, estimate_background, levelled_difference, subtract_background
from pinprick.tracks.views import Stretch, View

NORMALISATION = "registered-contrast"
CHANNELS = 7
SIGNIFICANCE = 1
"""The channel that holds the residual over its noise."""


def excesses(stretch: Stretch) -> Iterator[tuple[View, Excess]]:
    background = estimate_background(stretch.views, stretch.near)
    return ((view, subtract_background(view, background)) for view in stretch.views)


def features(view: View, excess: Excess, far: list[View]) -> Floats:
    """The frame, its significance, its residual and noise, and its differences from three distant frames.

    A mover too slow to stand out from the recent background still differs from those. All but the
    significance are in units of the local texture, so that the network can compare them.
    """
    planes = np.empty((CHANNELS, *view.smooth.shape), np.float32)
    gain = refine(1 / view.texture)
    planes[SIGNIFICANCE] = excess.significance
    for plane, values in zip((0, 2, 3), (view.detail, excess.residual, excess.noise), strict=True):
        np.multiply(values, gain, out=planes[plane])
    inverse = np.linalg.inv(view.pose)
    for plane, other in zip(planes[4:], far, strict=True):
        difference, known = levelled_difference(view.smooth, aligned(other.smooth, other.pose @ inverse, plane.shape))
        cv2.accumulateProduct(excess.residual, 1 - known, difference)
        np.multiply(difference, gain, out=plane)
    return planes
