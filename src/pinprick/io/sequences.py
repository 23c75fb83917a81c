"""Sequences, a frame at a time: from image files, multi-page TIFF, video, FITS or an array."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.errors import PinprickError, file_error, naming, require
from pinprick.core.limits import MAX_FRAME_PIXELS
from pinprick.io.files import AnyPath, expand_inputs, find_child
from pinprick.io.images import IMAGE_SUFFIXES, Raster, image_shape, is_tiff, read_image, read_tiff_pages

FITS_SUFFIXES = frozenset({".fit", ".fits", ".fts", ".fz"})
VIDEO_SUFFIXES = frozenset(
    {".avi", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"}
)
FRAME_SUFFIXES = IMAGE_SUFFIXES | FITS_SUFFIXES
# Containers that hold their own frames. Playlists, which can name URLs, are left out.
_CONTAINERS = "asf,avi,flv,gif,h264,hevc,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,ogg,webm"

SequenceSource = AnyPath | Array | Iterable[Any]


@dataclass(frozen=True, eq=False)
class Frame:
    raster: Raster
    header: Any = None
    """The FITS header, if there is one."""
    source: AnyPath | None = None


def sequence_files(source: AnyPath) -> list[Path]:
    """One file, or the frames in a folder, in its `frames` folder, or matching a pattern."""
    return expand_inputs([find_child(Path(source), "frames") or source], FRAME_SUFFIXES)


def read_frames(source: SequenceSource) -> Iterator[Frame]:
    """Raises PinprickError, naming the file and the cause, at the first frame that cannot be read."""
    if isinstance(source, np.ndarray) and (source.ndim not in (3, 4) or (source.ndim == 3 and source.shape[2] <= 4)):
        single = "a single frame; for that, use detect" if source.ndim in (2, 3) else f"of {source.shape}"
        raise PinprickError(f"a sequence is an array of frames x height x width (x bands), and this is {single}")
    items = sequence_files(source) if isinstance(source, str | PathLike) else source
    shape, count = None, 0
    for item in items:
        with naming(item):
            named = isinstance(item, str | PathLike)
            for frame in _file_frames(Path(item)) if named else [Frame(read_image(item))]:
                shape = shape or frame.raster.shape
                _check_size(shape)
                check_same_size(count, frame.raster.shape, shape)
                yield replace(frame, source=item) if named else frame
                count += 1


def check_same_size(index: int, shape: Sequence[int], first: Sequence[int]) -> None:
    if shape[:2] != first[:2]:
        raise PinprickError(f"frame {index} is {shape[1]}x{shape[0]}, but those before it are {first[1]}x{first[0]}")


def _check_size(shape: Sequence[int]) -> None:
    if shape[-2] * shape[-1] > MAX_FRAME_PIXELS:
        raise PinprickError(f"frames of {shape[-1]}x{shape[-2]} are past the limit of {MAX_FRAME_PIXELS:,} pixels")


def _file_frames(path: Path) -> Iterator[Frame]:
    try:
        with path.open("rb") as file:
            start = file.read(6)
    except OSError as error:
        raise file_error(path, error.strerror) from None
    if start == b"SIMPLE" or FITS_SUFFIXES & {suffix.lower() for suffix in path.suffixes[-2:]}:
        return _fits_frames(path)
    if is_tiff(path):
        return map(Frame, read_tiff_pages(path, _check_size))
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return _video_frames(path)
    _check_size(image_shape(path))
    return iter([Frame(read_image(path))])


def _fits_frames(path: Path) -> Iterator[Frame]:
    """Rows are kept in the file's order, so y counts from FITS's first row."""
    require("astropy")
    from astropy.io import fits

    try:
        with path.open("rb") as file, fits.open(file, memmap=False) as units:
            images = [unit for unit in units if unit.is_image and len(unit.shape) in (2, 3)]
            if not images:
                raise PinprickError("holds no image")
            # Extensions with other names are weights and masks; those with the same name are more frames.
            for unit in (unit for unit in images if unit.name == images[0].name):
                _check_size(unit.shape)
                header = unit.header.copy()
                header.extend(units[0].header, unique=True)
                if len(unit.shape) == 2:
                    yield Frame(read_image(unit.section[:]), header)
                else:
                    yield from (Frame(read_image(unit.section[plane]), header) for plane in range(unit.shape[0]))
    except (OSError, TypeError, ValueError) as error:
        raise file_error(path, error if isinstance(error, PinprickError) else f"damaged FITS: {error}") from None


def _video_frames(path: Path) -> Iterator[Frame]:
    require("av")
    import av

    decoded = 0
    try:
        with (
            path.open("rb") as file,
            av.open(
                file, "r", container_options={"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
            ) as video,
        ):
            if not video.streams.video:
                raise PinprickError("holds no video")
            stream = video.streams.video[0]
            _check_size((stream.codec_context.height, stream.codec_context.width))
            packets = 0
            for packet in video.demux(stream):
                packets += packet.size > 0
                for frame in packet.decode():
                    decoded += 1
                    yield Frame(read_image(np.rot90(_luma(frame), round(frame.rotation / 90))))
            if _is_cut_short(video, stream, packets):
                raise PinprickError(f"the video breaks off after {decoded} frames")
    except av.FFmpegError as error:
        cause = f"the video breaks off after {decoded} frames" if decoded else "not a video that can be read"
        raise file_error(path, f"{cause} ({error.strerror})") from None


def _is_cut_short(video: Any, stream: Any, packets: int) -> bool:
    """Decoders end quietly on a file that is cut between frames; its header still has the full length."""
    if stream.frames:
        return bool(packets < stream.frames - 1)
    lone = len(video.streams) == 1 and video.duration and stream.average_rate
    return bool(lone and packets < 0.95 * float(video.duration / 1e6 * stream.average_rate) - 1)


def _luma(frame: Any) -> Array:
    deep = frame.format.components[0].bits > 8
    return np.asarray(frame.to_ndarray(format="gray16le" if deep else "gray"))
