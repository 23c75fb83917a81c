"""Which images of a data set are for training, validation and test, in the layouts people use."""

import logging
import re
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from pinprick.core.errors import file_error
from pinprick.io.files import find_child, list_files, read_lines
from pinprick.io.images import IMAGE_SUFFIXES

log = logging.getLogger(__name__)
T = TypeVar("T")

UNSPLIT = "all"
SPLIT_OF_NAME = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
IMAGE_FOLDER = re.compile(r"(.*[_-])?(images?|imgs?|jpegimages)", re.IGNORECASE)
HELD_OUT_SHARE = 0.15


def subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith("."))


def split_of(name: str) -> str | None:
    """The split that a name such as `valid`, `train2017` or `test_SIRST` stands for."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((SPLIT_OF_NAME[word] for word in words if word in SPLIT_OF_NAME), None)


def split_folders(folder: Path) -> dict[str, Path]:
    named = ((SPLIT_OF_NAME.get(child.name.lower().rstrip("0123456789")), child) for child in subfolders(folder))
    return {split: child for split, child in named if split}


def image_folder(folder: Path) -> Path:
    """The folder's `images`, or else the folder itself."""
    return next((child for child in subfolders(folder) if IMAGE_FOLDER.fullmatch(child.name)), folder)


def find_splits(root: Path) -> dict[str, list[Path]]:
    """Image files by split, from split folders or else from split lists; otherwise all under UNSPLIT."""
    if not root.is_dir():
        raise file_error(root, "no such folder")
    if folders := split_folders(image_folder(root)) or split_folders(root):
        splits = {split: list_files(image_folder(folder), IMAGE_SUFFIXES) for split, folder in folders.items()}
    elif images := list_files(image_folder(root), IMAGE_SUFFIXES):
        splits = {split: read_list(path, images) for split, path in _find_lists(root).items()} or {UNSPLIT: images}
    else:  # a folder of lists beside the images
        images = list_files(image_folder(root.absolute().parent), IMAGE_SUFFIXES)
        splits = {split: read_list(path, images) for split, path in _lists_in(root).items()} if images else {}
    if not any(splits.values()):
        raise file_error(root, "no images here, in images/, or in train/, val/ and test/ folders")
    return splits


def _lists_in(folder: Path) -> dict[str, Path]:
    lists: dict[str, Path] = {}
    # Shortest first: VOC keeps train.txt beside a CLASS_train.txt for each class.
    for path in sorted(list_files(folder, {".txt"}), key=lambda path: len(path.stem)):
        is_label = any(path.with_suffix(suffix).exists() for suffix in IMAGE_SUFFIXES)
        if (split := split_of(path.stem)) and not is_label:
            lists.setdefault(split, path)
    return lists


def _find_lists(root: Path) -> dict[str, Path]:
    if lists := _lists_in(root):
        return lists
    voc = find_child(root, "ImageSets")
    folders = [child for child in subfolders(root) if not re.match(r"labels?|annot", child.name, re.IGNORECASE)]
    folders += [main] if voc and (main := find_child(voc, "Main")) else []
    choices = {folder: lists for folder in folders if (lists := _lists_in(folder))}
    if len(choices) > 1:
        names = ", ".join(folder.name for folder in choices)
        choices = {folder: lists for folder, lists in choices.items() if "val" in lists}
        if len(choices) != 1:
            raise file_error(root, f"has several sets of split lists ({names}); give one's folder as the data set")
        log.warning("of the split lists in %s, using %s: only it has a val list", names, next(iter(choices)))
    return next(iter(choices.values()), {})


def read_list(path: Path, images: Sequence[Path]) -> list[Path]:
    """The images that a list names, a line each, with or without folder and suffix."""
    by_name = {image.stem.casefold(): image for image in images} | {image.name.casefold(): image for image in images}
    by_name |= {image.stem: image for image in images} | {image.name: image for image in images}
    listed = []
    for number, line in read_lines(path):
        name = re.split(r"[/\\]", line)[-1]
        if not (image := by_name.get(name) or by_name.get(name.casefold())):
            raise file_error(path, f"there is no image named {name!r}", number)
        listed.append(image)
    if not listed and split_of(path.stem) == "train":
        raise file_error(path, "the list is empty")
    return list(dict.fromkeys(listed))


def locate_split(root: Path, asked: str | None) -> tuple[Path, str | None]:
    """Reads `idx_427/test`, or the path of a list, as a folder of lists and a split in it."""
    if asked is None or not (Path(asked).parent.name or asked.lower().endswith(".txt")):
        return root, asked
    path = Path(asked) if Path(asked).is_file() else root / asked
    return path.parent, split_of(path.stem) or path.stem


def choose_split(root: Path, splits: Mapping[str, Sequence[T]], asked: str | None) -> tuple[str, list[T]]:
    """The split to score: the one asked for, or else test, val or everything."""
    name = asked or next((name for name in ("test", "val") if splits.get(name)), UNSPLIT)
    name = SPLIT_OF_NAME.get(name.lower(), name.lower())
    if name == UNSPLIT:
        return name, _distinct([item for items in splits.values() for item in items])
    if not splits.get(name):
        raise file_error(root, f"has no {name} split, only {', '.join(key for key in splits if splits[key])}")
    return name, list(splits[name])


def _distinct(items: Sequence[T]) -> list[T]:
    return list({str(item): item for item in items}.values())


def training_parts(root: Path, splits: Mapping[str, Sequence[T]]) -> tuple[list[T], list[T]]:
    """What to train on and what to validate on; never anything that is also in test.

    Items are told apart by `str`, their path. Without a val split, a fixed share is held out.
    """
    test = {str(item) for item in splits.get("test", [])}
    val = [item for item in splits.get("val", []) if str(item) not in test]
    taken = test | {str(item) for item in val}
    pool = splits.get("train") or splits.get("trainval") or splits.get(UNSPLIT, [])
    train = [item for item in pool if str(item) not in taken]
    if not train:
        raise file_error(root, "has nothing to train on outside its val and test splits")
    if val or len(train) == 1:
        return train, val or train
    shuffled = sorted(train, key=lambda item: zlib.crc32(Path(str(item)).name.encode(errors="replace")))
    count = max(1, round(HELD_OUT_SHARE * len(train)))
    return shuffled[count:], shuffled[:count]


class Companions:
    """Finds the mask or label file that belongs to an image, in the folder that mirrors the image's."""

    def __init__(self, folder_name: str, suffixes: frozenset[str], endings: Sequence[str] = ("",)) -> None:
        self._folder_name = re.compile(folder_name, re.IGNORECASE)
        self._suffixes = suffixes
        self._endings = endings
        self.folder = cache(self._folder)
        self._index = cache(self._files_by_stem)

    def _folder(self, images: Path) -> Path | None:
        images = images.absolute()
        for base in (images, images.parent):
            if IMAGE_FOLDER.fullmatch(base.name):
                mirrors = (child / images.relative_to(base) for child in self._matching(base.parent))
                return next((mirror for mirror in mirrors if self._holds_any(mirror)), None)
        return next((child for child in self._matching(images) if self._holds_any(child)), None)

    def _matching(self, folder: Path) -> list[Path]:
        return [child for child in subfolders(folder) if self._folder_name.fullmatch(child.name)]

    def _holds_any(self, folder: Path) -> bool:
        return folder.is_dir() and bool(self._index(folder))

    def _files_by_stem(self, folder: Path) -> dict[str, Path]:
        files = list_files(folder, self._suffixes)
        return {path.stem.casefold(): path for path in files} | {path.stem: path for path in files}

    def find(self, image: Path, folder: Path | None = None) -> Path | None:
        folder = folder or self.folder(image.parent)
        index = self._index(folder) if folder else {}
        stems = (stem + ending for stem in (image.stem, image.stem.casefold()) for ending in self._endings)
        return next((index[stem] for stem in stems if stem in index), None)
