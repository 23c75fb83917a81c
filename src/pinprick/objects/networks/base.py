"""What the object networks share: one output layout, and geometry for their losses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pinprick.core.arrays import Array
from pinprick.core.card import Card, Options
from pinprick.nn.network import Network

INPUT_LIMIT = 8  # deviations; training never sees more


class ObjectNetwork(Network):
    """Standardised N x bands x H x W in; N x (classes + 4) x cells out.

    Cells are listed row by row for each of `strides`. A cell holds each class's score, and the distances in
    pixels from its centre to the box's left, top, right and bottom. Those are small numbers, which bf16
    holds well where it would round coordinates.
    """

    job = "objects"
    strides: Sequence[int]
    overlap: float
    """The IoU above which the weaker of two boxes is dropped."""

    @classmethod
    def plan(cls, boxes: Array, options: Options) -> Options:
        """`options` with whatever the architecture derives from the training boxes."""
        return options

    def card_fields(self) -> dict[str, Any]:
        return super().card_fields() | {"strides": list(self.strides), "overlap": self.overlap}

    def adopt(self, weights: dict[str, Tensor], theirs: Card, ours: Card) -> None:
        """Class layers, which are named `classify`, keep the rows of the classes that both models have."""
        rows = [theirs.classes.index(name) if name in theirs.classes else 0 for name in ours.classes]

        def for_our_classes(value: Tensor) -> Tensor:
            return torch.unflatten(value, 0, (-1, len(theirs.classes)))[:, rows].flatten(0, 1)

        super().adopt(
            {key: for_our_classes(value) if "classify" in key else value for key, value in weights.items()},
            theirs,
            ours,
        )


def cell_rows(levels: Sequence[Tensor]) -> Tensor:
    return torch.cat([level.flatten(2) for level in levels], dim=2)


def cell_centres(level: Tensor, stride: int) -> Tensor:
    """2 x cells: the x and y of each cell's centre, in pixels."""
    rows, columns = (torch.arange(length, device=level.device) for length in level.shape[-2:])
    return (torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1) + 0.5) * stride


class Objects(NamedTuple):
    """The sampler's padded rows, taken apart. Each is N x objects x something."""

    starts: Tensor
    ends: Tensor
    classes: Tensor
    trust: Tensor

    @classmethod
    def of(cls, boxes: Tensor) -> "Objects":
        return cls(boxes[..., :2], boxes[..., 2:4], boxes[..., 4:5].long(), boxes[..., 5:])

    def contain(self, centres: Tensor) -> Tensor:
        """N x objects x cells."""
        return ((centres > self.starts[..., None]) & (centres < self.ends[..., None])).all(dim=2)

    def at_cells(self, owners: Tensor) -> "Objects":
        """Each cell's object, as N x something x cells, for `owners` of N x cells."""
        return Objects(*(part.take_along_dim(owners[..., None], dim=1).transpose(1, 2) for part in self))

    def reaches(self, centres: Tensor) -> Tensor:
        """After `at_cells`: the distances that each cell should give."""
        return torch.cat([centres - self.starts, self.ends - centres], dim=1)

    def one_hot(self, count: int) -> Tensor:
        """After `at_cells`: N x classes x cells."""
        return (self.classes == torch.arange(count, device=self.classes.device)[:, None]).float()


def reach_iou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes given as distances from the same cells, along axis 1."""

    def area(reaches: Tensor) -> Tensor:
        return (reaches[:, 0] + reaches[:, 2]).clamp(min=0) * (reaches[:, 1] + reaches[:, 3]).clamp(min=0)

    shared, hull = area(torch.minimum(first, second)), area(torch.maximum(first, second)) + 1e-6
    union = area(first) + area(second) - shared + 1e-6
    return shared / union, shared / union - (hull - union) / hull
