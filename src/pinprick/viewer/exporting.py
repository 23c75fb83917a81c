"""The reviewed images of a result, as a data set that `train` takes."""

import shutil
from pathlib import Path

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats, Mask
from pinprick.core.boxes import clip_boxes
from pinprick.core.errors import file_error, naming
from pinprick.datasets.boxes.writing import YoloWriter
from pinprick.datasets.sequences import TRUTH_FILE
from pinprick.datasets.splits import UNSPLIT
from pinprick.io.files import staged_folder
from pinprick.io.images import IMAGE_SUFFIXES, image_shape, lossless_suffix, read_image, write_image
from pinprick.io.results import MASKS_FOLDER, Source
from pinprick.io.sequences import read_frames
from pinprick.io.tables import write_table
from pinprick.simulate.spots import OUTLINE_LEVEL
from pinprick.viewer.review import Review

SURROUND = 6


def export_dataset(review: Review, out: Path, threshold: float = 0, overwrite: bool = False) -> int:
    """Returns the number of images or sequences."""
    if not review.reviewed:
        raise file_error(review.folder, "nothing has been reviewed yet")
    job, columns = review.run.job, review.columns
    with staged_folder(out, overwrite, [review.folder, *(source.path for source in review.run.sources)]) as folder:
        writer = YoloWriter(folder, review.run.classes)
        for index in sorted(review.reviewed):
            source, rows = review.run.sources[index], review.kept(index, threshold)
            boxes, labels = columns["box"][rows], columns["label"][rows].tolist()
            if job == "tracks":
                _write_sequence(folder / source.stem, source, labels, columns["frame"][rows], boxes)
            elif job == "objects":
                shape = image_shape(Path(source.path))
                writer.label(UNSPLIT, _copy_image(source, folder), shape, clip_boxes(boxes, shape), labels)
            else:
                _write_frame(review, folder, source, boxes, columns["outcome"][rows] == "added")
        if job == "objects":
            writer.finish()
    return len(review.reviewed)


def _copy_image(source: Source, folder: Path) -> Path:
    suffix = Path(source.path).suffix.lower()
    copy = folder / "images" / f"{source.stem}{suffix if suffix in IMAGE_SUFFIXES else '.png'}"
    copy.parent.mkdir(exist_ok=True)
    return shutil.copyfile(source.path, copy)


def _write_frame(review: Review, folder: Path, source: Source, boxes: Array, added: Array) -> None:
    run = review.run
    with naming(source.path):
        frame = read_image(source.path).grey(run.bands[0] if run.bands else None) * (-1 if run.cold else 1)
    saved = review.folder / MASKS_FOLDER / f"{source.stem}.png"
    outlines = read_image(saved).grey() > 0 if saved.is_file() else None
    mask = np.zeros(frame.shape, bool)
    whole = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
    for (left, top, right, bottom), by_hand in zip(
        clip_boxes(whole, (frame.shape[0], frame.shape[1])).astype(int), added, strict=True
    ):
        place = np.s_[top:bottom, left:right]
        if right > left and bottom > top:
            mask[place] |= _outline(frame, left, top, right, bottom) if by_hand or outlines is None else outlines[place]
    write_image(folder / MASKS_FOLDER / f"{source.stem}.png", mask)
    if run.cold or run.bands:  # training takes one band, with bright targets
        write_image(folder / "images" / f"{source.stem}.tif", frame)
    else:
        _copy_image(source, folder)


def _outline(frame: Floats, left: int, top: int, right: int, bottom: int) -> Mask:
    """The blob around the box's brightest pixel."""
    around = frame[max(top - SURROUND, 0) : bottom + SURROUND, max(left - SURROUND, 0) : right + SURROUND]
    heights = np.nan_to_num(frame[top:bottom, left:right] - np.median(around[np.isfinite(around)]))
    labels = cv2.connectedComponents((heights >= min(OUTLINE_LEVEL * heights.max(), heights.max())).astype(np.uint8))[1]
    return np.asarray(labels == labels.flat[heights.argmax()])


def _write_sequence(folder: Path, source: Source, tracks: list[str], frames: Array, boxes: Array) -> None:
    for number, frame in enumerate(read_frames(source.path)):
        write_image(folder / "frames" / f"{number}{lossless_suffix(frame.raster.pixels)}", frame.raster.pixels)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    write_table(
        folder / TRUTH_FILE,
        ("track", "frame", "x", "y"),
        sorted(zip(tracks, frames.tolist(), *centres.T.tolist(), strict=True)),
    )
