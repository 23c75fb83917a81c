"""TMSI-Net's bank: each class without a background, at four right-angle turns."""

from collections.abc import Sequence

import cv2
import numpy as np

from pinprick.core.arrays import Array
from pinprick.simulate.bodies import Body
from pinprick.simulate.imaging import Imaging, expose, render, through_optics, to_display

PAPER_CLASSES = ("boat", "car", "pickup", "tractor", "truck", "van")
TURNS = 4
FILL = 0.8
"""The share of a template's side that its body spans, unless a resolution is given."""


def picture_body(rng: np.random.Generator, body: Body, imaging: Imaging, side: int, resolution: float | None) -> Array:
    span = float(np.ptp(body.triangles, axis=(0, 1)).max())
    rendering = render(body, imaging, side, resolution or span / (FILL * side))
    return to_display(expose(rng, through_optics(rendering.radiance, imaging), imaging))


def make_bank(bodies: Sequence[Body], imaging: Imaging, side: int, resolution: float | None, seed: int) -> Array:
    """8-bit grey templates, TURNS for each body."""
    rng = np.random.default_rng(seed)
    pictures = (cv2.cvtColor(picture_body(rng, body, imaging, side, resolution), cv2.COLOR_RGB2GRAY) for body in bodies)
    return np.array([np.rot90(picture, turn) for picture in pictures for turn in range(TURNS)])


def contact_sheet(bodies: Sequence[Body], bank: Array, imaging: Imaging) -> Array:
    """A column for each body: its name, a close oblique view, and its templates enlarged."""
    cell = 150
    oblique = imaging.model_copy(update={"view_azimuth": 60, "view_elevation": 30})
    columns = []
    for body, templates in zip(bodies, bank.reshape(len(bodies), TURNS, *bank.shape[1:]), strict=True):
        title = np.zeros((28, cell, 3), np.uint8)
        cv2.putText(title, body.name, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)
        enlarged = (cv2.resize(template, (cell, cell), interpolation=cv2.INTER_NEAREST) for template in templates)
        close = picture_body(np.random.default_rng(0), body, oblique, cell, None)
        columns.append(np.vstack([title, close, *(np.dstack([grey] * 3) for grey in enlarged)]))
    return np.hstack(columns)
