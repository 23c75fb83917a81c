"""Detections in other tools' formats."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.boxes import box_areas, box_corners
from pinprick.core.detections import Detections
from pinprick.core.errors import require
from pinprick.io.files import atomic_path, write_text
from pinprick.io.georeference import WGS84, Georeference


def yolo_lines(boxes: Array, classes: Sequence[int], shape: Sequence[int], scores: Array | None = None) -> str:
    sides = np.array([shape[1], shape[0]])
    rows = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2 / sides, (boxes[:, 2:] - boxes[:, :2]) / sides])
    rows = rows if scores is None else np.column_stack([rows, scores])
    return "".join(
        f"{index} {' '.join(f'{value:.7f}' for value in row)}\n" for index, row in zip(classes, rows, strict=True)
    )


def write_yolo(path: Path, found: Detections, classes: Sequence[str]) -> None:
    """With the score as a sixth value, as YOLO's own detectors write it."""
    write_text(path, yolo_lines(found.boxes, [classes.index(name) for name in found.labels], found.shape, found.scores))


def write_coco(path: Path, results: Iterable[tuple[str, Detections]], classes: Sequence[str]) -> None:
    images, annotations = [], []
    for number, (name, found) in enumerate(results, start=1):
        images.append({"id": number, "file_name": name, "height": found.shape[0], "width": found.shape[1]})
        rectangles = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]]).round(2).tolist()
        crowds = found.columns.get("iscrowd", np.zeros(len(found), int)).tolist()
        rows = zip(
            rectangles, box_areas(found.boxes).round(2), found.scores.round(4), found.labels, crowds, strict=True
        )
        annotations += [
            {
                "image_id": number,
                "category_id": classes.index(label) + 1,
                "bbox": box,
                "area": area,
                "score": score,
                "iscrowd": crowd,
            }
            for box, area, score, label, crowd in rows
        ]
    content = {
        "images": images,
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, start=1)],
        "annotations": [{"id": number, **row} for number, row in enumerate(annotations, start=1)],
    }
    write_text(path, json.dumps(content))


def write_layers(stem: Path, found: Detections, georeference: Georeference) -> None:
    """The boxes as polygons: STEM.gpkg in the raster's CRS, and STEM.geojson in WGS84."""
    require("pyogrio", "shapely")
    import shapely
    from pyogrio.raw import write

    fields = {"label": found.labels.astype(object), "score": found.scores.round(4), **found.columns}
    for suffix, driver, crs in ((".gpkg", "GPKG", georeference.crs.to_wkt()), (".geojson", "GeoJSON", WGS84)):
        polygons = shapely.to_wkb(shapely.polygons(georeference.to_map(box_corners(found.boxes), crs)))
        options = {"RFC7946": "YES", "COORDINATE_PRECISION": "8"} if driver == "GeoJSON" else {}
        with atomic_path(stem.with_name(stem.name + suffix)) as partial:
            write(
                partial,
                polygons,
                list(fields.values()),
                list(fields),
                layer="detections",
                driver=driver,
                geometry_type="Polygon",
                crs=crs,
                layer_options=options,
            )
