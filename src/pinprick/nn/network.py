"""The base of every network, and their registry."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import Any, ClassVar, TypeVar, get_args

import torch
from torch import Tensor, nn

from pinprick.core.card import Card, Job
from pinprick.core.errors import PinprickError
from pinprick.nn.recipe import Recipe


class Network(nn.Module):
    """A subclass is built as `cls(bands, classes, **card.options)`; every option has a default.

    `forward` is inference, and is what is exported: one normalised float32 batch in, one tensor out,
    at any height and width that are multiples of `multiple`.
    """

    job: ClassVar[Job]
    recipes: ClassVar[dict[str, Recipe]] = {"default": Recipe()}
    free_axes: ClassVar[tuple[int, ...]] = (0, 2, 3)
    """The input's axes whose length may differ from the example's."""
    multiple = 1
    context = 0
    """Pixels on each side that measurably affect an output."""

    def __init__(self, bands: int, classes: int) -> None:
        super().__init__()
        self.bands = bands
        self.classes = classes

    def example(self) -> Tensor:
        """An input like real ones, to export with and to check the export on."""
        return torch.randn(1, self.bands, 128, 192, generator=torch.Generator().manual_seed(0))

    def card_fields(self) -> dict[str, Any]:
        """What running the graph needs to know of the network."""
        parameters = sum(parameter.numel() for parameter in self.parameters())
        return {"parameters": parameters, "multiple": self.multiple, "context": self.context}

    def adopt(self, weights: dict[str, Tensor], theirs: Card, ours: Card) -> None:
        """Starts from another model's weights, wherever their shapes fit."""
        shapes = {key: value.shape for key, value in self.named_parameters()}
        fitting = {key: value for key, value in weights.items() if shapes.get(key, value.shape) == value.shape}
        self.load_state_dict(fitting, strict=False)

    def loss(self, *batch: Tensor) -> Tensor:
        """The training loss on the arrays of the job's `Task.sample`. Runs under bf16 autocast."""
        raise NotImplementedError


N = TypeVar("N", bound=type[Network])
_REGISTRY: dict[str, type[Network]] = {}


def register(name: str) -> Callable[[N], N]:
    def add(network: N) -> N:
        _REGISTRY[name] = network
        return network

    return add


def architectures() -> dict[str, type[Network]]:
    """Every network in the three jobs' `networks` packages, by name."""
    for job in get_args(Job):
        package = import_module(f"pinprick.{job}.networks")
        for module in pkgutil.iter_modules(package.__path__):
            import_module(f"{package.__name__}.{module.name}")
    return dict(sorted(_REGISTRY.items()))


def find_architecture(name: str) -> type[Network]:
    known = architectures()
    if name not in known:
        raise PinprickError(f"{name}: not a network that can be trained; those are {', '.join(known)}")
    return known[name]


def build_network(card: Card) -> Network:
    try:
        return find_architecture(card.architecture)(len(card.bands), len(card.classes), **card.options)
    except TypeError as error:
        raise PinprickError(f"{card.architecture}: bad option: {error}") from None
