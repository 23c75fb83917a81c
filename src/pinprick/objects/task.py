"""Training an object network on images and boxes."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array, Engine
from pinprick.core.boxes import longer_sides
from pinprick.core.card import Card
from pinprick.core.errors import file_error, naming, noting
from pinprick.core.evaluation import choose_threshold
from pinprick.core.progress import progress
from pinprick.core.windows import Window
from pinprick.datasets.boxes import open_boxes
from pinprick.datasets.boxes.labels import BoxSet, Labels
from pinprick.datasets.splits import training_parts
from pinprick.io.scenes import open_scene
from pinprick.nn.network import find_architecture
from pinprick.nn.task import Request
from pinprick.objects.evaluation import class_renaming, truth_of
from pinprick.objects.metrics import Ranking, judge
from pinprick.objects.model import build, scene_scale
from pinprick.objects.networks.base import ObjectNetwork
from pinprick.objects.pixels import NORMALISATION, RGB, Resampled, choose_bands, scene_levels, standardise
from pinprick.objects.sampling import IGNORE, ObjectSampler, Picture, Sampling
from pinprick.runtime.tiles import cut_tiles
from pinprick.simulate.bank import read_bank

log = logging.getLogger(__name__)

PART = 1024
MOST_EMPTY_PARTS = 32  # of one scene
THRESHOLDS = np.arange(0.05, 0.96, 0.01).round(2)


class ObjectTask:
    def __init__(self, request: Request) -> None:
        self.failures: list[str] = []
        self._request = request
        sampling = Sampling.checked(request.recipe.sampling)
        own, *added = (open_boxes(root) for root in request.datasets)
        root = request.datasets[0]
        train, self._validation = (self._labelled(own, images) for images in training_parts(root, own.splits))
        self._validation = self._validation or train
        used = sorted({name for labels in train.values() for name in labels.names})
        if not used:
            raise file_error(root, "its training images have no boxes to learn from")
        self._classes = own.classes or used
        self._bands = self._bands_of(next(iter(train)))
        known = [labels.resolution for labels in train.values() if labels.resolution]
        self._resolution = round(float(np.median(known)), 4) if len(known) == len(train) else None

        parts = [train]
        for path, other in zip(request.datasets[1:], added, strict=True):
            parts.append(self._labelled(other, training_parts(path, other.splits)[0]))
        sets = [list(self._pictures(part)) for part in parts]
        if not all(sets):
            raise file_error(request.datasets[sets.index([])], "none of its training images could be read")
        self.files = [image for part in parts for image in part]
        self._sampler = ObjectSampler(sets, request.recipe.crop, sampling)
        self.initial = {"tmsi.templates": read_bank(Path(sampling.templates))} if sampling.templates else {}

        boxes = np.vstack([picture.boxes[picture.boxes[:, 4] >= 0] for picture in sets[0]])
        architecture = find_architecture(request.architecture)
        assert issubclass(architecture, ObjectNetwork)
        options = request.options if request.start else architecture.plan(boxes[:, :4], request.options)
        more = {"bands": self._bands, "classes": self._classes, "resolution": self._resolution, "options": options}
        self.card = request.card("objects", NORMALISATION, longer_sides(boxes).tolist(), **more)

    def _labelled(self, boxes: BoxSet, images: list[Path]) -> dict[Path, Labels]:
        labelled = {}
        for image in images:
            with noting(self.failures):
                labelled[image] = boxes.read(image)
        boxes.warn_of_clipping()
        return labelled

    def _bands_of(self, image: Path) -> list[str]:
        with open_scene(image) as scene:
            count = scene.bands
        if count in (1, 3) and self._request.start and len(self._request.start.bands) in (1, 3):
            return self._request.start.bands
        return {1: ["grey"], 3: RGB}.get(count, [f"band {band + 1}" for band in range(count)])

    def _pictures(self, labelled: dict[Path, Labels]) -> Iterator[Picture]:
        names = sorted({name for labels in labelled.values() for name in labels.names})
        indices = {name: self._classes.index(ours) for name, ours in class_renaming(names, self._classes).items()}
        if others := [name for name in names if name not in indices]:
            log.warning("warning: classes that the first data set lacks count as background: %s", ", ".join(others))
        for image, labels in progress(labelled.items(), "reading"):
            classes = np.where(labels.difficult, IGNORE, [indices.get(name, 0) for name in labels.names])
            boxes = np.column_stack([labels.boxes, classes])[[name in indices for name in labels.names]]
            with noting(self.failures), naming(image):
                yield from self._parts(image, boxes)

    def _parts(self, image: Path, boxes: Array) -> list[Picture]:
        """A large scene is kept as its parts with objects, and a sample of the others."""
        with open_scene(image) as scene:
            bands = choose_bands(scene, self._bands)
            levels = scene_levels(scene, bands)
            view = Resampled(scene, scene_scale(scene, self._resolution))
            boxes = boxes * (*view.scale, *view.scale, 1)
            occupied: list[tuple[Window, Array]] = []
            empty: list[tuple[Window, Array]] = []
            for window, _ in cut_tiles(view.shape, PART, 128, 1):
                moved = boxes - (window.left, window.top, window.left, window.top, 0)
                centres = (moved[:, :2] + moved[:, 2:4]) / 2
                inside = moved[((centres >= 0) & (centres < window.shape[::-1])).all(axis=1)]
                (occupied if len(inside) else empty).append((window, inside))
            return [
                Picture.of(standardise(view.read(window), bands, levels, len(self._bands), window.shape), inside)
                for window, inside in occupied + empty[:: 1 + len(empty) // MOST_EMPTY_PARTS]
            ]

    def sample(self, rng: np.random.Generator) -> tuple[Array, ...]:
        return self._sampler.batch(rng, self._request.recipe.batch)

    def calibrate(self, card: Card, engine: Engine) -> Card:
        model, judged = build(card, engine), []
        for image, labels in list(self._validation.items()):
            with noting(self.failures):
                del self._validation[image]  # a file that fails is named once
                judged.append(judge(replace(model.detect(image, 0), image=None), truth_of(labels)))
                self._validation[image] = labels
        if not judged:
            return self._request.calibrated(card, card.threshold, {})
        ranking = Ranking(judged)
        merits = ranking.at_thresholds(THRESHOLDS)["f1"]
        threshold = THRESHOLDS[choose_threshold(THRESHOLDS, merits, 0.01, self._request.earlier_threshold)]
        return self._request.calibrated(card, float(threshold), ranking.metrics(threshold))


prepare = ObjectTask
