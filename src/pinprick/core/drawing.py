"""Pictures of results. All are 8-bit RGB arrays."""

from io import BytesIO

import cv2
import numpy as np
from PIL import Image

from pinprick.core.arrays import Array
from pinprick.core.detections import Detections
from pinprick.core.tracks import Tracks

# Okabe and Ito's colours, which colour-blind people can tell apart.
PALETTE = ((230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66), (213, 94, 0), (204, 121, 167))
LONGEST_SIDE = 4096


def display_range(pixels: Array) -> tuple[float, float]:
    """Black and white levels that clip so few pixels that a small target keeps its shape."""
    if pixels.dtype == np.uint8:
        return 0, 255
    step = max(1, max(pixels.shape[:2]) // 1024)
    sample = pixels[::step, ::step]
    finite = sample[np.isfinite(sample)].astype(float)
    low, high = np.percentile(finite, [0.1, 99.99]) if finite.size else (0, 1)
    return float(low), float(high if high > low else low + 1)


def to_rgb(pixels: Array, levels: tuple[float, float] | None = None) -> Array:
    """Any depth and number of bands as a picture, stretched between `levels`."""
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    low, high = levels or display_range(pixels)
    if pixels.dtype != np.uint8 or (low, high) != (0, 255):
        stretched = np.nan_to_num((pixels - np.float32(low)) * (255 / (high - low)))
        pixels = stretched.clip(0, 255).round().astype(np.uint8)
    return np.repeat(pixels, 3 // pixels.shape[2], axis=2)


def draw_detections(found: Detections, pixels: Array | None = None) -> Array:
    """Boxes, a colour a class, over `pixels`, which may be a reduced copy of the image."""
    pixels = found.image if pixels is None else pixels
    height, width = found.shape
    if pixels is None:
        shrink = min(1, 1024 / max(height, width))
        pixels = np.zeros((max(1, int(height * shrink)), max(1, int(width * shrink))), np.uint8)
    picture = to_rgb(pixels)
    if (shrink := LONGEST_SIDE / max(picture.shape)) < 1:
        size = [max(1, round(side * shrink)) for side in picture.shape[1::-1]]
        picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    boxes = found.boxes * (picture.shape[1] / width)
    # A box drawn on the edge of a 3-pixel target would hide it.
    gaps = np.where((boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) < 10, 4, 1)
    corners = (boxes + gaps * [-1, -1, 1, 1] - [0, 0, 1, 1]).round().astype(int).tolist()
    for box, index in zip(corners, np.unique(found.labels, return_inverse=True)[1], strict=True):
        cv2.rectangle(picture, box[:2], box[2:], PALETTE[index % len(PALETTE)])
    return picture


def draw_trail(picture: Array, xy: Array, number: int, zoom: int) -> None:
    """A track's line, with a ring and its number at the last point."""
    colour, places = PALETTE[(number - 1) % len(PALETTE)], (xy * zoom - 0.5).round().astype(np.int32)
    x, y = places[-1].tolist()
    cv2.polylines(picture, [places], False, colour, 1, cv2.LINE_AA)
    cv2.circle(picture, (x, y), 4 + 3 * zoom, colour, 1, cv2.LINE_AA)
    cv2.putText(picture, str(number), (x + 6 + 3 * zoom, y + 4), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)


def enlarged(pixels: Array, levels: tuple[float, float] | None = None) -> tuple[Array, int]:
    """A small frame as a picture big enough to draw on, and the factor."""
    zoom = max(1, 640 // max(pixels.shape[:2]))
    return cv2.resize(to_rgb(pixels, levels), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST), zoom


def draw_tracks(tracks: Tracks) -> Array:
    """Each path against the scene, over the first frame."""
    extent = np.max(tracks.xy, axis=0, initial=63).astype(int)[::-1] + 1
    picture, zoom = enlarged(np.zeros(extent, np.uint8) if tracks.image is None else tracks.image)
    for track in tracks:
        draw_trail(picture, track.scene_xy, int(track.track[0]), zoom)
    return picture


def png_bytes(picture: Array) -> bytes:
    buffer = BytesIO()
    Image.fromarray(picture).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
