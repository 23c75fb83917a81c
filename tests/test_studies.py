import json
from pathlib import Path

import pytest

import pinprick
from pinprick.core.card import Card
from pinprick.nn.network import build_network, find_architecture
from pinprick.nn.recipe import Recipe
from pinprick.studies import running
from pinprick.studies.results import Results, markdown
from pinprick.studies.study import read_study

STUDIES = ["hode-net", "rf-net", "convlstm", "tmsi-net"]
SMALL = """
title = "A small study"
dataset = "spots"
steps = 2
set = { batch = 2 }
curves = ["plain", "hat"]
features = { plain = ["stem"] }
figures = ["speed"]
tests = { test = { dataset = "other" } }
[rows]
plain = { label = "U-Net", model = "u-net", seeds = [0, 1] }
hat = { label = "Top-hat", model = "top-hat", train = false }
[[tables]]
title = "Both"
rows = ["plain", "hat"]
metrics = ["iou", "fa", "milliseconds"]
paper = { hat = [0.22, 0.001] }
"""


@pytest.mark.parametrize("name", STUDIES)
def test_every_row_builds_and_the_published_tables_are_the_committed_results(name):
    study = read_study(name)
    for row in (row for row in study.rows.values() if row.train):
        job = find_architecture(row.model).job
        options = Recipe().changed(study.set | row.set)[1]
        card = Card(name="", job=job, architecture=row.model, options=options, normalisation="")
        assert build_network(card).card_fields()["parameters"]
    folder = Path(__file__).parents[1] / "docs/results" / name
    results = Results.model_validate_json((folder / "results.json").read_text())
    assert (folder / "results.md").read_text().startswith(markdown(study, results, []).rstrip())


def test_a_study_runs_and_resumes(cli, tmp_path, monkeypatch):
    for seed, name in enumerate(("spots", "other")):
        cli("simulate", "frames", "--count", 4, "--width", 96, "--height", 96, "--seed", seed, "--out", tmp_path / name)
    (tmp_path / "small.toml").write_text(SMALL)
    arguments = ["reproduce", tmp_path / "small.toml", "--data", tmp_path, "--out", tmp_path / "out"]
    run = cli(*arguments)
    iou = pinprick.evaluate(tmp_path / "other", "top-hat").metrics["iou"]
    assert f"| Top-hat | {iou:.3f} (" in run.out
    assert "0.220 / 1000.0" in run.out
    assert "under 2 seeds" in run.out
    assert len(list((tmp_path / "out").glob("*.png"))) == 4
    assert len(json.loads((tmp_path / "out/results.json").read_text())["runs"]) == 3
    monkeypatch.setattr(running, "train", None)
    monkeypatch.setattr(running, "evaluate", None)
    assert cli(*arguments).out == run.out
    assert "another budget" in cli(*arguments, "--steps", 3).err


def test_a_test_with_both_cloud_and_movers_is_refused(tmp_path):
    (tmp_path / "both.toml").write_text(SMALL.replace('dataset = "other"', "cloud = 0.4, snr = 2"))
    with pytest.raises(pinprick.PinprickError, match="cloud or snr, not both"):
        read_study(str(tmp_path / "both.toml"))
