"""The training loop."""

import copy
import itertools
import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.distributed as distributed
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from pinprick.core.cache import redirected
from pinprick.core.errors import PinprickError
from pinprick.core.memory import keep_heap_warm
from pinprick.nn.network import Network
from pinprick.nn.recipe import Recipe
from pinprick.nn.task import Task
from pinprick.training.checkpoint import History, State

CHECKPOINT_SECONDS = 15
VALIDATION_SECONDS = 45
VALIDATION_SHARE = 0.03  # of the time, at most
LOSS_STEPS = 20
AVERAGE_STEPS = 4
AVERAGE_SHARE = 0.05  # the weights are averaged over about this much of the run so far


class Batches(Dataset[tuple[Tensor, ...]]):
    """A batch depends on the seed, the process and the step alone, so workers and resuming change nothing."""

    def __init__(self, task: Task, seed: int, rank: int) -> None:
        self._task, self._seed, self._rank = task, seed, rank

    def __getitem__(self, step: int) -> tuple[Tensor, ...]:
        arrays = self._task.sample(np.random.default_rng([self._seed, self._rank, step]))
        return tuple(torch.from_numpy(array) for array in arrays)


class Objective(nn.Module):
    """The loss as a module's `forward`, which is what DistributedDataParallel watches."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, *batch: Tensor) -> Tensor:
        return self.network.loss(*batch)


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def make_optimiser(network: Network, recipe: Recipe) -> torch.optim.Optimizer:
    rate, decay = recipe.learning_rate, recipe.weight_decay
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(parameters, rate, recipe.momentum, weight_decay=decay)
    if recipe.optimiser == "adagrad":
        return torch.optim.Adagrad(parameters, rate, weight_decay=decay)
    groups = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1], "weight_decay": decay},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=True)


class Loop:
    def __init__(self, network: Network, task: Task, history: History, device: torch.device) -> None:
        keep_heap_warm()
        network.to(device).train()
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Conv3d):
                layout = torch.channels_last_3d if isinstance(module, nn.Conv3d) else torch.channels_last
                module.weight.data = module.weight.data.to(memory_format=layout)
        self.history = history
        self._settings = history.settings
        self._task, self._device = task, device
        self._rank = distributed.get_rank() if distributed.is_initialized() else 0
        recipe = self._settings.recipe
        with redirected("TORCHINDUCTOR_CACHE_DIR"):  # the first optimiser makes that folder
            self.state = State(network, copy.deepcopy(network).eval(), make_optimiser(network, recipe))
        self._pairs = [
            [value for value in part.state_dict().values() if value.is_floating_point()]
            for part in (self.state.average, network)
        ]
        self._steps = self._settings.steps
        if not (self._steps or self._settings.minutes):
            samples = (recipe.epochs or 1) * len(task.files)
            self._steps = recipe.steps or math.ceil(samples / recipe.batch / self._settings.processes)

    def run(self, checkpoint: Path, validate: Callable[[Network], dict[str, float]], started: float) -> None:
        """Trains until the budget, whose clock has run since `started`, is spent."""
        objective: nn.Module = Objective(self.state.network)
        if distributed.is_initialized():
            objective = DistributedDataParallel(objective)
        step, curves = self.history.step, self.history.curves.model_copy(deep=True)
        origin = started - self.history.seconds
        next_save, next_validation = (time.monotonic() + wait for wait in (CHECKPOINT_SECONDS, VALIDATION_SECONDS))
        recent: list[Tensor] = []
        progress = self._progress(step, origin)
        layout = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=1, bar_format=layout, disable=True if self._rank else None) as bar:
            for batch in self._batches(step):
                recent.append(self._step(objective, batch, progress))
                step += 1
                progress = self._progress(step, origin)
                if step % LOSS_STEPS == 0 or progress >= 1:
                    curves.losses.append((step, _mean_loss(recent, step)))
                    recent.clear()
                    bar.set_postfix(step=step, loss=f"{curves.losses[-1][1]:.3f}", refresh=False)
                    bar.update(min(progress, 1) - bar.n)
                if step % AVERAGE_STEPS == 0 or progress >= 1:
                    self._average(step)
                now = time.monotonic()
                if now > next_validation and progress < 0.9 and not self._rank:
                    curves.validations.append((step, validate(self.state.average)))
                    spent = time.monotonic() - now
                    next_validation = now + max(VALIDATION_SECONDS, spent / VALIDATION_SHARE)
                if now > next_save or progress >= 1:
                    reached = {"step": step, "seconds": now - origin, "curves": curves}
                    self.history = self.history.model_copy(update=reached)
                    if not self._rank:
                        self.state.save(checkpoint, self.history)
                    next_save = now + CHECKPOINT_SECONDS
                if progress >= 1:
                    return

    def _progress(self, step: int, origin: float) -> float:
        if self._steps:
            return step / self._steps
        share = (time.monotonic() - origin) / (60 * (self._settings.minutes or 0))
        if distributed.is_initialized():  # all must stop at the same step
            shared = torch.tensor(share, device=self._device)
            distributed.broadcast(shared, 0)
            return float(shared)
        return share

    def _batches(self, first: int) -> Iterator[tuple[Tensor, ...]]:
        cores = torch.get_num_threads() if "OMP_NUM_THREADS" in os.environ else cv2.getNumberOfCPUs()
        workers = 0 if self._device.type == "cpu" else min(cores // self._settings.processes - 1, 12)
        loader = DataLoader(
            Batches(self._task, self._settings.seed, self._rank),
            batch_size=None,
            sampler=range(first, self._steps) if self._steps else _Endless(first),
            num_workers=max(workers, 0),
            worker_init_fn=_one_thread,
            pin_memory=self._device.type == "cuda",
            generator=torch.Generator(),  # or starting the loader would draw from the run's own
        )
        return iter(loader)

    def _step(self, objective: nn.Module, batch: tuple[Tensor, ...], progress: float) -> Tensor:
        recipe, optimiser = self._settings.recipe, self.state.optimiser
        for group in optimiser.param_groups:
            group["lr"] = recipe.learning_rate * recipe.rate_factor(min(progress, 1))
        with torch.autocast(self._device.type, torch.bfloat16, enabled=has_bf16(self._device)):
            loss: Tensor = objective(*(array.to(self._device, non_blocking=True) for array in batch))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.state.network.parameters(), 10, foreach=True)
        optimiser.step()
        return loss.detach()

    def _average(self, step: int) -> None:
        weight = min(1, AVERAGE_STEPS / (AVERAGE_SHARE * step)) if self._settings.recipe.average else 1
        torch._foreach_lerp_(self._pairs[0], self._pairs[1], weight)


class _Endless:
    def __init__(self, first: int) -> None:
        self._first = first

    def __iter__(self) -> Iterator[int]:
        return itertools.count(self._first)


def _one_thread(_worker: int) -> None:
    cv2.setNumThreads(0)


def _mean_loss(losses: list[Tensor], step: int) -> float:
    mean = float(torch.stack(losses).mean())
    if not math.isfinite(mean):
        raise PinprickError(f"training diverged by step {step}; try a lower --set learning_rate=...")
    return mean
