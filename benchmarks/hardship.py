"""Accuracy under cloud, at the wrong scale, and on faint movers: python benchmarks/hardship.py [NAME...]"""

import cv2
import numpy as np
from astropy.io import fits
from measuring import run_chosen

import pinprick
from pinprick.api.simulation import write_clouds
from pinprick.datasets.boxes import open_boxes
from pinprick.io.images import read_image
from pinprick.objects.evaluation import truth_of
from pinprick.objects.metrics import Ranking, judge
from pinprick.simulate.sequence import Mover

PLACES = 5
SEEING = 1.1  # as a sigma in pixels; that of the stars in these frames runs from 0.9 to 1.4


def objects(options, scratch):
    print("| AP50 | clear | cloud | half size | twice the size | grey |\n|---|---|---|---|---|---|")
    for name in ("planes", "vehicles"):
        model, boxes = pinprick.load(name), open_boxes(options.data / name)
        tests = [(read_image(path).pixels, truth_of(boxes.read(path))) for path in boxes.splits["test"]]

        def ap50(change=lambda pixels: pixels, scale=None, model=model, tests=tests):
            judged = [judge(model.detect(change(pixels), 0, scale=scale), truth) for pixels, truth in tests]
            return Ranking(judged).metrics(model.threshold())["ap50"]

        write_clouds(options.data / name, scratch / name)
        clouded = pinprick.evaluate(scratch / name, name).metrics["ap50"]
        grey = ap50(lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
        print(f"| `{name}` |", *(f"{ap:.3f} |" for ap in (ap50(), clouded, ap50(scale=0.5), ap50(scale=2), grey)))


def asteroids(options, _):
    """Movers are added to the raw frames, on lines that stay inside them at 1.5 to 3 px a frame."""
    frames = np.array(
        [fits.getdata(path) for path in sorted((options.data / "asteroids/frames").iterdir())], np.float32
    )
    noise = 1.05 * np.median(np.abs(np.diff(frames)))
    model, times = pinprick.load("motion"), np.arange(len(frames))
    for snr in (0.75, 1, 1.25, 1.5, 2, 3, 5):
        shares = []
        for seed in range(2):
            rng, pixels = np.random.default_rng(seed), frames.copy()
            middles = rng.uniform(40, np.array(frames.shape[:0:-1]) - 40, (PLACES, 2))
            angles = rng.uniform(0, 2 * np.pi, PLACES)
            steps = rng.uniform(1.5, 3, (PLACES, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
            paths = middles[:, None] + steps[:, None] * (times - times.mean())[:, None]
            for path in paths:
                mover = Mover(path, np.full(len(frames), snr * noise), SEEING)
                for time in times:
                    mover.paint(pixels[time], np.eye(3), time)
            tracks = model.track(pixels)
            near = np.linalg.norm(paths[:, tracks.frame] - tracks.xy, axis=2) < 3
            shares += [len(set(tracks.frame[hits])) / len(frames) for hits in near]
        print(f"SNR {snr}: Pd {np.mean(shares):.2f} of {len(shares)} movers", flush=True)


if __name__ == "__main__":
    run_chosen(__doc__, (objects, asteroids))
