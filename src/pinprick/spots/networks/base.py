"""What the spot networks share: a probability a pixel out, and soft IoU to learn it by."""

from torch import Tensor

from pinprick.nn.network import Network


def soft_iou_loss(logits: Tensor, mask: Tensor, trust: Tensor) -> Tensor:
    """1 less the IoU of probabilities and mask, pooled over the batch."""
    chance = logits.float().sigmoid()
    overlap = (trust * chance * mask).sum()
    return 1 - (overlap + 1) / ((trust * (chance + mask)).sum() - overlap + 1)


class SpotNetwork(Network):
    """Local contrast of N x 1 x H x W in; each pixel's chance of being a target out."""

    job = "spots"
