import json

import numpy as np
import pytest

import pinprick
from pinprick.io.images import read_image, write_image
from pinprick.spots.metrics import count_frame, summarise


def random_pair(rng):
    truth, found = np.zeros((2, 96, 96), bool)
    for top in range(4, 90, 16):
        for left in range(4, 90, 16):
            for mask in (truth, found):
                (down, right), (height, width) = rng.integers(0, 4, 2), rng.integers(1, 5, 2)
                mask[top + down : top + down + height, left + right : left + right + width] = rng.random() < 0.4
    return found, truth


def test_against_pyirstdmetrics():
    reference = pytest.importorskip("py_irstd_metrics", reason="make setup installs it")
    rng = np.random.default_rng(0)
    pairs = [random_pair(rng) for _ in range(12)]
    pixels = reference.CMMetrics(
        num_bins=2,
        threshold=0.5,
        metric_handlers={
            "iou": reference.IoUHandler(with_dynamic=False, with_binary=True, sample_based=False),
            "niou": reference.IoUHandler(with_dynamic=False, with_binary=True, sample_based=True),
            "pixel_pd": reference.TPRHandler(with_dynamic=False, with_binary=True, sample_based=False),
            "pixel_fa": reference.FPRHandler(with_dynamic=False, with_binary=True, sample_based=False),
        },
    )
    targets = reference.ProbabilityDetectionAndFalseAlarmRate(num_bins=1, distance_threshold=3)
    for found, truth in pairs:
        pixels.update(found.astype(float), truth)
        targets.update(found.astype(float), truth)
    ours = summarise([count_frame(*pair) for pair in pairs])
    for name, value in pixels.get().items():
        assert ours[name] == pytest.approx(value["binary"])
    assert ours["pd"] == pytest.approx(np.mean(targets.get()["probability_detection"]))
    assert ours["fa"] == pytest.approx(np.mean(targets.get()["false_alarm"]))


def test_a_false_blob_of_a_matched_blobs_area_still_counts():
    truth = np.zeros((40, 50), bool)
    truth[5:8, 5:8] = True
    found = truth.copy()
    found[20:23, 30:33] = True
    metrics = summarise([count_frame(found, truth)])
    assert (metrics["pd"], metrics["fa"], metrics["iou"]) == (1, 9 / 2000, 0.5)


@pytest.mark.parametrize(("shift", "hits"), [(2, 1), (3, 0)])
def test_centroids_must_be_under_three_pixels_apart(shift, hits):
    truth = np.zeros((20, 20), bool)
    truth[5, 5] = truth[6, 6] = True  # one blob, 8-connected
    counts = count_frame(np.roll(truth, shift, axis=1), truth)
    assert (counts.targets, counts.hits) == (1, hits)


def test_anyones_masks_are_scored_and_a_missing_one_is_named(cli, datasets, tmp_path):
    for index in range(7):
        truth = read_image(datasets["spots"] / "masks" / f"{index}.png").grey() > 0
        write_image(tmp_path / "theirs" / f"{index}.png", truth.astype(np.uint8))
    run = cli("evaluate", datasets["spots"], "--predictions", tmp_path / "theirs", "--json", "--out", tmp_path / "out")
    result = json.loads(run.out)
    assert (run.code, result["count"], result["metrics"]["iou"], result["intervals"]["pd"]) == (2, 7, 1, [1, 1])
    assert "7.png: has no mask" in run.err
    assert read_image(tmp_path / "out" / "roc.png").shape > (100, 100)
    assert "data:image/png" in (tmp_path / "out" / "report.html").read_text()


def test_a_mask_of_another_size_is_named(cli, data):
    run = cli("evaluate", data / "odd" / "mask-size")
    assert run.code == 2
    assert "Misc_111_pixels0.png: the mask is" in run.err.splitlines()[0]


@pytest.mark.parametrize("values", [(1, 1), (1, 5), (255, 128)])
def test_masks_of_ones_of_numbers_and_of_greys_hold_the_same_targets(values, tmp_path):
    mask = np.zeros((9, 9), np.uint8)
    mask[1, 1], mask[6, 6] = values
    for folder in ("images", "masks"):
        write_image(tmp_path / folder / "a.png", mask)
    assert pinprick.check(tmp_path).objects == {"all": {"target": 2}}
