import os
from pathlib import Path
from typing import NamedTuple

import pytest
import rasterio
from hypothesis import settings

from pinprick.api import simulation
from pinprick.api.demo import AERIAL
from pinprick.cli import main
from pinprick.core.matching import match_points
from pinprick.io.images import read_image
from pinprick.simulate.scenes import Layout
from pinprick.simulate.sequence import Scenario

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ.setdefault("PINPRICK_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def data():
    """The folder of real data, which is not part of the project."""
    folder = Path(os.environ.get("PINPRICK_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set PINPRICK_DATA")
    return folder


class Finished(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs the command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    """A tiny simulated data set for each job."""
    root = tmp_path_factory.mktemp("datasets")
    simulation.write_frames(root / "spots", count=8, shape=(96, 128))
    simulation.write_scenes(root / "objects", ["car", "plane"], scenes=4, layout=Layout(count=6, largest=30))
    scenario = Scenario(width=48, height=48, frames=15, snr=8, targets=1)
    for index in range(2):
        simulation.write_sequence(root / "tracks" / str(index), scenario, seed=index)
    return {job: root / job for job in ("spots", "objects", "tracks")}


@pytest.fixture(scope="session")
def aerial():
    """Rendered planes on generated ground."""
    return read_image(AERIAL / "images" / "0.png").pixels


@pytest.fixture(scope="session")
def same_places():
    """Asserts that two sets of points pair up within a distance, but for `spare` of them."""

    def check(found, expected, within, spare=0):
        paired = len(match_points(found, expected, within)[0])
        assert len(expected) > spare
        assert max(len(found), len(expected)) - paired <= spare, f"{paired} pairs of {len(found)} and {len(expected)}"

    return check


@pytest.fixture(scope="session")
def geotiff():
    """Writes height x width x bands, by default in UTM zone 32N from (500000, 5400000)."""

    def write(path, pixels, metres, **profile):
        path.parent.mkdir(parents=True, exist_ok=True)
        height, width, count = pixels.shape
        place = {"crs": "EPSG:32632", "transform": rasterio.transform.from_origin(500000, 5400000, metres, metres)}
        with rasterio.open(path, "w", "GTiff", width, height, count, dtype=pixels.dtype, **(place | profile)) as file:
            file.write(pixels.transpose(2, 0, 1))
        return path

    return write
