"""The attention ConvLSTM paper's four networks: one trunk, with four kinds of middle."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pinprick.nn.network import register
from pinprick.nn.recipe import Recipe
from pinprick.tracks.clips import FRAMES, NORMALISATION, SIDE
from pinprick.tracks.networks.base import TrackNetwork

WIDTH = 32


def conv3d(inputs: int, outputs: int, norm: bool = False) -> nn.Module:
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.BatchNorm3d(outputs) if norm else nn.Identity()
    )


class Recurrent(nn.Module):
    """An LSTM over axis 2 of N x C x T x H x W; a subclass gives the gates."""

    def gates(self, both: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Input, forget and output gates and the candidate, from X and H joined along the channels."""
        raise NotImplementedError

    def forward(self, clip: Tensor) -> Tensor:
        hidden = cell = torch.zeros_like(clip[:, :, 0])
        states = []
        for frame in clip.unbind(dim=2):
            let_in, keep, let_out, candidate = self.gates(torch.cat([frame, hidden], dim=1))
            cell = keep * cell + let_in * candidate
            hidden = let_out * cell.tanh()
            states.append(hidden)
        return torch.stack(states, dim=2)


class ConvLstm(Recurrent):
    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(2 * WIDTH, 4 * WIDTH, 3, padding=1)

    def gates(self, both: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        let_in, keep, let_out, candidate = self.convolution(both).chunk(4, dim=1)
        return let_in.sigmoid(), keep.sigmoid(), let_out.sigmoid(), candidate.tanh()


class AttentionLstm(Recurrent):
    """One gate is a map of attention; the other two are fully connected on the maxima of X and H."""

    def __init__(self, on_input: bool) -> None:
        super().__init__()
        self.on_input = on_input
        self.convolution = nn.Conv2d(2 * WIDTH, 2 * WIDTH, 3, padding=1)
        self.attend = nn.Conv2d(WIDTH, WIDTH, 1, bias=False)
        self.connected = nn.Conv2d(2 * WIDTH, 2 * WIDTH, 1)

    def gates(self, both: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        looked, candidate = self.convolution(both).tanh().chunk(2, dim=1)
        interest = self.attend(looked)
        attention = (interest - interest.amax((2, 3), keepdim=True)).exp()
        keep, other = self.connected(both.amax((2, 3), keepdim=True)).sigmoid().chunk(2, dim=1)
        return (attention, keep, other, candidate) if self.on_input else (other, keep, attention, candidate)


class ClipNetwork(TrackNetwork):
    """Standardised N x 1 x 15 x 48 x 48 in; each pixel's chance of holding a target out."""

    normalisation = NORMALISATION
    free_axes = (0,)
    recipes = {
        "default": Recipe(learning_rate=1e-3, batch=4, crop=SIDE),
        "paper": Recipe(
            optimiser="sgd",
            learning_rate=1e-3,
            weight_decay=5e-4,
            batch=2,
            crop=SIDE,
            steps=120 * 3000 // 2,
            cuts={stage / 6: max(1 - stage / 5, 0.1) for stage in range(1, 6)},
            average=False,
        ),
    }
    middle: Callable[[], nn.Module]

    def __init__(self, bands: int, classes: int) -> None:
        super().__init__(bands, classes)
        self.first = conv3d(1, 64, norm=True)
        self.shallow = conv3d(64, 64, norm=True)
        self.deep = nn.Sequential(conv3d(64, 64, norm=True), conv3d(64, 64, norm=True))
        middles = [type(self).middle() for _ in range(2)]
        self.last = nn.Conv3d(16, 1, 3, padding=1)
        self.rest = nn.Sequential(conv3d(128, WIDTH), *middles, conv3d(WIDTH, 16), conv3d(16, 16))
        nn.init.constant_(self.last.get_parameter("bias"), -5)

    def example(self) -> Tensor:
        return torch.randn(1, 1, FRAMES, SIDE, SIDE, generator=torch.Generator().manual_seed(0))

    def logits(self, clip: Tensor) -> Tensor:
        features = self.first(clip)
        logits: Tensor = self.last(self.rest(torch.cat([self.shallow(features), self.deep(features)], dim=1)))
        return logits.float()

    def forward(self, clip: Tensor) -> Tensor:
        return self.logits(clip).sigmoid()

    def loss(self, *batch: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits(batch[0]), batch[1].float())


@register("3dcnn")
class Plain(ClipNetwork):
    middle = partial(conv3d, WIDTH, WIDTH)


@register("convlstm")
class WithMemory(ClipNetwork):
    middle = ConvLstm


@register("ai-convlstm")
class InputAttention(ClipNetwork):
    middle = partial(AttentionLstm, on_input=True)


@register("ao-convlstm")
class OutputAttention(ClipNetwork):
    middle = partial(AttentionLstm, on_input=False)
