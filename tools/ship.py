"""Puts a trained model into the package: python tools/ship.py NAME FOLDER --data DIR"""

import argparse
import math
import shutil
import tomllib
from pathlib import Path

import pinprick
from pinprick.core.card import DataCredit, Score, Training
from pinprick.io.files import write_record
from pinprick.io.model_folder import CARD_FILE, GRAPH_FILE, SEEN_FILE, WEIGHTS_FILE, ZOO, read_card
from pinprick.nn.weights import load_network
from pinprick.training.graph import check_parity, onnx_bytes


def whole_training(folder: Path) -> Training:
    """A fine-tuned model's training, preceded by that of its start: a model beside it, or else a shipped one."""
    training = read_card(folder).training
    if not training.started_from:
        return training
    start = training.started_from
    earlier = whole_training(folder.with_name(start) if folder.with_name(start).exists() else ZOO / start)
    command = f"{earlier.command} --out {start} && {training.command}"
    return training.model_copy(
        update={"command": command, "steps": earlier.steps + training.steps, "started_from": None}
    )


def ship(name: str, folder: Path, data: Path) -> None:
    listing = tomllib.loads(Path(__file__).with_name("zoo.toml").read_text())
    entry, card, home = listing["models"][name], read_card(folder), ZOO / name
    home.mkdir(exist_ok=True)
    for file in (WEIGHTS_FILE, SEEN_FILE):
        shutil.copyfile(folder / file, home / file)
    network = load_network(folder, card)
    (home / GRAPH_FILE).write_bytes(onnx_bytes(network))
    check_parity(network, home / GRAPH_FILE)
    credits = dict.fromkeys(
        DataCredit(**listing["terms"].get(credit.name, dict(credit))) for credit in card.training.data
    )
    training = whole_training(folder).model_copy(update={"data": list(credits)})
    described = {"name": name, "description": entry["description"], "resolution": entry.get("resolution")}
    card = card.model_copy(update={**described, **network.card_fields(), "training": training})
    scores = [] if "threshold" in entry else [card.scores[0]]  # the calibration's are at its own threshold
    card = card.model_copy(update={"threshold": entry.get("threshold", card.threshold)})
    write_record(home / CARD_FILE, card)
    for dataset in entry["tests"]:
        result = pinprick.evaluate(data / dataset, name, split="test")
        if result.seen_in_training or result.failures:
            raise SystemExit(f"{name} cannot be scored on {dataset}")
        scores.append(Score(dataset=dataset, split=result.split, metrics=result.metrics))
    scores = [
        score.model_copy(
            update={
                "metrics": {key: float(f"{value:.4g}") for key, value in score.metrics.items() if math.isfinite(value)}
            }
        )
        for score in scores
    ]
    write_record(home / CARD_FILE, card.model_copy(update={"scores": scores}))
    for score in scores:
        print(name, card.threshold, score.dataset, score.split, score.metrics)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    ship(**vars(parser.parse_args()))
