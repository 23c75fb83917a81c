"""Training-free detectors as models. Each method turns a frame into a map that is high on targets."""

from collections.abc import Callable

import cv2
import numpy as np

from pinprick.core.arrays import Floats, Mask
from pinprick.core.card import Card
from pinprick.runtime.model import configured
from pinprick.runtime.tiles import cut_tiles
from pinprick.spots import filters, low_rank

METHODS: dict[str, Callable[..., Floats]] = {
    "top-hat": filters.top_hat,
    "max-median": filters.max_median,
    "ilcm": filters.ilcm,
    "mpcm": filters.mpcm,
    "ipi": low_rank.ipi,
    "nipps": low_rank.nipps,
    "pstnn": low_rank.pstnn,
}
TILE, CONTEXT = 640, 48


def classical_scorer(card: Card) -> Callable[[Floats, Mask | None], Floats]:
    method = configured(card, METHODS)

    def scores(frame: Floats, valid: Mask | None) -> Floats:
        """Relative to the frame's strongest response, as the papers threshold these methods."""
        shown = frame if valid is None else frame[valid]
        response = np.zeros(frame.shape, np.float32)
        if not shown.size or shown.min() == shown.max():
            return response
        if valid is not None:
            from scipy.ndimage import distance_transform_edt

            frame = frame[tuple(distance_transform_edt(~valid, return_distances=False, return_indices=True))]
        unit = np.asarray(cv2.normalize(frame, response.copy(), 0, 1, cv2.NORM_MINMAX))
        for tile in cut_tiles((frame.shape[0], frame.shape[1]), TILE, CONTEXT, 1):
            response[tile.inner.slices] = method(np.ascontiguousarray(unit[tile.outer.slices]))[tile.kept]
        response = np.maximum(response, 0) * (True if valid is None else valid)
        return np.asarray(response / max(float(response.max()), 1e-12))

    return scores
