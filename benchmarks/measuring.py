"""What the benchmarks share."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio

from pinprick.api.demo import AERIAL
from pinprick.io.images import read_image
from pinprick.studies.timing import processor

PINPRICK = [sys.executable, "-m", "pinprick"]
# A child starts with its parent's peak memory on its account, so a small process starts the command.
LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(status, time.perf_counter() - started, usage.ru_maxrss)
"""


def run_chosen(description, functions, **more_options):
    """Calls the functions that the command line names, or all, each with the options and a scratch folder."""
    benchmarks = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", default=list(benchmarks), help=", ".join(benchmarks))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    for name, meaning in more_options.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=meaning)
    options = parser.parse_args()
    print(processor())
    for name in options.names:
        print(f"\n{name}")
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[name](options, Path(scratch))


def run(command):
    """A whole command's seconds and peak megabytes."""
    finished = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)], capture_output=True, text=True, check=True
    )
    status, seconds, peak = map(float, finished.stdout.split())
    if status:
        raise SystemExit(f"{command} failed:\n{finished.stderr}")
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def side_by_side(actions, rounds):
    """Median seconds of each action. They take turns, so that the machine's moods fall on all alike."""
    times = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            action()
            started = time.perf_counter()
            action()
            times[name].append(time.perf_counter() - started)
    return {name: float(np.median(values)) for name, values in times.items()}


def write_scene(path, side, metres, **profile):
    """A square GeoTIFF that repeats a picture of rendered planes."""
    picture = read_image(AERIAL / "images" / "0.png").pixels
    strip = np.tile(picture, (1, -(-side // picture.shape[1]), 1))[:, :side].transpose(2, 0, 1)
    transform = rasterio.transform.from_origin(500000, 5400000, metres, metres)
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, crs="EPSG:32632", transform=transform, dtype="uint8", **profile
    ) as file:
        for top in range(0, side, strip.shape[1]):
            rows = strip[:, : side - top]
            file.write(rows, window=((top, top + rows.shape[1]), (0, side)))
    os.sync()
    return path
