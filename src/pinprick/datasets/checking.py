"""What a data set holds, and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from pathlib import Path

import cv2
import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.boxes import longer_sides
from pinprick.core.card import Job
from pinprick.core.errors import PinprickError
from pinprick.core.progress import progress
from pinprick.datasets.boxes import open_boxes
from pinprick.datasets.masks import MaskFinder
from pinprick.datasets.recognition import recognise_job
from pinprick.datasets.sequences import find_sequences, read_truth
from pinprick.datasets.splits import find_splits
from pinprick.io.files import AnyPath
from pinprick.io.images import Raster, image_shape
from pinprick.io.scenes import open_scene
from pinprick.io.sequences import read_frames

SIZE_EDGES = (0, 4, 8, 16, 32, 64, 128)
THUMBNAIL = 32
SAME_PICTURE = 0.995
"""The correlation of two thumbnails' detail above which one image is taken for a copy of the other."""


@dataclass
class Findings:
    job: Job
    format: str
    images: dict[str, int] = field(default_factory=dict)
    """Images or sequences, by split."""
    objects: dict[str, dict[str, int]] = field(default_factory=dict)
    """By split and class."""
    empty: int = 0
    sizes: dict[str, int] = field(default_factory=dict)
    """Objects by their longer side, in pixels."""
    faults: list[str] = field(default_factory=list)
    clipped: list[str] = field(default_factory=list)
    duplicates: list[str] = field(default_factory=list)
    """Pictures that are in two splits, even if saved anew or resized."""


Reader = Callable[[Path], tuple[list[str], Array]]
"""An item's objects: their classes and sizes."""


def _open(root: Path) -> tuple[Findings, dict[str, list[Path]], Reader]:
    job = recognise_job(root)
    if job == "tracks":

        def read_tracks(sequence: Path) -> tuple[list[str], Array]:
            return ["track"] * len(set(read_truth(sequence).track.tolist())), np.zeros(0)

        return Findings(job, "sequences"), find_sequences(root), read_tracks
    if job == "spots":
        finder = MaskFinder()

        def read_mask(image: Path) -> tuple[list[str], Array]:
            stats = cv2.connectedComponentsWithStats(finder.truth(image, image_shape(image)).astype(np.uint8))[2][1:]
            return ["target"] * len(stats), stats[:, 2:4].max(axis=1)

        return Findings(job, "images and masks"), find_splits(root), read_mask
    boxes = open_boxes(root)
    findings = Findings(job, boxes.format)

    def read_boxes(image: Path) -> tuple[list[str], Array]:
        labels = boxes.parse(image)
        findings.faults += labels.faults
        findings.clipped += labels.clipped
        return labels.names, longer_sides(labels.boxes)

    return findings, boxes.splits, read_boxes


def _thumbnail(path: Path, job: Job) -> Array:
    raster: Raster
    if job == "tracks":
        raster = next(read_frames(path)).raster
    else:
        with open_scene(path) as scene:
            raster = scene.overview(512)
    grey = np.nan_to_num(raster.pixels[..., :3].astype(np.float32), posinf=0, neginf=0).mean(axis=2)
    small = cv2.resize(grey, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.blur(small, (5, 5))).ravel()
    return np.asarray(detail / (np.linalg.norm(detail.astype(float)) + 1e-30), np.float32)


def check(dataset: AnyPath) -> Findings:
    findings, splits, read = _open(Path(dataset))
    if "train" in splits:
        splits = {split: items for split, items in splits.items() if split != "trainval"}
    sizes, thumbnails = [np.zeros(0)], defaultdict(dict)  # type: ignore[var-annotated]
    for split, items in splits.items():
        classes: Counter[str] = Counter()
        for item in progress(items, f"checking {split}"):
            try:
                thumbnails[split][item] = _thumbnail(item, findings.job)
                names, sides = read(item)
            except PinprickError as error:
                findings.faults.append(str(error))
                continue
            classes.update(names)
            sizes.append(sides)
            findings.empty += not names
        findings.images[split], findings.objects[split] = len(items), dict(sorted(classes.items()))
    counts = np.histogram(np.concatenate(sizes), (*SIZE_EDGES, np.inf))[0].tolist()
    labels = [f"{low} to {high}" for low, high in pairwise(SIZE_EDGES)] + [f"{SIZE_EDGES[-1]} or more"]
    findings.sizes = dict(zip(labels, counts, strict=True)) if any(counts) else {}
    findings.duplicates = _duplicates({split: part for split, part in thumbnails.items() if part})
    return findings


def _duplicates(thumbnails: dict[str, dict[Path, Array]]) -> list[str]:
    pairs = []
    for first, second in combinations(thumbnails, 2):
        (ours, left), (theirs, right) = (
            (list(part), np.array(list(part.values()))) for part in (thumbnails[first], thumbnails[second])
        )
        for start in range(0, len(left), 1024):
            alike = np.argwhere(left[start : start + 1024] @ right.T > SAME_PICTURE)
            pairs += [f"{ours[start + row]} ({first}) and {theirs[column]} ({second})" for row, column in alike]
    return pairs
