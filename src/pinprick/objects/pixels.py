"""From a scene's own pixels to a network's input. Training and detection share all of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.errors import PinprickError
from pinprick.core.windows import Window
from pinprick.io.images import Raster
from pinprick.io.scenes import Scene

NORMALISATION = "scene-standard"
RGB = ["red", "green", "blue"]
SAMPLED_WINDOWS = 8  # along each side of a large scene
SAMPLED_SIDE = 256
SAMPLED_PIXELS = 5_000


def choose_bands(scene: Scene, wanted: Sequence[str], asked: Sequence[int] | None = None) -> list[int]:
    """Indices of the scene's bands. One band may feed a colour model, and colour a grey one."""
    if asked is not None:
        if wrong := [band for band in asked if not 1 <= band <= scene.bands]:
            raise PinprickError(f"there is no band {wrong[0]}: the image has {scene.bands}")
        indices = [band - 1 for band in asked]
    else:
        indices = list(range(3 if scene.rgb and len(wanted) in (1, 3) else scene.bands))
    if len(indices) != len(wanted) and {len(indices), len(wanted)} != {1, 3}:
        example = ",".join(str(band + 1) for band in range(len(wanted)))
        remedy = (
            f"choose them, as in --bands {example}"
            if scene.bands >= len(wanted)
            else "use a model trained on such images"
        )
        raise PinprickError(
            f"{len(indices)} bands, where the model takes {len(wanted)} ({', '.join(wanted)}); {remedy}"
        )
    return indices


class Levels(NamedTuple):
    """A scene's mean and deviation over the chosen bands together, so that colours keep their balance."""

    mean: float
    deviation: float


def scene_levels(scene: Scene, bands: Sequence[int]) -> Levels:
    """From a fixed sample of pixels, so that it costs little and does not depend on the tiling."""

    def spans(length: int) -> list[tuple[int, int]]:
        if length <= SAMPLED_WINDOWS * SAMPLED_SIDE:
            return [(0, length)]
        starts = np.linspace(0, length - SAMPLED_SIDE, SAMPLED_WINDOWS).astype(int).tolist()
        return [(start, start + SAMPLED_SIDE) for start in starts]

    def sample(raster: Raster, count: float) -> Array:
        step = int(math.sqrt(math.prod(raster.shape) / count)) | 1
        pixels = raster.pixels[::step, ::step]
        return (pixels if raster.valid is None else pixels[raster.valid[::step, ::step]])[..., bands].ravel()

    windows = [
        Window(top, left, bottom, right)
        for top, bottom in spans(scene.shape[0])
        for left, right in spans(scene.shape[1])
    ]
    values = np.concatenate([sample(scene.read(window), SAMPLED_PIXELS / len(windows)) for window in windows])
    if not values.size or values.min() == values.max():  # what little there is lies between the samples
        values = sample(scene.overview(2048), 2048**2)
    if not values.size:
        return Levels(0, 0)
    values = values.astype(float)
    mean, deviation = values.mean(), values.std()
    # Glints and undeclared fill values must not flatten everything else.
    usual = values[np.abs(values - mean) <= 6 * deviation]
    if usual.size < values.size and usual.std() > 0:
        mean, deviation = usual.mean(), usual.std()
    return Levels(float(mean), float(deviation))


def standardise(raster: Raster, bands: Sequence[int], levels: Levels, count: int, shape: tuple[int, int]) -> Floats:
    """`count` x `shape` float32, with 0 for invalid pixels and for the padding below and to the right."""
    height, width = raster.shape
    planes = np.empty((count, *shape), np.float32)
    planes[:, height:], planes[:, :, width:] = 0, 0
    gain = 1 / levels.deviation if levels.deviation else 0
    if raster.pixels.dtype == np.uint8 and len(bands) == count:  # the usual case, in one pass a band
        split = cv2.split(raster.pixels)
        for plane, band in zip(planes, bands, strict=True):
            cv2.addWeighted(split[band], gain, split[band], 0, -levels.mean * gain, plane[:height, :width], cv2.CV_32F)
    else:
        pixels = np.moveaxis(raster.pixels, 2, 0)[list(bands)]
        with np.errstate(over="ignore", invalid="ignore"):
            values = (pixels.astype(np.result_type(pixels, np.float32)) - levels.mean) * gain
            planes[:, :height, :width] = values.mean(axis=0) if len(bands) > count else values
    if raster.valid is not None:
        planes[:, :height, :width][:, ~raster.valid] = 0
    return planes


class Resampled:
    """A scene at another scale. A pixel's value does not depend on the window that it is read in."""

    def __init__(self, scene: Scene, scale: tuple[float, float]) -> None:
        self._scene = scene
        self.scale = scale
        self.shape = max(1, round(scene.shape[0] * scale[1])), max(1, round(scene.shape[1] * scale[0]))
        # Whole blocks are averaged first, so that interpolation skips no pixels.
        self._shrink = max(1, min(int(1.2 / max(scale)), *scene.shape))

    def read(self, window: Window) -> Raster:
        if self.scale == (1, 1):
            return self._scene.read(window)
        zoom = np.array(self.scale) * self._shrink
        limit = np.array(self._scene.shape[::-1]) // self._shrink
        first = (np.array([window.left, window.top]) + 0.5) / zoom - 0.5
        start = np.clip(np.floor(first) - 2, 0, limit - 1).astype(int)
        stop = np.minimum(np.ceil(np.array([window.right, window.bottom]) / zoom) + 2, limit).astype(int)
        source = self._scene.read(Window(*start[::-1].tolist(), *stop[::-1].tolist()), self._shrink)
        to_source = np.column_stack([np.diag(1 / zoom), first - start])

        def warp(plane: Array) -> Array:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(plane, to_source, window.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)

        pixels = np.dstack([warp(plane.astype(np.float32)) for plane in np.moveaxis(source.pixels, 2, 0)])
        valid = None if source.valid is None else warp((~source.valid).astype(np.float32)) == 0
        return Raster(pixels, valid, source.rgb)
