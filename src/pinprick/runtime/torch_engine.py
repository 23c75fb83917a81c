"""Runs a network in PyTorch: on a GPU, and to validate while training."""

import numpy as np
import torch

from pinprick.core.arrays import Floats
from pinprick.core.errors import PinprickError
from pinprick.nn.network import Network


def find_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError, ImportError):
        raise PinprickError(f"PyTorch finds no device {name!r} on this machine") from None


class TorchEngine:
    def __init__(self, network: Network, device: str = "cpu", precision: str = "auto") -> None:
        self._device = find_device(device)
        self._network = network.to(self._device).eval()
        self._bf16 = precision == "bf16"

    def __call__(self, batch: Floats) -> Floats:
        with torch.inference_mode(), torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16):
            output = self._network(torch.tensor(np.ascontiguousarray(batch, np.float32), device=self._device))
        return np.asarray(output.float().cpu())
