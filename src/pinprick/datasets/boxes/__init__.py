"""Data sets of boxes, in any of the formats, recognised by their layout."""

from pathlib import Path

from pinprick.core.errors import file_error
from pinprick.datasets.boxes.coco import open_coco
from pinprick.datasets.boxes.labels import BoxSet
from pinprick.datasets.boxes.text import open_text
from pinprick.datasets.boxes.vectors import open_vectors
from pinprick.datasets.boxes.vedai import open_vedai
from pinprick.datasets.boxes.voc import open_voc


def recognise_boxes(root: Path) -> BoxSet | None:
    readers = (open_vedai, open_coco, open_text, open_voc, open_vectors)
    return next(filter(None, (reader(root) for reader in readers)), None)


def open_boxes(root: Path) -> BoxSet:
    if boxes := recognise_boxes(root):
        return boxes
    raise file_error(root, "no YOLO, COCO, VOC, DOTA, VEDAI, GeoJSON or GeoPackage labels beside its images")
