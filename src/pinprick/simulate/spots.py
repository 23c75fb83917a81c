"""Simulated small targets, and whole infrared frames that hold them."""

from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.simulate import sensor
from pinprick.simulate.textures import log_uniform, sky

OUTLINE_LEVEL = 0.3
"""A simulated target's mask ends at this share of its peak, as SIRST's masks typically do."""


class Stamp(NamedTuple):
    """A target on its own: what it adds to a background, with a peak of 1, and its mask."""

    light: Floats
    mask: Mask


def random_stamp(rng: np.random.Generator) -> Stamp:
    """A point source, a streak, a block or a small body with limbs."""
    kind = rng.random()
    if kind < 0.65:
        light = _gaussian(rng)
    elif kind < 0.72:
        light = np.pad(np.ones(rng.integers(2, 7, size=2), np.float32), 3)
        light = sensor.blur(light, rng.uniform(0.1, 0.8))
    else:
        light = _body(rng)
    light = light / light.max()
    return Stamp(light, light > OUTLINE_LEVEL)


def _gaussian(rng: np.random.Generator) -> Floats:
    narrow = 0.55 + 2.6 * rng.random() ** 2.5
    wide = narrow * (1 + 1.2 * rng.random() ** 3)
    reach = int(3 * wide) + 2
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] + rng.uniform(-0.5, 0.5, (2, 1, 1))
    angle = rng.uniform(0, np.pi)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    return np.asarray(np.exp(-((along / wide) ** 2 + (across / narrow) ** 2) / 2), np.float32)


def _body(rng: np.random.Generator) -> Floats:
    fine = 4  # drawn larger, then averaged down as a detector does
    length = log_uniform(rng, 3, 20)
    side = int(length) + 8
    canvas = np.zeros((side * fine, side * fine), np.float32)
    for level in np.sort([1, *rng.uniform(0.5, 1, rng.integers(0, 4))]):
        centre = (side / 2 + rng.uniform(-0.12, 0.12, 2) * length) * fine
        axes = np.maximum(length * rng.uniform([0.5, 0.15], [1, 0.45]), 1.3) * fine
        cv2.ellipse(canvas, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), (float(level),), cv2.FILLED)
    coarse = np.asarray(cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA))
    return sensor.blur(coarse, rng.uniform(0.3, 1))


def simulate_frame(
    rng: np.random.Generator, shape: tuple[int, int] = (256, 320), targets: int = 3
) -> tuple[Array, Mask]:
    """A 16-bit frame of cloud with up to `targets` separate targets, and their mask."""
    counts = 8000 + 900 * sky(rng, shape) + 8 * sensor.noise(rng, shape) + 3 * sensor.stripes(rng, shape)
    mask = np.zeros(shape, bool)
    taken = np.zeros(shape, bool)
    for _ in range(targets):
        light, outline = random_stamp(rng)
        if any(np.greater(light.shape, shape)):
            continue
        top, left = (rng.integers(room - side + 1) for room, side in zip(shape, light.shape, strict=True))
        place = np.s_[top : top + light.shape[0], left : left + light.shape[1]]
        if not taken[place].any():
            counts[place] += rng.uniform(150, 400) * light
            mask[place], taken[place] = outline, True
    return counts.round().astype(np.uint16), mask
