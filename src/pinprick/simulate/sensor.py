"""What a camera does to a picture. Pixels are float32, grey or with bands last."""

import cv2
import numpy as np

from pinprick.core.arrays import Floats
from pinprick.simulate.textures import white_noise


def blur(pixels: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma)).reshape(pixels.shape)


def sharpen(pixels: Floats, sigma: float, amount: float) -> Floats:
    return np.asarray(pixels + np.float32(amount) * (pixels - blur(pixels, sigma)))


def noise(rng: np.random.Generator, shape: tuple[int, ...], grain: float = 0) -> Floats:
    """Noise of deviation 1, correlated over `grain` pixels."""
    field = white_noise(rng, shape)
    if grain:
        field = blur(field, grain)
        field /= field.std() + np.float32(1e-12)
    return field


def stripes(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """An offset of deviation 1 for each column or each row, as read-out circuits leave."""
    return white_noise(rng, (1, shape[1]) if rng.random() < 0.6 else (shape[0], 1))


def defects(rng: np.random.Generator, shape: tuple[int, int], count: int, hot_share: float = 0.5) -> Floats:
    """Single pixels that are up to 1 too bright or too dark."""
    field = np.zeros(shape, np.float32)
    signs = np.where(rng.random(count) < hot_share, 1, -1)
    field.flat[rng.integers(field.size, size=count)] = signs * rng.uniform(0.3, 1, count)
    return field


def gain_curve(pixels: Floats, gamma: float) -> Floats:
    """Bends the response between the picture's own darkest and brightest levels."""
    low = pixels.min()
    span = pixels.max() - low + np.float32(1e-12)
    return np.asarray(low + span * ((pixels - low) / span + np.float32(0.05)) ** np.float32(gamma))


def jpeg(pixels: Floats, quality: int, low: float = 0, high: float = 255) -> Floats:
    """Through 8 bits between `low` and `high`, and JPEG compression."""
    step = np.float32((high - low) / 255)
    counts = ((pixels - np.float32(low)) / step).clip(0, 255).round().astype(np.uint8)
    packed = cv2.imencode(".jpg", counts, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    unpacked = np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED), np.float32)
    return unpacked.reshape(pixels.shape) * step + np.float32(low)
