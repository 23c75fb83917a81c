"""Every command and its library call, on small input and on ten times the usual size, with peak memory."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from measuring import PINPRICK, run, write_scene

import pinprick
from pinprick.api import simulation
from pinprick.api.demo import run_demo
from pinprick.api.features import feature_figure
from pinprick.io.images import write_image
from pinprick.simulate.sequence import Scenario
from pinprick.studies.timing import processor
from pinprick.viewer.exporting import export_dataset
from pinprick.viewer.review import Review

SIZES = {
    "small": {"frames": 2, "length": 20, "scenes": 2, "side": 1000, "steps": 5},
    "large": {"frames": 1000, "length": 1000, "scenes": 100, "side": 10_000, "steps": 100},
}


def cases(root, out, size):
    """Name, the command's arguments, and the same through the library. The first three make the others' input."""
    frames, length, scenes, steps = (size[key] for key in ("frames", "length", "scenes", "steps"))
    spots, sequence, boxes, scene = root / "spots", root / "sequence", root / "boxes", root / "scene.tif"
    scenario = Scenario(frames=length, width=256, height=256, snr=5, speed=0.3)
    shape = f"--frames {length} --width 256 --height 256 --snr 5 --set speed=0.3"
    yield (
        f"simulate frames ({frames})",
        f"simulate frames --count {frames} --out {spots}",
        lambda: simulation.write_frames(out, frames),
    )
    yield (
        f"simulate sequence ({length})",
        f"simulate sequence {shape} --out {sequence}",
        lambda: simulation.write_sequence(out, scenario),
    )
    yield (
        f"simulate scenes ({scenes})",
        f"simulate scenes --count {scenes} --out {boxes}",
        lambda: simulation.write_scenes(out, ["plane"], scenes=scenes),
    )
    write_scene(scene, size["side"], 1.2)
    yield (
        f"simulate clouds ({scenes})",
        f"simulate clouds {boxes} --out {out}",
        lambda: simulation.write_clouds(boxes, out),
    )
    yield f"rescale ({scenes})", f"rescale {boxes} --out {out}", lambda: simulation.rescale(boxes, out)
    yield f"check ({frames})", f"check {spots}", lambda: pinprick.check(spots)
    yield (
        f"detect frames ({frames})",
        f"detect {spots}/images --masks --out {out}",
        lambda: pinprick.detect_files(spots / "images", out, masks=True),
    )
    yield (
        f"detect scene ({size['side']} px)",
        f"detect {scene} --model planes --out {out}",
        lambda: pinprick.detect_files(scene, out, "planes"),
    )
    yield f"track ({length})", f"track {sequence} --out {out}", lambda: pinprick.track_file(sequence, out)
    yield f"evaluate spots ({frames})", f"evaluate {spots}", lambda: pinprick.evaluate(spots)
    yield (
        f"evaluate objects ({scenes})",
        f"evaluate {boxes} --model planes",
        lambda: pinprick.evaluate(boxes, "planes"),
    )
    yield f"evaluate tracks ({length})", f"evaluate {sequence}", lambda: pinprick.evaluate(sequence)
    yield (
        f"train ({steps} steps on {frames})",
        f"train {spots} --steps {steps} --out {out}",
        lambda: pinprick.train(spots, steps=steps, out=out),
    )
    result = root / "result"
    pinprick.detect_files(spots / "images", result, masks=True)
    (result / "corrections.jsonl").write_text("".join(f'{{"reviewed": {index}}}\n' for index in range(frames)))
    yield (f"view --export ({frames})", f"view {result} --export {out}", lambda: export_dataset(Review(result), out))
    if size is SIZES["small"]:  # these take no input that grows
        write_image(picture := root / "picture.png", pinprick.load("planes").detect(boxes / "images/0.png").image)
        yield "features", f"features {picture} --out {out}", lambda: feature_figure("tmsi-net", picture)
        yield "simulate templates", f"simulate templates --out {out}", lambda: simulation.write_templates(out)
        yield "export", f"export infrared --out {out}", lambda: pinprick.export("infrared", out)
        yield "models", "models", pinprick.models
        yield "demo", f"demo --out {out}", lambda: run_demo(out)


if __name__ == "__main__":
    print(f"{processor()}\n\n| | command, s | peak MB | library, s |\n|---|---|---|---|")
    for name in sys.argv[1:] or SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch) / "out"
            for title, arguments, call in cases(Path(scratch), out, SIZES[name]):
                seconds, peak = run([*PINPRICK, *arguments.split()])
                shutil.rmtree(out, ignore_errors=True)
                started = time.perf_counter()
                call()
                print(f"| {title} | {seconds:.2f} | {peak:.0f} | {time.perf_counter() - started:.2f} |", flush=True)
                shutil.rmtree(out, ignore_errors=True)
