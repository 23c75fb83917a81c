"""`detect` over many files: outputs, faults, resuming, workers and clusters."""

import csv
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

import pinprick
from pinprick.api import executors, work
from pinprick.api.simulation import write_frames
from pinprick.io.images import read_image
from pinprick.io.results import read_detections


@pytest.fixture
def frames(datasets, tmp_path):
    return shutil.copytree(datasets["spots"] / "images", tmp_path / "frames")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_command_writes_what_the_library_finds(cli, frames, tmp_path):
    run = cli("detect", frames, "--masks", "--overlays", "--out", tmp_path / "out")
    assert (run.code, run.err) == (0, "")
    assert (
        (tmp_path / "out/detections.csv").read_text().startswith("image,x,y,xmin,ymin,xmax,ymax,score,label,area,scr\n")
    )
    table, found = read_detections(tmp_path / "out/detections.csv"), pinprick.load().detect(frames / "3.png")
    assert table["x"][table["image"] == "3.png"] == pytest.approx(found.to_pandas()["x"], abs=1e-3)
    assert np.array_equal(read_image(tmp_path / "out/masks/3.png").grey(), 255 * found.mask)
    assert (tmp_path / "out/overlays/3.png").read_bytes() == found._repr_png_()


def test_bad_files_are_named_and_the_others_processed(cli, frames, tmp_path):
    (frames / "4.png").write_bytes((frames / "4.png").read_bytes()[:200])
    for stray in ("._0.png", ".DS_Store", "notes.txt"):
        (frames / stray).write_text("stray")
    run = cli("detect", frames, tmp_path / "absent.png", "--masks", "--out", tmp_path / "out")
    assert run.code == 2
    assert [("absent.png: no such file" in line, "4.png: damaged" in line) for line in run.err.splitlines()] == [
        (True, False),
        (False, True),
    ]
    assert len(list((tmp_path / "out/masks").iterdir())) == 7


def test_inputs_with_one_stem_keep_their_own_outputs(cli, frames, tmp_path):
    (frames / "more").mkdir()
    shutil.copy(frames / "1.png", frames / "more/0.png")
    shutil.copy(frames / "2.png", frames / "0.tif")
    assert cli("detect", frames / "0.*", frames / "more", "--masks", "--out", tmp_path / "out").code == 0
    assert len(set(contents(tmp_path / "out/masks").values())) == 3
    assert set(read_detections(tmp_path / "out/detections.csv")["image"]) == {"0.png", "0.tif", "more/0.png"}


@pytest.mark.parametrize("name", ["=1+1.png", "+a.png", "-a.png", "@a.png", "'a.png"])
def test_a_name_is_never_a_formula_and_reads_back(name, frames, tmp_path):
    pinprick.detect_files(shutil.copy(frames / "0.png", tmp_path / name), tmp_path / "out")
    assert list(csv.reader((tmp_path / "out/detections.csv").read_text().splitlines()))[1][0] == f"'{name}"
    assert set(read_detections(tmp_path / "out/detections.csv")["image"]) == {name}


def test_a_result_is_replaced_only_when_asked_and_then_whole(cli, frames, tmp_path):
    out = tmp_path / "out"
    cli("detect", frames, "--masks", "--out", out)
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    run = cli("detect", frames, "--out", out)
    assert (run.code, "--overwrite" in run.err, contents(out)) == (2, True, before)
    assert cli("detect", frames / "0.png", "--out", out, "--overwrite").code == 0
    assert sorted(path.name for path in out.iterdir()) == ["detections.csv", "notes.txt", "run.json"]


def test_a_data_sets_own_masks_are_never_replaced(cli, datasets, tmp_path):
    root = shutil.copytree(datasets["spots"], tmp_path / "set")
    before = contents(root / "masks")
    assert cli("detect", root / "images", "--masks", "--out", root, "--overwrite").code == 2
    assert contents(root / "masks") == before


def test_a_refused_result_leaves_the_earlier_ones_corrections_in_place(cli, frames, tmp_path):
    out = tmp_path / "out"
    cli("detect", frames, "--out", out)
    (out / "corrections.jsonl").write_text('{"reviewed": 0}\n')
    (out / "masks").mkdir()
    assert "would be lost" in cli("detect", frames, "--masks", "--out", out, "--overwrite").err
    assert (out / "corrections.jsonl").exists()


def test_an_interrupted_run_redoes_only_what_is_missing_or_changed(frames, tmp_path, monkeypatch):
    detect_file, done = work.detect_file, []

    def watched(orders, path, stem):
        if path.name == "5.png" and not done.count("stopped"):
            raise KeyboardInterrupt
        done.append(path.name)
        return detect_file(orders, path, stem)

    monkeypatch.setattr(work, "detect_file", watched)
    with pytest.raises(KeyboardInterrupt):
        pinprick.detect_files(frames, tmp_path / "resumed", masks=True)
    assert [path.name for path in (tmp_path / "resumed").iterdir()] == [".unfinished"]
    with pytest.raises(pinprick.PinprickError, match="other settings"):
        pinprick.detect_files(frames, tmp_path / "resumed", threshold=0.1)
    shutil.copy(frames / "7.png", frames / "1.png")
    done[:] = ["stopped"]
    pinprick.detect_files(frames, tmp_path / "resumed", masks=True)
    assert sorted(done) == ["1.png", "5.png", "6.png", "7.png", "stopped"]
    pinprick.detect_files(frames, tmp_path / "whole", masks=True)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Enough frames to be caught in the middle of, and their serial result."""
    root = tmp_path_factory.mktemp("archive")
    write_frames(root / "set", count=400, shape=(128, 160))
    pinprick.detect_files(root / "set/images", root / "serial", masks=True)
    return root / "set/images", contents(root / "serial")


def start_and_catch(*arguments, out):
    """The command, once it has written some masks."""
    process = subprocess.Popen([sys.executable, "-m", "pinprick", "detect", *arguments, "--masks", "--out", out])
    while len(list(out.glob(".unfinished/masks/*.png"))) < 60:
        assert process.poll() is None
        time.sleep(0.005)
    return process


def test_workers_give_the_serial_result_even_across_a_kill(archive, tmp_path):
    with start_and_catch(archive[0], "--workers", "2", out=tmp_path) as process:
        process.kill()
    assert not (tmp_path / "detections.csv").exists()
    time.sleep(0.3)  # for the orphaned workers to end
    pinprick.detect_files(archive[0], tmp_path, masks=True, workers=2)
    assert contents(tmp_path) == archive[1]


@pytest.fixture
def cluster(tmp_path):
    from distributed import Client

    address_file = tmp_path / "scheduler.json"
    shared = [
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        address_file,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    with ExitStack() as stack:
        processes = []
        for arguments in (["scheduler", "--port", "0"], worker, worker):
            processes.append(
                stack.enter_context(
                    subprocess.Popen([sys.executable, "-m", "dask", *arguments, *shared], stderr=subprocess.DEVNULL)
                )
            )
            stack.callback(processes[-1].kill)
        with Client(scheduler_file=address_file, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address, processes[1:]


def test_a_cluster_gives_the_serial_result_though_a_worker_is_killed(archive, cluster, aerial, geotiff, tmp_path):
    address, workers = cluster
    scene = geotiff(tmp_path / "scene.tif", np.tile(aerial, (12, 12, 1)), pinprick.load("planes").card.resolution)
    for name, where in (("here", {}), ("there", {"scheduler": address})):
        pinprick.detect_files(scene, tmp_path / name, "planes", **where)
    assert (tmp_path / "there/detections.csv").read_text() == (tmp_path / "here/detections.csv").read_text()
    assert read_detections(tmp_path / "there/detections.csv")["x"] == pytest.approx(
        pinprick.load("planes").detect(scene).xy[:, 0], abs=1e-3
    )

    with start_and_catch(archive[0], "--scheduler", address, out=tmp_path / "out") as process:
        workers[0].send_signal(signal.SIGKILL)
        assert process.wait(120) == 0
    assert contents(tmp_path / "out") == archive[1]


def test_a_name_that_is_not_utf8_is_named_and_the_others_processed(frames, tmp_path):
    (frames / "0.png").rename(frames / "caf\udce9.png")
    detected = pinprick.detect_files(frames, tmp_path / "out")
    assert (detected.images, "not UTF-8" in detected.failures[0]) == (7, True)


def test_workers_are_started_unasked_only_for_many_small_files(tmp_path, monkeypatch):
    monkeypatch.setattr(executors.cv2, "getNumberOfCPUs", lambda: 4)
    small, large = tmp_path / "small.png", tmp_path / "large.png"
    small.write_bytes(b"0")
    large.write_bytes(bytes(executors.SMALL_FILE_BYTES))
    assert [executors.worthwhile_workers([small] * count) for count in (1, 399, 400, 5000)] == [1, 1, 2, 4]
    assert executors.worthwhile_workers([small] * 5000 + [large]) == 1
