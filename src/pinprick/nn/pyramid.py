"""The weighted feature pyramid, with the interface of torchvision's FeaturePyramidNetwork."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pinprick.core.errors import choose


class Constant(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, features: Tensor) -> Tensor:
        return self.factor * features


class BlockAttention(nn.Module):
    """CBAM (Woo et al. 2018): attention over channels, then over places."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 16, 4)
        self.channels = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))
        self.places = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, features: Tensor) -> Tensor:
        pools = (features.mean((2, 3), keepdim=True), features.amax((2, 3), keepdim=True))
        features = features * torch.sigmoid(self.channels(pools[0]) + self.channels(pools[1]))
        across = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], dim=1)
        return features * torch.sigmoid(self.places(across))


class WeightedFeaturePyramid(nn.Module):
    """Named maps, finest first, in; the same names and sizes with `out_channels` each, out.

    `fusion` is weighted (a grouped 1x1 convolution; `groups` defaults to one a channel), plain, constant
    (by `factors`), cbam, or none for no top-down path.
    """

    def __init__(
        self,
        in_channels_list: Sequence[int],
        out_channels: int,
        extra_blocks: nn.Module | None = None,
        *,
        fusion: str = "weighted",
        groups: int | None = None,
        random_start: bool = False,
        factors: Sequence[float] = (),
    ) -> None:
        super().__init__()

        def grouped(_level: int) -> nn.Module:
            convolution = nn.Conv2d(out_channels, out_channels, 1, groups=groups or out_channels, bias=False)
            if random_start:
                nn.init.xavier_uniform_(convolution.weight)
            else:  # every channel's own factor is 1, so training starts from a plain pyramid
                nn.init.dirac_(convolution.weight, convolution.groups)
            return convolution

        makers: dict[str, Callable[[int], nn.Module]] = {
            "weighted": grouped,
            "plain": lambda _: nn.Identity(),
            "constant": lambda level: Constant(factors[level]),
            "cbam": lambda _: BlockAttention(out_channels),
            "none": lambda _: nn.Identity(),
        }
        levels = range(len(in_channels_list))
        self.project = nn.ModuleList(nn.Conv2d(channels, out_channels, 1) for channels in in_channels_list)
        self.weigh = nn.ModuleList(map(choose("fusion", fusion, makers), levels))
        steps = levels[1:] if fusion != "none" else ()
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(out_channels, out_channels, 2, 2) for _ in steps)
        self.smooth = nn.ModuleList(nn.Conv2d(out_channels, out_channels, 3, padding=1) for _ in levels)
        self.extra_blocks = extra_blocks

    def forward(self, x: dict[str, Tensor]) -> dict[str, Tensor]:
        names, maps = list(x), list(x.values())
        merged = [weigh(project(level)) for project, weigh, level in zip(self.project, self.weigh, maps, strict=True)]
        for level in reversed(range(len(self.enlarge))):
            # Sizes differ from double only for odd maps, or a level that skips a stride.
            enlarged = F.interpolate(self.enlarge[level](merged[level + 1]), merged[level].shape[-2:])
            merged[level] = merged[level] + enlarged
        results = [smooth(level) for smooth, level in zip(self.smooth, merged, strict=True)]
        if self.extra_blocks is not None:
            results, names = self.extra_blocks(results, maps, names)
        return OrderedDict(zip(names, results, strict=True))
