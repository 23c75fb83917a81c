"""`rf-net`: the receptive-field detector, with a level of the pyramid for each band of sizes."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pinprick.core.arrays import Array
from pinprick.core.boxes import longer_sides
from pinprick.core.card import Options
from pinprick.nn.blocks import Residual, conv_norm
from pinprick.nn.network import register
from pinprick.nn.pyramid import WeightedFeaturePyramid
from pinprick.nn.recipe import Recipe
from pinprick.objects.networks.base import INPUT_LIMIT, ObjectNetwork, Objects, cell_centres, cell_rows
from pinprick.objects.planner import Band, describe_plan, plan_bands
from pinprick.objects.sampling import IGNORE
from pinprick.runtime.tiles import round_up

log = logging.getLogger(__name__)

WIDTHS = (32, 64, 96)
PYRAMID_WIDTH = 48
GREY_ZONE = 0.1
NEGATIVES_PER_POSITIVE = 5
EXAMPLE_PLAN = ((6, 15, 1, 2, 4, 35), (15, 30, 1, 4, 2, 71), (30, 70, 1, 8, 1, 111))
_PAPER_SAMPLING: Options = {"centred": 1, "offset": 0, "zoom": 0, "turn": 0, "sensor": 0, "cloud": 0, "tiny": True}


@register("rf-net")
class ReceptiveFieldNet(ObjectNetwork):
    overlap = 0.4
    recipes = {
        "default": Recipe(learning_rate=3e-3, batch=16, crop=96, sampling={"turn": 0, "tiny": True, "centred": 0.7}),
        "paper": Recipe(
            optimiser="sgd",
            learning_rate=0.1,
            weight_decay=1e-5,
            batch=8,
            crop=600,
            steps=500_000,
            cuts={0.6: 0.1, 0.9: 0.01},
            average=False,
            sampling=_PAPER_SAMPLING,
        ),
    }

    @classmethod
    def plan(cls, boxes: Array, options: Options) -> Options:
        bands = plan_bands(longer_sides(boxes), options.get("levels", 3))  # type: ignore[arg-type]
        log.info(describe_plan(bands))
        return options | {"plan": [list(band) for band in bands]}

    def __init__(
        self, bands: int, classes: int, plan: Sequence[Sequence[Any]] = EXAMPLE_PLAN, levels: int = 3, **pyramid: Any
    ) -> None:
        """`levels` is for the planner; `pyramid` holds WeightedFeaturePyramid's options."""
        super().__init__(bands, classes)
        self.size_bands = [Band(*band) for band in plan]
        self.strides = [band.stride for band in self.size_bands]
        self.multiple = self.strides[-1]
        self.context = round_up(self.size_bands[-1].field // 2 + 4 * self.multiple, self.multiple)
        self.stages = nn.ModuleList()
        channels, stride = bands, 1
        for band, width in zip(self.size_bands, WIDTHS, strict=False):
            layers: list[nn.Module] = []
            while stride < band.stride:
                layers.append(conv_norm(channels, width, stride=2))
                channels, stride = width, 2 * stride
            self.stages.append(nn.Sequential(*layers, *(Residual(width, width) for _ in range(band.units))))
        counts = [max(band.objects, 1) for band in self.size_bands]
        factors = [coarser / finer for finer, coarser in zip(counts, [*counts[1:], counts[-1]], strict=True)]
        self.pyramid = WeightedFeaturePyramid(WIDTHS[: len(plan)], PYRAMID_WIDTH, factors=factors, **pyramid)
        self.heads = nn.ModuleList(conv_norm(PYRAMID_WIDTH, PYRAMID_WIDTH, 1) for _ in plan)
        self.classify = nn.ModuleList(nn.Conv2d(PYRAMID_WIDTH, classes, 1) for _ in plan)
        self.measure = nn.ModuleList(nn.Conv2d(PYRAMID_WIDTH, 4, 1) for _ in plan)

    def maps(self, image: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each band: class logits, and distances over half the band's upper bound."""
        features, named = image.clamp(-INPUT_LIMIT, INPUT_LIMIT), {}
        for index, stage in enumerate(self.stages):
            named[str(index)] = features = stage(features)
        levels = [head(level) for head, level in zip(self.heads, self.pyramid(named).values(), strict=True)]
        return [
            (classify(level).float(), measure(level).float())
            for level, classify, measure in zip(levels, self.classify, self.measure, strict=True)
        ]

    def forward(self, image: Tensor) -> Tensor:
        levels = zip(self.maps(image), self.size_bands, strict=True)
        return cell_rows(
            [torch.cat([logits.sigmoid(), reaches * (band.high / 2)], 1) for (logits, reaches), band in levels]
        )

    def loss(self, *batch: Tensor) -> Tensor:
        objects = Objects.of(batch[1])
        sizes = (objects.ends - objects.starts).amax(dim=2, keepdim=True)
        total = torch.zeros((), device=sizes.device)
        for (logits, reaches), band in zip(self.maps(batch[0]), self.size_bands, strict=True):
            centres = cell_centres(logits, band.stride)
            # The outer bands take everything beyond them, or rescaled objects would become background.
            low = band.low if band is not self.size_bands[0] else 0
            high = band.high if band is not self.size_bands[-1] else torch.inf
            own = (objects.classes >= 0) & (sizes > low) & (sizes <= high)
            grey = (objects.classes == IGNORE) | ((sizes > low * (1 - GREY_ZONE)) & (sizes <= high * (1 + GREY_ZONE)))
            inside = objects.contain(centres)
            claims = (inside & (own | grey)).sum(dim=1)
            claimed, owners = (inside & own).max(dim=1)
            positive = claimed & (claims == 1)
            owned = objects.at_cells(owners)
            targets = owned.one_hot(self.classes) * positive[:, None]
            losses = F.binary_cross_entropy_with_logits(logits.flatten(2), targets, reduction="none").sum(dim=1)
            count = positive.sum().clamp(min=8)
            hardest = (losses * (claims == 0)).flatten().sort(descending=True)[0]
            mined = torch.arange(len(hardest), device=hardest.device) < NEGATIVES_PER_POSITIVE * count
            errors = ((reaches.flatten(2) - owned.reaches(centres) / (band.high / 2)) ** 2).sum(dim=1)
            total = total + (((losses + owned.trust[:, 0] * errors) * positive).sum() + (hardest * mined).sum()) / count
        return total
