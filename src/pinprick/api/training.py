"""Training and exporting, which need the `train` extra."""

import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import JsonValue

from pinprick.api.reports import write_training_report
from pinprick.core.card import Card
from pinprick.core.errors import PinprickError, choose, file_error, require
from pinprick.io.files import AnyPath, atomic_path, refuse_existing, write_record
from pinprick.io.model_folder import ZOO, find_model, read_card, shipped_names

if TYPE_CHECKING:
    from pinprick.training.settings import Settings

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 5


class Trained(NamedTuple):
    folder: Path
    card: Card
    failures: list[str]
    """A line for each file that had to be left out."""


def train(
    dataset: AnyPath,
    model: AnyPath = "infrared",
    *,
    out: AnyPath,
    minutes: float | None = None,
    steps: int | None = None,
    scratch: bool = False,
    also: Sequence[AnyPath] = (),
    recipe: str = "default",
    changes: Mapping[str, JsonValue] | None = None,
    seed: int = 0,
    device: str = "auto",
    processes: int = 1,
    overwrite: bool = False,
) -> Trained:
    """Fine-tunes `model`, or with `scratch` trains its architecture anew, and makes `out` a model.

    `changes` sets fields of the recipe, of its sampler (`sampling.NAME`) or options of the network.
    Run again after a kill, the same call resumes.
    """
    started = time.monotonic()
    require("torch", "safetensors", "onnx")
    import torch

    from pinprick.training.checkpoint import resumed_or_new
    from pinprick.training.run import run_training

    if (minutes is not None and not minutes > 0) or (steps is not None and steps < 1):
        raise PinprickError("the budget must be above 0")
    if minutes is not None and steps is not None:
        raise PinprickError("give a budget in minutes or in steps, not both")
    folder = Path(out)
    datasets = [Path(path).resolve() for path in (dataset, *also)]
    settings = _settings(datasets, model, scratch, recipe, dict(changes or {}), minutes, steps, seed, processes)
    if settings.start == folder.resolve():
        raise file_error(folder, "is the model to start from; choose another --out")
    settings = resumed_or_new(settings, folder, overwrite)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    log.info("fine-tuning %s" if settings.start else "training %s from scratch", Path(model).name)
    failures = run_training(settings, folder, device, started)
    write_training_report(folder)
    return Trained(folder, read_card(folder), failures)


def _settings(
    datasets: list[Path],
    model: AnyPath,
    scratch: bool,
    preset: str,
    changes: dict[str, JsonValue],
    minutes: float | None,
    steps: int | None,
    seed: int,
    processes: int,
) -> "Settings":
    from pinprick.nn.network import architectures, find_architecture
    from pinprick.training.settings import Settings

    bare = str(model) in architectures() and str(model) not in shipped_names()
    source = None if bare else find_model(model).resolve()
    card = read_card(source) if source else None
    architecture = card.architecture if card else str(model)
    recipe, options = choose("the recipe", preset, find_architecture(architecture).recipes).changed(changes)
    # Another architecture, or the paper's recipe, has no use for the shipped weights.
    start = None if scratch or options or preset != "default" else source
    if card and start:
        options = card.options
        if "learning_rate" not in changes:
            recipe = recipe.model_copy(update={"learning_rate": recipe.learning_rate / 4})
    elif card and source and source.parent != ZOO.resolve():
        options = card.options | options
    if minutes is None and steps is None and not (recipe.steps or recipe.epochs):
        minutes = DEFAULT_MINUTES
    return Settings(
        datasets=datasets,
        model=str(model),
        architecture=architecture,
        start=start,
        options=options,
        preset=preset,
        changes=changes,
        recipe=recipe,
        minutes=minutes,
        steps=steps,
        seed=seed,
        processes=processes,
    )


def export(model: AnyPath, out: AnyPath | None = None, *, overwrite: bool = False) -> tuple[Path, float]:
    """Writes the ONNX graph with its card beside it. Returns its path and its difference from PyTorch."""
    folder = find_model(model)
    card = read_card(folder)
    if not card.learned:
        raise PinprickError(f"{card.name} is a training-free method, and has no network to export")
    require("torch", "safetensors", "onnx")
    from pinprick.nn.weights import load_network
    from pinprick.training.graph import check_parity, onnx_bytes

    path = Path(out or ".")
    path = path if path.suffix.lower() == ".onnx" else path / f"{folder.resolve().name}.onnx"
    refuse_existing([path, path.with_suffix(".json")], overwrite)
    network = load_network(folder, card)
    with atomic_path(path) as partial:
        partial.write_bytes(onnx_bytes(network))
        difference = check_parity(network, partial)
    write_record(path.with_suffix(".json"), card)
    return path, difference
