"""Scenes, tiling, layers on the map, average precision, and the receptive-field detector's pieces."""

import json
from collections import OrderedDict

import cv2
import numpy as np
import pyogrio
import pytest
import rasterio
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import pinprick
from pinprick import Detections, PinprickError
from pinprick.api.demo import AERIAL
from pinprick.api.simulation import rescale
from pinprick.core.boxes import CROWD, box_iou, longer_sides, suppress_overlaps
from pinprick.datasets.boxes import open_boxes
from pinprick.io.images import write_image
from pinprick.io.scenes import open_scene
from pinprick.nn.pyramid import WeightedFeaturePyramid
from pinprick.objects.metrics import SIZES, Ranking, Truth, judge
from pinprick.objects.model import SceneSearch
from pinprick.objects.networks.rf_net import ReceptiveFieldNet
from pinprick.objects.planner import plan_bands
from pinprick.objects.sampling import ObjectSampler, Picture, Sampling
from pinprick.runtime.tiles import cut_tiles
from pinprick.simulate.bodies import built_in_body
from pinprick.simulate.scenes import Layout, composite, generated_ground


@pytest.fixture(scope="module")
def planes():
    return pinprick.load("planes")


@given(st.integers(1, 300), st.integers(1, 300), st.integers(16, 128), st.integers(0, 40), st.integers(0, 200))
def test_tiles_cover_every_pixel_once_with_their_context(height, width, size, context, shift):
    covered = np.zeros((height, width), int)
    for outer, inner in cut_tiles((height, width), size, context, 8, shift):
        covered[inner.slices] += 1
        assert outer.top % 8 == outer.left % 8 == 0
        assert outer.top <= max(inner.top - context, 0)
        assert outer.right >= min(inner.right + context, width)
    assert (covered == 1).all()


@pytest.mark.parametrize("scale", [1, 0.7, 1.5])
def test_shifting_the_tile_grid_changes_nothing(planes, aerial, same_places, scale):
    with open_scene(np.tile(aerial, (2, 3, 1))) as scene:
        search = SceneSearch(planes, scene, planes.threshold(), scale=scale)
        whole, shifted = (
            search.gather([search.search(tile) for tile in tiles])
            for tiles in (search.tiles(4096), search.tiles(256, 80))
        )
    assert len(whole) > 30
    same_places(shifted.xy, whole.xy, 0.5, spare=len(whole) // 100)


def test_densely_parked_vehicles_are_told_apart(same_places):
    rng = np.random.default_rng(4)
    picture, boxes, _ = composite(
        rng, generated_ground(rng, (384, 384)), [built_in_body("car")], Layout(count=7, row=12, resolution=0.27)
    )
    assert len(boxes) > 25
    same_places(
        pinprick.load("vehicles").detect(picture).xy, (boxes[:, :2] + boxes[:, 2:]) / 2, 3, spare=len(boxes) // 8
    )


@pytest.mark.parametrize("tiled", [False, True])
def test_a_finer_geotiff_is_resampled_and_lands_on_the_map(planes, aerial, geotiff, same_places, cli, tmp_path, tiled):
    metres = planes.card.resolution / 3
    fine = cv2.resize(aerial, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC).astype(np.uint16) * 8 + 100
    path = geotiff(tmp_path / "scene.tif", fine, metres, tiled=tiled, photometric="rgb")
    assert (
        cli("detect", path, "--model", "planes", "--out", tmp_path / "out", "--coco", "--yolo", "--overlays").code == 0
    )
    expected = (500000, 5400000) + planes.detect(aerial).xy * 3 * (metres, -metres)
    layer = tmp_path / "out/layers/scene.gpkg"
    bounds = pyogrio.read_bounds(layer)[1].T
    assert pyogrio.read_info(layer)["crs"] == "EPSG:32632"
    same_places((bounds[:, :2] + bounds[:, 2:]) / 2, expected, 3, spare=1)
    features = json.loads(layer.with_suffix(".geojson").read_text())["features"]
    corners = np.array([feature["geometry"]["coordinates"][0][:4] for feature in features]).mean(axis=1)
    same_places(np.transpose(rasterio.warp.transform("EPSG:4326", "EPSG:32632", *corners.T)), expected, 3, spare=1)
    rectangles = np.array([row["bbox"] for row in COCO(tmp_path / "out/detections.json").anns.values()])
    yolo = np.loadtxt(tmp_path / "out/labels/scene.txt")
    assert yolo[:, 1:3] * fine.shape[1::-1] == pytest.approx(rectangles[:, :2] + rectangles[:, 2:] / 2, abs=0.02)


@pytest.mark.parametrize(
    ("crs", "origin", "size"), [("EPSG:3857", (0, 8399738), (2, 2)), ("EPSG:4326", (9, 60), (1 / 55597, 1 / 111195))]
)
def test_pixel_sizes_are_true_metres(crs, origin, size, geotiff, tmp_path):
    transform = rasterio.transform.from_origin(*origin, *size)
    with open_scene(
        geotiff(tmp_path / "a.tif", np.zeros((9, 9, 1), np.uint8), 1, crs=crs, transform=transform)
    ) as scene:
        assert scene.georeference.pixel_size(scene.shape) == pytest.approx((1, 1), rel=0.01)


def test_nodata_yields_nothing_and_leaves_the_rest(planes, aerial, geotiff, same_places, tmp_path):
    expected, pixels = planes.detect(aerial), np.maximum(aerial, 1)
    pixels[:, :150] = 0
    found = planes.detect(geotiff(tmp_path / "a.tif", pixels, planes.card.resolution, nodata=0))
    assert found.boxes[:, 0].min() > 147
    same_places(found.xy[found.boxes[:, 0] > 160], expected.xy[expected.boxes[:, 0] > 160], 2, spare=1)


def test_a_band_count_that_cannot_suit_is_refused_with_the_remedy(planes, aerial, same_places):
    five = np.dstack([aerial[..., ::-1], aerial[..., :2]])
    with pytest.raises(PinprickError, match=r"5 bands.*--bands 1,2,3"):
        planes.detect(five)
    same_places(planes.detect(five, bands=[3, 2, 1]).xy, planes.detect(aerial).xy, 1e-6)


def test_a_model_trains_on_five_bands(datasets, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(3):
        write_image(tmp_path / "set/images" / f"{index}.tif", rng.integers(0, 4000, (80, 90, 5), np.uint16))
        (tmp_path / "set/images" / f"{index}.txt").write_text("0 .5 .5 .2 .2\n3 .2 .2 .1 .1")
    card = pinprick.train(tmp_path / "set", "vehicles", out=tmp_path / "model", steps=2).card
    assert (len(card.bands), card.classes, card.resolution) == (5, ["0", "3"], None)
    assert pinprick.load(tmp_path / "model").detect(tmp_path / "set/images/0.tif").shape == (80, 90)


def test_average_precision_against_pycocotools():
    rng, names = np.random.default_rng(0), np.array(["a", "b"])
    judged, annotations, results = [], [], []
    for image in range(8):
        corners = rng.uniform(0, 150, (60, 2))
        boxes, kinds = (np.hstack([corners, corners + 2 ** rng.uniform(2, 6, (60, 1))]), rng.integers(2, size=60))
        picks = rng.integers(60, size=130)
        guesses, scores = (
            boxes[picks] + rng.normal(0, 0.08, (130, 4)) * longer_sides(boxes[picks])[:, None],
            rng.random(130),
        )
        guessed = np.where(rng.random(130) < 0.9, kinds[picks], 0)
        judged.append(
            judge(
                Detections.from_boxes(guesses, scores, names[guessed], (300, 300)),
                Truth(boxes, names[kinds], np.zeros(60, bool)),
            )
        )
        for rows, own, classes, merits in ((annotations, boxes, kinds, [1] * 60), (results, guesses, guessed, scores)):
            for box, kind, score in zip(own, classes, merits, strict=True):
                sides = box[2:] - box[:2]
                rows.append(
                    {
                        "id": len(rows) + 1,
                        "image_id": image,
                        "category_id": int(kind),
                        "bbox": [*box[:2], *sides],
                        "area": sides.prod(),
                        "iscrowd": 0,
                        "score": score,
                    }
                )
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(8)],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": annotations,
    }
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(results), "bbox")
    reference.params.maxDets = [1000]
    reference.params.areaRng = [[0, 1e10], *([low**2, high**2] for low, high in SIZES.values())]
    reference.evaluate()
    reference.accumulate()
    precision = reference.eval["precision"][..., 0]
    ours = Ranking(judged).metrics(0.5)
    assert ours["ap50_95"] == pytest.approx(precision[..., 0].mean())
    assert ours["ap50/b"] == pytest.approx(precision[0, :, 1, 0].mean())
    for index, name in enumerate(["ap50", *(f"ap50_{size}" for size in SIZES)]):
        assert ours[name] == pytest.approx(precision[0, ..., index].mean())


def test_a_difficult_object_is_neither_missed_nor_a_false_alarm():
    boxes, names = np.array([[0, 0, 9, 9], [20, 20, 29, 29], [40, 40, 49, 49]]), np.array(["a"] * 3)
    found = Detections.from_boxes(boxes[:2], [0.6, 0.9], names[:2], (50, 50))
    metrics = Ranking([judge(found, Truth(boxes, names, np.array([False, True, True])))]).metrics(0.5)
    assert metrics["ap50"] == metrics["precision"] == metrics["recall"] == 1


@pytest.mark.parametrize("count", [2, 3])
def test_the_plan_has_equal_bands_and_the_networks_true_receptive_fields(count):
    bands = plan_bands(np.random.default_rng(0).lognormal(np.log(18), 0.5, 3000), count)
    assert [band.objects for band in bands] == pytest.approx([3000 / count] * count, rel=0.03)
    ratios = [2 * band.field / (band.low + band.high) for band in bands]
    assert all(band.field >= band.high for band in bands)
    assert ratios[0] >= 3
    features = image = torch.ones(1, 1, 256, 256, requires_grad=True)
    network = ReceptiveFieldNet(1, 1, bands).eval()
    for parameter in network.parameters():
        torch.nn.init.constant_(parameter, 0.05)
    for stage, band in zip(network.stages, bands, strict=True):
        features = stage(features)
        middle = features.shape[-1] // 2
        reach = torch.autograd.grad(features[0, 0, middle, middle], image, retain_graph=True)[0][0, 0].any(dim=0).sum()
        assert (256 // features.shape[-1], reach) == (band.stride, band.field)


@pytest.mark.parametrize("options", [{}, {"groups": 3}, {"fusion": "constant", "factors": [1, 1, 1]}])
def test_the_pyramid_starts_as_a_plain_one_with_torchvisions_interface(options):
    class LastLevel(torch.nn.Module):
        def forward(self, results, _inputs, names):
            return [*results, results[-1][..., ::2, ::2]], [*names, "pool"]

    maps = OrderedDict(
        (name, torch.randn(1, channels, side, side + 2))
        for name, channels, side in (("a", 4, 25), ("b", 8, 13), ("c", 16, 7))
    )
    weighted, plain = (
        WeightedFeaturePyramid([4, 8, 16], 12, LastLevel(), **options),
        WeightedFeaturePyramid([4, 8, 16], 12, fusion="plain"),
    )
    plain.load_state_dict(weighted.state_dict(), strict=False)
    result = weighted(maps)
    assert list(result) == ["a", "b", "c", "pool"]
    for name, expected in plain(maps).items():
        assert result[name].shape == (1, 12, *maps[name].shape[2:])
        assert torch.allclose(result[name], expected, atol=1e-5)


@given(st.integers(0, 1000))
def test_sampled_boxes_lie_on_their_objects(seed):
    planes = np.zeros((1, 200, 200), np.float32)
    planes[:, 90:110, 60:100] = planes[:, 20:28, 150:160] = 4
    picture = Picture.of(planes, np.array([[60, 90, 100, 110, 0], [150, 20, 160, 28, 0]], float))
    sampler = ObjectSampler(
        [[picture]], 96, Sampling(turn=0, colour=0, blur=0, sensor=0, cloud=0, paste=0.5, tiny=True)
    )
    images, boxes = sampler.batch(np.random.default_rng(seed), 3)
    assert longer_sides(boxes[0][boxes[0, :, 4] > -2]).min() <= 15
    for image, rows in zip(images[:, 0], boxes, strict=True):
        covered = np.zeros(image.shape, bool)
        for left, top, right, bottom in rows[rows[:, 4] > -2, :4]:
            assert (image[int(top) + 2 : max(int(bottom) - 1, 0), int(left) + 2 : max(int(right) - 1, 0)] > 2).all()
            covered[max(int(top) - 1, 0) : int(bottom) + 2, max(int(left) - 1, 0) : int(right) + 2] = True
        assert (image[~covered] > 3).sum() <= 0.1 * 4 * 800  # a sliver at the crop's edge may go unlabelled


def test_rescaling_drops_and_paints_over_what_gets_too_small(tmp_path):
    image = np.full((200, 400), 50, np.uint8)
    image[100:108, 300:308] = image[20:100, 20:100] = image[110:190, 20:100] = 250
    write_image(tmp_path / "set/images/a.png", image)
    (tmp_path / "set/images/a.txt").write_text("0 .15 .3 .2 .4\n0 .15 .75 .2 .4\n0 .76 .52 .02 .04")
    assert rescale(tmp_path / "set", tmp_path / "out", size=20, paint=True) == []
    labels = open_boxes(tmp_path / "out").read(tmp_path / "out/images/a.png")
    assert labels.boxes == pytest.approx(np.array([[5, 5, 25, 25], [5, 27.5, 25, 47.5]]))
    assert cv2.imread(str(tmp_path / "out/images/a.png"))[:, 50:].max() < 55


@pytest.mark.parametrize("overlap", [0.1, 0.4, 0.8])
def test_a_crowd_is_thinned_as_opencv_would(overlap):
    rng = np.random.default_rng(0)
    corners, sides = rng.uniform(0, 150, (CROWD + 1, 2)), rng.uniform(4, 40, (CROWD + 1, 2))
    scores = rng.uniform(0.1, 1, CROWD + 1).round(2)
    reference = cv2.dnn.NMSBoxes(np.hstack([corners, sides]).tolist(), scores.tolist(), 0, overlap)
    assert suppress_overlaps(np.hstack([corners, corners + sides]), scores, overlap).tolist() == list(reference)


def test_float32_finds_the_same_objects():
    usual, plain = (
        pinprick.load("planes", precision=precision).detect(AERIAL / "images/0.png") for precision in ("auto", "f32")
    )
    assert len(usual) == len(plain) > 5
    assert (box_iou(usual.boxes, plain.boxes).max(axis=1) > 0.9).all()
