"""HODE-Net, and the networks that it is compared with, which are the same backbone with other switches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pinprick.core.errors import choose
from pinprick.nn.blocks import Residual, conv_norm, upsample
from pinprick.nn.network import register
from pinprick.nn.recipe import Recipe
from pinprick.spots.networks.base import SpotNetwork, soft_iou_loss
from pinprick.spots.networks.fusion import FUSIONS, LocalContrast

WIDTHS = (16, 32, 64)


class TargetEnhancement(nn.Module):
    """TFEM: adds beta times what two receptive fields see beyond the input."""

    def __init__(self, channels: int, beta: float) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(channels, channels, 3, padding=1)
        self.wide = nn.Conv2d(channels, channels, 5, padding=2)
        self.mix = nn.Conv2d(2 * channels, channels, 1)
        self.beta = beta

    def forward(self, features: Tensor) -> Tensor:
        multiscale = self.mix(torch.cat([self.narrow(features), self.wide(features)], dim=1))
        return features + self.beta * torch.relu(multiscale - features)


class AdaptiveSum(nn.Module):
    """FAM's first half: three levels at full size, summed under a softmax at each pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.ModuleList([nn.Identity(), *(conv_norm(width, WIDTHS[0], 1) for width in WIDTHS[1:])])
        self.weigh = nn.ModuleList(nn.Conv2d(WIDTHS[0], 1, 1) for _ in WIDTHS)

    def forward(self, levels: list[Tensor]) -> Tensor:
        levels = [project(level) for project, level in zip(self.project, levels, strict=True)]
        levels = [levels[0], upsample(levels[1], 2, smooth=True), upsample(levels[2], 4, smooth=True)]
        weights = torch.cat([weigh(level) for weigh, level in zip(self.weigh, levels, strict=True)], dim=1)
        low, middle, high = weights.softmax(dim=1).split(1, dim=1)
        return low * levels[0] + middle * levels[1] + high * levels[2]  # type: ignore[no-any-return]


class AdamsBlock(nn.Module):
    """FAM's second half: three blocks, extrapolated by the fourth-order Adams-Moulton formula."""

    def __init__(self, channels: int) -> None:
        super().__init__()

        def layer() -> nn.Module:
            return nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU(inplace=True))

        self.blocks = nn.ModuleList(nn.Sequential(layer(), layer()) for _ in range(3))

    def forward(self, y0: Tensor) -> Tensor:
        y1: Tensor = self.blocks[0](y0)
        y2: Tensor = self.blocks[1](y1)
        y3: Tensor = self.blocks[2](y2)
        # The paper's last formula prints -1/15; its equation 2 gives +1/15.
        return y3 + 19 / 15 * (y3 - y2) - 1 / 3 * (y2 - y1) + 1 / 15 * (y1 - y0)


def stage(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(Residual(inputs, outputs, stride), Residual(outputs, outputs), Residual(outputs, outputs))


def unet_step(width: int) -> tuple[nn.Module, nn.Module]:
    up = nn.ConvTranspose2d(2 * width, width, 3, 2, padding=1, output_padding=1, bias=False)
    return nn.Sequential(up, nn.BatchNorm2d(width), nn.ReLU(inplace=True)), stage(width, width)


def fpn_step(width: int) -> tuple[nn.Module, nn.Module]:
    up = nn.Sequential(conv_norm(2 * width, width, 1), nn.Upsample(scale_factor=2, mode="bilinear"))
    return up, conv_norm(width, width)


@register("hode-net")
class HodeNet(SpotNetwork):
    multiple = 4
    context = 80
    recipes = {
        # After crops of 64, whole frames get several times the false blobs.
        "default": Recipe(learning_rate=4e-3, weight_decay=0.05, batch=8, crop=96),
        "paper": Recipe(
            optimiser="adagrad",
            learning_rate=0.05,
            weight_decay=1e-4,
            batch=32,
            crop=480,
            epochs=3000,
            cuts={},
            average=False,
            sampling={"warp": 0, "paste": 0, "sensor": 0, "generated": 0},
        ),
    }

    def __init__(
        self,
        bands: int,
        classes: int,
        base: str = "u-net",
        fusion: str = "plain",
        tfem: bool = True,
        beta: float = 2,
        fam: bool = True,
        adams: bool | None = None,
        local_contrast: bool = False,
    ) -> None:
        """The Adams block is part of FAM, and follows it unless `adams` says otherwise."""
        super().__init__(bands, classes)
        low, middle, high = WIDTHS
        self.stem = nn.Sequential(conv_norm(bands, low), TargetEnhancement(low, beta) if tfem else nn.Identity())
        self.encoder = nn.ModuleList([stage(low, low), stage(low, middle, 2), stage(middle, high, 2)])
        self.lateral = nn.ModuleList(
            nn.Sequential(LocalContrast(), nn.BatchNorm2d(width)) if local_contrast else nn.Identity()
            for width in WIDTHS
        )
        steps = [choose("base", base, {"u-net": unet_step, "fpn": fpn_step})(width) for width in (middle, low)]
        self.up, self.decoder = (nn.ModuleList(modules) for modules in zip(*steps, strict=True))
        self.fuse = nn.ModuleList(choose("fusion", fusion, FUSIONS)(width) for width in (middle, low))
        self.fam = AdaptiveSum() if fam else None
        self.adams = AdamsBlock(low) if (fam if adams is None else adams) else nn.Identity()
        self.head = nn.Sequential(conv_norm(low, low // 4), nn.Dropout(0.1), nn.Conv2d(low // 4, 1, 1))
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
        # Drawn at random, these four weights can all be negative, and no pixel could then rise above the bias.
        nn.init.ones_(self.head.get_parameter("2.weight"))
        nn.init.constant_(self.head.get_parameter("2.bias"), -7)

    def logits(self, contrast: Tensor) -> Tensor:
        features, encoded = self.stem(contrast), []
        for encode, lateral in zip(self.encoder, self.lateral, strict=True):
            features = encode(features)
            encoded.append(lateral(features))
        levels = [encoded.pop()]
        for up, fuse, decode in zip(self.up, self.fuse, self.decoder, strict=True):
            levels.insert(0, decode(fuse(encoded.pop(), up(levels[0]))))
        logits: Tensor = self.head(self.adams(self.fam(levels) if self.fam else levels[0]))
        return logits.float()

    def forward(self, contrast: Tensor) -> Tensor:
        return self.logits(contrast).sigmoid()

    def loss(self, *batch: Tensor) -> Tensor:
        contrast, mask, _, trust = (array.float() for array in batch)
        logits = self.logits(contrast)
        # Soft IoU alone gives a saturated false blob no gradient.
        return soft_iou_loss(logits, mask, trust) + 10 * F.binary_cross_entropy_with_logits(logits, mask, trust)


def comparison(name: str, **switches: object) -> None:
    """Registers the backbone without HODE-Net's modules, which options can switch back on."""

    @register(name)
    class Comparison(HodeNet):
        def __init__(self, bands: int, classes: int, **options: object) -> None:
            super().__init__(bands, classes, **{"tfem": False, "fam": False, **switches, **options})  # type: ignore[arg-type]


comparison("u-net")
comparison("fpn", base="fpn")
comparison("acm", fusion="acm")
comparison("alcnet", base="fpn", fusion="blam", local_contrast=True)
