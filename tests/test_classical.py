"""The training-free detectors against slow, literal versions, and on planted cases."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import pinprick
from pinprick.core.sorting import sort_planes
from pinprick.simulate.sequence import add_spot
from pinprick.spots import filters, low_rank
from pinprick.spots.classical import METHODS

FRAME = np.random.default_rng(0).random((48, 56), np.float32)
LINES = [(0, 1), (1, 0), (1, 1), (1, -1)]


def test_top_hat():
    assert np.allclose(filters.top_hat(FRAME, 5)[4:-4, 4:-4], ndimage.white_tophat(FRAME, 5)[4:-4, 4:-4])


def test_max_median():
    response = filters.max_median(FRAME, 7)
    for y, x in np.ndindex(10, 10):
        y, x = y + 3, x + 3
        medians = [
            np.median([FRAME[y + step * down, x + step * right] for step in range(-3, 4)]) for down, right in LINES
        ]
        assert response[y, x] == pytest.approx(FRAME[y, x] - max(medians))


def test_mpcm():
    def mean(y, x, size):
        return FRAME[y - size // 2 : y + size // 2 + 1, x - size // 2 : x + size // 2 + 1].mean()

    response = filters.mpcm(FRAME, (3, 5))
    for y, x in np.ndindex(12, 12):
        y, x = y + 8, x + 8
        scales = [
            min(
                np.prod(
                    [max(mean(y, x, size) - mean(y + far * down, x + far * right, size), 0) for far in (size, -size)]
                )
                for down, right in LINES
            )
            for size in (3, 5)
        ]
        assert response[y, x] == pytest.approx(max(scales), abs=1e-6)


def test_ilcm():
    frame = FRAME * 0.2
    frame[22, 26] = frame[30, 42] = 1
    lifted = frame + 1 / 255

    def best_block(y, x):
        def block(top, left):
            return lifted[top : top + 8, left : left + 8]

        corners = [(y // 4 * 4 - up, x // 4 * 4 - back) for up in (0, 4) for back in (0, 4)]
        return max(
            block(top, left).max()
            * block(top, left).mean()
            / max(block(top + far * down, left + far * right).mean() for down, right in LINES for far in (8, -8))
            for top, left in corners
        )

    frame[30, 42] = lifted[30, 42] = 0.1
    frame[26, 38], lifted[26, 38] = 0.8, 0.8 + 1 / 255
    response = filters.ilcm(frame)
    # The map's mean is taken off, so differences are compared.
    assert response[22, 26] - response[26, 38] == pytest.approx(best_block(22, 26) - best_block(26, 38), abs=1e-5)


@pytest.mark.parametrize("spared", [0, 2])
@pytest.mark.parametrize("shape", [(6, 9), (9, 6)])
def test_singular_values_shrink_as_by_an_svd(shape, spared):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    values[spared:] = np.maximum(values[spared:] - 3, 0)
    assert np.allclose(low_rank.shrink_singular_values(matrix, 3, spared), left * values @ right)


@pytest.mark.parametrize("method", [low_rank.ipi, low_rank.nipps, low_rank.pstnn])
def test_a_planted_sparse_part_is_recovered(method):
    rows, columns = np.mgrid[:120, :160]
    background = 0.3 + 0.1 * np.sin(rows / 25) + columns / 1600
    sparse = np.zeros(background.shape)
    sparse[60:63, 70:73] = sparse[25:27, 128:130] = 0.3
    response = method((background + sparse).astype(np.float32))
    assert np.array_equal(response > 0.3 * response.max(), sparse > 0)


@pytest.mark.parametrize("name", METHODS)
def test_each_works_as_a_model(name):
    frame = np.random.default_rng(0).normal(100, 1, (100, 130)).astype(np.float32)
    # PSTNN takes whatever differs most between patches for background, so something must differ more than the spot.
    frame += np.linspace(0, 60, 130, dtype=np.float32) * (name == "pstnn")
    add_spot(frame, np.array([61.0, 42.0]), 90, 1.3)
    assert pinprick.load(name).detect(frame).xy == pytest.approx(np.array([[61.5, 42.5]]), abs=1)


@given(st.integers(1, 33))
def test_the_sorting_network_sorts(count):
    values = np.random.default_rng(count).random((count, 300))
    planes = list(values.copy())
    sort_planes(planes)
    assert np.array_equal(planes, np.sort(values, axis=0))


def test_ipi_leaves_real_clutter_in_the_background(data, tmp_path):
    for name in (data / "sirst/idx_427/val.txt").read_text().split()[:10]:
        for part in (f"images/{name}.png", f"masks/{name}_pixels0.png"):
            (tmp_path / part).parent.mkdir(exist_ok=True)
            shutil.copy(data / "sirst" / part, tmp_path / part)
    assert pinprick.evaluate(tmp_path, "ipi").metrics["iou"] > 0.466  # HODE-Net's table 4
