"""Training crops of aerial images, at other scales, through other weather and sensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from pydantic import Field

from pinprick.core.arrays import Array, Floats
from pinprick.core.boxes import box_areas, box_iou, longer_sides
from pinprick.core.card import Record
from pinprick.simulate import sensor
from pinprick.simulate.clouds import add_clouds
from pinprick.simulate.textures import log_uniform, pick

IGNORE = -1
"""The class of a box that is neither an object nor background."""
PADDING = -2
TINY = (6, 15)
PASTE_MARGIN = 3
COUNT = 16
"""Training images are kept as 8 bits of this many counts a deviation, about 128."""


class Sampling(Record):
    centred: float = 0.8
    """The share of crops around an object."""
    offset: float = 0.45
    """How far that object may lie from the crop's centre, in crop sides."""
    zoom: float = 0.3
    """The share that are up to `reach` times smaller or larger; the others are within a fifth."""
    reach: float = Field(2, ge=1, le=4)
    turn: float = 0.35
    """The share turned by any angle. Their boxes are guesses, so they teach only where objects are."""
    colour: float = 0.7
    blur: float = 0.15
    sensor: float = 0.15
    cloud: float = 0.2
    paste: float = 0.2
    tiny: bool = False
    """Put an object of 6 to 15 pixels in every batch, if there is any."""
    own_share: float = 0.6
    """The share of crops from the first data set, when others are added."""
    templates: str | None = None
    """For tmsi-net: a bank from `simulate templates`, in place of the built-in one."""


@dataclass
class Picture:
    """A training image, or a part of a large one."""

    counts: Array
    boxes: Array
    """Rows of xmin, ymin, xmax, ymax and class."""

    @classmethod
    def of(cls, planes: Floats, boxes: Array) -> "Picture":
        counts = (planes * COUNT + 128).round().clip(0, 255).astype(np.uint8)
        return cls(np.ascontiguousarray(counts.transpose(1, 2, 0)), boxes)

    @cached_property
    def halved(self) -> Array:
        even = self.counts[: self.counts.shape[0] // 2 * 2, : self.counts.shape[1] // 2 * 2]
        return np.asarray(
            (even[::2, ::2].astype(np.uint16) + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2] + 2) // 4, np.uint8
        )

    @cached_property
    def range(self) -> tuple[float, float]:
        low, high = (np.percentile(self.counts[::3, ::3], [0.1, 99.9]) - 128) / COUNT
        return float(low), max(float(high), low + 1)


class ObjectSampler:
    def __init__(self, sets: Sequence[Sequence[Picture]], size: int, sampling: Sampling) -> None:
        self._sets, self._size, self._sampling = sets, size, sampling
        self._objects = [
            [(picture, box) for picture in pictures for box in picture.boxes if box[4] >= 0] for pictures in sets
        ]
        self._odds = [_fair_odds(objects) for objects in self._objects]
        self._tiny = [entry for entry in self._objects[0] if TINY[0] <= longer_sides(entry[1][None])[0] <= TINY[1]]

    def batch(self, rng: np.random.Generator, count: int) -> tuple[Array, ...]:
        """Images, and for each rows of box, class and how far the box's edges are trusted."""
        samples = [self._sample(rng, tiny=self._sampling.tiny and not index) for index in range(count)]
        boxes = np.zeros((count, max(1, *(len(rows) for _, rows in samples)), 6), np.float32)
        boxes[..., 4] = PADDING
        for index, (_, rows) in enumerate(samples):
            boxes[index, : len(rows)] = rows
        return np.stack([pixels for pixels, _ in samples]).transpose(0, 3, 1, 2), boxes

    def _pick(self, rng: np.random.Generator, source: int) -> tuple[Picture, Array]:
        return self._objects[source][int(np.searchsorted(self._odds[source], rng.random()))]

    def _sample(self, rng: np.random.Generator, tiny: bool) -> tuple[Floats, Array]:
        sampling = self._sampling
        own = len(self._sets) == 1 or rng.random() < sampling.own_share
        source = 0 if own else int(rng.integers(1, len(self._sets)))
        reach = sampling.reach if rng.random() < sampling.zoom else 1.2 if sampling.zoom else 1
        zoom = log_uniform(rng, 1 / reach, reach)
        if tiny and self._tiny:
            (picture, box), zoom = pick(rng, self._tiny), 1
        elif self._objects[source] and rng.random() < sampling.centred:
            picture, box = self._pick(rng, source)
        else:
            picture = pick(rng, self._sets[source])
            box = np.tile(rng.uniform(0, picture.counts.shape[1::-1]), 2)
        centre = (box[:2] + box[2:4]) / 2 + rng.uniform(-1, 1, 2) * sampling.offset * self._size / zoom
        pixels, boxes = _cut(rng, picture, centre, self._size, zoom, rng.random() < sampling.turn)
        if rng.random() < sampling.paste:
            for _ in range(rng.integers(1, 2 + self._size // 48)):
                boxes = self._paste(rng, pixels, boxes, zoom)
        return _other_conditions(rng, pixels, picture.range, sampling), boxes

    def _paste(self, rng: np.random.Generator, pixels: Floats, boxes: Array, zoom: float) -> Array:
        """Pastes an object's rectangle with a margin of its background, which fades into the new one."""
        picture, box = self._pick(rng, 0)
        side = int(zoom * longer_sides(box[None])[0]) + 2 * PASTE_MARGIN + 2
        if side >= self._size:
            return boxes
        patch, inside = _cut(rng, picture, (box[:2] + box[2:4]) / 2, side, max(zoom, 0.7), False)
        corner = rng.integers(self._size - side + 1, size=2)
        if len(inside) != 1 or box_iou(np.array([[*corner, *(corner + side)]]), boxes).any():
            return boxes
        steps = np.arange(side) + 0.5
        across, down = (
            np.clip(np.minimum(steps - inside[0, axis], inside[0, axis + 2] - steps) / PASTE_MARGIN + 1, 0, 1)
            for axis in (0, 1)
        )
        opacity = (down[:, None] * across)[..., None].astype(np.float32)
        under = pixels[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
        under += opacity * (patch + 0.7 * (under.mean((0, 1)) - patch[0].mean(0)) - under)
        inside[:, :4] += np.tile(corner, 2)
        return np.vstack([boxes, inside])


def _fair_odds(objects: Sequence[tuple[Picture, Array]]) -> Array:
    """Cumulative odds under which no full car park or common class takes all the crops, and small objects get more."""
    boxes = np.reshape([box for _, box in objects], (-1, 5))
    classes, crowds = boxes[:, 4].astype(int), np.array([len(picture.boxes) for picture, _ in objects])
    odds = np.cumsum((crowds * np.bincount(classes)[classes]) ** -0.5 / longer_sides(boxes).clip(8, 24))
    return odds / odds[-1] if objects else odds


def _cut(
    rng: np.random.Generator, picture: Picture, centre: Array, size: int, zoom: float, turned: bool
) -> tuple[Floats, Array]:
    matrix = np.diag(rng.choice([-zoom, zoom], 2))[:: rng.choice([-1, 1])]
    if turned:
        matrix = matrix @ cv2.getRotationMatrix2D((0, 0), rng.uniform(-45, 45), 1)[:, :2]
    elif abs(np.log(zoom)) < 0.05:  # some crops keep the sensor's own sharpness
        matrix, centre = np.sign(matrix), centre.round() + size % 2 / 2
    shift = size / 2 - matrix @ centre
    halve = zoom < 0.65 and min(picture.counts.shape[:2]) > 1
    source, to_crop = (picture.halved, 2 * matrix) if halve else (picture.counts, matrix)
    warp = np.column_stack([to_crop, shift + to_crop @ [0.5, 0.5] - 0.5])  # OpenCV puts pixel centres at integers
    groups = [source] if source.shape[2] <= 4 else np.array_split(source, -(-source.shape[2] // 4), axis=2)
    warped = [cv2.warpAffine(group, warp, (size, size), borderValue=(128,) * 4) for group in groups]
    counts = np.atleast_3d(warped[0]) if len(warped) == 1 else np.dstack(warped)

    centres = (picture.boxes[:, :2] + picture.boxes[:, 2:4]) / 2 @ matrix.T + shift
    # The box of the ellipse in each box, which is exact for right angles.
    halves = np.sqrt(((picture.boxes[:, 2:4] - picture.boxes[:, :2]) / 2) ** 2 @ (matrix**2).T)
    whole = np.hstack([centres - halves, centres + halves])
    shown = whole.clip(0, size)
    share = box_areas(shown) / box_areas(whole)
    classes = np.where((share > 0.55) & (halves.max(axis=1) > 1.5), picture.boxes[:, 4], IGNORE)
    boxes = np.column_stack([shown, classes, np.full(len(shown), 0.05 if turned else 1)])
    return counts * np.float32(1 / COUNT) - np.float32(128 / COUNT), boxes[share > 0.1]


def _other_conditions(
    rng: np.random.Generator, pixels: Floats, levels: tuple[float, float], sampling: Sampling
) -> Floats:
    (low, high), bands = levels, pixels.shape[2]
    chances = rng.random(7)
    if chances[0] < sampling.cloud:
        # A clouded scene is standardised anew, which restores part of the contrast.
        least = rng.uniform(0.25, 0.75)
        pixels = add_clouds(rng, pixels - low, least, (high - low) * rng.uniform(1, 1.4))
        pixels = (pixels - pixels.mean() + rng.normal(0, 0.5)) * np.float32(least ** -rng.random())
    elif chances[1] < sampling.colour / 3:
        bent = np.maximum(pixels - low, 0) / np.float32(high - low) + np.float32(0.02)
        gamma = log_uniform(rng, 0.6, 1.8)
        pixels = (bent**gamma - (-low / (high - low) + 0.02 if low < 0 else 0.5) ** gamma) * (high - low)
    if chances[2] < sampling.colour:
        mixing = np.eye(bands)
        if bands == 3:
            saturation = rng.uniform(0.4, 1.7) if rng.random() < 0.8 else 0
            mixing = (
                saturation * mixing[rng.permutation(3) if rng.random() < 0.15 else [0, 1, 2]] + (1 - saturation) / 3
            )
        cast = 0.12 * rng.normal(size=(2, bands)) * (bands != 3 or saturation > 0)
        mixing = mixing * log_uniform(rng, 0.55, 1.7) * (1 + cast[0] / 2)
        pixels = np.atleast_3d(
            cv2.transform(
                pixels.astype(np.float32, copy=False), np.column_stack([mixing.T, rng.normal(0, 0.5) + cast[1]])
            )
        )
    pixels = pixels.astype(np.float32, copy=False)
    if chances[3] < sampling.blur / 4:
        pixels = np.atleast_3d(cv2.blur(pixels, (3, 3)))
    elif chances[3] < sampling.blur:
        pixels = sensor.blur(pixels, rng.uniform(0.4, 1.1))
    elif chances[4] < sampling.sensor:
        pixels = sensor.sharpen(pixels, 1, rng.uniform(0.3, 1.2))
    if chances[5] < sampling.sensor:
        pixels = pixels + np.float32(rng.uniform(0.02, 0.2)) * sensor.noise(rng, (*pixels.shape[:2], 1))
    if chances[6] < sampling.sensor and bands in (1, 3):
        pixels = sensor.jpeg(pixels, int(rng.integers(35, 90)), float(pixels.min()) - 1, float(pixels.max()) + 1)
    return pixels
