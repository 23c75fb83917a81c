"""Training a spot network on frames and masks."""

from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array, Engine
from pinprick.core.card import Card
from pinprick.core.errors import file_error, naming, noting
from pinprick.core.progress import progress
from pinprick.datasets.masks import MaskFinder
from pinprick.datasets.splits import find_splits, training_parts
from pinprick.io.images import read_image
from pinprick.nn.task import Request
from pinprick.spots.evaluation import best_threshold
from pinprick.spots.model import NORMALISATION, build
from pinprick.spots.sampling import Frame, Sampling, SpotSampler

MOST_ADDED_VALIDATION = 40


class SpotTask:
    def __init__(self, request: Request) -> None:
        self.failures: list[str] = []
        self.initial: dict[str, Array] = {}
        self.files: list[Path] = []
        self._request = request
        self._validation: list[Frame] = []
        sets: list[list[Frame]] = []
        for root in request.datasets:
            train, val = training_parts(root, find_splits(root))
            self.files += train
            self._validation += self._read(val[:MOST_ADDED_VALIDATION] if sets else val)
            sets.append(self._read(train))
            if not sets[-1]:
                raise file_error(root, "none of its training frames could be read")
        sizes = [size for frame in sets[0] for size in frame.boxes[:, 2:].max(axis=1)]
        if not sizes:
            raise file_error(request.datasets[0], "no targets to learn from: it needs images/ and masks/")
        self._validation = self._validation or sets[0]
        sampling = Sampling.checked(request.recipe.sampling)
        self._sampler = SpotSampler(sets, request.recipe.crop, sampling)
        self.card = request.card("spots", NORMALISATION, sizes)

    def _read(self, images: list[Path]) -> list[Frame]:
        finder, frames = MaskFinder(), []
        for image in progress(images, "reading"):
            with noting(self.failures):
                raster = read_image(image)
                truth = finder.truth(image, raster.shape)
                with naming(image):
                    frames.append(Frame(raster.grey(), truth, raster.valid))
        return frames

    def sample(self, rng: np.random.Generator) -> tuple[Array, ...]:
        return self._sampler.batch(rng, self._request.recipe.batch)

    def calibrate(self, card: Card, engine: Engine) -> Card:
        model = build(card, engine)
        frames = ((model.score_map(frame.pixels), frame.mask > 0) for frame in self._validation)
        return self._request.calibrated(card, *best_threshold(frames, self._request.earlier_threshold))


prepare = SpotTask
