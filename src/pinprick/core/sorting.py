"""Sorting a few pictures, pixel by pixel."""

from functools import cache

import numpy as np

from pinprick.core.arrays import Array


@cache
def _sorting_network(count: int) -> list[tuple[int, int]]:
    """Batcher's merge exchange (Knuth's algorithm 5.2.2M)."""
    pairs, top = [], 1 << max(count - 1, 1).bit_length() - 1
    p = top
    while p:
        q, r, d = top, 0, p
        while d:
            pairs += [(i, i + d) for i in range(count - d) if i & p == r]
            d, q, r = q - p, q // 2, p
        p //= 2
    return pairs


def sort_planes(planes: list[Array]) -> None:
    """Sorts each pixel's values, in place: several times faster than np.sort along a short axis."""
    spare = np.empty_like(planes[0])
    for low, high in _sorting_network(len(planes)):
        np.minimum(planes[low], planes[high], out=spare)
        np.maximum(planes[low], planes[high], out=planes[high])
        planes[low], spare = spare, planes[low]
