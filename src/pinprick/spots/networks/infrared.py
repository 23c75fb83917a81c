"""`infrared`: a cheap pass over the frame proposes places; a closer look at each verifies and outlines it.

Both stages and the cutting and pasting of windows are one graph, so the export needs no code around it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pinprick.nn.blocks import Residual, conv_norm, upsample
from pinprick.nn.network import register
from pinprick.nn.recipe import Recipe
from pinprick.spots.networks.base import SpotNetwork, soft_iou_loss

STRIDE = 4
WINDOW = 48
MARGIN = (WINDOW - STRIDE) // 2
EMPTY_WEIGHT = 3  # crops hold far more targets than frames do
LEAST_PROPOSAL = -2  # as a logit


class Proposer(nn.Module):
    """A logit for each 4x4 cell that a target is centred in it, from about 150 pixels of context."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.PixelUnshuffle(STRIDE), conv_norm(STRIDE**2, 32), conv_norm(32, 32))
        self.middle = nn.Sequential(conv_norm(32, 48, stride=2), conv_norm(48, 48))
        self.coarse = nn.Sequential(conv_norm(48, 64, stride=2), Residual(64, 64), conv_norm(64, 48, 1))
        self.merge_middle = conv_norm(48, 32)
        self.merge_fine = conv_norm(32, 16)
        self.head = nn.Conv2d(16, 1, 1)
        nn.init.constant_(self.head.get_parameter("bias"), -6)

    def forward(self, contrast: Tensor) -> Tensor:
        fine = self.fine(contrast.clamp(-12, 24))
        middle = self.middle(fine)
        middle = self.merge_middle(middle + upsample(self.coarse(middle)))
        logits: Tensor = self.head(self.merge_fine(fine + upsample(middle)))
        return logits.float()


class Inspector(nn.Module):
    """For a window: whether a target is at its centre, and if so, the pixels of the targets in it."""

    def __init__(self) -> None:
        super().__init__()
        self.full = nn.Sequential(conv_norm(2, 16), conv_norm(16, 16))
        self.half_size = nn.Sequential(conv_norm(16, 32, stride=2), conv_norm(32, 32))
        self.quarter = nn.Sequential(conv_norm(32, 48, stride=2), conv_norm(48, 48))
        self.eighth = nn.Sequential(conv_norm(48, 64, stride=2), Residual(64, 64))
        self.up_quarter = conv_norm(64, 48, 1)
        self.up_half = conv_norm(48, 32)
        self.up_full = conv_norm(32, 16)
        self.outline = nn.Sequential(conv_norm(16, 16), nn.Conv2d(16, 1, 1))
        self.verdict = nn.Sequential(conv_norm(64, 32), nn.Conv2d(32, 1, WINDOW // 8))
        nn.init.constant_(self.outline.get_parameter("1.bias"), -3)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        # An outline depends on the target's shape and not on its strength; a verdict depends on both.
        middle = slice(MARGIN - STRIDE, MARGIN + 2 * STRIDE)
        peak = windows[..., middle, middle].amax((2, 3), keepdim=True).clamp(min=0.5)
        full = self.full(torch.cat([(4 * windows / peak).clamp(-6, 8), (windows / 4).clamp(-3, 6)], dim=1))
        half = self.half_size(full)
        quarter = self.quarter(half)
        eighth = self.eighth(quarter)
        half = half + upsample(self.up_half(quarter + upsample(self.up_quarter(eighth))))
        outline = self.outline(full + upsample(self.up_full(half)))
        return self.verdict(eighth).float(), outline.float()


def window_indices(cells: Tensor, grid: Tensor, padded: Tensor) -> Tensor:
    """Where in the flattened `padded` frames lie the windows around the flat `cells` of `grid`."""
    rows, columns = grid.shape[2], grid.shape[3]
    height, width = padded.shape[2], padded.shape[3]
    line = torch.div(cells, columns, rounding_mode="trunc")
    frame = torch.div(line, rows, rounding_mode="trunc")
    corners = (frame * height + (line - frame * rows) * STRIDE) * width + (cells - line * columns) * STRIDE
    steps = torch.arange(WINDOW, device=cells.device)
    return corners.reshape(-1, 1, 1, 1) + (steps[:, None] * width + steps)


def peaks_only(logits: Tensor) -> Tensor:
    return logits.masked_fill(logits < F.max_pool2d(logits, 3, 1, 1), -100)


@register("infrared")
class Infrared(SpotNetwork):
    """Every pixel of a target holds that target's score, so the threshold picks targets and leaves outlines be."""

    multiple = 16
    context = 112
    recipes = {"default": Recipe(learning_rate=5e-3, weight_decay=0.05, batch=16, crop=96)}

    def __init__(self, bands: int, classes: int) -> None:
        super().__init__(bands, classes)
        self.proposer = Proposer()
        self.inspector = Inspector()

    def example(self) -> Tensor:
        contrast = super().example()
        contrast[..., 40:43, 50:54] += 15
        contrast[..., 90:92, 120:122] += 12
        return contrast

    def forward(self, contrast: Tensor) -> Tensor:
        grid = self.proposer(contrast)
        peaks = peaks_only(grid).flatten()
        # The best cell is always looked at, because runtimes stumble on an empty batch.
        proposals, cells = peaks.topk((peaks > LEAST_PROPOSAL).sum().clamp(min=1))  # type: ignore[arg-type]
        padded = F.pad(contrast, (MARGIN,) * 4)
        indices = window_indices(cells, grid, padded)
        verdicts, outlines = self._inspect_mirrored(padded.flatten()[indices])
        scores = ((proposals.reshape(-1, 1, 1, 1) + verdicts) / 2).sigmoid()
        painted = (scores * (outlines > 0)).flatten()
        chances = torch.zeros_like(padded).flatten().scatter_reduce(0, indices.flatten(), painted, "amax")
        return chances.reshape(padded.shape)[..., MARGIN:-MARGIN, MARGIN:-MARGIN]

    def _inspect_mirrored(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The mean over a window and its half turn, which cancels any lean to one side."""
        verdicts, outlines = self.inspector(torch.cat([windows, windows.flip(2, 3)]))
        upright, turned = outlines.reshape(2, -1, 1, WINDOW, WINDOW)
        return verdicts.reshape(2, -1, 1, 1, 1).mean(0), (upright + turned.flip(2, 3)) / 2

    def loss(self, *batch: Tensor) -> Tensor:
        contrast, mask, centres, trust = (array.float() for array in batch)
        grid = self.proposer(contrast)
        centred, covered = F.max_pool2d(centres, STRIDE), F.max_pool2d(mask, STRIDE)
        near = F.max_pool2d(covered, 3, 1, 1)
        # Plain cross-entropy: a focal loss leaves so much of the background lukewarm that proposals abound.
        cell_weights = torch.maximum(centred, (1 - covered) * (EMPTY_WEIGHT * (1 - near) + 0.2 * near))
        cell_losses = F.binary_cross_entropy_with_logits(grid, centred, cell_weights, reduction="none")

        # The inspector sees targets, from where the proposer might point, and the proposer's worst mistakes.
        count = len(contrast)
        draws = torch.rand_like(grid)
        chosen = F.max_pool2d(trust, STRIDE).sqrt() * torch.maximum(centred * draws, covered * draws**40)
        odds, true_cells = chosen.flatten().topk(count)
        false_cells = peaks_only(grid.detach()).masked_fill(near > 0, -100).flatten().topk(max(count // 2, 1))[1]
        padded, mask, trust = (F.pad(values, (MARGIN,) * 4) for values in (contrast, mask, trust))
        indices = window_indices(torch.cat([true_cells, false_cells]), grid, padded)
        verdicts, outlines = self.inspector(padded.flatten()[indices])

        real = (odds > 0).float()
        verdicts = verdicts.flatten()
        verdict_losses = torch.cat([real * F.softplus(-verdicts[:count]), EMPTY_WEIGHT * F.softplus(verdicts[count:])])
        outlines, mask = outlines[:count], mask.flatten()[indices[:count]]
        trust = trust.flatten()[indices[:count]] * real.reshape(-1, 1, 1, 1)
        pixel_losses = F.binary_cross_entropy_with_logits(outlines, mask, trust, reduction="sum")
        return (
            cell_losses.sum() / centred.sum().clamp(min=1)
            + verdict_losses.mean()
            + 0.5 * pixel_losses / ((trust * mask).sum() + 10 * count)
            + soft_iou_loss(outlines, mask, trust)
            + torch.vmap(soft_iou_loss)(outlines, mask, trust).mean()
        )
