"""Cloud and haze between the ground and the camera."""

import numpy as np

from pinprick.core.arrays import Floats
from pinprick.simulate.textures import fractal, log_uniform


def cloud_transmission(rng: np.random.Generator, shape: tuple[int, int], least: float, scale: float) -> Floats:
    """The share of the ground's contrast that comes through: `least` under the thickest part."""
    field = fractal(rng, shape, scale, rng.uniform(0.45, 0.6))
    patches = (1 + np.tanh((field - field.mean() - rng.uniform(-0.6, 0.6)) * rng.uniform(0.7, 2))) / 2
    haze = rng.uniform(0, 0.5)
    thickness = haze + (1 - haze) * patches / max(patches.max(), 1e-6)
    return np.asarray(max(least, 1e-6) ** thickness, np.float32)  # Beer and Lambert's law


def add_clouds(rng: np.random.Generator, pixels: Floats, least: float, white: float) -> Floats:
    """Cloud of random place and thickness over height x width x bands; `white` is a sunlit cloud's level."""
    shape = (pixels.shape[0], pixels.shape[1])
    through = cloud_transmission(rng, shape, least, log_uniform(rng, 48, 256))[..., None]
    return np.asarray(pixels * through + np.float32(white * rng.uniform(0.85, 1)) * (1 - through))
