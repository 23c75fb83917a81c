"""Template matching in PyTorch, for the TMSI layer and for GPUs."""

import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor

from pinprick.core.arrays import Array, Floats
from pinprick.objects.matching import FLAT
from pinprick.runtime.torch_engine import find_device

SAMPLES = 1 << 27  # correlations at a time


def window_sums(maps: Tensor, height: int, width: int) -> Tensor:
    if torch.onnx.is_in_onnx_export():  # runtimes have no float64 for a running sum
        return F.avg_pool2d(F.avg_pool2d(maps, (height, 1), 1), (1, width), 1) * (height * width)
    sums = F.pad(maps, (1, 0, 1, 0)).cumsum(-1)
    sums = (sums[..., width:] - sums[..., :-width]).cumsum(-2)
    return sums[..., height:, :] - sums[..., :-height, :]


class Correlator:
    """`unit_templates` of K x h x w, prepared for maps of one size."""

    def __init__(self, units: Tensor, shape: tuple[int, int]) -> None:
        self._units, self._height, self._width = units, int(units.shape[1]), int(units.shape[2])
        if not torch.onnx.is_in_onnx_export():
            self._size = [next_fast_len(side, real=True) for side in shape]
            self._spectra = torch.fft.rfft2(self._units, self._size).conj().resolve_conj()

    def prepare(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Maps of N x 1 x H x W at unit deviation, and 1 over each window's norm, or 0 where it is flat."""
        exporting = torch.onnx.is_in_onnx_export()
        maps = maps.float() if exporting else maps.double()
        maps = maps - maps.mean((2, 3), keepdim=True)
        maps = maps / maps.square().mean((2, 3), keepdim=True).clamp(min=1e-36).sqrt()
        area = self._height * self._width
        squares = window_sums(maps.square(), self._height, self._width)
        energy = squares - window_sums(maps, self._height, self._width).square() / area
        textured = energy > FLAT**2 * area + (1e-5 * squares if exporting else 0)
        return maps.float(), textured * energy.float().clamp(min=1e-12).rsqrt()

    def __call__(self, maps: Tensor) -> Tensor:
        """N x K x (H - h + 1) x (W - w + 1), for maps of N x 1 x H x W."""
        maps, inverse_norms = self.prepare(maps)
        if torch.onnx.is_in_onnx_export():  # ONNX's tracer has no FFT
            return F.conv2d(maps, self._units[:, None]) * inverse_norms
        return self.correlate(self.transform(maps), inverse_norms, slice(None))

    def transform(self, maps: Tensor) -> Tensor:
        return torch.fft.rfft2(maps, self._size)  # type: ignore[no-any-return]

    def correlate(self, spectra: Tensor, inverse_norms: Tensor, templates: slice) -> Tensor:
        products: Tensor = torch.fft.irfft2(spectra * self._spectra[templates], self._size)
        return products[..., : inverse_norms.shape[2], : inverse_norms.shape[3]] * inverse_norms


def best_on_device(maps: Array, units: Floats, device: str) -> tuple[Array, Array]:
    """Scores of N x K, and top-left corners of N x K x 2."""
    (count, height, width), kinds = maps.shape, len(units)
    place = find_device(device)
    correlator = Correlator(torch.tensor(units, device=place), (height, width))
    pairs = max(1, SAMPLES // (height * width))
    step = max(1, pairs // kinds)
    scores = torch.empty(count, kinds, device=place)
    corners = torch.empty(count, kinds, 2, dtype=torch.long, device=place)
    for first in range(0, count, step):
        rows = slice(first, first + step)
        unit, inverse_norms = correlator.prepare(torch.tensor(maps[rows, None].astype(float), device=place))
        spectra = correlator.transform(unit)
        for start in range(0, kinds, pairs):
            columns = slice(start, start + pairs)
            correlations = correlator.correlate(spectra, inverse_norms, columns)
            # A plain maximum is several times faster than one that keeps its place, so find the row first.
            y = correlations.amax(dim=3).argmax(dim=2)
            scores[rows, columns], x = correlations.take_along_dim(y[..., None, None], dim=2)[:, :, 0].max(dim=2)
            corners[rows, columns] = torch.stack([x, y], dim=2)
    return scores.cpu().numpy(), corners.cpu().numpy()
