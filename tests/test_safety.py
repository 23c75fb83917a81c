"""No connections, no stray files, nothing lost to a full disk, and strangers' files kept in their place."""

import json
import os
import resource
import select
import shutil
import socket
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest
import tifffile

import pinprick
from pinprick import PinprickError
from pinprick.core.errors import EXTRA_OF_MODULE
from pinprick.io.model_folder import ZOO
from pinprick.io.scenes import open_scene
from pinprick.io.sequences import read_frames


def run_python(code, *arguments, before=(), **options):
    command = [*before, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


EVERY_COMMAND = """
    import shlex, sys
    from pinprick.cli import main
    for line in sys.argv[1:]:
        try:
            main(shlex.split(line))
        except SystemExit as stop:
            assert not stop.code, line
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, which also sees what compiled libraries do")
def test_no_command_connects_or_writes_outside_its_output_and_cache(datasets, aerial, geotiff, tmp_path):
    out, cache, home, trace = (tmp_path / name for name in ("out", "cache", "home", "trace"))
    home.mkdir()
    scene = geotiff(tmp_path / "scene.tif", aerial, 1.2)
    commands = [
        f"demo --out {out}/demo",
        f"detect {scene} --model planes --overlays --out {out}/scene",
        f"track {datasets['tracks']}/0 --video --out {out}/track",
        f"train {datasets['spots']} --steps 2 --out {out}/model",
        f"evaluate {datasets['spots']} --model {out}/model --out {out}/scores",
        f"export {out}/model --out {out}/export",
        f"features {scene} --out {out}/features",
        f"check {datasets['objects']}",
        f"simulate templates car --out {out}/templates",
        f"simulate clouds {datasets['objects']} --out {out}/clouds",
        f"rescale {datasets['objects']} --out {out}/small",
        "models",
    ]
    # CI=true would switch OpenVINO's reporting off by itself.
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "PINPRICK_CACHE": str(cache),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    strace = ["strace", "-f", "--seccomp-bpf", "-z", "-o", trace, "-e", "trace=socket,openat,creat,mkdir,rename"]
    finished = run_python(EVERY_COMMAND, *commands, before=strace, env=environment, cwd=home)
    assert finished.returncode == 0, finished.stderr
    calls = trace.read_text().splitlines()
    writes = [call for call in calls if any(sign in call for sign in ("O_CREAT", "O_WRONLY", "mkdir(", "rename("))]
    assert len(writes) > 50
    assert [call for call in calls if "AF_INET" in call] == []
    assert [
        call for call in writes if not any(f'"{place}' in call for place in (out, cache, "/dev/", "/proc/self/"))
    ] == []


def test_detecting_tracking_and_scoring_need_no_pytorch_and_extras_are_named(datasets, tmp_path):
    without = f"import sys; sys.modules.update(dict.fromkeys({list(EXTRA_OF_MODULE)}))"
    commands = [
        f"demo --out {tmp_path}/demo",
        f"evaluate {datasets['objects']} --model planes",
        f"train {datasets['spots']} --out {tmp_path}/model",
    ]
    finished = run_python(without + textwrap.dedent(EVERY_COMMAND), *commands)
    assert 'pip install ".[train]"' in finished.stderr
    assert finished.stderr.splitlines()[-1].startswith("AssertionError: train")
    assert (tmp_path / "demo/report.html").read_text().count("data:image/png") >= 3


def limited(kind, most):
    return lambda: resource.setrlimit(kind, (most, most))


@pytest.mark.parametrize("command", ["detect {spots}/images --masks", "track {tracks}/0", "train {spots} --steps 1"])
def test_a_full_disk_leaves_the_earlier_result_whole(command, cli, datasets, tmp_path):
    arguments = [*command.format(**datasets).split(), "--out", tmp_path]
    assert cli(*arguments).code == 0
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    # A cap on file size fails writes just as a full disk does.
    code = "from pinprick.cli import main; main()"
    finished = run_python(code, *arguments, "--overwrite", preexec_fn=limited(resource.RLIMIT_FSIZE, 2000))
    assert (finished.returncode, "Traceback" in finished.stderr) == (2, False)
    assert {
        path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and ".unfinished" not in path.parts
    } == before


@pytest.mark.parametrize(
    ("command", "side"), [("detect", 60_000), ("detect --model planes", 1_000_000), ("track", 20_000)]
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(command, side, tmp_path):
    path = tmp_path / "huge.tif"
    tifffile.imwrite(path, np.zeros((16, 16), np.uint8), bigtiff=True, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[tag].overwrite(side)
    code = "from pinprick.cli import main; main()"
    finished = run_python(
        code,
        *command.split(),
        path,
        "--out",
        tmp_path / "out",
        preexec_fn=limited(resource.RLIMIT_DATA, 1 << 30),
        timeout=30,
    )
    assert (finished.returncode, "past the limit" in finished.stderr) == (2, True), finished.stderr


@pytest.fixture
def listener():
    """A server of our own on loopback, which nothing may call."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/x"
        assert select.select([server], [], [], 0)[0] == []


def test_files_that_point_at_a_url_make_no_connection(listener, aerial, geotiff, tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    source = f"<SimpleSource><SourceFilename>/vsicurl/{listener}.tif</SourceFilename></SimpleSource>"
    band = f'<VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand>'
    virtual = f'<VRTDataset rasterXSize="192" rasterYSize="192">{band}</VRTDataset>'
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{listener}.ts\n#EXT-X-ENDLIST\n"
    for name, text in (
        ("virtual.tif", virtual),
        ("list.mp4", playlist),
        ("list.m3u8", playlist),
        ("joined.mp4", f"ffconcat version 1.0\nfile {listener}\n"),
    ):
        (tmp_path / name).write_text(text)
        for read in (pinprick.load("planes").detect, lambda path: list(read_frames(path))):
            with pytest.raises(PinprickError, match=name):
                read(tmp_path / name)
    for address in (f"{listener}.tif", f"/vsicurl/{listener}.tif"):
        with pytest.raises(PinprickError):
            pinprick.load("planes").detect(address)
    scene = geotiff(tmp_path / "scene.tif", aerial, 0.3)
    for sidecar in ("ovr", "msk"):
        (tmp_path / f"scene.tif.{sidecar}").write_text(virtual)
    with open_scene(scene) as opened:
        assert opened.overview(96).pixels.mean() == pytest.approx(aerial.mean(), abs=1)


def test_a_strangers_model_cannot_reach_outside_its_folder(tmp_path):
    folder = shutil.copytree(ZOO / "infrared", tmp_path / "model")
    graph = onnx.load(folder / "model.onnx")
    (folder / "model.onnx").rename(tmp_path / "elsewhere.onnx")
    (folder / "model.onnx").symlink_to(tmp_path / "elsewhere.onnx")
    with pytest.raises(PinprickError, match="leads out of the model's folder"):
        pinprick.load(folder)
    (folder / "model.onnx").unlink()
    onnx.save(graph, folder / "model.onnx", save_as_external_data=True, location="secret")
    with pytest.raises(PinprickError, match="other files"):
        pinprick.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2, "new": 1}, "newer than 1; upgrade"),
        ({"job": "os"}, "job"),
        ({"learned": False, "architecture": "os.system"}, "one of top-hat"),
    ],
)
def test_a_card_from_the_future_or_a_stranger_is_refused(change, message, tmp_path):
    card = shutil.copytree(ZOO / "infrared", tmp_path / "model") / "card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(PinprickError, match=message):
        pinprick.load(card.parent)
