"""The one reader of whole images: any depth, by content and not by suffix, upright."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.core.errors import PinprickError, file_error
from pinprick.core.limits import MAX_IMAGE_SAMPLES
from pinprick.io.files import AnyPath, atomic_path

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"})
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Opened directly, because Image.open applies Pillow's process-wide size limit and not ours.
_PILLOW_FORMATS: dict[bytes, Callable[[Path], Image.Image]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
_ORIENTATION_TAG = 274
_NODATA_TAG = 42113
_MAX_BANDS = 16


@dataclass(frozen=True, eq=False)
class Raster:
    pixels: Array
    """Height x width x bands, in the file's own number type, without alpha."""
    valid: Mask | None = None
    """False where a pixel is transparent, nodata or not finite; None if all are valid."""
    rgb: bool = False
    """The file says that its first three bands are red, green and blue."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def grey(self, band: int | None = None) -> Floats:
        """One band (from 1), or else the luma of colour, as float32. Invalid pixels hold anything."""
        count = self.pixels.shape[2]
        if band is not None and not 1 <= band <= count:
            raise PinprickError(f"there is no band {band}: the image has {count}")
        if band is None and count not in (1, 3) and not self.rgb:
            raise PinprickError(f"the image has {count} bands; choose one with --bands")
        pixels = self.pixels[..., :3] if band is None else self.pixels[..., band - 1 : band]
        if pixels.dtype.itemsize > 4 or (pixels.dtype.kind in "iu" and pixels.dtype.itemsize == 4):
            # Float32 would round away a few counts on a level this type can hold.
            usable = pixels if self.valid is None else pixels[self.valid]
            pixels = pixels - (float(usable.min()) if usable.size else 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            values = pixels.astype(np.float32)
            if values.shape[2] == 1:
                return values[..., 0]
            # Written about green, so that grey stored as colour comes back exactly.
            red, green, blue = np.moveaxis(values, 2, 0)
            return np.asarray(green + 0.299 * (red - green) + 0.114 * (blue - green))


ImageSource = AnyPath | Array | Image.Image | Raster


def read_image(source: ImageSource) -> Raster:
    if isinstance(source, Raster):
        return source
    if isinstance(source, Image.Image):
        return _from_pillow(source)
    if isinstance(source, np.ndarray):
        return _from_array(source)
    with _decoding(Path(source)):
        return _read_file(Path(source))


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # decoders raise all kinds on damaged files
        plain = error if isinstance(error, PinprickError) else getattr(error, "strerror", None)
        raise file_error(path, plain or f"damaged image: {error}") from None


def image_shape(path: Path) -> tuple[int, int]:
    """The upright height and width, from the header alone."""
    with _decoding(path):
        signature = _signature(path)
        if signature in TIFF_SIGNATURES:
            import tifffile

            with tifffile.TiffFile(path) as tiff:
                page = tiff.pages.first
                shape, orientation = ((page.imagelength, page.imagewidth), page.tags.valueof(_ORIENTATION_TAG, 1))
        else:
            with _open_with_pillow(path, signature) as image:
                # Pillow decodes a PNG to look for EXIF after its pixels; the base class does not.
                shape, orientation = ((image.height, image.width), Image.Image.getexif(image).get(_ORIENTATION_TAG, 1))
    return (shape[1], shape[0]) if orientation in (5, 6, 7, 8) else shape


def write_image(path: Path, pixels: Array) -> None:
    """In the format of the suffix; .tif takes any depth and bands. A mask becomes 0 and 255."""
    pixels = pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    with atomic_path(path) as partial:
        if path.suffix == ".tif":
            import tifffile

            photometric = "rgb" if pixels.shape[2:] == (3,) else "minisblack"
            tifffile.imwrite(
                partial, pixels, photometric=photometric, planarconfig="contig" if pixels.ndim == 3 else None
            )
        else:
            Image.fromarray(pixels).save(partial, compress_level=1, quality=92)


def lossless_suffix(pixels: Array) -> str:
    return ".png" if pixels.dtype == np.uint8 and np.atleast_3d(pixels).shape[2] in (1, 3) else ".tif"


def is_tiff(path: Path) -> bool:
    return _signature(path) in TIFF_SIGNATURES


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _open_with_pillow(path: Path, signature: bytes) -> Image.Image:
    if signature[:2] not in _PILLOW_FORMATS:
        raise PinprickError("not a PNG, JPEG, BMP or TIFF image" if signature else "the file is empty")
    return _PILLOW_FORMATS[signature[:2]](path)


def _read_file(path: Path) -> Raster:
    signature = _signature(path)
    if signature in TIFF_SIGNATURES:
        return _read_tiff(path)
    with _open_with_pillow(path, signature) as image:
        _check_size(image.width * image.height * len(image.getbands()))
        if image.format == "PNG" and image.mode in ("RGB", "RGBA") and "16" in str(image.tile[0].args):  # type: ignore[attr-defined]
            # Pillow would keep only the top 8 of these 16 bits.
            from imagecodecs import png_decode

            pixels = png_decode(path.read_bytes())
            return _raster(_upright(pixels, _orientation(image)), alpha=pixels.shape[2] in (2, 4))
        return _from_pillow(image)


def _orientation(image: Image.Image) -> int:
    return int(Image.Image.getexif(image).get(_ORIENTATION_TAG, 1))


def _from_pillow(image: Image.Image) -> Raster:
    orientation = _orientation(image)
    if image.mode in ("P", "PA", "CMYK", "YCbCr"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return _raster(_upright(np.asarray(image), orientation), alpha=image.mode in ("LA", "RGBA"))


def _read_tiff(path: Path) -> Raster:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        if len(list(islice(_full_pages(tiff), 2))) > 1:
            raise PinprickError("holds several images; give it to `pinprick track`, or split it")
        return _from_page(tiff.pages.first)


def read_tiff_pages(path: Path, check: Callable[[Sequence[int]], None]) -> Iterator[Raster]:
    import tifffile

    with _decoding(path), tifffile.TiffFile(path) as tiff:
        for page in _full_pages(tiff):
            check((page.imagelength, page.imagewidth))
            yield _from_page(page)


def _full_pages(tiff: Any) -> Iterator[Any]:
    """Without thumbnails, overviews and masks."""
    return (page for page in tiff.pages if page.index == 0 or not (page.is_reduced or page.is_mask))


def _from_page(page: Any) -> Raster:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    _check_size(page.size)
    pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        pixels = page.colormap.T[pixels]
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
    nodata = page.tags.valueof(_NODATA_TAG)
    return _raster(
        _upright(pixels, page.tags.valueof(_ORIENTATION_TAG, 1)),
        alpha=bool(page.extrasamples) and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED,
        nodata=None if nodata is None else float(nodata),
        rgb=page.photometric == PHOTOMETRIC.RGB,
    )


def _from_array(array: Array) -> Raster:
    if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "biuf":
        raise PinprickError(f"an image is real numbers of height x width (x bands), not {array.shape} of {array.dtype}")
    if array.ndim == 3 and array.shape[2] > max(_MAX_BANDS, array.shape[0]):
        raise PinprickError(f"an array of {array.shape} looks bands-first; bands go on the last axis")
    # A fourth band is alpha only if it looks like it: otherwise it may be near infrared.
    last = np.ma.getdata(array)[..., -1]
    alpha = array.ndim == 3 and array.shape[2] in (2, 4) and bool(((last == 0) | (last == last.max())).all())
    raster = _raster(np.ma.getdata(array), alpha=alpha)
    if np.ma.is_masked(array):
        shown = ~np.atleast_3d(np.ma.getmaskarray(array)).any(axis=2)
        return Raster(raster.pixels, np.asarray(shown if raster.valid is None else shown & raster.valid))
    return raster


def _raster(pixels: Array, alpha: bool, nodata: float | None = None, rgb: bool = False) -> Raster:
    pixels, shown = np.atleast_3d(pixels), None
    if alpha:
        pixels, shown = pixels[..., :-1], pixels[..., -1] > 0
    if nodata is not None:
        shown = (pixels != nodata).any(axis=2) & (True if shown is None else shown)
    return make_raster(pixels, shown, rgb)


def make_raster(pixels: Array, shown: Array | None, rgb: bool) -> Raster:
    """Of height x width x bands, invalid where they are not `shown` or not finite."""
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if pixels.dtype.kind == "c":
        raise PinprickError("holds complex numbers; save their magnitude")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        shown = np.asarray(np.isfinite(pixels).all(axis=2) & (True if shown is None else shown))
    return Raster(pixels, None if shown is None or shown.all() else shown, rgb)


def _upright(pixels: Array, orientation: int) -> Array:
    """Applies an EXIF or TIFF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def _check_size(samples: int) -> None:
    if samples > MAX_IMAGE_SAMPLES:
        raise PinprickError(f"{samples:,} samples is past the limit of {MAX_IMAGE_SAMPLES:,} for a whole image")
