"""COCO: a JSON file a split."""

from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pinprick.core.errors import PinprickError, file_error
from pinprick.datasets.boxes.labels import BoxSet, Labels, numbers
from pinprick.datasets.splits import UNSPLIT, image_folder, split_folders, split_of, subfolders
from pinprick.io.files import list_files, read_record
from pinprick.io.images import IMAGE_SUFFIXES, image_shape


class _Image(BaseModel, defer_build=True):
    id: int | str
    file_name: str


class _Category(BaseModel, defer_build=True, coerce_numbers_to_str=True, str_strip_whitespace=True):
    id: int
    name: str


class _Coco(BaseModel, defer_build=True):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[dict[str, Any]] = []


def _key(identifier: object) -> str:
    """7, 7.0 and "7" are one id: tables that pass through pandas come out with any of them."""
    return str(identifier).removesuffix(".0")


def _looks_like_coco(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return any(key in start for key in (b'"images"', b'"annotations"', b'"categories"'))


def open_coco(root: Path) -> BoxSet | None:
    folders = [root, *subfolders(root)] if root.is_dir() else []
    files = [path for folder in folders for path in list_files(folder, {".json"}) if _looks_like_coco(path)]
    if root.suffix.lower() == ".json":
        files, root = [root], root.parent.parent if root.parent.name.lower() == "annotations" else root.parent
    files = [path for path in files if not path.name.startswith(("captions", "person_keypoints"))]
    if not files:
        return None
    by_split: dict[str, list[Path]] = defaultdict(list)
    for path in files:
        by_split[split_of(path.stem) or split_of(path.parent.name) or UNSPLIT].append(path)
    splits: dict[str, list[Path]] = {}
    homes: dict[Path, tuple[Path, str]] = {}
    for split, paths in by_split.items():
        if len(paths) > 1:
            raise file_error(root, f"{paths[0].name} and {paths[1].name} both label it; give one as the data set")
        places = [paths[0].parent, split_folders(root).get(split), split_folders(image_folder(root)).get(split), root]
        searched = [folder for place in places if place for folder in (image_folder(place), place)]
        by_name = {
            image.name.casefold(): image for folder in searched[::-1] for image in list_files(folder, IMAGE_SUFFIXES)
        }
        splits[split] = []
        for entry in read_record(paths[0], _Coco).images:
            name = entry.file_name.replace("\\", "/")
            exact = (folder / name for folder in searched if (folder / name).is_file())
            image = next(exact, None) or by_name.get(Path(name).name.casefold(), searched[0] / name)
            splits[split].append(image)
            homes[image] = paths[0], _key(entry.id)

    @cache
    def annotations(path: Path) -> tuple[dict[str, str], dict[str, list[tuple[int, dict[str, Any]]]]]:
        content = read_record(path, _Coco)
        by_image: dict[str, list[tuple[int, dict[str, Any]]]] = {_key(entry.id): [] for entry in content.images}
        for number, annotation in enumerate(content.annotations, start=1):
            if _key(annotation.get("image_id")) not in by_image:
                raise file_error(path, f"annotation {number} has an image_id that is not among the images")
            by_image[_key(annotation["image_id"])].append((number, annotation))
        return {_key(category.id): category.name for category in content.categories}, by_image

    def parse(image: Path) -> Labels:
        path, key = homes[image]
        names, by_image = annotations(path)
        labels = Labels(image_shape(image))
        for number, annotation in by_image[key]:
            with labels.entry(path, f"annotation {number} (id {annotation.get('id')})"):
                box, name = annotation.get("bbox"), names.get(_key(annotation.get("category_id")))
                if not isinstance(box, list) or len(box) != 4 or name is None:
                    raise PinprickError("needs a bbox of 4 numbers, and a category_id among the categories")
                left, top, width, height = numbers(box)
                labels.add([left, top, left + width, top + height], name, annotation.get("iscrowd") in (1, "1"))
        return labels

    return BoxSet("COCO", splits, parse)
