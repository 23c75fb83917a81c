"""The network of `motion`: is a mover centred here, by this frame and how it differs from others?"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pinprick.nn.blocks import Residual, conv_norm, upsample
from pinprick.nn.network import register
from pinprick.nn.recipe import Recipe
from pinprick.tracks.features import CHANNELS, NORMALISATION
from pinprick.tracks.finders import STRIDE
from pinprick.tracks.networks.base import TrackNetwork


@register("motion")
class Motion(TrackNetwork):
    """Features in; out, for each 2x2 cell: a logit, the centre's offset in cells, and the log of its sigma."""

    normalisation = NORMALISATION
    multiple = 8
    recipes = {"default": Recipe(learning_rate=4e-3, batch=24, crop=96)}

    def __init__(self, bands: int, classes: int) -> None:
        super().__init__(CHANNELS, classes)
        self.fine = nn.Sequential(conv_norm(CHANNELS, 16, 4, STRIDE), conv_norm(16, 16))
        self.middle = nn.Sequential(conv_norm(16, 32, stride=2), conv_norm(32, 32))
        self.coarse = nn.Sequential(conv_norm(32, 32, stride=2), Residual(32, 32))
        self.merge_middle = conv_norm(32, 16)
        self.head = nn.Sequential(conv_norm(16, 16), nn.Conv2d(16, 4, 1))
        nn.init.constant_(self.head.get_parameter("1.bias")[:1], -7)

    def forward(self, planes: Tensor) -> Tensor:
        fine = self.fine(planes.clamp(-16, 24))
        middle = self.middle(fine)
        middle = self.merge_middle(middle + upsample(self.coarse(middle)))
        output: Tensor = self.head(fine + upsample(middle))
        return output.float()

    def loss(self, *batch: Tensor) -> Tensor:
        """`movers` are padded rows of x, y, sigma and 1 for a mover that counts."""
        planes, movers = batch
        output = self.forward(planes.float())
        rows, columns = (torch.arange(length, device=output.device) for length in output.shape[2:])
        cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1)
        offsets = (movers[..., :2, None] - (STRIDE - 1) / 2) / STRIDE - cells
        sigmas, counted = movers[..., 2:3], movers[..., 3:]
        distances = offsets.abs().amax(dim=2)
        # Around a centre the cells are neither right nor wrong; any of them may hold the peak.
        around = distances < 1.2 + 0.4 * sigmas
        logits, shifts, sizes = output.flatten(2).split([1, 2, 1], dim=1)
        best = logits.masked_fill(distances > 0.8 + 0.15 * sigmas, -30).amax(dim=2, keepdim=True)
        found: Tensor = (counted * F.softplus(-best)).sum()
        false: Tensor = (F.softplus(logits[:, 0]) * ~around.any(dim=1)).sum() + 0.02 * (
            F.softplus(logits) * (around & (distances > 1))
        ).sum()
        errors: Tensor = (shifts[:, None] - offsets).abs().sum(dim=2) + 0.5 * (sizes - sigmas.log()).abs()
        weights: Tensor = counted * around * best.detach().sigmoid() / around.sum(dim=2, keepdim=True).clamp(min=1)
        return (found + 2 * false + (weights * errors).sum()) / counted.sum().clamp(min=1)
