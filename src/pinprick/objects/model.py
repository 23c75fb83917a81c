"""Detecting objects in a scene of any size, a tile at a time."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from pinprick.core.arrays import Array, Engine, Floats, Mask
from pinprick.core.boxes import box_areas, clip_boxes, suppress_overlaps
from pinprick.core.card import Card
from pinprick.core.detections import Detections
from pinprick.core.errors import PinprickError
from pinprick.core.progress import progress
from pinprick.io.images import ImageSource
from pinprick.io.scenes import Scene, open_scene
from pinprick.objects.pixels import Levels, Resampled, choose_bands, scene_levels, standardise
from pinprick.runtime.model import MOST_ENLARGEMENT, Model
from pinprick.runtime.tiles import Tile, cut_tiles, round_up

TILE = 1024
LEAST_SCORE = 0.01
SCALE_SLACK = 1.2  # the networks stand this much unaided, and resampling blurs
SMALLEST_SIDE = 8


class ObjectModel(Model):
    def __init__(self, card: Card, engine: Engine) -> None:
        super().__init__(card)
        self._engine = engine

    def _detect(
        self, image: ImageSource, threshold: float, bands: Sequence[int] | None, scale: float | None, cold: bool
    ) -> Detections:
        with open_scene(image) as scene:
            search = SceneSearch(self, scene, threshold, bands, scale)
            return search.gather([search.search(tile) for tile in progress(search.tiles(), "tiles")])

    def decode(self, planes: Floats, threshold: float) -> tuple[Array, Array, Array, Array]:
        """Boxes, scores, class indices and the centres of the cells that saw them, for one tile."""
        output = self._engine(planes[None])[0]
        chances, reaches = output[:-4], output[-4:]
        cells = np.flatnonzero((chances > max(threshold, LEAST_SCORE)).any(axis=0))
        strides = np.array(self.card.strides)
        rows, columns = planes.shape[1] // strides, planes.shape[2] // strides
        ends = np.cumsum(rows * columns)
        level = np.searchsorted(ends, cells, side="right")
        row, column = np.divmod(cells - (ends - rows * columns)[level], columns[level])
        centres = (np.column_stack([column, row]) + 0.5) * strides[level, None]
        boxes = np.hstack([centres - reaches[:2, cells].T, centres + reaches[2:, cells].T])
        chances = chances[:, cells]
        kept = suppress_overlaps(boxes, chances.max(axis=0), self.card.overlap)
        # An object's other classes never pass the card's threshold: by default it is reported once, and
        # below that, as when scoring, also as what else it may be.
        chances = chances[:, kept].astype(float)
        runner_up = np.arange(len(chances))[:, None] != chances.argmax(axis=0)
        chances[runner_up] = chances[runner_up].clip(max=self.card.threshold)
        classes, objects = np.nonzero(chances > max(threshold, LEAST_SCORE))
        return boxes[kept[objects]], chances[classes, objects], classes, centres[kept[objects]]


class SceneSearch:
    """One scene's search, in steps that can run in different processes."""

    def __init__(
        self,
        model: ObjectModel,
        scene: Scene,
        threshold: float,
        bands: Sequence[int] | None = None,
        scale: float | None = None,
        levels: Levels | None = None,
    ) -> None:
        self._model, self._scene, self._threshold = model, scene, threshold
        self._bands = choose_bands(scene, model.card.bands, bands)
        self._view = Resampled(scene, scene_scale(scene, model.card.resolution, scale))
        self.levels = levels or scene_levels(scene, self._bands)

    def tiles(self, size: int = TILE, shift: int = 0) -> list[Tile]:
        card = self._model.card
        if min(self._view.shape) < SMALLEST_SIDE or not self.levels.deviation:
            return []
        return list(cut_tiles(self._view.shape, size, card.context, card.multiple, shift))

    def search(self, tile: Tile) -> Detections:
        """Each object belongs to the one tile whose inner window holds the cell that saw it."""
        card = self._model.card
        raster = self._view.read(tile.outer)
        if raster.valid is not None and not raster.valid[tile.kept].any():
            return self._nothing()
        padded = round_up(raster.shape[0], card.multiple), round_up(raster.shape[1], card.multiple)
        planes = standardise(raster, self._bands, self.levels, len(card.bands), padded)
        boxes, scores, classes, cells = self._model.decode(planes, self._threshold)
        boxes = clip_boxes(boxes, raster.shape)
        rows, columns = tile.kept
        cells = np.minimum(cells, np.array(raster.shape[::-1]) - 0.5)
        own = ((cells >= (columns.start, rows.start)) & (cells < (columns.stop, rows.stop))).all(axis=1)
        own &= (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        if raster.valid is not None:
            own &= _mostly_valid(boxes, raster.valid)
        boxes = (boxes[own] + (tile.outer.left, tile.outer.top) * 2) / (self._view.scale * 2)
        names = np.array(card.classes)[classes[own]]
        return Detections.from_boxes(clip_boxes(boxes, self._scene.shape), scores[own], names, self._scene.shape)

    def _nothing(self) -> Detections:
        return Detections.from_boxes(np.zeros((0, 4)), np.zeros(0), np.zeros(0), self._scene.shape)

    def gather(self, parts: Sequence[Detections]) -> Detections:
        found = best_first(Detections.join(parts) if parts else self._nothing())
        return found.over(self._scene.whole.pixels) if self._scene.whole else found


def best_first(found: Detections) -> Detections:
    return found[np.lexsort((*found.xy.T, -found.scores))]


def _mostly_valid(boxes: Array, valid: Mask) -> Array:
    """The edge of a nodata region looks like nothing that the network has seen, so it gets no say there."""
    sums = cv2.integral(valid.astype(np.uint8))
    whole = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).astype(int)
    left, top, right, bottom = whole.T
    shown = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return np.asarray(shown >= 0.95 * box_areas(whole))


def scene_scale(scene: Scene, resolution: float | None, asked: float | None = None) -> tuple[float, float]:
    """The factors in x and y that bring a scene to a model's resolution."""
    if asked is not None:
        return asked, asked
    if scene.georeference is None or resolution is None:
        return 1, 1
    width, height = scene.georeference.pixel_size(scene.shape)
    scale = width / resolution, height / resolution
    if not 0 < max(scale) <= MOST_ENLARGEMENT:
        raise PinprickError(
            f"pixels of {max(width, height):.3g} m are too coarse for a model made for {resolution:g} m; "
            "if the georeference is wrong, pass --scale 1"
        )
    return (1, 1) if all(abs(math.log(factor)) < math.log(SCALE_SLACK) for factor in scale) else scale


def build(card: Card, engine: Engine | None) -> ObjectModel:
    if engine is None or not card.strides:
        raise PinprickError(f"{card.name}: an object model needs a network, and its strides in the card")
    return ObjectModel(card, engine)
