"""`tmsi-net`: YOLOv3 whose first feature maps are strengthened where they match simulated templates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pinprick.core.arrays import Array
from pinprick.core.card import Options
from pinprick.core.errors import PinprickError, choose
from pinprick.nn.blocks import conv_norm, upsample
from pinprick.nn.network import register
from pinprick.nn.recipe import Recipe
from pinprick.objects.correlation import Correlator, window_sums
from pinprick.objects.matching import unit_templates
from pinprick.objects.networks.base import INPUT_LIMIT, ObjectNetwork, Objects, cell_centres, cell_rows, reach_iou
from pinprick.objects.sampling import IGNORE
from pinprick.simulate.bank import read_bank

LEVEL_STRIDES = (4, 8, 16)
ANCHORS_PER_LEVEL = 3
UNITS = (1, 2, 8, 8)
EXAMPLE_ANCHORS = ((10, 18), (18, 10), (16, 16), (14, 26), (26, 14), (22, 22), (22, 48), (48, 22), (48, 48))


class TemplateLayer(nn.Module):
    """Adds r times a window to its feature map wherever it matches a template with r above `least`.

    With `every` false only the best window of each channel and template counts, as the paper reads; the
    output then depends on what else is in the tile.
    """

    templates: Tensor
    units: Tensor

    def __init__(self, templates: Tensor, every: bool = True, least: float = 0.6) -> None:
        super().__init__()
        self._hold(templates)
        self.every, self.least = every, least

    def _hold(self, templates: Tensor) -> None:
        self.register_buffer("templates", templates)
        units = torch.from_numpy(unit_templates(templates.cpu().numpy()))
        self.register_buffer("units", units.to(templates.device), persistent=False)

    def _load_from_state_dict(self, weights: dict[str, Tensor], prefix: str, *others: Any) -> None:
        # A user's bank may hold any number of templates, of any size.
        self._hold(weights.get(f"{prefix}templates", self.templates).to(self.templates.device, copy=True))
        super()._load_from_state_dict(weights, prefix, *others)

    def forward(self, features: Tensor) -> Tensor:
        height, width = (int(side) for side in self.templates.shape[1:])
        with torch.no_grad(), torch.autocast(features.device.type, enabled=False):
            correlator = Correlator(self.units, (features.shape[2], features.shape[3]))
            # A channel at a time: all at once would take 24 times the features' memory.
            whole = features.is_cuda and features.numel() < 1 << 24
            gains = [self._matches(correlator, part) for part in features.split(features.shape[1] if whole else 1, 1)]
            padded = F.pad(torch.cat(gains, dim=1), (width - 1, width - 1, height - 1, height - 1))
            coverage = window_sums(padded, height, width)
        return features + features * coverage.to(features.dtype)

    def _matches(self, correlator: Correlator, features: Tensor) -> Tensor:
        """The sum of the chosen matches' r, at their windows' top-left corners."""
        r = correlator(features.flatten(0, 1)[:, None])
        best = _neighbourhood_maximum(r) if self.every else r.amax((2, 3), keepdim=True)
        gains = (r * ((r >= best) & (r > self.least))).sum(dim=1)
        return gains.reshape(features.shape[0], -1, gains.shape[1], gains.shape[2])


def _neighbourhood_maximum(values: Tensor) -> Tensor:
    """As 3x3 max pooling, which is ten times slower on a CPU because it also keeps the places."""
    padded = F.pad(values, (1, 1, 1, 1))
    rows = torch.maximum(torch.maximum(padded[..., :-2], padded[..., 1:-1]), padded[..., 2:])
    return torch.maximum(torch.maximum(rows[..., :-2, :], rows[..., 1:-1, :]), rows[..., 2:, :])


def leaky(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return conv_norm(inputs, outputs, kernel, stride, relu=False).append(nn.LeakyReLU(0.1, inplace=True))


class DarkUnit(nn.Module):
    def __init__(self, channels: int, excite: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(leaky(channels, channels // 2, 1), leaky(channels // 2, channels))
        hidden = max(channels // 16, 4)
        squeeze = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1)]
        self.excite = nn.Sequential(*squeeze, nn.Sigmoid()) if excite else None

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.body(features)
        return features + (change * self.excite(change) if self.excite else change)


@register("tmsi-net")
class TmsiNet(ObjectNetwork):
    multiple = 32  # also the least side that holds a template
    context = 128
    strides = [stride for stride in LEVEL_STRIDES for _ in range(ANCHORS_PER_LEVEL)]
    overlap = 0.45
    recipes = {
        "default": Recipe(learning_rate=3e-3, batch=16, crop=96, sampling={"turn": 0}),
        "paper": Recipe(learning_rate=1e-3, batch=8, crop=512, steps=40 * 125, sampling={"turn": 0, "cloud": 0}),
    }
    anchors: Tensor

    @classmethod
    def plan(cls, boxes: Array, options: Options) -> Options:
        """Anchors by k-means on the boxes' log sides, both ways up."""
        from scipy.cluster.vq import kmeans

        sides = np.log(boxes[:, 2:] - boxes[:, :2])
        start = np.log(EXAMPLE_ANCHORS) + np.median(sides) - np.log(20)
        centres = np.vstack([kmeans(np.vstack([sides, sides[:, ::-1]]), start)[0], start])[: len(start)]
        return {"anchors": np.exp(centres[np.argsort(centres.sum(axis=1))]).round(1).tolist()} | options

    def __init__(
        self,
        bands: int,
        classes: int,
        width: int = 8,
        matches: str = "every",
        excite: bool = False,
        anchors: Sequence[Sequence[float]] = EXAMPLE_ANCHORS,
    ) -> None:
        """The paper's `width` is 32. `matches` is every, best or none; `excite` adds squeeze-and-excitation."""
        super().__init__(bands, classes)
        every = choose("matches", matches, {"every": True, "best": False, "none": None})
        self.register_buffer("anchors", torch.tensor(anchors, dtype=torch.float32), persistent=False)
        self.stem = leaky(bands, width)
        self.tmsi = nn.Identity() if every is None else TemplateLayer(torch.from_numpy(read_bank()), every)
        self.stages = nn.ModuleList(
            nn.Sequential(
                leaky(width << index, width << index + 1, stride=2),
                *(DarkUnit(width << index + 1, excite) for _ in range(units)),
            )
            for index, units in enumerate(UNITS)
        )
        widths = [width * stride for stride in LEVEL_STRIDES]
        self.necks = nn.ModuleList(_neck(full + full // 2 * (full < widths[-1]), full) for full in widths)
        self.reduce = nn.ModuleList(leaky(full, full // 2, 1) for full in widths[:-1])
        self.heads = nn.ModuleList(leaky(full // 2, full) for full in widths)
        self.classify = nn.ModuleList(nn.Conv2d(full, ANCHORS_PER_LEVEL * classes, 1) for full in widths)
        self.locate = nn.ModuleList(nn.Conv2d(full, ANCHORS_PER_LEVEL * 5, 1) for full in widths)
        for layer in self.locate:
            nn.init.constant_(layer.get_parameter("bias")[4::5], -5)

    def card_fields(self) -> dict[str, Any]:
        if isinstance(self.tmsi, TemplateLayer) and self.tmsi.templates.shape[1] > self.multiple:
            raise PinprickError(f"tmsi-net takes templates of at most {self.multiple} pixels a side")
        return super().card_fields() | {"needs_float32": isinstance(self.tmsi, TemplateLayer)}

    def maps(self, image: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each anchor: class logits, the logit that there is an object, and distances to its edges."""
        features, levels = self.tmsi(self.stem(image.clamp(-INPUT_LIMIT, INPUT_LIMIT))), []
        for stage in self.stages:
            levels.append(features := stage(features))
        merged = [self.necks[2](levels[3])]
        for level in (1, 0):
            merged.insert(
                0, self.necks[level](torch.cat([levels[level + 1], upsample(self.reduce[level](merged[0]))], 1))
            )
        results = []
        for level, stride in enumerate(LEVEL_STRIDES):
            features = self.heads[level](merged[level])
            classes = self.classify[level](features).float().split(self.classes, dim=1)
            for index, located in enumerate(self.locate[level](features).float().split(5, dim=1)):
                offsets = (located[:, :2].sigmoid() - 0.5) * (1.1 * stride)
                halves = located[:, 2:4].clamp(max=4).exp() * (
                    self.anchors[level * ANCHORS_PER_LEVEL + index, :, None, None] / 2
                )
                results.append((classes[index], located[:, 4:], torch.cat([halves - offsets, halves + offsets], 1)))
        return results

    def forward(self, image: Tensor) -> Tensor:
        maps = self.maps(image)
        return cell_rows(
            [torch.cat([classes.sigmoid() * there.sigmoid(), reaches], 1) for classes, there, reaches in maps]
        )

    def loss(self, *batch: Tensor) -> Tensor:
        """YOLOv3's assignment, with generalised IoU for the boxes."""
        maps, objects = self.maps(batch[0]), Objects.of(batch[1])
        classes, there, reaches = (cell_rows(parts) for parts in zip(*maps, strict=True))
        grids = [cell_centres(level[0], stride) for level, stride in zip(maps, self.strides, strict=True)]
        centres = torch.cat(grids, dim=1)
        anchor = torch.cat([torch.full_like(grid[0], index) for index, grid in enumerate(grids)])

        sides = (objects.ends - objects.starts)[:, :, None]
        shared = torch.minimum(sides, self.anchors).prod(dim=3)
        best_anchor = (shared / (sides.prod(dim=3) + self.anchors.prod(dim=1) - shared)).argmax(dim=2, keepdim=True)
        distances = (centres - (objects.starts + objects.ends)[..., None] / 2).abs().amax(dim=2)
        nearest = (distances + 1e6 * (anchor != best_anchor)).argmin(dim=2, keepdim=True)
        positive, owners = ((torch.arange(len(anchor), device=anchor.device) == nearest) & (objects.classes >= 0)).max(
            dim=1
        )
        owned = objects.at_cells(owners)

        # A guess that fits some object well is not punished for coming from another cell or anchor.
        wanted = torch.cat([centres - objects.starts[..., None], objects.ends[..., None] - centres], dim=2)
        fits = reach_iou(reaches.detach()[:, :, None], wanted.transpose(1, 2))[0] > 0.5
        excused = (fits | (objects.contain(centres) & (objects.classes == IGNORE))).any(dim=1) & ~positive
        presence = F.binary_cross_entropy_with_logits(
            there[:, 0], positive.float(), (~excused).float(), reduction="sum"
        )
        kinds = F.binary_cross_entropy_with_logits(classes, owned.one_hot(self.classes), reduction="none").sum(dim=1)
        errors = 3 * owned.trust[:, 0] * (1 - reach_iou(reaches, owned.reaches(centres))[1])
        return (presence + ((kinds + errors) * positive).sum()) / positive.sum().clamp(min=1)


def _neck(inputs: int, full: int) -> nn.Module:
    half = full // 2
    return nn.Sequential(
        leaky(inputs, half, 1), leaky(half, full), leaky(full, half, 1), leaky(half, full), leaky(full, half, 1)
    )
