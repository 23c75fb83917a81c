"""How long a model takes, array in to result out."""

import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from pinprick.datasets.boxes import open_boxes
from pinprick.datasets.splits import choose_split, find_splits
from pinprick.io.images import read_image
from pinprick.runtime.engines import import_openvino
from pinprick.runtime.model import Model
from pinprick.simulate.sequence import Scenario, Simulation

TIMED_IMAGES = 12


def processor() -> str:
    name = import_openvino().Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    return f"{name}, {cv2.getNumberOfCPUs()} cores"


def median_seconds(action: Callable[[], object], repeats: int) -> float:
    """After one call that is not timed."""
    action()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def scored_images(job: str, dataset: Path) -> list[Path]:
    return choose_split(dataset, open_boxes(dataset).splits if job == "objects" else find_splits(dataset), None)[1]


def milliseconds(model: Model, dataset: Path) -> float:
    """The mean over the first test images at their own size; for a tracker, a frame of the default scenario."""
    if model.card.job == "tracks":
        frames = list(Simulation(Scenario(), np.random.default_rng(0)))
        return 1000 * median_seconds(lambda: model.track(frames), 1) / len(frames)
    images = [read_image(path) for path in scored_images(model.card.job, dataset)[:TIMED_IMAGES]]
    return (
        1000
        * median_seconds(lambda: [model.detect(image) for image in images], 3 if model.card.learned else 1)
        / len(images)
    )
