"""VEDAI: one table for all images, ten folds, and each image in colour and in infrared."""

import logging
import re
from collections import defaultdict
from pathlib import Path

from pinprick.core.errors import PinprickError, file_error
from pinprick.datasets.boxes.labels import BoxSet, Labels, numbers
from pinprick.datasets.splits import UNSPLIT, subfolders
from pinprick.io.files import find_child, list_files, read_lines
from pinprick.io.images import IMAGE_SUFFIXES, image_shape

log = logging.getLogger(__name__)

CLASSES = {
    1: "car",
    2: "truck",
    4: "tractor",
    5: "camper",
    9: "van",
    10: "other",
    11: "pickup",
    23: "boat",
    31: "plane",
}
RARE = {7: "other", 8: "other"}
_CHOICE = re.compile(r"(?P<fold>fold\d\d)?-?(?P<kind>co|ir)?")


def open_vedai(root: Path) -> BoxSet | None:
    """`ROOT/fold03`, `ROOT/ir` and `ROOT/fold03-ir` choose a fold and the infrared images."""
    fold, kind = "fold01", None
    if not root.exists() and (choice := _CHOICE.fullmatch(root.name)):
        root, fold, kind = root.parent, choice["fold"] or fold, choice["kind"]
    folders = [root, *subfolders(root)] if root.is_dir() else []
    tables = (find_child(folder, f"annotation{size}.txt") for size in (512, 1024) for folder in folders)
    if (table := next(filter(None, tables), None)) is None:
        return None
    size = table.stem.lower().removeprefix("annotation")
    pictures = list_files(find_child(root, f"Vehicules{size}", "images") or root, IMAGE_SUFFIXES)
    kind = kind or ("co" if any(path.stem.lower().endswith("_co") for path in pictures) else "ir")
    images = {path.stem[:-3]: path for path in pictures if path.stem.lower().endswith(f"_{kind}")}
    if not images:
        raise file_error(root, f"no NUMBER_{kind} images in Vehicules{size}")

    splits = {}
    for split, name in (("train", f"{fold}.txt"), ("test", f"{fold}test.txt")):
        if listing := find_child(table.parent, name):
            keys = [line for _, line in read_lines(listing)]
            splits[split] = [images[key] for key in keys if key in images]
            if absent := len(keys) - len(splits[split]):
                log.warning("warning: %s lists %d images that are not here", listing, absent)
    if not splits and fold != "fold01":
        raise file_error(table.parent, f"has no {fold}.txt")
    listed = {image for part in splits.values() for image in part}
    if others := [image for image in images.values() if image not in listed]:
        splits[UNSPLIT] = others

    lines = defaultdict(list)
    for number, line in read_lines(table):
        key, *words = line.split()
        if not key.isdecimal():
            raise file_error(table, f"{key!r} is not an image's number", number)
        lines[key.zfill(8)].append((number, words))

    def parse(image: Path) -> Labels:
        labels = Labels(image_shape(image), resolution=128 / int(size))
        for number, words in lines[image.stem[:-3].zfill(8)]:
            with labels.entry(table, f"line {number}"):
                if len(words) != 14:
                    raise PinprickError(f"{len(words) + 1} values, where VEDAI has 15")
                values = numbers(words)
                labels.add_polygon(values[3:7], values[7:11], (CLASSES | RARE).get(int(values[11]), words[11]))
        return labels

    return BoxSet("VEDAI", splits, parse, list(CLASSES.values()))
