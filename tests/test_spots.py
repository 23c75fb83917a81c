"""Detecting spots with the shipped model, and the pieces of HODE-Net."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pinprick
from pinprick.core.contrast import local_contrast
from pinprick.simulate.sequence import add_spot
from pinprick.simulate.spots import simulate_frame
from pinprick.spots import model as spot_model
from pinprick.spots.networks.hode_net import AdamsBlock, AdaptiveSum, HodeNet, TargetEnhancement


@pytest.fixture(scope="module")
def infrared():
    return pinprick.load("infrared")


def noisy(shape=(120, 160), level=1000, noise=2):
    return np.random.default_rng(0).normal(level, noise, shape).astype(np.float32)


def test_the_centroid_is_sub_pixel_and_the_first_pixels_centre_is_a_half(infrared):
    frame = noisy()
    add_spot(frame, np.array([70.3, 40.0]), 100, 1.2)
    found = infrared.detect(frame)
    assert found.xy == pytest.approx(np.array([[70.8, 40.5]]), abs=0.2)
    rows, columns = np.nonzero(found.mask)
    assert found.boxes.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
    assert found.columns["area"].tolist() == [len(rows)]
    left, top, right, bottom = found.boxes[0].astype(int)
    around = np.s_[top - 10 : bottom + 10, left - 10 : right + 10]
    clutter = frame[around][~found.mask[around]]
    assert found.columns["scr"][0] == pytest.approx((frame[found.mask].mean() - clutter.mean()) / clutter.std(), 1e-3)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_three_counts_on_thirty_thousand_survive(infrared, noise):
    frame = noisy(level=30000, noise=noise)
    add_spot(frame, np.array([50.0, 60.0]), 3, 1.3)
    assert infrared.detect(frame.round().astype(np.uint16)).xy == pytest.approx(np.array([[50.5, 60.5]]), abs=0.7)


@given(gain=st.floats(1e-3, 1e3), offset=st.floats(-100, 100))
def test_gain_and_offset_cancel(gain, offset):
    frame = noisy((40, 50), level=0)
    assert np.allclose(local_contrast((frame + offset) * np.float32(gain)), local_contrast(frame), atol=0.01)


def test_cold_targets_need_the_option(infrared):
    frame = noisy()
    add_spot(frame, np.array([30.0, 90.0]), -80, 1.2)
    assert len(infrared.detect(frame)) == 0
    assert infrared.detect(frame, cold=True).xy == pytest.approx(np.array([[30.5, 90.5]]), abs=0.3)


@pytest.mark.parametrize("name", ["infrared", "hode-net", "top-hat", "ipi", "planes", "vehicles"])
@pytest.mark.parametrize(
    "frame", [np.zeros((1, 1)), np.full((64, 80), 7, np.uint8), np.full((64, 80), np.nan), np.arange(300.0)[None]]
)
def test_frames_without_content_have_no_targets(name, frame):
    assert len(pinprick.load(name).detect(frame)) == 0


def test_invalid_regions_and_their_border_yield_nothing(infrared):
    frame = noisy()
    add_spot(frame, np.array([120.0, 30.0]), 80, 1.2)
    frame[50:, :90], frame[10:13, 10:13], frame[20, 60] = np.nan, np.nan, np.inf
    frame[80:83, 40:43] = 1100  # an island
    assert infrared.detect(frame).xy == pytest.approx(np.array([[120.5, 30.5]]), abs=0.3)


def test_a_hot_pixel_or_black_border_does_not_hide_a_dim_target(infrared):
    frame = noisy((200, 260), 30000, 1)
    add_spot(frame, np.array([150.0, 100.0]), 20, 1.2)
    frame[:, :10], frame[20, 240] = 0, 65535
    assert np.linalg.norm(infrared.detect(frame).xy - (150.5, 100.5), axis=1).min() < 1


def test_there_is_no_cap_and_tiles_leave_no_seams(infrared, same_places, monkeypatch):
    frame = noisy((900, 1000))
    places = np.stack(np.meshgrid(np.arange(20, 990, 45), np.arange(20, 890, 45)), axis=2).reshape(-1, 2)
    for place in places:
        add_spot(frame, place.astype(float), 120, 1.2)
    whole = infrared.detect(frame)
    same_places(whole.xy, places + 0.5, 0.5)
    assert len(whole) > 400
    monkeypatch.setattr(spot_model, "TILE", 288)
    assert (infrared.detect(frame).mask != whole.mask).sum() <= 0.01 * whole.mask.sum()


def test_float32_finds_what_bf16_finds(infrared, same_places):
    frame = simulate_frame(np.random.default_rng(2))[0]
    same_places(pinprick.load("infrared", precision="f32").detect(frame).xy, infrared.detect(frame).xy, 0.3)


def test_the_adams_block_follows_equation_2():
    block, y0 = AdamsBlock(4), torch.randn(1, 4, 8, 8)
    y1 = block.blocks[0](y0)
    y2 = block.blocks[1](y1)
    y3 = block.blocks[2](y2)
    assert torch.allclose(block(y0), (34 * y3 - 24 * y2 + 6 * y1 - y0) / 15, atol=1e-5)


def test_tfem_adds_beta_times_the_positive_gain():
    module, features = TargetEnhancement(4, beta=3), torch.randn(1, 4, 8, 8)
    multiscale = module.mix(torch.cat([module.narrow(features), module.wide(features)], dim=1))
    assert torch.allclose(
        module(features), torch.where(multiscale > features, 3 * multiscale - 2 * features, features), atol=1e-5
    )


def test_fams_weights_sum_to_one():
    module = AdaptiveSum()
    module.project = torch.nn.ModuleList([torch.nn.Identity()] * 3)
    assert torch.allclose(module([torch.full((1, 16, side, side), 2.0) for side in (8, 4, 2)]), torch.tensor(2.0))


@pytest.mark.parametrize("switch", [{"tfem": False}, {"fam": False, "adams": True}, {"adams": False}, {"base": "fpn"}])
def test_each_switch_takes_its_module_out(switch):
    full, reduced = (HodeNet(1, 1, **options) for options in ({}, switch))
    assert reduced.card_fields()["parameters"] < full.card_fields()["parameters"]
    assert reduced(torch.randn(2, 1, 16, 16)).shape == (2, 1, 16, 16)


@pytest.mark.parametrize("name", ["infrared", "hode-net", "planes", "vehicles", "rf-net", "motion"])
def test_shipped_models_score_as_their_cards_say(name, data):
    for score in [score for score in pinprick.load(name).card.scores if score.split == "test"][:1]:
        result = pinprick.evaluate(data / score.dataset, name, split=score.split)
        key = next(key for key in ("niou", "ap50", "f1") if key in score.metrics)
        assert result.metrics[key] == pytest.approx(score.metrics[key], abs=0.015)
        assert result.seen_in_training == 0


@pytest.mark.parametrize("seed", range(4))
def test_any_seed_starts_able_to_mark_a_pixel(seed):
    torch.manual_seed(seed)
    assert HodeNet(1, 1, base="fpn").head[2](torch.full((1, 4, 1, 1), 3.0)).item() > 0
