"""Training crops: real frames, with more targets pasted in, as other cameras would have seen them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.core.card import Record
from pinprick.core.contrast import contrast_floor, detail_and_spread, local_contrast
from pinprick.simulate import sensor
from pinprick.simulate.spots import Stamp, random_stamp
from pinprick.simulate.textures import log_uniform, pick, sky


class Sampling(Record):
    warp: float = 0.2
    """The share of crops that are turned and rescaled."""
    paste: float = 0.2
    """The share that get extra targets."""
    sensor: float = 0.2
    """The share that get another camera's faults."""
    generated: float = 0.02
    """The share whose background is generated."""
    own_share: float = 0.55
    """The share of real crops that come from the first data set, when others are added."""


class Frame:
    """A labelled frame, with what the sampler needs to know of it."""

    def __init__(self, pixels: Floats, mask: Mask, valid: Mask | None = None) -> None:
        if valid is not None:
            pixels = np.where(valid, pixels, np.median(pixels[valid]) if valid.any() else 0).astype(np.float32)
        self.pixels = pixels - np.float32(np.median(pixels[::4, ::4]))
        self.mask = mask.astype(np.uint8)
        self.floor = contrast_floor(self.pixels, detail_and_spread(self.pixels)[0])
        _, _, boxes, centres = cv2.connectedComponentsWithStats(self.mask)
        self.boxes, self.targets = boxes[1:, :4], centres[1:]
        contrast = sensor.blur(local_contrast(self.pixels), 0.8)
        rows, columns = np.nonzero(contrast >= cv2.dilate(contrast, np.ones((9, 9), np.uint8)))
        brightest = np.argsort(-contrast[rows, columns])[: 1 + pixels.size // 4000]
        self.decoys = np.column_stack([columns, rows])[brightest]

    def stamps(self) -> list[Stamp]:
        """The targets that stand clear of their background, cut out."""
        stamps = []
        for left, top, width, height in self.boxes:
            place = np.s_[max(top - 6, 0) : top + height + 6, max(left - 6, 0) : left + width + 6]
            pixels, mask = self.pixels[place], self.mask[place]
            halo = cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))).astype(np.float32)
            if mask.shape != (height + 12, width + 12) or cv2.connectedComponents(mask)[0] > 2:
                continue
            light = pixels - sensor.blur(pixels * (1 - halo), 4) / (sensor.blur(1 - halo, 4) + 1e-9)
            peak = light[mask > 0].max()
            if peak > 10 * light[halo == 0].std() and light[mask > 0].mean() > 0:
                stamps.append(Stamp(light * sensor.blur(halo, 0.8) / peak, mask > 0))
        return stamps


class Crop(NamedTuple):
    pixels: Floats
    mask: Array
    trust: Floats
    """How far each pixel's label follows the first data set's way of outlining."""
    floor: float


class SpotSampler:
    def __init__(self, sets: Sequence[Sequence[Frame]], size: int, sampling: Sampling) -> None:
        self._sets = sets
        self._size = size
        self._sampling = sampling
        self._stamps = [stamp for frame in sets[0] for stamp in frame.stamps()]

    def batch(self, rng: np.random.Generator, count: int) -> tuple[Array, ...]:
        """Contrast, mask, target centres and trust in the outlines, each of count x 1 x size x size."""
        samples = [self._sample(rng) for _ in range(count)]
        return tuple(np.stack(arrays)[:, None] for arrays in zip(*samples, strict=True))

    def _sample(self, rng: np.random.Generator) -> tuple[Array, ...]:
        generated = rng.random() < self._sampling.generated
        crop = self._generated(rng) if generated else self._real(rng)
        if generated or rng.random() < self._sampling.paste:
            for _ in range(rng.integers(1, 2 + self._size // 48)):
                self._paste(rng, crop)
        pixels, floor = crop.pixels, crop.floor
        if rng.random() < self._sampling.sensor:
            pixels, floor = _other_camera(rng, crop), floor * log_uniform(rng, 0.5, 2)
        centres = np.zeros_like(crop.mask)
        columns, rows = cv2.connectedComponentsWithStats(crop.mask)[3][1:].round().astype(int).T
        centres[rows, columns] = 1
        return local_contrast(pixels, least_floor=floor), crop.mask, centres, crop.trust.astype(np.float16)

    def _generated(self, rng: np.random.Generator) -> Crop:
        shape = (self._size, self._size)
        pixels = sky(rng, shape) * np.float32(rng.random() < 0.7)
        pixels += log_uniform(rng, 1e-3, 0.05) * (rng.random() < 0.9) * sensor.noise(rng, shape, _grain(rng))
        return Crop(pixels, np.zeros(shape, np.uint8), np.ones(shape, np.float32), 1e-5)

    def _real(self, rng: np.random.Generator) -> Crop:
        own = len(self._sets) == 1 or rng.random() < self._sampling.own_share
        frames = self._sets[0] if own else pick(rng, self._sets[1:])
        frame = pick(rng, frames)
        size, sides, choice = self._size, np.array(frame.pixels.shape[::-1]), rng.random()
        places = frame.targets if choice < 0.6 and len(frame.targets) else frame.decoys
        centre = pick(rng, places) if choice < 0.85 else rng.uniform(0, sides)
        centre = centre + rng.uniform(-0.42, 0.42, 2) * size

        turn = np.diag(rng.choice([-1.0, 1.0], 2))[:: rng.choice([-1, 1])]
        warped = rng.random() < self._sampling.warp
        if warped:
            angle = rng.uniform(-180, 180) * (rng.random() < 0.5)
            turn = turn @ cv2.getRotationMatrix2D((0, 0), angle, log_uniform(rng, 0.65, 1.35))[:, :2]
        corner = np.clip(centre - size / 2, 0, np.maximum(sides - size, 0)).round()
        middle = np.full(2, (size - 1) / 2)
        to_frame = np.column_stack([turn, corner + middle - turn @ middle])

        def cut(values: Array, interpolation: int) -> Array:
            flags = cv2.WARP_INVERSE_MAP | (interpolation if warped else cv2.INTER_NEAREST)
            return cv2.warpAffine(values, to_frame, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)

        pixels = cut(frame.pixels, cv2.INTER_CUBIC)
        if len(frame.targets):
            mask = (cut(frame.mask * np.uint8(255), cv2.INTER_LINEAR) > 120).astype(np.uint8)
        else:
            mask = np.zeros((size, size), np.uint8)
        trust = (0.6 if warped else 1) * (1 if own else 0.05)
        return Crop(pixels, mask, np.full((size, size), trust, np.float32), frame.floor)

    def _paste(self, rng: np.random.Generator, crop: Crop) -> None:
        real = bool(self._stamps) and rng.random() < 0.55
        light, mask = pick(rng, self._stamps) if real else random_stamp(rng)
        turns, step = int(rng.integers(4)), int(rng.choice([-1, 1]))
        light, mask = np.rot90(light, turns)[::step], np.rot90(mask, turns)[::step]
        height, width = light.shape
        if max(height, width) >= self._size:
            return
        top, left = rng.integers(self._size - np.array(light.shape) + 1)
        place = np.s_[top : top + height, left : left + width]
        if crop.mask[place].any():
            return
        # A target that did not outshine the clutter around it would teach the network to fire on clutter.
        around = crop.pixels[max(top - 12, 0) : top + height + 12, max(left - 12, 0) : left + width + 12]
        clutter = cv2.morphologyEx(around, cv2.MORPH_TOPHAT, np.ones((9, 9), np.uint8))
        rivals = float(clutter.max()) - 0.5 * float(clutter.mean())
        least = max(1.1 * rivals, 2 * float(crop.pixels[place].std()), 5 * crop.floor)
        # Broad and faint is a cloud.
        least *= max(1, np.count_nonzero(mask) / 20) ** 0.5
        crop.pixels[place] += least * (1 + log_uniform(rng, 0.15, 8)) * light
        crop.mask[place] = mask
        crop.trust[place] = 0.8 if real else 0.25


def _grain(rng: np.random.Generator) -> float:
    return rng.uniform(0.4, 1.1) if rng.random() < 0.4 else 0


def _other_camera(rng: np.random.Generator, crop: Crop) -> Floats:
    """Sensor faults, each kept weak enough to leave the faintest target visible."""
    pixels, shape = crop.pixels, (crop.pixels.shape[0], crop.pixels.shape[1])
    chances = rng.random(8)
    if chances[0] < 0.4:
        pixels = sensor.gain_curve(pixels, log_uniform(rng, 0.7, 1.4))
    if chances[1] < 0.15:
        pixels = sensor.blur(pixels, rng.uniform(0.3, 0.6))
    elif chances[1] < 0.35:
        pixels = sensor.sharpen(pixels, rng.uniform(0.8, 2.5), rng.uniform(0.2, 1))
    heights = pixels - cv2.blur(pixels, (21, 21))
    count, labels = cv2.connectedComponents(crop.mask)
    peaks = [float(heights[labels == label].max()) for label in range(1, count)]
    faintest = max(min(peaks, default=float(np.abs(heights).max())), 1e-9)
    if chances[2] < 0.6:
        pixels = pixels + faintest * log_uniform(rng, 0.015, 0.13) * sensor.noise(rng, shape, _grain(rng))
    if chances[3] < 0.25:
        pixels = pixels + faintest * log_uniform(rng, 0.01, 0.1) * sensor.stripes(rng, shape)
    if chances[4] < 0.2:
        faults = sensor.defects(rng, shape, int(rng.integers(1, 6))) * (crop.mask == 0)
        pixels = pixels + faintest * log_uniform(rng, 0.5, 4) * faults
    if chances[5] < 0.2:
        low = float(pixels.min())
        high = max(float(pixels.max()), low + faintest * rng.uniform(1, 8))
        if faintest > (high - low) / 16:
            pixels = sensor.jpeg(pixels, int(rng.integers(55, 96)), low, high)
    elif chances[5] < 0.4:
        step = np.float32(faintest / log_uniform(rng, 3 if peaks else 12, 40))
        pixels = (pixels / step + np.float32(rng.random())).round() * step
    return pixels.astype(np.float32, copy=False)
