"""The pieces of a detect run. The same functions run here, in worker processes and on a cluster."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pinprick.api.journal import encode
from pinprick.api.models import load
from pinprick.core.card import Record
from pinprick.core.detections import Detections
from pinprick.core.drawing import LONGEST_SIDE, draw_detections
from pinprick.core.errors import PinprickError, naming
from pinprick.io.exports import write_layers, write_yolo
from pinprick.io.images import write_image
from pinprick.io.results import MASKS_FOLDER
from pinprick.io.scenes import open_scene, read_georeference
from pinprick.objects.model import ObjectModel, SceneSearch
from pinprick.objects.pixels import Levels
from pinprick.runtime.model import Model

OVERLAYS_FOLDER, YOLO_FOLDER, LAYERS_FOLDER = "overlays", "labels", "layers"
TILES_A_PART = 16


class Orders(Record):
    """All that decides what a run makes of a file."""

    model: str
    model_stamp: str
    """So that a long-lived worker notices a model that was trained anew."""
    device: str
    precision: str
    threads: int | None
    threshold: float
    bands: tuple[int, ...] | None
    scale: float | None
    cold: bool
    masks: bool
    overlays: bool
    yolo: bool
    out: Path


class Part(NamedTuple):
    """Some of a scene's tiles."""

    first: int
    stop: int
    levels: Levels


@lru_cache(maxsize=2)
def _load(model: str, _stamp: str, device: str, precision: str, threads: int | None) -> Model:
    return load(model, device=device, precision=precision, threads=threads)


def model_for(orders: Orders) -> Model:
    return _load(orders.model, orders.model_stamp, orders.device, orders.precision, orders.threads)


def detect_file(orders: Orders, path: Path, stem: str) -> str:
    with naming(path):
        found = model_for(orders).detect(
            path, orders.threshold, bands=orders.bands, scale=orders.scale, cold=orders.cold
        )
        return finish_file(orders, path, stem, found)


def plan_scene(orders: Orders, path: Path) -> list[Part]:
    """Empty for a file that is best done in one piece."""
    model = model_for(orders)
    if not isinstance(model, ObjectModel):
        return []
    with naming(path), open_scene(path) as scene:
        search = SceneSearch(model, scene, orders.threshold, orders.bands, orders.scale)
        starts = range(0, len(search.tiles()), TILES_A_PART)
        return [Part(first, first + TILES_A_PART, search.levels) for first in starts] if len(starts) > 1 else []


def detect_part(orders: Orders, path: Path, part: Part) -> str:
    model = model_for(orders)
    assert isinstance(model, ObjectModel)
    with naming(path), open_scene(path) as scene:
        search = SceneSearch(model, scene, orders.threshold, orders.bands, orders.scale, part.levels)
        return encode(Detections.join([search.search(tile) for tile in search.tiles()[part.first : part.stop]]))


def finish_file(orders: Orders, path: Path, stem: str, found: Detections) -> str:
    """Writes the file's own outputs, and returns its rows."""
    if orders.masks:
        write_image(orders.out / MASKS_FOLDER / f"{stem}.png", found.target_mask())
    if orders.overlays:
        pixels = found.image
        if pixels is None:
            with open_scene(path) as scene:
                pixels = scene.overview(LONGEST_SIDE).pixels
        write_image(orders.out / OVERLAYS_FOLDER / f"{stem}.png", draw_detections(found, pixels))
    card = model_for(orders).card
    if orders.yolo:
        write_yolo(orders.out / YOLO_FOLDER / f"{stem}.txt", found, card.classes)
    if card.job == "objects" and (georeference := read_georeference(path)):
        write_layers(orders.out / LAYERS_FOLDER / stem, found, georeference)
    return encode(found)


class Piece(NamedTuple):
    file: int
    number: int
    path: Path
    stem: str
    part: Part | None = None


def do_piece(orders: Orders, piece: Piece) -> str | PinprickError:
    """A file's fault is returned and not raised, so that the others go on."""
    try:
        return (
            detect_part(orders, piece.path, piece.part) if piece.part else detect_file(orders, piece.path, piece.stem)
        )
    except PinprickError as error:
        return error


def do_pieces(orders: Orders, pieces: Sequence[Piece]) -> list[str | PinprickError]:
    return [do_piece(orders, piece) for piece in pieces]
