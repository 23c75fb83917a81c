"""The page's server, and the page itself in headless Chromium."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from io import BytesIO

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import pinprick
from pinprick.api.demo import AERIAL
from pinprick.datasets.boxes import open_boxes
from pinprick.datasets.sequences import read_truth
from pinprick.io.images import read_image
from pinprick.spots.blobs import label_blobs
from pinprick.viewer.server import create_app

HOSTILE = "=<img src=x onerror=alert(1)>.png"


@pytest.fixture
def spots(datasets, tmp_path):
    frames = shutil.copytree(datasets["spots"] / "images", tmp_path / "frames")
    (frames / "7.png").rename(frames / HOSTILE)
    pinprick.detect_files(frames, tmp_path / "out", masks=True)
    return tmp_path / "out"


def client(folder):
    return TestClient(create_app(folder), base_url="http://127.0.0.1:8000")


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "evil.example"},
        {"host": "127.0.0.1.evil.example"},
        {"origin": "http://evil.example"},
        {"origin": "http://127.0.0.1:9"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_other_origins_and_hosts_are_refused(spots, headers):
    with client(spots) as own:
        assert own.get("/api/result").status_code == 200
        assert own.get("/api/result", headers=headers).status_code == 403
        assert own.post("/api/corrections", json={"reviewed": 0}, headers=headers).status_code == 403
    assert not (spots / "corrections.jsonl").exists()


@pytest.mark.parametrize(
    "address",
    ["/%2e%2e/server.py", "/..%2fserver.py", "/run.json", "/api/sources/8", "/api/sources/-1", "/api/chips/999"],
)
def test_nothing_else_is_served(spots, address):
    with client(spots) as own:
        assert own.get(address).status_code in (404, 422)


@pytest.mark.parametrize("level", [0, 1, 3])
def test_tiles_are_the_scenes_own_pixels_stretched(level, geotiff, tmp_path):
    pixels = np.random.default_rng(0).integers(1000, 1255, (520, 4200, 1), np.uint16)
    pinprick.detect_files(geotiff(tmp_path / "a.tif", pixels, 1.2), tmp_path / "out", "planes")
    with client(tmp_path / "out") as own:
        tile = np.asarray(Image.open(BytesIO(own.get(f"/api/tiles/0/0/{level}/1/0?low=1000&high=1255").content)))
    shrink = 2**level
    expected = (
        pixels[: 64 * shrink, 256 * shrink : 512 * shrink, 0].reshape(64, shrink, 256, shrink).mean(axis=(1, 3)) - 1000
    )
    assert np.abs(tile[:64, :, 0] - expected).max() <= 1


def test_corrections_outlive_the_server_and_a_torn_write(spots):
    with client(spots) as own:
        own.post("/api/corrections", json={"targets": [0], "verdict": "rejected"})
        assert own.post("/api/corrections", json={"targets": [999], "verdict": "rejected"}).status_code == 400
    with (spots / "corrections.jsonl").open("a") as file:
        file.write('{"targets": [2], "verd')
    with client(spots) as own:
        own.post("/api/corrections", json={"targets": [1], "verdict": "accepted"})
    with client(spots) as own:
        assert own.get("/api/result").json()["targets"]["verdict"][:3] == ["rejected", "accepted", ""]


def test_boxes_and_tracks_export_too(datasets, cli, tmp_path):
    pinprick.detect_files(AERIAL / "images", tmp_path / "boxes", "planes")
    tracks = pinprick.track_file(datasets["tracks"] / "0", tmp_path / "tracks")
    for name, label in (("boxes", "glider"), ("tracks", "9")):
        with client(tmp_path / name) as own:
            own.post("/api/corrections", json={"targets": [0], "verdict": "rejected"})
            own.post("/api/corrections", json={"add": {"source": 0, "box": [4, 6, 14, 12], "label": label}})
        assert cli("view", tmp_path / name, "--export", tmp_path / f"{name}-set").code == 0
    labels = open_boxes(tmp_path / "boxes-set").read(tmp_path / "boxes-set/images/0.png")
    expected = pinprick.load("planes").detect(AERIAL / "images/0.png").boxes[1:]
    assert labels.boxes == pytest.approx(np.vstack([expected, [4, 6, 14, 12]]), abs=0.01)
    assert labels.names[-2:] == ["plane", "glider"]
    assert read_truth(tmp_path / "tracks-set/0").xy == pytest.approx(np.vstack([tracks.xy[1:], [9, 9]]), abs=0.01)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def page_of(browser, folder):
    with subprocess.Popen(
        [sys.executable, "-m", "pinprick", "view", folder], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            page, troubles = browser.new_page(viewport={"width": 1400, "height": 800}), []
            page.on("pageerror", lambda error: troubles.append(error))
            page.on("dialog", lambda dialog: troubles.append(dialog.message))
            page.goto(server.stdout.readline().split()[0])
            expect(page.locator(".leaflet-tile-loaded").first).to_be_visible(timeout=30_000)
            yield page
            assert troubles == []
        finally:
            server.kill()


def on_screen(page, x, y):
    tile = page.locator(".leaflet-tile-loaded").first.bounding_box()
    return tile["x"] + x * tile["width"] / 256, tile["y"] + y * tile["height"] / 256


def test_detect_correct_train_evaluate(browser, spots, datasets, cli, tmp_path):
    found = pinprick.load().detect(datasets["spots"] / "images/0.png")
    with page_of(browser, spots) as page:
        expect(page.locator("#counts")).to_contain_text(f"here: {len(found)}")
        expect(page.locator("#source option").last).to_have_text(HOSTILE)
        page.mouse.click(*on_screen(page, *found.xy[0]))
        page.keyboard.press("r")
        expect(page.locator("#counts")).to_contain_text(f"here: {len(found) - 1}")
        page.mouse.dblclick(*on_screen(page, 100, 8))
        page.keyboard.press("Enter")
        expect(page.locator("#source")).to_have_value("1")
        page.keyboard.press("Enter")
        expect(page.locator("#counts")).to_contain_text("1 accepted, 1 rejected; 2 of 8 reviewed")
        page.reload()
        expect(page.locator("#counts")).to_contain_text("1 accepted, 1 rejected; 2 of 8 reviewed")
        page.click("#export")
        expect(page.locator("#status")).to_contain_text("Exported 2")
        page.locator("#threshold").fill("1")
        expect(page.locator("#level")).to_have_text("1.00")
        assert page.locator("#gallery button").count() < 8 * 3 - 4

    centres = label_blobs(read_image(spots / "dataset/masks/0.png").grey() > 0)[2]
    assert len(centres) == len(found)
    assert np.linalg.norm(centres - found.xy[0], axis=1).min() > 3
    assert np.linalg.norm(centres - (100, 8), axis=1).min() < 5
    assert cli("train", spots / "dataset", "--steps", 3, "--out", tmp_path / "mine").code == 0
    assert cli("evaluate", datasets["spots"], "--model", tmp_path / "mine", "--out", tmp_path / "scores").code == 0
    with page_of(browser, tmp_path / "scores") as page:
        expect(page.locator("#counts")).to_contain_text("hits")


def test_the_scrubber_follows_a_track(browser, datasets, tmp_path):
    tracks = pinprick.track_file(datasets["tracks"] / "0", tmp_path)
    with page_of(browser, tmp_path) as page:
        page.locator("#frame").fill("9")
        expect(page.locator(".leaflet-tile-loaded[src*='tiles/0/9/']")).to_be_visible()
        page.mouse.click(*on_screen(page, *tracks.xy[tracks.frame == 9][0]))
        page.keyboard.press("Shift+A")
        expect(page.locator("#counts")).to_contain_text(f"{len(tracks.frame)} accepted")


def test_names_stay_text_in_reports(tmp_path, datasets):
    root = shutil.copytree(datasets["spots"], tmp_path / "<b>set")
    (root / "images" / HOSTILE).write_text("broken")
    pinprick.evaluate(root, out=tmp_path / "scores")
    report = (tmp_path / "scores/report.html").read_text()
    assert "&lt;img src=x" in report
    assert "<img src=x" not in report
    assert "<b>" not in report
