"""How fast the viewer answers with 100,000 detections on 250 megapixels: python benchmarks/page.py"""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import PINPRICK, write_scene
from playwright.sync_api import sync_playwright

import pinprick
from pinprick.io.results import DETECTIONS_FILE

SIDE, COUNT = 15812, 100_000
DRAWN = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
TILES_LOADED = (
    "document.querySelector('.leaflet-tile') && !document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded)')"
)


def crowded_result(folder):
    scene = write_scene(folder / "scene.tif", SIDE, 1.2, compress="lzw", tiled=True)
    pinprick.detect_files(scene, folder / "out", "planes")
    table, rng = folder / "out" / DETECTIONS_FILE, np.random.default_rng(0)
    rows = (
        f"scene.tif,{x},{y},{x - 9},{y - 9},{x + 9},{y + 9},{rng.uniform(0.5, 1):.4f},plane"
        for x, y in rng.integers(10, SIDE - 10, (COUNT, 2))
    )
    table.write_text("\n".join([table.read_text().splitlines()[0], *rows]))
    return folder / "out"


def measure(page, address):
    def timed(title, action, tiles=False):
        started = time.perf_counter()
        action()
        if tiles:
            page.wait_for_function(TILES_LOADED)
        page.evaluate(DRAWN)
        print(f"{title}: {time.perf_counter() - started:.2f} s", flush=True)

    timed("open, until the counts show", lambda: (page.goto(address), page.wait_for_selector("#counts:not(:empty)")))
    timed("then until the whole scene shows", lambda: None, tiles=True)
    timed("move the threshold", lambda: page.locator("#threshold").fill("0.6"))
    timed("go to the best target, with its pixels", lambda: page.keyboard.press("j"), tiles=True)
    timed("reject it", lambda: (page.keyboard.press("r"), page.wait_for_selector("#counts:has-text('1 rejected')")))
    timed("fit the scene again", lambda: page.keyboard.press("f"), tiles=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        command = [*PINPRICK, "view", crowded_result(Path(scratch))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                measure(browser.new_page(), server.stdout.readline().split()[0])
            finally:
                server.kill()
