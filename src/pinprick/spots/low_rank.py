"""Detectors that split a frame's patches into a low-rank background and sparse targets. Frames run from 0 to 1."""

from collections.abc import Callable
from itertools import product

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats

MOST_ROUNDS = 200
PEDESTAL = 1
"""Ranks are judged against the largest singular value, so a frame whose background is at 0 needs a level."""


class Patches:
    """Square patches on a grid that reaches the frame's last row and column."""

    def __init__(self, shape: tuple[int, ...], size: int, step: int) -> None:
        self._shape, size = shape, min(size, *shape)
        starts = ([*range(0, side - size, min(step, size)), side - size] for side in shape)
        self._places = [np.s_[top : top + size, left : left + size] for top, left in product(*starts)]

    def cut(self, frame: Floats) -> Floats:
        return np.stack([frame[place] for place in self._places])

    def join(self, patches: Floats) -> Floats:
        """The mean where patches overlap."""
        sums, counts = np.zeros((2, *self._shape), np.float32)
        for place, patch in zip(self._places, patches, strict=True):
            sums[place] += patch
            counts[place] += 1
        return np.asarray(sums / counts)


def shrink(values: Array, amount: Array | float) -> Array:
    return np.asarray(values - values.clip(-amount, amount))


def shrink_singular_values(matrices: Array, amount: float, spared: int = 0) -> Array:
    """Lowers all but the `spared` largest singular values, of the matrices in the last two axes.

    Through the eigenvectors of the smaller Gram matrix, which is several times faster than an SVD.
    """
    if matrices.shape[-2] > matrices.shape[-1]:
        return shrink_singular_values(matrices.swapaxes(-1, -2), amount, spared).swapaxes(-1, -2)
    precise = matrices.astype(np.result_type(matrices, np.float64), copy=False)  # squaring halves the digits
    squares, vectors = np.linalg.eigh(precise @ precise.conj().swapaxes(-1, -2))
    factors = np.maximum(1 - amount / np.sqrt(np.maximum(squares, 1e-30)), 0)
    factors[..., max(factors.shape[-1] - spared, 0) :] = 1
    projection = (vectors * factors[..., None, :]) @ vectors.conj().swapaxes(-1, -2)
    return np.asarray(projection.astype(matrices.dtype) @ matrices)


def split(
    data: Floats,
    background_step: Callable[[Floats, float], Floats],
    target_step: Callable[[Floats, float], Floats],
    penalty: float,
    growth: float,
    tolerance: float = 1e-4,
) -> Floats:
    """The sparse part, by the inexact augmented Lagrangian method. Each step gets its input and 1 / penalty."""
    target, dual, scale = np.zeros_like(data), np.zeros_like(data), np.linalg.norm(data)
    for _ in range(MOST_ROUNDS):
        shifted = data + dual
        background = background_step(shifted - target, 1 / penalty)
        target = target_step(shifted - background, 1 / penalty)
        gap = data - background - target
        if np.linalg.norm(gap) <= tolerance * scale:
            break
        dual, penalty = (dual + gap) / np.float32(growth), penalty * growth
    return target


def _spectral_norm(matrix: Floats) -> float:
    """Near enough for a first penalty: a patch image is close to rank one."""
    return float(np.linalg.norm(matrix)) + 1e-9


def ipi(frame: Floats, size: int = 50, step: int = 10) -> Floats:
    """Gao et al. 2013: robust PCA of the patch image."""
    patches = Patches(frame.shape, size, _thinned(frame, size, step))
    cut = patches.cut(frame)
    data = cut.reshape(len(cut), -1)
    weight = 1 / max(frame.shape) ** 0.5  # as its authors have it; by the patch image's size, clutter counts as sparse
    target = split(
        data,
        shrink_singular_values,
        lambda values, unit: shrink(values, weight * unit),
        1.25 / _spectral_norm(data),
        1.6,
        1e-3,
    )
    return patches.join(target.reshape(cut.shape))


def nipps(frame: Floats, size: int = 50, step: int = 10, weight: float = 2, energy: float = 0.005) -> Floats:
    """Dai et al. 2017: as IPI, but targets are not negative and the largest singular values go unpunished.

    Those spared are the ones that hold more than `energy` of the sum.
    """
    patches = Patches(frame.shape, size, _thinned(frame, size, step))
    cut = patches.cut(frame + PEDESTAL)
    data = cut.reshape(len(cut), -1)
    precise = data.astype(float)
    values = np.sqrt(np.linalg.eigvalsh(precise @ precise.T).clip(0))
    spared, cost = int((values > energy * values.sum()).sum()), weight / min(data.shape) ** 0.5
    target = split(
        data,
        lambda matrix, unit: shrink_singular_values(matrix, unit, spared),
        lambda matrix, unit: np.maximum(matrix - np.float32(cost * unit), 0),
        1.25 / _spectral_norm(data),
        1.6,
        1e-3,
    )
    return patches.join(target.reshape(cut.shape))


def _thinned(frame: Floats, size: int, step: int, most: int = 400) -> int:
    """A wider step on large frames: the solver's time grows as the square of the number of patches."""
    return max(step, int(np.ceil(np.sqrt(np.prod(np.maximum(np.subtract(frame.shape, size), 1)) / most))))


def corner_prior(frame: Floats) -> Floats:
    """PSTNN's prior, from 0 to 1: the structure tensor's corner strength times its larger eigenvalue."""
    down, across = np.gradient(cv2.GaussianBlur(frame, (3, 3), 2))
    xx, xy, yy = (cv2.GaussianBlur(product, (3, 3), 9) for product in (across**2, across * down, down**2))
    trace = xx + yy
    prior = (xx * yy - xy**2).clip(0) / (trace + 1e-20) * (trace + np.hypot(xx - yy, 2 * xy)) / 2
    return np.asarray(prior / (prior.max() + 1e-30))


def pstnn(frame: Floats, size: int = 40, step: int = 40, weight: float = 0.7, energy: float = 0.1) -> Floats:
    """Zhang and Peng 2019: the partial sum of the tensor nuclear norm, and a reweighted prior for targets."""
    patches = Patches(frame.shape, size, step)
    data, prior = patches.cut(255 * (frame + PEDESTAL)), patches.cut(corner_prior(frame)) + np.float32(1e-12)
    values = np.linalg.svd(np.hstack(list(data)), compute_uv=False)
    spared, cost = int((values > energy * values[0]).sum()), weight / (data.shape[1] * len(data)) ** 0.5
    weights = 1 / prior

    def background_step(tensor: Floats, unit: float) -> Floats:
        return np.fft.irfft(shrink_singular_values(np.fft.rfft(tensor, axis=0), unit, spared), len(tensor), axis=0)

    def target_step(tensor: Floats, unit: float) -> Floats:
        nonlocal weights
        target = np.maximum(tensor - np.float32(cost * unit) * weights, 0)
        weights = 1 / ((target + np.float32(0.01)) * prior)
        return np.asarray(target)

    return patches.join(split(data, background_step, target_step, 3e-3, 1.1, 1e-3))
