"""Writing simulated data, and data sets derived from others."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from pathlib import Path

import cv2
import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.boxes import longer_sides
from pinprick.core.drawing import display_range, to_rgb
from pinprick.core.errors import PinprickError, naming, noting
from pinprick.core.progress import progress
from pinprick.datasets.boxes import open_boxes
from pinprick.datasets.boxes.labels import Labels
from pinprick.datasets.boxes.writing import CocoWriter, YoloWriter
from pinprick.datasets.masks import MaskFinder
from pinprick.datasets.recognition import recognise_job
from pinprick.datasets.sequences import TRUTH_FILE
from pinprick.datasets.splits import UNSPLIT, find_splits
from pinprick.io.files import AnyPath, distinct_names, distinct_stems, expand_inputs, staged_folder, write_record
from pinprick.io.images import IMAGE_SUFFIXES, lossless_suffix, read_image, write_image
from pinprick.io.tables import write_table
from pinprick.simulate.bank import BANK_FILE
from pinprick.simulate.bodies import find_body
from pinprick.simulate.clouds import add_clouds
from pinprick.simulate.imaging import Imaging
from pinprick.simulate.scenes import Layout, composite, generated_ground
from pinprick.simulate.sequence import Scenario, Simulation, in_counts
from pinprick.simulate.spots import simulate_frame
from pinprick.simulate.templates import PAPER_CLASSES, contact_sheet, make_bank

GENERATED_SIDE = 384
PEDESTAL, COUNTS_A_LEVEL = 8192, 16
"""Sequences are saved in 16 bits, finely enough that rounding adds no noise of its own."""


def write_frames(
    out: AnyPath,
    count: int = 20,
    shape: tuple[int, int] = (256, 320),
    targets: int = 3,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Infrared frames and their masks, as a data set."""
    with staged_folder(Path(out), overwrite) as folder:
        for index in progress(range(count), "frames"):
            frame, mask = simulate_frame(np.random.default_rng([seed, index]), shape, targets)
            write_image(folder / "images" / f"{index}.png", frame)
            write_image(folder / "masks" / f"{index}.png", mask)


def write_sequence(
    out: AnyPath, scenario: Scenario, background: AnyPath | None = None, seed: int = 0, overwrite: bool = False
) -> None:
    rng, still = np.random.default_rng(seed), None
    if background is not None:
        choices = expand_inputs([background], IMAGE_SUFFIXES)
        with naming(chosen := choices[rng.integers(len(choices))]):
            still = in_counts(read_image(chosen))[0]
    simulation = Simulation(scenario, rng, still)
    with staged_folder(Path(out), overwrite) as folder:
        for index, frame in enumerate(progress(simulation, "frames", scenario.frames)):
            counts = (PEDESTAL + COUNTS_A_LEVEL * frame).round().clip(0, 65535).astype(np.uint16)
            write_image(folder / "frames" / f"{index}.png", counts)
        rows = ((int(track), int(frame), round(x, 3), round(y, 3)) for track, frame, x, y in simulation.truth())
        write_table(folder / TRUTH_FILE, ("track", "frame", "x", "y"), rows)
        write_record(folder / "scenario.json", scenario)


def write_templates(
    out: AnyPath,
    bodies: Sequence[str] = PAPER_CLASSES,
    imaging: Imaging | None = None,
    side: int = 30,
    resolution: float | None = None,
    up: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> int:
    """The bank, each template on its own, and a contact sheet. Returns their number."""
    imaging, models = imaging or Imaging(), [find_body(name, up=up) for name in bodies]
    with staged_folder(Path(out), overwrite) as folder:
        bank = make_bank(models, imaging, side, resolution, seed)
        write_image(folder / BANK_FILE, bank.reshape(-1, side))
        write_image(folder / "contact-sheet.png", contact_sheet(models, bank, imaging))
        names = (
            f"{stem}-{turn}.png"
            for stem in distinct_stems([f"{model.name}.x" for model in models])
            for turn in (0, 90, 180, 270)
        )
        for name, template in zip(names, bank, strict=True):
            write_image(folder / "templates" / name, template)
        write_record(folder / "imaging.json", imaging)
    return len(bank)


def write_scenes(
    out: AnyPath,
    bodies: Sequence[str],
    backgrounds: AnyPath | None = None,
    scenes: int = 100,
    layout: Layout | None = None,
    up: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Rendered objects on `backgrounds`, which should hold no real ones, as a YOLO data set."""
    models = [find_body(name, up=up) for name in bodies]
    grounds = expand_inputs([backgrounds], IMAGE_SUFFIXES) if backgrounds is not None else []
    with staged_folder(Path(out), overwrite) as folder:
        writer = YoloWriter(folder, list(dict.fromkeys(model.name for model in models)))
        for index in progress(range(scenes), "scenes"):
            rng = np.random.default_rng([seed, index])
            ground = (
                _ground(rng, grounds[index % len(grounds)]) if grounds else generated_ground(rng, (GENERATED_SIDE,) * 2)
            )
            writer.add(UNSPLIT, str(index), *composite(rng, ground, models, layout or Layout()))
        writer.finish()


def _ground(rng: np.random.Generator, path: Path, most: int = 640) -> Array:
    picture = to_rgb(read_image(path).pixels)
    top, left = (rng.integers(max(side - most, 0) + 1) for side in picture.shape[:2])
    return picture[top : top + most, left : left + most]


def _clouded(rng: np.random.Generator, pixels: Array, transmission: float) -> Array:
    low, high = display_range(pixels)
    veiled = low + add_clouds(rng, (pixels - np.float64(low)).astype(np.float32), transmission, high - low).astype(
        float
    )
    return np.asarray(veiled if pixels.dtype.kind == "f" else veiled.round(), pixels.dtype)


def write_clouds(
    dataset: AnyPath, out: AnyPath, transmission: float = 0.4, seed: int = 0, overwrite: bool = False
) -> list[str]:
    """A copy of a data set under cloud, with its labels. Returns a line for each image that failed."""
    if not 0 <= transmission <= 1:
        raise PinprickError(f"the transmission lies between 0 and 1, not at {transmission}")
    root = Path(dataset)

    def veil(image: Path, pixels: Array) -> Array:
        # Seeded by the name, so that an image's cloud does not depend on which others there are.
        return _clouded(np.random.default_rng([seed, *image.name.encode()]), pixels, transmission)

    job = recognise_job(root)
    if job == "tracks":
        raise PinprickError(f"{root}: cloud is laid over images, and this holds sequences")
    if job == "objects":
        return _derive(
            root,
            Path(out),
            overwrite,
            lambda image, pixels, labels: (veil(image, pixels), labels.boxes, labels.names, labels.difficult),
        )
    failures: list[str] = []
    finder = MaskFinder()
    with staged_folder(Path(out), overwrite, [root]) as folder:
        for split, stem, image in _named(find_splits(root)):
            with noting(failures):
                raster, place = read_image(image), "" if split == UNSPLIT else split
                write_image(folder / "masks" / place / f"{stem}.png", finder.truth(image, raster.shape))
                write_image(
                    folder / "images" / place / f"{stem}{lossless_suffix(raster.pixels)}", veil(image, raster.pixels)
                )
    return failures


def rescale(
    dataset: AnyPath, out: AnyPath, size: float = 20, smallest: float = 6, paint: bool = False, overwrite: bool = False
) -> list[str]:
    """Makes a data set of small objects: each scene shrinks until its median object is `size` pixels long.

    Objects that end up under `smallest` lose their label, and with `paint` are also painted over.
    """

    def shrink(_image: Path, pixels: Array, labels: Labels) -> Derived:
        factor = min(1, size / np.median(longer_sides(labels.boxes))) if labels.names else 1
        sides = np.maximum(np.round(np.array(pixels.shape[1::-1]) * factor), 1).astype(int)
        boxes = labels.boxes * np.tile(sides / pixels.shape[1::-1], 2)
        kept = longer_sides(boxes) >= smallest
        lost = np.zeros(sides[::-1], np.uint8)
        for left, top, right, bottom in boxes[~kept] if paint else ():
            lost[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))] = 1
        bands = (
            cv2.resize(band.astype(np.float32), sides.tolist(), interpolation=cv2.INTER_AREA)
            for band in np.moveaxis(pixels, 2, 0)
        )
        small = np.dstack([cv2.inpaint(band, lost, 3, cv2.INPAINT_NS) if lost.any() else band for band in bands])
        small = (small if pixels.dtype.kind == "f" else small.round()).astype(pixels.dtype)
        return small, boxes[kept], list(compress(labels.names, kept)), list(compress(labels.difficult, kept))

    return _derive(Path(dataset), Path(out), overwrite, shrink)


Derived = tuple[Array, Array, list[str], list[bool]]
"""Pixels, boxes, classes, and which are difficult."""


def _named(splits: dict[str, list[Path]]) -> Iterable[tuple[str, str, Path]]:
    parts = {
        split: images for split, images in splits.items() if images and not (split == "trainval" and "train" in splits)
    }
    items = [
        (split, stem, image)
        for split, images in parts.items()
        for stem, image in zip(distinct_stems(distinct_names(images)), images, strict=True)
    ]
    return progress(items, "images")


def _derive(root: Path, out: Path, overwrite: bool, change: Callable[[Path, Array, Labels], Derived]) -> list[str]:
    boxes = open_boxes(root)
    failures: list[str] = []
    with staged_folder(out, overwrite, [root]) as folder:
        writer = (CocoWriter if boxes.format in ("COCO", "DOTA", "VOC") else YoloWriter)(folder, boxes.classes)
        for split, stem, image in _named(boxes.splits):
            with noting(failures):
                labels = boxes.read(image)
                writer.add(split, stem, *change(image, read_image(image).pixels, labels))
        writer.finish()
    boxes.warn_of_clipping()
    return failures
