"""The imaging simulator, cloud, template matching and the TMSI layer."""

import cv2
import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import pinprick
from pinprick import PinprickError
from pinprick.datasets.boxes import open_boxes
from pinprick.io.images import read_image
from pinprick.objects.correlation import best_on_device
from pinprick.objects.matching import unit_templates
from pinprick.objects.networks.tmsi_net import TemplateLayer, TmsiNet
from pinprick.simulate.bank import read_bank
from pinprick.simulate.bodies import Body, built_in_body, read_body
from pinprick.simulate.clouds import add_clouds
from pinprick.simulate.imaging import RAYS, Imaging, daylight, electrons_per_radiance, expose, render
from pinprick.simulate.scenes import Layout, composite


@given(st.integers(0, 99), st.integers(8, 61), st.integers(8, 61), st.sampled_from([0, 30000]))
def test_scores_and_positions_are_opencvs(seed, height, width, offset):
    rng = np.random.default_rng(seed)
    maps, templates = (rng.integers(0, 200, (3, height, width)).astype(np.float32), rng.random((4, 5, 8), np.float32))
    maps[1, : height // 2] = maps[2] = 7
    matches = pinprick.match_templates(maps + offset, templates)
    for row, column in np.ndindex(2, 4):
        reference = cv2.matchTemplate(maps[row], templates[column], cv2.TM_CCOEFF_NORMED)
        x, y = matches.positions[row, column]
        assert (matches.scores[row, column], reference[y, x]) == pytest.approx((reference.max(),) * 2, abs=1e-3)
    assert (matches.scores[2] == 0).all()
    scores, positions = best_on_device(maps + offset, unit_templates(templates), "cpu")
    assert scores == pytest.approx(matches.scores, abs=1e-3)
    assert (positions[0] == matches.positions[0]).all()


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (3, 3)])
def test_a_map_of_one_row_or_column_matches(shape):
    maps = np.random.default_rng(0).random((1, *shape))
    matches = pinprick.match_templates(maps, maps[:, -9:, -9:])
    assert matches.scores[0, 0] == pytest.approx(1, abs=1e-4)
    assert matches.positions[0, 0].tolist() == [max(side - 9, 0) for side in shape[::-1]]


@pytest.mark.parametrize(
    ("maps", "templates", "message"), [((1, 9, 9), (1, 10, 3), "larger than"), ((9, 9), (1, 3, 3), r"\(N, H, W\)")]
)
def test_shapes_that_cannot_match_are_refused(maps, templates, message):
    with pytest.raises(PinprickError, match=message):
        pinprick.match_templates(np.ones(maps), np.ones(templates))


@pytest.mark.parametrize("every", [True, False])
def test_the_layer_adds_r_times_each_matching_window_and_passes_gradients(every):
    rng = np.random.default_rng(0)
    template, features = rng.random((12, 12), np.float32), np.ones((1, 2, 50, 60), np.float32)
    features[0, 0, 5:17, 8:20] = template
    features[0, 0, 30:42, 40:52] = template + 0.15 * rng.standard_normal((12, 12))
    r = cv2.matchTemplate(features[0, 0], template, cv2.TM_CCOEFF_NORMED)
    gain = np.ones_like(features)
    gain[0, 0, 5:17, 8:20] += r[5, 8]
    gain[0, 0, 30:42, 40:52] += r[30, 40] * every
    given = torch.tensor(features, requires_grad=True)
    result = TemplateLayer(torch.tensor(template[None]), every)(given)
    result.sum().backward()
    assert result.detach().numpy() == pytest.approx(features * gain, abs=1e-3)
    assert given.grad.numpy() == pytest.approx(gain, abs=1e-3)


def test_the_papers_size_builds_and_learns():
    torch.manual_seed(0)
    network = TmsiNet(3, 2, width=32)
    assert network.stem[0].out_channels == 32
    images, boxes = torch.randn(2, 3, 64, 64), torch.tensor([[[10.0, 12, 30, 24, 1, 1]]] * 2)
    optimiser, losses = torch.optim.Adam(network.parameters(), 3e-4), []
    for _ in range(12):
        optimiser.zero_grad()
        losses.append(network.loss(images, boxes))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.7 * losses[0]


def test_the_built_in_bank_is_what_the_command_renders_and_a_users_own_trains(cli, datasets, tmp_path):
    assert cli("simulate", "templates", "--out", tmp_path / "bank").code == 0
    bank = read_bank(tmp_path / "bank")
    assert bank.shape == (24, 30, 30)
    assert np.abs(bank - read_bank()).mean() < 0.01
    assert np.array_equal(bank[5], np.rot90(bank[4]))
    cli("simulate", "templates", "plane", "--side", 20, "--out", tmp_path / "own")
    changes = {"sampling.templates": str(tmp_path / "own"), "batch": 2}
    pinprick.train(datasets["objects"], "tmsi-net", out=tmp_path / "model", steps=1, changes=changes)
    pinprick.export(tmp_path / "model", tmp_path / "model.onnx")
    saved = pinprick.nn.weights.read_tensors(tmp_path / "model/weights.safetensors")["tmsi.templates"]
    assert saved.numpy() == pytest.approx(read_bank(tmp_path / "own"), abs=1e-6)


def slab(reflectance=0.5, height=2):
    triangles = trimesh.creation.box(bounds=[[-1, -1, 0], [1, 1, height]]).triangles
    return Body("slab", np.array(triangles), np.tile([reflectance] * 3 + [0], (12, 1)))


def test_a_level_face_follows_lambert_and_its_shadow_the_suns_elevation():
    imaging = Imaging(sun_azimuth=270, sun_elevation=45)
    rendering, light = render(slab(), imaging, 100, 0.1), daylight(imaging)
    middle = 50 * RAYS
    assert rendering.radiance[middle, middle + 2] == pytest.approx(
        0.5 * (light.sun * np.sin(np.pi / 4) + light.sky) / np.pi, rel=1e-3
    )
    shaded = np.flatnonzero((rendering.ground_light[middle, :, 1] < 0.9) & ~rendering.body[middle])
    assert (shaded[[0, -1]] - middle) * 0.1 / RAYS == pytest.approx(
        [1, 3], abs=0.05
    )  # east of it, as long as it is tall


def test_haze_takes_contrast_and_the_detector_adds_shot_noise():
    assert daylight(Imaging(visibility_km=3.912, range_m=10)).transmission[1] == pytest.approx(
        np.exp(-10 / 1000), abs=2e-4
    )
    imaging = Imaging(read_noise_e=0, bits=16)
    light = daylight(imaging)
    electrons = (0.3 * light.white * light.transmission + light.path) * electrons_per_radiance(imaging)
    picture = expose(np.random.default_rng(0), np.full((200, 200, 3), 0.3 * light.white), imaging)
    assert picture.mean(axis=(0, 1)) / picture.std(axis=(0, 1)) == pytest.approx(np.sqrt(electrons), rel=0.02)
    assert (
        len(
            np.unique(
                expose(np.random.default_rng(0), np.linspace(0, 200, 900).reshape(1, 300, 3), Imaging(bits=2))[..., 0]
            )
        )
        == 4
    )


@pytest.mark.parametrize("suffix", [".obj", ".stl", ".glb"])
def test_a_users_mesh_is_stood_on_the_ground(suffix, tmp_path):
    trimesh.creation.box([4, 1, 2] if suffix == ".glb" else [4, 2, 1]).apply_translation([9, 9, 9]).export(
        tmp_path / f"mine{suffix}"
    )
    corners = read_body(tmp_path / f"mine{suffix}").triangles.reshape(-1, 3)
    assert (sorted(corners.max(axis=0)[:2]), corners[:, 2].min(), corners[:, 2].max()) == ([1, 2], 0, 1)


@pytest.mark.parametrize(
    ("name", "content"), [("a.obj", "v 0 0 0\n"), ("a.stl", ""), ("a.glb", "junk"), ("a.gltf", "{")]
)
def test_an_empty_or_unreadable_mesh_gets_one_line(name, content, cli, tmp_path):
    (tmp_path / name).write_text(content)
    run = cli("simulate", "templates", tmp_path / name, "--out", tmp_path / "out")
    assert (run.code, len(run.err.splitlines()), name in run.err) == (2, 1, True)


@pytest.mark.parametrize("seed", range(3))
def test_composited_boxes_are_tight(seed):
    picture, boxes, _ = composite(
        np.random.default_rng(seed), np.zeros((200, 200, 3), np.uint8), [slab(0.8, 0.1)], Layout(count=1, smallest=40)
    )
    lit = picture.max(axis=2) > 0.6 * picture.max()
    left, top, width, height = cv2.boundingRect(lit.view(np.uint8))
    assert boxes[0] == pytest.approx([left, top, left + width, top + height], abs=1.6)
    assert np.ptp(built_in_body("car").triangles, axis=(0, 1))[0] == 4.5


@given(st.integers(0, 999), st.floats(0.1, 0.9))
def test_cloud_leaves_at_least_the_stated_contrast(seed, least):
    bright, dark = (
        add_clouds(np.random.default_rng(seed), np.full((40, 50, 1), level, np.float32), least, 255)
        for level in (100, 0)
    )
    assert (bright - dark).min() / 100 == pytest.approx(least, abs=1e-3)


def test_a_clouded_data_set_keeps_its_labels_and_its_seed(cli, datasets, tmp_path):
    for name in "ab":
        assert cli("simulate", "clouds", datasets["objects"], "--out", tmp_path / name).code == 0
    clear, first, second = (root / "images/1.png" for root in (datasets["objects"], tmp_path / "a", tmp_path / "b"))
    assert first.read_bytes() == second.read_bytes()
    assert read_image(first).pixels.mean() > read_image(clear).pixels.mean() + 10
    before, after = (open_boxes(path.parents[1]).read(path) for path in (clear, first))
    assert (after.names, after.boxes) == (before.names, pytest.approx(before.boxes, abs=1e-3))
