"""What must hold for every network in the registry."""

import numpy as np
import pytest
import torch

import pinprick
from pinprick.io.model_folder import read_card
from pinprick.nn.network import architectures
from pinprick.nn.weights import load_network
from pinprick.training.graph import TOLERANCE


@pytest.fixture(scope="module", params=list(architectures()))
def trained(request, datasets, tmp_path_factory):
    """Two steps from scratch, through the whole of `train`."""
    job = architectures()[request.param].job
    changes = {"batch": 2} | ({} if job == "tracks" else {"crop": 64})
    out = tmp_path_factory.mktemp(request.param)
    pinprick.train(datasets[job], request.param, out=out, steps=2, scratch=True, changes=changes, device="cpu")
    return out


def test_training_changes_the_weights_and_they_load_again(trained):
    card = read_card(trained)
    saved = load_network(trained, card).state_dict()
    torch.manual_seed(card.training.seed)
    fresh = architectures()[card.architecture](len(card.bands), len(card.classes), **card.options)
    changed = [not torch.equal(saved[name], value) for name, value in fresh.named_parameters()]
    assert np.mean(changed) > 0.9
    assert all(value.isfinite().all() for value in saved.values())


def test_export_matches_pytorch(trained, tmp_path):
    path, difference = pinprick.export(trained, tmp_path)
    assert path.stat().st_size > 1000
    assert difference <= TOLERANCE


@pytest.mark.parametrize("shape", [(1, 1), (17, 33), (50, 47)])
def test_odd_sizes_give_results_inside_the_image(trained, shape):
    model, rng = pinprick.load(trained), np.random.default_rng(0)
    if model.card.job == "tracks":
        xy = model.track(list(rng.normal(size=(6, *shape))), threshold=0).xy
    else:
        found = model.detect(rng.normal(size=shape), threshold=0)
        assert found.shape == shape
        xy = found.xy
    assert ((xy >= 0) & (xy <= shape[::-1])).all()
