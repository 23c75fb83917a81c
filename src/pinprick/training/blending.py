"""Keeping what a model knew, when it is fine-tuned on few files."""

import copy
from collections.abc import Callable

import torch

from pinprick.nn.network import Network

HALFWAY_FILES = 15
ENOUGH_FILES = 200
CLEAR_LOSS = 0.05  # of F1


def held_back(start: Network, tuned: Network, files: int, validate: Callable[[Network], dict[str, float]]) -> Network:
    """Weights between the two, the nearer to `start` the fewer the files.

    `tuned` stays as it is where validation shows that it needs the whole change.
    """
    if files >= ENOUGH_FILES:
        return tuned
    share, before, blend = files / (files + HALFWAY_FILES), start.state_dict(), copy.deepcopy(tuned)
    for name, value in blend.state_dict().items():
        if value.is_floating_point():
            value.copy_(torch.lerp(before[name].to(value.device), value, share))
    whole, blended = (validate(network).get("f1", 0) for network in (tuned, blend))
    return tuned if blended < whole - CLEAR_LOSS else blend
