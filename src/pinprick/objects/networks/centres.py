"""`centre-net`, the architecture of `planes` and `vehicles`: a heat map of centres at a stride of 4.

Objects are told apart by their peaks and not by the overlap of their boxes, which is what separates rows
of cars and buses parked at a slant.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pinprick.nn.blocks import Residual, conv_norm, upsample
from pinprick.nn.network import register
from pinprick.nn.recipe import Recipe
from pinprick.objects.networks.base import INPUT_LIMIT, ObjectNetwork, Objects, cell_centres, cell_rows, reach_iou
from pinprick.objects.sampling import IGNORE

STRIDE = 4


@register("centre-net")
class CentreNet(ObjectNetwork):
    multiple = 16
    context = 112
    strides = (STRIDE,)
    overlap = 0.8
    recipes = {"default": Recipe(learning_rate=5e-3, weight_decay=0.05, batch=16, crop=96)}

    def __init__(self, bands: int, classes: int, width: int = 32) -> None:
        super().__init__(bands, classes)
        self.fine = nn.Sequential(
            conv_norm(bands, width // 2, 4, 2), conv_norm(width // 2, width, stride=2), conv_norm(width, width)
        )
        self.middle = nn.Sequential(conv_norm(width, 2 * width, stride=2), conv_norm(2 * width, 2 * width))
        self.coarse = nn.Sequential(
            conv_norm(2 * width, 3 * width, stride=2),
            Residual(3 * width, 3 * width),
            conv_norm(3 * width, 3 * width),
            conv_norm(3 * width, 2 * width, 1),
        )
        self.merge_middle = conv_norm(2 * width, width)
        self.merge_fine = conv_norm(width, width)
        self.classify = nn.Conv2d(width, classes, 1)
        self.measure = nn.Conv2d(width, 4, 1)
        nn.init.constant_(self.classify.get_parameter("bias"), -4)
        nn.init.zeros_(self.measure.weight)
        nn.init.zeros_(self.measure.get_parameter("bias"))

    def maps(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(image.clamp(-INPUT_LIMIT, INPUT_LIMIT))
        middle = self.middle(fine)
        middle = self.merge_middle(middle + upsample(self.coarse(middle)))
        features = self.merge_fine(fine + upsample(middle))
        return self.classify(features).float(), 10 + 8 * self.measure(features).float()

    def forward(self, image: Tensor) -> Tensor:
        logits, reaches = self.maps(image)
        best = logits.amax(dim=1, keepdim=True)
        peaks = best >= F.max_pool2d(best, 3, 1, 1)
        return cell_rows([torch.cat([logits.sigmoid() * peaks, reaches], dim=1)])

    def loss(self, *batch: Tensor) -> Tensor:
        logits, reaches = self.maps(batch[0])
        centres, objects = cell_centres(logits, STRIDE), Objects.of(batch[1])
        lines = centres[0, : logits.shape[3]]  # crops are square
        logits, reaches = logits.flatten(2), reaches.flatten(2)

        # A Gaussian about the true centre, scaled to 1 at the nearest cell: a centre on the line between
        # two cells then leaves the network in no doubt.
        spreads = ((objects.ends - objects.starts) / 7).clamp(1.8, 3.2)[..., None]
        distances = ((lines - (objects.starts + objects.ends)[..., None] / 2) / spreads) ** 2 / 2
        falloffs = (distances.amin(dim=3, keepdim=True) - distances).clamp(min=-20).exp() * (objects.classes >= 0)[
            ..., None
        ]
        heat, owners = (falloffs[:, :, 1, :, None] * falloffs[:, :, 0, None]).flatten(2).max(dim=1)
        owned = objects.at_cells(owners)
        spans = (
            (lines > objects.starts[..., None])
            & (lines < objects.ends[..., None])
            & (objects.classes == IGNORE)[..., None]
        ).float()
        ignored = ((spans[:, :, 1].mT @ spans[:, :, 0]).flatten(1) > 0) & (heat < 0.1)
        # Every object weighs about the same, whatever its size.
        share = falloffs.sum(dim=3).prod(dim=2).take_along_dim(owners, dim=1).clamp(min=1)
        count = (objects.classes >= 0).sum().clamp(min=1)

        targets = heat[:, None] * owned.one_hot(self.classes)
        weights = (~ignored * torch.where(heat > 0.1, (2 / share).clamp(max=1).sqrt(), 1))[:, None]
        focus = (logits.sigmoid() - targets).abs() ** 1.5
        heat_loss = (weights * focus * F.binary_cross_entropy_with_logits(logits, targets, reduction="none")).sum()
        wanted = owned.reaches(centres)
        # The distance term still pulls where a guess is inside out, and the IoU has no slope.
        errors = 1 - reach_iou(reaches, wanted)[1] + 0.02 * (reaches - wanted).abs().mean(dim=1)
        box_loss = (heat * (heat > 0.1) / share * owned.trust[:, 0] * errors).sum()
        return (heat_loss + 3 * box_loss) / count
