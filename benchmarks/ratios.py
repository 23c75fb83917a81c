"""The speed targets, each side by side with what it is measured against: python benchmarks/ratios.py [NAME...]"""

import shlex
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from measuring import PINPRICK, run, run_chosen, side_by_side, write_scene

import pinprick
from pinprick.api.simulation import write_frames
from pinprick.core.matching import match_points
from pinprick.io.images import read_image
from pinprick.io.scenes import open_scene
from pinprick.objects.model import SceneSearch
from pinprick.runtime.engines import import_openvino
from pinprick.simulate.sequence import Scenario, Simulation


def spots(options, scratch):
    files = sorted((options.data / "backgrounds/test").iterdir())
    frames = [read_image(path).pixels for path in files]
    for precision in ("auto", "f32"):
        models = {name: pinprick.load(name, precision=precision) for name in ("infrared", "hode-net")}
        seconds = side_by_side(
            {name: lambda model=model: [model.detect(frame) for frame in frames] for name, model in models.items()}, 3
        )
        ours, theirs = (1000 * value / len(frames) for value in seconds.values())
        print(f"{precision}: infrared {ours:.1f} ms, hode-net {theirs:.1f} ms at 640x512: {theirs / ours:.1f}x")
    starts = [run([*PINPRICK, "detect", files[0], "--out", scratch / "out", "--overwrite"])[0] for _ in range(6)]
    print(f"the command on one frame, from start to exit: {np.median(starts[1:]):.2f} s")


def objects(options, scratch):
    scene = options.data / "scenes/P0000.jpg"
    tile = read_image(scene).pixels[2000:2640, 2000:2640].copy()
    for precision, hint in (("auto", "bf16"), ("f32", "f32")):
        model = pinprick.load("vehicles", precision=precision)
        actions = {"ours": lambda model=model: model.detect(tile)}
        if options.peer_onnx:
            settings = {"INFERENCE_PRECISION_HINT": hint, "PERFORMANCE_HINT": "LATENCY"}
            request = import_openvino().Core().compile_model(options.peer_onnx, "CPU", settings).create_infer_request()
            request.get_input_tensor().data[:] = tile.transpose(2, 0, 1) / 255
            actions["peer"] = lambda request=request: request.infer(share_outputs=True)
        seconds = side_by_side(actions, 100)
        print(f"{precision}: the whole call at 640x640 {1000 * seconds['ours']:.2f} ms")
        if peer := seconds.get("peer"):
            print(f"  the peer's bare network {1000 * peer:.2f} ms: {peer / seconds['ours']:.2f}x")
    ours = np.median(
        [
            run([*PINPRICK, "detect", scene, "--model", "vehicles", "--out", scratch / "out", "--overwrite"])[0]
            for _ in range(3)
        ]
    )
    print(f"the command on {scene.name}: {ours:.2f} s")
    if options.peer_command:
        theirs = min(run([*shlex.split(options.peer_command), scene])[0] for _ in range(2))
        print(f"the peer's command: {theirs:.1f} s: {theirs / ours:.1f}x")
    with open_scene(scene) as opened:
        search = SceneSearch(pinprick.load("vehicles"), opened, model.threshold())
        first, second = (
            search.gather([search.search(part) for part in search.tiles(shift=shift)]) for shift in (0, 400)
        )
    print(
        f"shifting the grid: {len(first)} and {len(second)} detections, "
        f"{len(match_points(first.xy, second.xy, 0.5)[0])} the same"
    )


def scenes(_, scratch):
    for side, layout in ((5000, {"tiled": True}), (15812, {"tiled": True}), (15812, {"tiled": False})):
        path = write_scene(scratch / "scene.tif", side, 1.2, compress="lzw", **layout)
        seconds, peak = run([*PINPRICK, "detect", path, "--model", "planes", "--out", scratch / "out", "--overwrite"])
        found = len((scratch / "out/detections.csv").read_text().splitlines()) - 1
        print(f"{side**2 / 1e6:.0f} megapixels, {layout}, LZW: {seconds:.1f} s, {peak:.0f} MB, {found} detections")


def tracks(options, _):
    background = read_image(sorted((options.data / "backgrounds/test").iterdir())[0]).grey()
    frames = list(Simulation(Scenario(width=640, height=512, frames=150, snr=4), np.random.default_rng(0), background))
    for name, precision, count in (("motion", "auto", 150), ("motion", "f32", 150), ("ao-convlstm", "auto", 15)):
        model = pinprick.load(name, precision=precision)
        model.track([frame[:96, :96] for frame in frames[:15]])
        started = time.perf_counter()
        model.track(frames[:count])
        print(f"{name}, {precision}: {count / (time.perf_counter() - started):.1f} frames a second at 640x512")


def templates(*_):
    rng = np.random.default_rng(0)
    maps, bank = rng.standard_normal((256, 512, 512), np.float32), rng.random((24, 30, 30), np.float32)
    pinprick.match_templates(maps[:2], bank)
    started = time.perf_counter()
    scores = pinprick.match_templates(maps, bank).scores
    ours, started = time.perf_counter() - started, time.perf_counter()
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        reference = list(
            pool.map(
                lambda one: [cv2.matchTemplate(one, template, cv2.TM_CCOEFF_NORMED).max() for template in bank], maps
            )
        )
    theirs = time.perf_counter() - started
    print(
        f"{ours:.2f} s, OpenCV on every core {theirs:.1f} s: {theirs / ours:.1f}x; "
        f"scores within {np.abs(scores - reference).max():.0e}"
    )


def archive(_, scratch):
    write_frames(scratch / "set", count=100, shape=(512, 640))
    originals = sorted((scratch / "set/images").iterdir())
    arrays, model = [read_image(path).pixels for path in originals], pinprick.load()
    seconds = side_by_side(
        {
            "library": lambda: [model.detect(one) for one in arrays],
            "decoder": lambda: [read_image(path) for path in originals],
        },
        2,
    )
    print(
        ", ".join(f"{name} {100 / value:.0f}" for name, value in seconds.items()),
        "frames a second, at 640x512 in 16-bit PNG",
    )
    for count in (1000, 10_000):
        folder = scratch / "archive"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for index in range(count):
            (folder / f"{index}.png").hardlink_to(originals[index % 100])
        taken, peak = run([*PINPRICK, "detect", folder, "--out", scratch / "out", "--overwrite"])
        print(f"the command on {count}: {count / taken:.0f} frames a second, {peak:.0f} MB")


if __name__ == "__main__":
    run_chosen(
        __doc__,
        (spots, objects, scenes, tracks, templates, archive),
        peer_onnx="another detector's graph for 640x640",
        peer_command="another tool's command, to which a scene's path is added",
    )
