"""Pairing points by distance."""

import numpy as np

from pinprick.core.arrays import Array, Ints


def match_points(first: Array, second: Array, radius: float) -> tuple[Ints, Ints]:
    """Indices of as many one-to-one pairs under `radius` apart as there can be, the closest such set."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    distances = cdist(np.reshape(first, (-1, 2)), np.reshape(second, (-1, 2)))
    near = distances < radius
    unpaired = radius * (min(distances.shape) + 1)
    rows, columns = linear_sum_assignment(np.where(near, distances, unpaired))
    paired = near[rows, columns]
    return rows[paired], columns[paired]
