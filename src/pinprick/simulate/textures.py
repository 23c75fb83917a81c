"""Generated backgrounds."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats

T = TypeVar("T")


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def pick(rng: np.random.Generator, choices: Sequence[T] | Array) -> T:
    return choices[int(rng.integers(len(choices)))]


def white_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    return rng.standard_normal(shape, dtype=np.float32)


def fractal(rng: np.random.Generator, shape: tuple[int, int], scale: float, roughness: float = 0.5) -> Floats:
    """Cloud-like noise of mean 0 and deviation near 1. Each octave below `scale` is `roughness` as strong."""
    octaves = max(1, int(np.log2(scale)))
    finest = scale / 2 ** (octaves - 1)
    field = white_noise(rng, (int(shape[0] / scale) + 3, int(shape[1] / scale) + 3))
    for octave in range(1, octaves):
        rows, columns = (int(side * 2**octave / scale) + 3 for side in shape)
        field = np.asarray(cv2.resize(field, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC))[:rows, :columns]
        field = field + np.float32(roughness**octave) * white_noise(rng, field.shape)
    full = cv2.resize(field, None, fx=finest, fy=finest, interpolation=cv2.INTER_CUBIC)
    return np.asarray(full[: shape[0], : shape[1]] * np.float32(np.sqrt(1 - roughness**2)))


def sky(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """A gradient with soft or hard-edged cloud, of a range near 1, without noise."""
    cloud = fractal(rng, shape, log_uniform(rng, 32, 160), rng.uniform(0.3, 0.52))
    cover = np.tanh((cloud - rng.uniform(-0.5, 1)) * log_uniform(rng, 0.4, 3))
    gradient = np.linspace(0, rng.uniform(-0.5, 0.5), shape[0])[:, None]
    return np.asarray(0.4 + rng.uniform(0.05, 0.25) * (cover + 0.15 * cloud) + gradient, np.float32)
