"""Box formats: the same objects in each, files as people save them, and faults."""

import json
import shutil
from contextlib import suppress

import numpy as np
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import pinprick
from pinprick import Detections, PinprickError
from pinprick.datasets.boxes import open_boxes
from pinprick.datasets.sequences import read_paths
from pinprick.datasets.splits import find_splits, training_parts
from pinprick.io.exports import write_layers
from pinprick.io.images import write_image
from pinprick.io.scenes import read_georeference

BOXES = [[20, 10, 60, 30], [100, 50, 150, 100]]
VOC_OBJECT = """<object><name>{}</name>
<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>
"""
VOC_OBJECTS = VOC_OBJECT.format("car", 21, 11, 60, 30) + VOC_OBJECT.format("truck", 101, 51, 150, 100)
COCO = {
    "images": [{"id": 7, "file_name": "a.png"}],
    "categories": [{"id": 1, "name": "car"}, {"id": 5, "name": "truck"}],
    "annotations": [
        {"image_id": 7, "category_id": 1, "bbox": [20, 10, 40, 20]},
        {"image_id": 7.0, "category_id": "5", "bbox": [100, 50, 50, 50]},
    ],
}
NAMES = {"data.yaml": "names:\n  0: car\n  1: truck\n"}
LAYOUTS = {
    "YOLO": ("images/a.png", {"labels/a.txt": "0 0.2 0.2 0.2 0.2\n1 0.625 0.75 0.25 0.5\n", **NAMES}),
    "YOLO-OBB": (
        "train/images/a.png",
        {"train/labels/a.txt": "0 .1 .2 .2 .1 .3 .2 .2 .3\n1 .5 .5 .75 .5 .75 1 .5 1\n", **NAMES},
    ),
    "DOTA": (
        "images/a.png",
        {
            "labelTxt/a.txt": "imagesource:x\ngsd:0.3\n20 10 60 10 60 30 20 30 car 0\n"
            "100 50 150 50 150 100 100 100 truck 0\n"
        },
    ),
    "VOC": ("JPEGImages/a.png", {"Annotations/a.xml": f"<annotation>\n{VOC_OBJECTS}</annotation>\n"}),
    "COCO": ("train2017/a.png", {"annotations/instances_train2017.json": json.dumps(COCO, indent=1)}),
    "VEDAI": (
        "Vehicules512/00000003_co.png",
        {
            "Annotations512/annotation512.txt": "00000003 0 0 0 20 60 60 20 10 10 30 30 1 1 0\n"
            "00000003 0 0 0 100 150 150 100 50 50 100 100 2 1 0\n"
        },
    ),
}
HABITS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "no last line end": str.rstrip,
}


def lay_out(root, name, habit=HABITS["clean"], case=str):
    image, files = LAYOUTS[name]
    write_image(root / image, np.zeros((100, 200), np.uint8))
    for path, text in files.items():
        (root / case(path)).parent.mkdir(parents=True, exist_ok=True)
        (root / case(path)).write_bytes(habit(text).encode())
    return root / image, root / case(next(iter(files)))


@pytest.mark.parametrize("case", [str, str.upper])
@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_format_gives_the_same_objects(name, habit, case, tmp_path):
    if name == "YOLO-OBB" and case is str.upper:
        case = lambda path: path.upper().replace("TRAIN", "train")  # noqa: E731
    image, _ = lay_out(tmp_path, name, HABITS[habit], case)
    boxes = open_boxes(tmp_path)
    labels = boxes.read(image)
    assert (boxes.format, labels.names, labels.clipped) == (name, ["car", "truck"], [])
    assert labels.boxes == pytest.approx(np.array(BOXES))


@pytest.mark.parametrize("name", LAYOUTS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(place=st.floats(0, 1), length=st.integers(0, 12), junk=st.text('0123456789.-e \n<>/"{}[],:nan∞²', max_size=8))
def test_damaged_labels_give_boxes_inside_the_image_or_our_error(name, place, length, junk, tmp_path):
    def damage(text):
        start = int(place * len(text))
        return text[:start] + junk + text[start + length :]

    image, _ = lay_out(tmp_path, name, damage)
    with suppress(PinprickError):
        boxes = open_boxes(tmp_path)
        for image in (image for images in boxes.splits.values() for image in images):
            found = boxes.read(image).boxes
            assert ((found >= 0) & (found <= [200, 100, 200, 100])).all()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.1", "4 values"),
        ("0 0.5 x 0.1 0.1", "'x' is not a number"),
        ("0 50 50 10 10", "not pixels"),
        ("4 .5 .5 .1 .1", "classes"),
        ("0 .5 nan .1 .1", "nan"),
    ],
)
def test_a_malformed_line_is_named(line, cause, tmp_path):
    image, path = lay_out(tmp_path, "YOLO")
    path.write_text(f"0 .5 .5 .1 .1\n\n{line}\n")
    with pytest.raises(PinprickError, match=f"a.txt, line 3: .*{cause}"):
        open_boxes(tmp_path).read(image)


def test_a_box_slightly_outside_is_clipped_and_counted(cli, tmp_path):
    image, path = lay_out(tmp_path, "YOLO")
    path.write_text("0 0.93 0.5 0.2 0.2\n")
    assert open_boxes(tmp_path).read(image).boxes == pytest.approx(np.array([[166, 40, 200, 60]]))
    run = cli("check", tmp_path)
    assert (run.code, f"clipped: {path}, line 1" in run.out) == (0, True)


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson"])
def test_polygons_over_a_geotiff(suffix, geotiff, tmp_path):
    image = geotiff(tmp_path / "set" / "a.tif", np.zeros((100, 200, 3), np.uint8), 0.5)
    write_layers(
        tmp_path / "a", Detections.from_boxes(BOXES, [1, 1], ["car", "truck"], (100, 200)), read_georeference(image)
    )
    shutil.move(tmp_path / f"a{suffix}", image.parent)
    labels = open_boxes(image.parent).read(image)
    assert (labels.names, labels.resolution) == (["car", "truck"], pytest.approx(0.5, rel=0.01))
    assert labels.boxes == pytest.approx(np.array(BOXES), abs=0.02)


def test_geojson_may_name_its_crs(geotiff, tmp_path):
    image = geotiff(tmp_path / "a.tif", np.zeros((100, 200, 3), np.uint8), 0.5)
    feature = {
        "geometry": shapely.geometry.mapping(shapely.box(500010, 5399985, 500030, 5399995)),
        "properties": {"Class": "car"},
    }
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32632"}}
    (tmp_path / "labels.geojson").write_text(json.dumps({"features": [feature], "crs": crs}))
    assert open_boxes(tmp_path).read(image).boxes == pytest.approx(np.array(BOXES[:1]))


@pytest.mark.parametrize("name", ["coco", "dota", "vedai", "voc", "yolo-obb"])
def test_the_published_samples(name, data):
    root = data / "formats" / name
    expected = {
        "coco": lambda: len(json.loads(next(root.glob("*/*.json")).read_text())["annotations"]),
        "dota": lambda: len(next(root.glob("*/*.txt")).read_text().splitlines()) - 2,
        "vedai": lambda: sum(
            line[:8] in ("00001269", "00001270", "00001271")
            for line in next(root.glob("*/annot*")).read_text().splitlines()
        ),
        "voc": lambda: sum(path.read_text().count("<object>") for path in root.glob("*/*.xml")),
        "yolo-obb": lambda: sum(len(path.read_text().splitlines()) for path in root.glob("*/*/*.txt")),
    }[name]()
    findings = pinprick.check(root)
    assert (findings.format.lower(), findings.faults) == (name, [])
    assert sum(findings.sizes.values()) == expected


def test_vedais_folds_and_infrared(data):
    boxes = open_boxes(data / "formats/vedai/fold10-ir")
    listed = (data / "formats/vedai/Annotations512/fold10.txt").read_text().split()
    assert {image.name for image in boxes.splits["train"]} == {
        f"{key}_ir.png" for key in ("00001269", "00001270", "00001271") if key in listed
    }


def test_check_finds_a_copy_in_another_split_even_as_a_smaller_jpeg(datasets, tmp_path):
    for split, index in (("train", 0), ("train", 1), ("test", 2)):
        for kind, suffix in (("images", "png"), ("labels", "txt")):
            (tmp_path / kind / split).mkdir(parents=True, exist_ok=True)
            shutil.copy(datasets["objects"] / kind / f"{index}.{suffix}", tmp_path / kind / split)
    Image.open(tmp_path / "images/train/1.png").resize((300, 300)).save(tmp_path / "images/test/copy.jpg")
    assert pinprick.check(tmp_path).duplicates == [
        f"{tmp_path / 'images/test/copy.jpg'} (test) and {tmp_path / 'images/train/1.png'} (train)"
    ]


def test_split_lists_and_that_training_never_gets_a_test_image(tmp_path):
    for name in "abcd":
        write_image(tmp_path / "images" / f"{name}.png", np.zeros((4, 4), np.uint8))
    (tmp_path / "Train.TXT").write_bytes("\ufeffA\r\n\r\nimages\\b.png\t\r\nc\r\n".encode())
    (tmp_path / "test.txt").write_text("c\nd")
    train, val = training_parts(tmp_path, find_splits(tmp_path))
    assert sorted(path.stem for path in train + val) == ["a", "b"]
    (tmp_path / "test.txt").write_text("c\nnone")
    with pytest.raises(PinprickError, match=r"test.txt, line 2: there is no image named 'none'"):
        find_splits(tmp_path)


@pytest.mark.parametrize(
    "habit", [*HABITS.values(), str.upper, lambda text: text.replace(",", ";"), lambda text: text.replace(",", "\t")]
)
def test_truth_tables_as_people_save_them(habit, tmp_path):
    (tmp_path / "truth.csv").write_bytes(habit("track,frame,x,y\n1,0,2.5,3\n1, 1, 4, 5\n").encode())
    paths = read_paths(tmp_path / "truth.csv")
    assert (paths.track.tolist(), paths.frame.tolist(), paths.xy.tolist()) == (["1", "1"], [0, 1], [[2.5, 3], [4, 5]])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text('01.,;"\n\t-e9 \0', max_size=30))
def test_damaged_tables_give_numbers_or_our_error(tmp_path, body):
    (tmp_path / "truth.csv").write_text(f"frame,x,y\n{body}")
    with suppress(PinprickError):
        paths = read_paths(tmp_path / "truth.csv")
        assert np.isfinite(paths.xy).all()
        assert (paths.frame >= 0).all()
