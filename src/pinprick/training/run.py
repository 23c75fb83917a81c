"""A training run from its settings to a finished model folder, in one process or several."""

import copy
import logging
import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import torch
import torch.distributed as distributed

from pinprick.core.card import Card, DataCredit, Training
from pinprick.core.errors import PinprickError
from pinprick.io.files import STAGE_FOLDER, publish, remove, write_bytes, write_record, write_text
from pinprick.io.model_folder import (
    CARD_FILE,
    CURVES_FILE,
    GRAPH_FILE,
    SEEN_FILE,
    WEIGHTS_FILE,
    fingerprint,
    model_file,
    read_card,
    read_seen,
)
from pinprick.nn.network import Network, build_network, find_architecture
from pinprick.nn.task import Request, Task
from pinprick.nn.weights import read_tensors, write_tensors
from pinprick.runtime.engines import open_engine
from pinprick.runtime.torch_engine import TorchEngine, find_device
from pinprick.training.blending import held_back
from pinprick.training.checkpoint import CHECKPOINT_FILE, History, read_history
from pinprick.training.graph import onnx_bytes
from pinprick.training.loop import Loop
from pinprick.training.settings import Settings

log = logging.getLogger(__name__)


def prepare_task(settings: Settings) -> Task:
    start = read_card(settings.start) if settings.start else None
    request = Request(settings.datasets, settings.architecture, settings.options, settings.recipe, start)
    task: Task = import_module(f"pinprick.{find_architecture(settings.architecture).job}.task").prepare(request)
    return task


def run_training(settings: Settings, out: Path, device: str, started: float) -> list[str]:
    """Returns a line for each file that had to be left out."""
    task = prepare_task(settings)
    if settings.processes == 1:
        _train(settings, task, out, find_device(device), started)
        return task.failures
    if device != "cpu" and torch.cuda.device_count() < settings.processes:
        raise PinprickError(f"{settings.processes} processes need as many GPUs, or --device cpu")
    build_network(task.card)  # a bad option should fail here, and not once in every process
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out) as meeting:
        arguments = (settings, out, device, time.monotonic() - started, Path(meeting).absolute() / "ranks")
        torch.multiprocessing.spawn(_train_rank, arguments, settings.processes)  # type: ignore[attr-defined, no-untyped-call]
    return task.failures


def _train_rank(rank: int, settings: Settings, out: Path, device: str, spent: float, meeting: Path) -> None:
    started = time.monotonic() - spent
    logging.disable()  # the parent has already named the bad files
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    if device == "cpu":
        torch.set_num_threads(max(1, torch.get_num_threads() // settings.processes))
    else:
        torch.cuda.set_device(rank)
    backend = "gloo" if device == "cpu" else "nccl"
    distributed.init_process_group(backend, meeting.as_uri(), world_size=settings.processes, rank=rank)
    try:
        _train(settings, prepare_task(settings), out, find_device("cpu" if device == "cpu" else "cuda"), started)
    finally:
        distributed.destroy_process_group()


def _train(settings: Settings, task: Task, out: Path, device: torch.device, started: float) -> None:
    torch.manual_seed(settings.seed)
    network = build_network(task.card)
    if settings.recipe.crop % network.multiple:
        raise PinprickError(f"the crop must be a multiple of {network.multiple}")
    earlier = read_card(settings.start) if settings.start else None
    if settings.start and earlier:
        network.adopt(read_tensors(model_file(settings.start, WEIGHTS_FILE)), earlier, task.card)
    network.adopt({key: torch.from_numpy(value) for key, value in task.initial.items()}, task.card, task.card)
    card = task.card.model_copy(update={"name": out.absolute().name, **network.card_fields()})
    # Weights that are part of the way to new classes or bands serve neither the old nor the new.
    same_task = earlier and (earlier.classes, earlier.bands) == (card.classes, card.bands)
    start = copy.deepcopy(network) if same_task else None
    checkpoint = out / CHECKPOINT_FILE
    resumed = checkpoint.exists()
    loop = Loop(network, task, read_history(checkpoint) if resumed else History(settings=settings), device)
    if resumed:
        loop.state.restore(checkpoint)
        log.info("resuming at step %d", loop.history.step)

    def validate(average: Network) -> dict[str, float]:
        return task.calibrate(card, TorchEngine(average, str(device))).scores[0].metrics

    loop.run(checkpoint, validate, started)
    if not distributed.is_initialized() or distributed.get_rank() == 0:
        trained = loop.state.average
        if start is not None:
            trained = held_back(start, trained, len(task.files), validate)
        stage = out / STAGE_FOLDER
        remove(stage)
        _write_model(trained, loop.history, task, card, earlier, stage, device)
        # A folder without a card is not a model, so the card goes first and comes last.
        (out / CARD_FILE).unlink(missing_ok=True)
        publish(stage, out, overwrite=True, last=CARD_FILE)
        checkpoint.unlink()


def _write_model(
    network: Network, history: History, task: Task, card: Card, earlier: Card | None, out: Path, device: torch.device
) -> None:
    settings = history.settings
    seen = {fingerprint(path) for path in task.files} | (read_seen(settings.start) if settings.start else set())
    write_tensors(out / WEIGHTS_FILE, network.state_dict())
    write_bytes(out / GRAPH_FILE, onnx_bytes(network))
    write_text(out / SEEN_FILE, "".join(f"{line}\n" for line in sorted(seen)))
    # Calibrated on the runtime that will detect with it.
    card = task.calibrate(card, open_engine(out, card) if device.type == "cpu" else TorchEngine(network, str(device)))
    credits = [DataCredit(name=dataset.name) for dataset in settings.datasets]
    training = Training(
        data=credits + (earlier.training.data if earlier and earlier.training else []),
        command=settings.command(),
        steps=history.step,
        seed=settings.seed,
        started_from=earlier.name if earlier else None,
    )
    history.curves.validations.append((history.step, card.scores[0].metrics))
    write_record(out / CURVES_FILE, history.curves)
    write_record(out / CARD_FILE, card.model_copy(update={"training": training}))
