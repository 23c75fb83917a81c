"""Pascal VOC: an XML file an image."""

import re
from pathlib import Path
from xml.etree import ElementTree

from pinprick.core.errors import PinprickError, file_error
from pinprick.datasets.boxes.labels import BoxSet, Labels, numbers
from pinprick.datasets.splits import Companions, find_splits
from pinprick.io.files import read_text
from pinprick.io.images import image_shape


def open_voc(root: Path) -> BoxSet | None:
    splits = find_splits(root)
    finder = Companions(r"annotations?|labels?|xmls?", frozenset({".xml"}))

    def label_file(image: Path) -> Path | None:
        return finder.find(image, finder.folder(image.parent) or image.parent)

    def parse(image: Path) -> Labels:
        labels = Labels(image_shape(image))
        if path := label_file(image):
            _parse(path, labels)
        return labels

    found = any(label_file(image) for images in splits.values() for image in images)
    return BoxSet("VOC", splits, parse) if found else None


def _parse(path: Path, labels: Labels) -> None:
    text = read_text(path)
    parser: ElementTree.XMLPullParser[ElementTree.Element] = ElementTree.XMLPullParser(["start"])
    objects = []
    try:
        # Fed by line, because ElementTree keeps no line numbers.
        skipped = text[: len(text) - len(text.lstrip())].count("\n")
        for number, line in enumerate(re.split(r"(?<=\n)", text.lstrip()), start=1 + skipped):
            parser.feed(line)
            for _, element in parser.read_events():  # type: ignore[misc]
                assert isinstance(element, ElementTree.Element)
                element.tag = element.tag.rpartition("}")[2].lower()
                objects += [(number, element)] * (element.tag == "object")
        parser.close()
    except ElementTree.ParseError as error:
        raise file_error(path, f"not valid XML: {error}") from None
    for number, element in objects:
        with labels.entry(path, f"line {number}"):
            name = element.findtext("name", "").strip()
            edges = [element.findtext(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
            if not name or None in edges:
                raise PinprickError("an object needs a name, and a bndbox with xmin, ymin, xmax and ymax")
            left, top, right, bottom = numbers(edges)
            # VOC counts pixels from 1 and includes both ends; tools that count from 0 write a 0.
            box = [left - 1 if left else 0, top - 1 if top else 0, right, bottom]
            labels.add(box, name, element.findtext("difficult", "").strip().lower() in ("1", "true"))
