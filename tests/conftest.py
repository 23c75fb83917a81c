import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from pinprick.api import simulation
from pinprick.cli import main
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
