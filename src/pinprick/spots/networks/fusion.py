"""Ways to merge an encoder's fine features with the decoder's coarse ones, already at the same size."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pinprick.nn.blocks import conv_norm


def bottleneck(channels: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv_norm(channels, channels // 4, 1), conv_norm(channels // 4, outputs, 1, relu=False))


def pooled(features: Tensor) -> Tensor:
    return features.mean((2, 3), keepdim=True)


class Plain(nn.Module):
    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return fine + coarse


class SelectiveKernel(nn.Module):
    """SK (Li et al. 2019): a softmax between the two, for each channel, from their pooled sum."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.choice = bottleneck(channels, 2 * channels)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        for_fine, for_coarse = self.choice(pooled(fine + coarse)).chunk(2, dim=1)
        share = torch.sigmoid(for_fine - for_coarse)
        return share * fine + (1 - share) * coarse


class GlobalAttention(nn.Module):
    """GAU (Li et al. 2018): the pooled coarse features weigh the channels of the fine ones."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.refine = conv_norm(channels, channels)
        self.weigh = conv_norm(channels, channels, 1, relu=False)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return coarse + torch.sigmoid(self.weigh(pooled(coarse))) * self.refine(fine)  # type: ignore[no-any-return]


class AsymmetricContext(nn.Module):
    """ACM (Dai et al. 2021): global attention from the top down, and point-wise attention from the bottom up."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.top_down = bottleneck(channels, channels)
        self.bottom_up = bottleneck(channels, channels)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return torch.sigmoid(self.top_down(pooled(coarse))) * fine + torch.sigmoid(self.bottom_up(fine)) * coarse


class BottomUpLocal(nn.Module):
    """ALCNet's BLAM (Dai et al. 2021): the fine features weigh the coarse ones, point by point."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bottom_up = bottleneck(channels, channels)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return fine + torch.sigmoid(self.bottom_up(fine)) * coarse


class LocalContrast(nn.Module):
    """ALCNet's MLC: MPCM's product of opposite differences on feature maps, at the best of several distances.

    Edges are padded with zeros where the paper wraps around, so that far sides of a frame stay apart.
    """

    def __init__(self, distances: tuple[int, ...] = (13, 17)) -> None:
        super().__init__()
        self.distances = distances

    def forward(self, features: Tensor) -> Tensor:
        margin = max(self.distances) + 1
        padded = F.pad(features, (margin,) * 4)

        def difference(down: int, right: int) -> Tensor:
            return features - padded[..., margin + down : down - margin, margin + right : right - margin]

        directions = ((0, 1), (1, 0), (1, 1), (1, -1))
        contrasts = [
            torch.stack([difference(y * far, x * far) * difference(-y * far, -x * far) for y, x in directions]).amin(0)
            for far in self.distances
        ]
        return torch.stack(contrasts).amax(0)


FUSIONS: dict[str, Callable[[int], nn.Module]] = {
    "plain": lambda channels: Plain(),
    "sk": SelectiveKernel,
    "gau": GlobalAttention,
    "acm": AsymmetricContext,
    "blam": BottomUpLocal,
}
