"""The best match of each of many maps with each of many templates, as OpenCV's TM_CCOEFF_NORMED."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.errors import PinprickError, require

FLAT = 1e-4
"""A window is flat if its deviation is under this share of the map's: float32 cannot tell what is in it."""


class Matches(NamedTuple):
    """The best match of each of N maps with each of K templates."""

    scores: Array
    """N x K, from -1 to 1; 0 where the map or the template is flat."""
    positions: Array
    """N x K x 2: the x and y of the best window's top-left corner."""
    xy: Array
    """The same windows' centres."""


def unit_templates(templates: Array) -> Floats:
    """Each less its mean and over its norm, or 0 if it is flat."""
    centred = templates - templates.mean((1, 2), float, keepdims=True)
    norms = np.sqrt(np.square(centred).sum((1, 2), keepdims=True))
    textured = templates.max((1, 2), keepdims=True) > templates.min((1, 2), keepdims=True)
    return np.asarray(textured * centred / norms.clip(min=1e-300), np.float32)


def match_templates(maps: Array, templates: Array, device: str = "cpu") -> Matches:
    """The best normalised correlation of each of the (N, H, W) maps with each of the (K, h, w) templates."""
    maps, templates = np.asarray(maps), np.asarray(templates)
    if maps.ndim != 3 or templates.ndim != 3 or not maps.size or not templates.size:
        raise PinprickError(f"maps are (N, H, W) and templates (K, h, w), not {maps.shape} and {templates.shape}")
    (height, width), size = maps.shape[1:], templates.shape[1:]
    if size[0] > height or size[1] > width:
        raise PinprickError(f"a template of {size[1]}x{size[0]} is larger than the {width}x{height} maps")
    if not (np.isfinite(maps).all() and np.isfinite(templates).all()):
        raise PinprickError("maps and templates must not hold NaN or infinity")
    units = unit_templates(templates)
    if device == "cpu":
        scores, positions = _best_on_cpu(maps, units)
    else:
        require("torch")
        from pinprick.objects.correlation import best_on_device

        scores, positions = best_on_device(maps, units, device)
    return Matches(scores.clip(-1, 1), positions, positions + np.array(size[::-1]) / 2)


def _best_on_cpu(maps: Array, units: Floats) -> tuple[Array, Array]:
    """A pair at a time, which stays in cache, and by OpenCV's transform, which is 3 times as fast as PyTorch's."""
    padded = [cv2.getOptimalDFTSize(side) for side in maps.shape[1:]]
    (height, width), (rows, columns) = units.shape[1:], np.subtract(maps.shape[1:], units.shape[1:]) + 1

    def transform(values: Array) -> Array:
        whole = np.zeros(padded, np.float32)
        whole[: values.shape[0], : values.shape[1]] = values
        return cv2.dft(whole, whole)

    def search(one: Array) -> list[tuple[float, int]]:
        values = one.astype(float)
        values -= values.mean()
        values /= max(cv2.norm(values) / np.sqrt(values.size), 1e-18)
        sums, squares = (
            total(values, -1, (width, height), anchor=(0, 0), normalize=False)[:rows, :columns]
            for total in (cv2.boxFilter, cv2.sqrBoxFilter)
        )
        energy = (squares - sums * sums / (height * width)).astype(np.float32)
        energy[energy <= FLAT**2 * height * width] = np.inf
        inverse_norms = 1 / (np.sqrt(energy) * np.float32(np.prod(padded)))
        spectrum, found = transform(values), []
        product, correlation = np.empty_like(spectrum), np.empty_like(inverse_norms)
        for template in spectra:
            cv2.mulSpectrums(spectrum, template, 0, product, conjB=True)
            cv2.idft(product, product, cv2.DFT_REAL_OUTPUT)
            best = int(cv2.multiply(product[:rows, :columns], inverse_norms, correlation).argmax())
            found.append((correlation.flat[best], best))
        return found

    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        spectra = list(pool.map(transform, units))
        scores, places = np.moveaxis(np.array(list(pool.map(search, maps))), 2, 0)
    return scores.astype(np.float32), np.stack(np.divmod(places.astype(int), columns)[::-1], axis=2)
