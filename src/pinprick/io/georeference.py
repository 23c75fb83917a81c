"""Where a raster's pixels lie on the ground."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pinprick.core.arrays import Array

WGS84 = "EPSG:4326"
EARTH_RADIUS = 6_371_000


@dataclass(frozen=True)
class Georeference:
    crs: Any
    """A rasterio CRS."""
    matrix: Array
    """3 x 3, from our pixel coordinates, which are also GDAL's, to the CRS."""

    def to_map(self, xy: Array, crs: Any = None) -> Array:
        """Pixel coordinates, along the last axis, in `crs` or else the raster's own."""
        return _reproject(xy @ self.matrix[:2, :2].T + self.matrix[:2, 2], self.crs, crs or self.crs)

    def to_pixels(self, xy: Array, crs: Any) -> Array:
        inverse = np.linalg.inv(self.matrix)
        return np.asarray(_reproject(xy, crs, self.crs) @ inverse[:2, :2].T + inverse[:2, 2])

    def pixel_size(self, shape: tuple[int, int]) -> tuple[float, float]:
        """A central pixel's width and height in true metres, which Web Mercator's or degrees are not."""
        steps = np.array([shape[1], shape[0]]) / 2 + np.array([[0, 0], [1, 0], [0, 1]])
        places = np.radians(self.to_map(steps, WGS84))
        east, north = (places[1:] - places[0]).T
        width, height = EARTH_RADIUS * np.hypot(east * np.cos(places[0, 1]), north)
        return float(width), float(height)


def _reproject(xy: Array, source: Any, target: Any) -> Array:
    from rasterio.warp import transform

    if source == target or not xy.size:
        return xy
    return np.transpose(transform(source, target, *xy.reshape(-1, 2).T)).reshape(xy.shape)
