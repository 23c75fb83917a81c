"""Images of any size, read a window at a time."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.errors import PinprickError, file_error, require
from pinprick.core.limits import MAX_SCENE_PIXELS
from pinprick.core.windows import Window
from pinprick.io.georeference import Georeference
from pinprick.io.images import ImageSource, Raster, is_tiff, make_raster, read_image

WHOLE_TIFF_PIXELS = 50_000_000
_GEO_TAGS = (33922, 34264)  # tie points, transformation
_CACHED_ROWS = 1400  # a row of tiles: a striped file is then decoded once, and not once a tile
_GDAL_DRIVERS = {True: ("GTiff",), False: ("PNG", "JPEG", "BMP")}  # none that can point at a URL


class Scene:
    """An image that is in memory whole."""

    def __init__(self, raster: Raster, georeference: Georeference | None = None) -> None:
        self.whole: Raster | None = raster
        self.shape = raster.shape
        self.bands = raster.pixels.shape[2]
        self.rgb = raster.rgb
        self.georeference = georeference

    def read(self, window: Window, shrink: int = 1) -> Raster:
        """A window of the image as it is after averaging blocks of `shrink` pixels a side."""
        assert self.whole
        place = window.scaled(shrink).slices
        pixels = self.whole.pixels[place]
        valid = None if self.whole.valid is None else self.whole.valid[place]
        if shrink > 1:
            pixels = _block_mean(pixels, window)
            valid = None if valid is None else _block_mean(valid, window)[..., 0] > 0.999
        return Raster(pixels, valid, self.rgb)

    def overview(self, side: int) -> Raster:
        """The whole image, at most `side` pixels long."""
        shrink = min(-(-max(self.shape) // side), *self.shape)
        return self.read(Window(0, 0, self.shape[0] // shrink, self.shape[1] // shrink), shrink)


def _block_mean(pixels: Array, window: Window) -> Array:
    if pixels.dtype not in (np.uint8, np.float64):
        pixels = pixels.astype(np.float32)
    size = window.shape[::-1]
    return np.dstack(
        [cv2.resize(band, size, interpolation=cv2.INTER_AREA) for band in np.atleast_3d(pixels).transpose(2, 0, 1)]
    )


class GdalScene(Scene):
    def __init__(self, dataset: Any, georeference: Georeference | None) -> None:
        self._dataset = dataset
        kinds = [kind.name for kind in dataset.colorinterp]
        self._indexes = [index for index, kind in enumerate(kinds, start=1) if kind != "alpha"]
        self._masked = any(flags[0].name != "all_valid" for flags in dataset.mask_flag_enums)
        self._palette = None
        if kinds[0] == "palette":
            self._palette = np.array(list(dataset.colormap(1).values()), np.uint8)[:, :3]
        self.whole = None
        self.shape = dataset.shape
        self.bands = len(self._indexes) if self._palette is None else 3
        self.rgb = kinds[:3] == ["red", "green", "blue"]
        self.georeference = georeference

    def read(self, window: Window, shrink: int = 1) -> Raster:
        from rasterio.enums import Resampling
        from rasterio.errors import RasterioError

        top, left, bottom, right = window.scaled(shrink)
        where = {"window": ((top, bottom), (left, right)), "out_shape": window.shape}
        try:
            resampling = Resampling.average if self._palette is None else Resampling.nearest
            pixels = np.moveaxis(self._dataset.read(self._indexes, resampling=resampling, **where), 0, -1)
            shown = self._dataset.read_masks(self._indexes, **where).any(axis=0) if self._masked else None
        except RasterioError as error:
            raise file_error(self._dataset.name, f"damaged image: {error.__cause__ or error}") from None
        return make_raster(pixels if self._palette is None else self._palette[pixels[..., 0]], shown, self.rgb)


@contextmanager
def open_scene(source: ImageSource) -> Iterator[Scene]:
    """Georeferenced and large TIFFs stay on disk; anything else is decoded whole."""
    if not isinstance(source, str | Path) or not Path(source).is_file():
        yield Scene(read_image(source))
        return
    path = Path(source)
    georeference = read_georeference(path)
    if not stays_on_disk(path):
        yield Scene(read_image(path), georeference)
        return
    with _gdal(path, sidecars=False) as dataset:
        if dataset.width * dataset.height > MAX_SCENE_PIXELS:
            raise file_error(path, f"past the limit of {MAX_SCENE_PIXELS:,} pixels")
        import rasterio

        row_bytes = dataset.width * (dataset.count * np.dtype(dataset.dtypes[0]).itemsize + 1)
        striped = dataset.block_shapes[0][1] == dataset.width
        with rasterio.Env(GDAL_CACHEMAX=max(48 << 20, _CACHED_ROWS * row_bytes * striped)):
            yield GdalScene(dataset, georeference)


def stays_on_disk(path: Path) -> bool:
    if not path.is_file() or not is_tiff(path):
        return False
    georeferenced, pixels = _tiff_facts(path)
    return georeferenced or pixels > WHOLE_TIFF_PIXELS


def read_georeference(path: Path) -> Georeference | None:
    """From a GeoTIFF's tags, or from the .aux.xml that a GIS leaves beside a picture."""
    tagged = is_tiff(path) and _tiff_facts(path)[0]
    if not tagged and not path.with_name(f"{path.name}.aux.xml").exists():
        return None
    with _gdal(path, sidecars=True) as dataset:
        crs, transform = dataset.crs, dataset.transform
        if not crs or transform.is_identity or not (crs.is_projected or crs.is_geographic):
            return None
        return Georeference(crs, np.reshape(tuple(transform), (3, 3)))


def _tiff_facts(path: Path) -> tuple[bool, int]:
    """Whether it has georeferencing tags, and its pixels."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            return any(tag in page.tags for tag in _GEO_TAGS), page.imagewidth * page.imagelength
    except Exception as error:  # decoders raise all kinds on damaged files
        raise file_error(path, f"damaged image: {error}") from None


@contextmanager
def _gdal(path: Path, sidecars: bool) -> Iterator[Any]:
    """Pixels are never read with `sidecars`: an overview or mask beside the file could name a URL."""
    try:
        require("rasterio")
    except PinprickError as error:
        raise file_error(path, f"a georeferenced or very large raster; {error}") from None
    import rasterio

    listing = "FALSE" if sidecars else "EMPTY_DIR"
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=listing, PROJ_NETWORK="OFF"))
        try:
            with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
                drivers = list(_GDAL_DRIVERS[is_tiff(path)])
                dataset = rasterio.DatasetReader(path.absolute(), driver=drivers, OVERVIEW_LEVEL="NONE")
        except rasterio.errors.RasterioError as error:
            raise file_error(path, f"damaged image: {error}") from None
        yield stack.enter_context(dataset)
