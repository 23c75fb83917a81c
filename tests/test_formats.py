"""What was stored under format version 1 must open in every later release. Never make these files anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pinprick
from pinprick.io.images import read_image
from pinprick.training.checkpoint import CHECKPOINT_FILE, read_history
from pinprick.viewer.review import Review

STORED = Path(__file__).parent / "format_1"


def test_the_model_finds_what_it_found_and_its_weights_load(tmp_path):
    expected = Review(STORED / "result").columns
    found = pinprick.load(STORED / "model", precision="f32").detect(STORED / "set/images/0.png")
    assert len(found) > 0
    assert found.boxes == pytest.approx(expected["box"][: len(found)], abs=0.05)
    assert found.scores == pytest.approx(expected["score"][: len(found)], abs=1e-3)
    assert pinprick.export(STORED / "model", tmp_path)[1] < 1e-3


def test_the_checkpoint_resumes(tmp_path, caplog):
    shutil.copy(STORED / CHECKPOINT_FILE, tmp_path)
    stopped = read_history(tmp_path / CHECKPOINT_FILE)
    with caplog.at_level("INFO"):
        card = pinprick.train(
            STORED / "set", "centre-net", out=tmp_path, steps=stopped.settings.steps, changes=stopped.settings.changes
        ).card
    assert f"resuming at step {stopped.step}" in caplog.text
    assert card.training.steps == stopped.settings.steps > stopped.step


def test_the_result_opens_with_its_corrections():
    review = Review(STORED / "result")
    assert (review.columns["verdict"][0], review.columns["label"][-1], review.reviewed) == ("rejected", "kite", {0})
    assert np.array_equal(review.columns["box"][-1], [1, 2, 9, 8])
    assert read_image(STORED / "result/masks/0.png").shape == (96, 96)


def test_a_newer_result_is_refused(cli, tmp_path):
    run = shutil.copytree(STORED / "result", tmp_path / "result") / "run.json"
    run.write_text(json.dumps(json.loads(run.read_text()) | {"format_version": 2}))
    finished = cli("view", run.parent, "--export", tmp_path / "set")
    assert (finished.code, "upgrade pinprick" in finished.err) == (2, True)
