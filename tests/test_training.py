"""The one training loop: seeds, resuming, processes, fine-tuning, and what it refuses."""

import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import pinprick
from pinprick import PinprickError
from pinprick.core.evaluation import choose_threshold
from pinprick.io.images import write_image
from pinprick.io.model_folder import WEIGHTS_FILE, ZOO
from pinprick.nn.network import architectures
from pinprick.nn.weights import read_tensors
from pinprick.training import loop
from pinprick.training.blending import held_back
from pinprick.training.checkpoint import CHECKPOINT_FILE

SMALL = {"scratch": True, "changes": {"batch": 4, "crop": 48}, "device": "cpu"}


def weights(folder):
    return read_tensors(folder / WEIGHTS_FILE)


def equal(first, second):
    return all(torch.equal(value, weights(second)[key]) for key, value in weights(first).items())


def test_a_seed_decides_the_model_and_resuming_changes_nothing(datasets, tmp_path, monkeypatch):
    def train(name, **more):
        return pinprick.train(datasets["spots"], out=tmp_path / name, **({"steps": 12} | SMALL | more)).folder

    whole, other_seed = train("whole"), train("other", seed=1)
    step, calls = loop.Loop._step, []

    def dying(*arguments):
        calls.append(1)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Loop, "_step", dying)
    with pytest.raises(KeyboardInterrupt):
        train("resumed")
    with pytest.raises(PinprickError, match="not a model folder"):
        pinprick.load(tmp_path / "resumed")
    with pytest.raises(PinprickError, match="other settings"):
        train("resumed", steps=13)
    assert equal(train("resumed"), whole)
    assert len(calls) == 13
    assert not equal(other_seed, whole)


def test_a_killed_command_resumes_within_its_minutes(datasets, tmp_path):
    eager = "import pinprick.training.loop as l, pinprick.cli as c; l.CHECKPOINT_SECONDS = 0.2; c.main()"
    command = [sys.executable, "-c", eager, "train", datasets["spots"], "--minutes", "0.15", "--out", tmp_path]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (tmp_path / CHECKPOINT_FILE).exists():
            time.sleep(0.02)
        process.kill()
    assert "resuming at step" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not (tmp_path / CHECKPOINT_FILE).exists()
    assert "data:image/png" in (tmp_path / "report.html").read_text()


def test_two_processes_share_their_gradients(datasets, tmp_path):
    one, two = (
        pinprick.train(datasets["spots"], out=tmp_path / str(count), steps=3, processes=count, **SMALL)
        for count in (1, 2)
    )
    # The first process draws the same batches either way, so only the second's gradients can make a difference.
    name = "proposer.head.weight"
    assert not torch.allclose(weights(one.folder)[name], weights(two.folder)[name], atol=1e-4)
    assert two.card.training.steps == 3


def test_training_learns(datasets, tmp_path):
    trained = pinprick.train(datasets["spots"], out=tmp_path, steps=200, scratch=True, changes={"batch": 8, "crop": 64})
    assert pinprick.evaluate(datasets["spots"], trained.folder).metrics["iou"] > 0.5


def test_fine_tuning_starts_from_the_shipped_model_and_inherits_its_record(datasets, tmp_path):
    card = pinprick.train(datasets["spots"], "infrared", out=tmp_path, steps=2).card
    name = "proposer.fine.1.0.weight"
    assert torch.allclose(weights(tmp_path)[name], weights(ZOO / "infrared")[name], atol=0.01)
    assert (card.training.started_from, card.training.command) == (
        "infrared",
        "pinprick train spots --model infrared --steps 2 --seed 0",
    )
    assert any("SIRST" in credit.name for credit in card.training.data)
    assert pinprick.evaluate(datasets["spots"], tmp_path).seen_in_training == 7


@pytest.mark.parametrize(
    ("files", "blend_f1", "expected"),
    [(15, 0.88, 2), (45, 0.9, 2.5), (15, 0.8, 3), (200, 0.9, 3)],
    ids=["few files", "more files", "the blend is clearly worse", "enough files"],
)
def test_few_files_move_the_weights_only_part_of_the_way(files, blend_f1, expected):
    start, tuned = (torch.nn.BatchNorm2d(1).requires_grad_(False) for _ in range(2))
    tuned.weight[:] = tuned.running_var[:] = 3
    kept = held_back(start, tuned, files, lambda network: {"f1": 0.9 if network is tuned else blend_f1})
    assert (kept.weight.item(), kept.running_var.item()) == (expected, expected)


def test_the_earlier_threshold_stays_unless_validation_speaks_against_it():
    thresholds, merits = np.array([0.1, 0.3, 0.5, 0.7, 0.9]), np.array([1, 1, 1, 1, 0.8])
    chosen = [thresholds[choose_threshold(thresholds, merits, 0.01, earlier)] for earlier in (None, 0.5, 0.9)]
    assert chosen == [0.3, 0.5, 0.7]


def test_test_files_are_never_opened_and_bad_ones_are_named(cli, datasets, tmp_path):
    root = shutil.copytree(datasets["spots"], tmp_path / "set")
    (root / "train.txt").write_text("0\n1\n2\n3\n4\n5")
    (root / "test.txt").write_text("6\n7")
    for name in ("images/6.png", "masks/7.png"):
        (root / name).write_text("not a picture")
    write_image(root / "masks/0.png", torch.zeros(96, 128, dtype=torch.bool).numpy())  # a target-free frame
    (root / "masks/1.png").unlink()
    run = cli("train", root, "--steps", 2, "--out", tmp_path / "model")
    errors = [line for line in run.err.splitlines() if line.startswith("error")]
    assert (run.code, len(errors), "1.png: has no mask" in errors[0]) == (2, 1, True)
    assert pinprick.load(tmp_path / "model").card.training.steps == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "top-hat"], "not a network that can be trained"),
        (["--model", "nothing"], "no such model"),
        (["--set", "colour=red"], "bad option"),
        (["--set", "batch=0"], "bad setting batch"),
        (["--set", "crop=50"], "multiple of 16"),
        (["--recipe", "mine"], "the recipe is one of"),
        (["--minutes", "1"], "not both"),
        (["--model", "planes"], "no YOLO"),
    ],
)
def test_mistakes_get_one_line(cli, datasets, tmp_path, arguments, message):
    run = cli("train", datasets["spots"], "--steps", 1, "--out", tmp_path, *arguments)
    assert (run.code, message in run.err.splitlines()[-1]) == (2, True)


def test_the_papers_recipes():
    def rates(name, shares):
        recipe = architectures()[name].recipes["paper"]
        return [recipe.learning_rate * recipe.rate_factor(share) for share in shares]

    assert rates("hode-net", [0, 0.99]) == [0.05, 0.05]
    assert rates("rf-net", [0, 299_999 / 500_000, 0.6, 0.9]) == pytest.approx([0.1, 0.1, 0.01, 0.001])
    assert rates("ao-convlstm", [(epoch + 0.5) / 120 for epoch in range(0, 120, 20)]) == pytest.approx(
        [1e-3, 8e-4, 6e-4, 4e-4, 2e-4, 1e-4]
    )


@pytest.mark.parametrize(("name", "job"), [("hode-net", "spots"), ("rf-net", "objects")])
def test_a_papers_recipe_runs(name, job, datasets, tmp_path):
    card = pinprick.train(
        datasets[job], name, out=tmp_path, steps=2, recipe="paper", changes={"crop": 96, "batch": 2}
    ).card
    assert card.training.started_from is None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize(("name", "job"), [("infrared", "spots"), ("planes", "objects")])
def test_cuda_trains_and_detects(name, job, datasets, tmp_path, same_places):
    pinprick.train(datasets[job], name, out=tmp_path, steps=5, device="cuda")
    image = datasets[job] / "images/0.png"
    same_places(
        pinprick.load(tmp_path, device="cuda").detect(image).xy,
        pinprick.load(tmp_path, precision="f32").detect(image).xy,
        0.3,
    )


def test_a_folder_with_a_shipped_name_is_never_mistaken_for_it(tmp_path, monkeypatch):
    shutil.copytree(ZOO / "infrared", tmp_path / "planes")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PinprickError, match="both a shipped model and a folder"):
        pinprick.load("planes")
    assert pinprick.load("./planes").card.job == "spots"
