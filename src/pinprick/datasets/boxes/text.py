"""A text file an image: YOLO, YOLO-OBB and DOTA."""

import re
from functools import partial
from pathlib import Path

from pinprick.core.errors import PinprickError, file_error
from pinprick.datasets.boxes.labels import BoxSet, Labels, numbers
from pinprick.datasets.splits import Companions, find_splits, split_of
from pinprick.io.files import find_child, list_files, read_lines, read_text
from pinprick.io.images import image_shape

_DOTA_HEADER = re.compile(r"(imagesource|gsd|acquisition dates)\s*:\s*(.*)", re.IGNORECASE)


def open_text(root: Path) -> BoxSet | None:
    splits = find_splits(root)
    finder = Companions(r"labels?|labeltxt.*|annotations?", frozenset({".txt"}))

    def label_file(image: Path) -> Path | None:
        return finder.find(image, finder.folder(image.parent) or image.parent)

    # Test comes last, so that training decides without opening it.
    images = (image for split in sorted(splits, key="test".__eq__) for image in splits[split])
    files = (path for image in images if (path := label_file(image)))
    first = next((line for path in files for _, line in read_lines(path)), None)
    classes = _class_names(root)
    if first is None and not classes:
        return None
    words = (first or "").split()
    dota = bool(first and _DOTA_HEADER.match(first)) or (len(words) > 8 and words[8][0].isalpha())
    parse_line = _parse_dota if dota else partial(_parse_yolo, classes)

    def parse(image: Path) -> Labels:
        labels = Labels(image_shape(image))
        if path := label_file(image):  # in these formats, an image without a file has no objects
            for number, line in read_lines(path):
                with labels.entry(path, f"line {number}"):
                    parse_line(labels, line)
        return labels

    name = "DOTA" if dota else "YOLO-OBB" if len(words) == 9 else "YOLO"
    return BoxSet(name, splits, parse, [] if dota else list(classes.values()))


def _parse_yolo(classes: dict[int, str], labels: Labels, line: str) -> None:
    index, *values = numbers(line.split())
    if index < 0 or not index.is_integer() or (classes and index not in classes):
        raise PinprickError(f"{index:g} is not one of the classes")
    name = classes.get(int(index), str(int(index)))
    height, width = labels.shape
    if len(values) in (4, 5):  # a fifth is a detector's score
        x, y, across, down = values[:4]
        xs, ys = [x - across / 2, x + across / 2], [y - down / 2, y + down / 2]
        if across < 0 or down < 0:
            raise PinprickError("the box has a negative width or height")
    elif len(values) >= 6 and len(values) % 2 == 0:
        xs, ys = values[::2], values[1::2]
    else:
        raise PinprickError(f"{1 + len(values)} values, where YOLO has a class and then x y w h, or corners")
    if max(values[:4]) > 2:
        raise PinprickError("YOLO's coordinates are shares of the image, from 0 to 1, and not pixels")
    labels.add_polygon([x * width for x in xs], [y * height for y in ys], name)


def _parse_dota(labels: Labels, line: str) -> None:
    if header := _DOTA_HEADER.match(line):
        if header[1].lower() == "gsd" and re.fullmatch(r"\d*\.?\d+", header[2]):
            labels.resolution = float(header[2]) or None
        return
    words = line.split()
    if len(words) not in (9, 10):
        raise PinprickError(f"{len(words)} values, where DOTA has 8 coordinates, a class and a difficulty")
    corners = numbers(words[:8])
    labels.add_polygon(corners[::2], corners[1::2], words[8].lower(), any(numbers(words[9:])))


def _class_names(root: Path) -> dict[int, str]:
    for path in list_files(root, {".yaml", ".yml"}):
        import yaml

        try:
            content = yaml.load(read_text(path).expandtabs(2), yaml.BaseLoader)  # text stays text: "no", "007"
        except yaml.YAMLError as error:
            raise file_error(path, f"not valid YAML: {error}") from None
        fields = {key.lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
        if names := fields.get("names"):
            pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
            if isinstance(names, str) or not all(str(key).isdecimal() and isinstance(name, str) for key, name in pairs):
                raise file_error(path, "names must be a list of class names, or numbers with a name each")
            return {int(key): name for key, name in pairs}
        if any(map(split_of, fields)):
            raise file_error(path, "lists splits but has no `names` of the classes")
    for folder in (root, root / "labels"):
        if listing := find_child(folder, "classes.txt", "obj.names", "classes.names"):
            return dict(enumerate(line for _, line in read_lines(listing)))
    return {}
