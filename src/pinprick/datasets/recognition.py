"""Which job a data set is for."""

from pathlib import Path

from pinprick.core.card import Job
from pinprick.datasets.boxes import recognise_boxes
from pinprick.datasets.boxes.coco import open_coco
from pinprick.datasets.boxes.vedai import open_vedai
from pinprick.datasets.masks import MaskFinder
from pinprick.datasets.sequences import find_sequences
from pinprick.datasets.splits import find_splits


def recognise_job(root: Path) -> Job:
    """Images without any labels count as target-free frames."""
    if find_sequences(root):
        return "tracks"
    if not (open_vedai(root) or open_coco(root)):
        folders = {image.parent for images in find_splits(root).values() for image in images}
        if any(map(MaskFinder().folder, folders)):
            return "spots"
    return "objects" if recognise_boxes(root) else "spots"
