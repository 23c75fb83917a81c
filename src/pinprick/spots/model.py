"""Detecting spots: a frame to a map of scores, and that map to targets."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from pinprick.core.arrays import Engine, Floats, Mask
from pinprick.core.card import Card
from pinprick.core.contrast import local_contrast
from pinprick.core.detections import Detections
from pinprick.io.images import ImageSource, read_image
from pinprick.runtime.model import Model
from pinprick.runtime.tiles import cut_tiles, round_up
from pinprick.spots.blobs import measure_blobs

NORMALISATION = "local-contrast"
TILE = 1024
INVALID_MARGIN = 3
SMALLEST_SIDE = 8

Scorer = Callable[[Floats, Mask | None], Floats]


class SpotModel(Model):
    def __init__(self, card: Card, scorer: Scorer) -> None:
        super().__init__(card)
        self._scorer = scorer

    def score_map(self, frame: Floats, valid: Mask | None = None) -> Floats:
        """Each pixel's score, from 0 to 1. A target is a blob of pixels above the threshold."""
        if min(frame.shape) < SMALLEST_SIDE:  # nothing can stand out from surroundings that are not there
            return np.zeros(frame.shape, np.float32)
        scores = self._scorer(frame, valid)
        if valid is not None:
            square = np.ones((2 * INVALID_MARGIN + 1,) * 2, np.uint8)
            scores = scores * cv2.erode(valid.astype(np.uint8), square)
        return scores

    def _detect(
        self, image: ImageSource, threshold: float, bands: Sequence[int] | None, scale: float | None, cold: bool
    ) -> Detections:
        raster = read_image(image)
        frame = raster.grey(bands[0] if bands else None)
        frame = -frame if cold else frame
        return measure_blobs(self.score_map(frame, raster.valid), threshold, frame, raster, self.card.classes[0])


def network_scores(card: Card, engine: Engine, frame: Floats, valid: Mask | None) -> Floats:
    contrast = local_contrast(frame, valid)

    def run(part: Floats) -> Floats:
        height, width = part.shape
        if not part.any():
            return np.zeros_like(part)
        if height % card.multiple or width % card.multiple:
            part = np.pad(part, [(0, round_up(side, card.multiple) - side) for side in part.shape])
        return engine(part[None, None])[0, 0, :height, :width]

    tiles = list(cut_tiles((frame.shape[0], frame.shape[1]), TILE, card.context, card.multiple))
    if len(tiles) == 1:
        return run(contrast)
    scores = np.empty(frame.shape, np.float32)
    for tile in tiles:
        scores[tile.inner.slices] = run(contrast[tile.outer.slices])[tile.kept]
    return scores


def build(card: Card, engine: Engine | None) -> SpotModel:
    if engine is None:
        from pinprick.spots.classical import classical_scorer

        return SpotModel(card, classical_scorer(card))
    return SpotModel(card, partial(network_scores, card, engine))
