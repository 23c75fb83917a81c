"""Running the paper's networks on any size and length, by windows of the size that they were trained on."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from pinprick.core.arrays import Engine, Floats, Mask
from pinprick.tracks.sightings import Sightings

NORMALISATION = "clip-standard"
FRAMES, SIDE = 15, 48
OVERLAP = 6
BATCH = 4
LEAST_CHANCE = 0.05


def standardise_clip(clip: Floats) -> Floats:
    centred = clip - clip.mean(dtype=float).astype(np.float32)
    return np.asarray(centred / (centred.std() + np.float32(1e-20)))


def clip_chances(engine: Engine, frames: Floats) -> Floats:
    """For FRAMES x H x W. A window's say fades towards its edges, where it sees least."""
    _, height, width = frames.shape
    padded = np.pad(frames, ((0, 0), (0, max(SIDE - height, 0)), (0, max(SIDE - width, 0))), "edge")
    starts = ([*range(0, side - SIDE, SIDE - OVERLAP), side - SIDE] for side in padded.shape[1:])
    places = [np.s_[:, top : top + SIDE, left : left + SIDE] for top, left in product(*starts)]
    ramp = np.minimum(np.arange(SIDE) + 0.5, SIDE - 0.5 - np.arange(SIDE)).clip(max=OVERLAP)
    say = np.outer(ramp, ramp).astype(np.float32)
    sums, says = np.zeros_like(padded), np.zeros_like(padded[:1])
    for first in range(0, len(places), BATCH):
        batch = places[first : first + BATCH]
        chances = engine(np.stack([standardise_clip(padded[place]) for place in batch])[:, None])
        for place, window in zip(batch, chances[:, 0], strict=True):
            sums[place] += window * say
            says[place] += say
    return np.asarray(sums / says)[:, :height, :width]


class ClipFinder:
    delay = FRAMES

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._frames: list[Floats] = []
        self._count = self._done = 0

    def push(self, frame: Floats, valid: Mask | None) -> Iterator[Sightings]:
        filled = frame if valid is None else np.where(valid, frame, np.median(frame[valid]))
        self._frames, self._count = [*self._frames[1 - FRAMES :], filled], self._count + 1
        return self.finish() if self._count - self._done == FRAMES else iter(())

    def finish(self) -> Iterator[Sightings]:
        if self._done == self._count:
            return
        frames = np.pad(
            np.array(self._frames, np.float32), ((FRAMES - len(self._frames), 0), (0, 0), (0, 0)), "symmetric"
        )
        for chances in clip_chances(self._engine, frames)[self._done - self._count :]:
            count, labels = cv2.connectedComponents((chances > LEAST_CHANCE).view(np.uint8))
            rows, columns = np.nonzero(labels)
            blobs, weights = labels[rows, columns] - 1, chances[rows, columns]
            sums = np.column_stack([np.bincount(blobs, weights * values, count - 1) for values in (columns, rows, 1)])
            scores = np.zeros(count - 1)
            np.maximum.at(scores, blobs, weights)
            yield Sightings.of(self._done, np.eye(3), sums[:, :2] / sums[:, 2:], scores)
            self._done += 1
