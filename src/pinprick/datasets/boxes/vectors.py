"""Polygons in GeoJSON or GeoPackage, over georeferenced rasters."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from pinprick.core.arrays import Array
from pinprick.core.boxes import enclosing_box
from pinprick.core.errors import PinprickError, file_error, require
from pinprick.datasets.boxes.labels import BoxSet, Labels
from pinprick.datasets.splits import Companions, find_splits
from pinprick.io.files import list_files, read_record
from pinprick.io.georeference import WGS84
from pinprick.io.images import image_shape
from pinprick.io.scenes import read_georeference

SUFFIXES = frozenset({".geojson", ".gpkg"})
CLASS_FIELDS = ("label", "class", "class_name", "category", "type")

Layer = tuple[str, list[tuple[Array, dict[str, Any]]]]
"""A CRS, and each feature's vertices and properties."""


def open_vectors(root: Path) -> BoxSet | None:
    """A raster's labels are in the file with its stem, or else in the only such file around."""
    splits = find_splits(root)
    finder = Companions(r"labels?|annotations?", SUFFIXES)

    def label_file(image: Path) -> Path | None:
        folder = finder.folder(image.parent) or image.parent
        around = list_files(folder, SUFFIXES) or list_files(root, SUFFIXES)
        return finder.find(image, folder) or (around[0] if len(around) == 1 else None)

    if not any(label_file(images[0]) for images in splits.values() if images):
        return None
    require("rasterio", "pyogrio", "shapely")
    read_layer = cache(_read_layer)

    def parse(image: Path) -> Labels:
        path, georeference = label_file(image), read_georeference(image)
        if path is None or georeference is None:
            raise file_error(image, "is not georeferenced" if path else "has no GeoJSON or GeoPackage of its name")
        labels = Labels(shape := image_shape(image), resolution=float(np.mean(georeference.pixel_size(shape))))
        crs, features = read_layer(path)
        for number, (vertices, properties) in enumerate(features, start=1):
            with labels.entry(path, f"feature {number}"):
                if len(vertices) < 3 or not np.isfinite(vertices).all():
                    raise PinprickError("not a polygon")
                if crs == WGS84 and (np.abs(vertices) > [360, 90]).any():
                    raise PinprickError("not longitude and latitude, and the file names no other CRS")
                box = enclosing_box(georeference.to_pixels(vertices, crs))
                on_raster = (box[2:] > 0).all() and (box[:2] < shape[::-1]).all()
                if on_raster or path.stem == image.stem:  # a shared layer covers other rasters too
                    fields = {key.lower(): value for key, value in properties.items() if value is not None}
                    labels.add(
                        box.tolist(), next((str(fields[key]) for key in CLASS_FIELDS if key in fields), "object")
                    )
        return labels

    return BoxSet("GeoJSON or GeoPackage", splits, parse)


class _Feature(BaseModel, defer_build=True):
    geometry: dict[str, Any] | None
    properties: dict[str, Any] | None = None


class _Collection(BaseModel, defer_build=True):
    features: list[_Feature]
    crs: dict[str, Any] | None = None


def _read_layer(path: Path) -> Layer:
    return _read_geopackage(path) if path.suffix.lower() == ".gpkg" else _read_geojson(path)


def _read_geojson(path: Path) -> Layer:
    """Not through GDAL, which would fetch a CRS that the file gives as a link."""
    import shapely

    content = read_record(path, _Collection)
    code = re.search(r"EPSG:(?:[\d.]*:)?(\d+)|CRS84", str(content.crs or "CRS84"), re.IGNORECASE)
    if code is None:
        raise file_error(path, "its crs is not an EPSG code")
    features = []
    for feature in content.features:
        try:
            vertices = shapely.get_coordinates(shapely.geometry.shape(feature.geometry))
        except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
            vertices = np.zeros((0, 2))
        features.append((vertices, feature.properties or {}))
    return f"EPSG:{code[1]}" if code[1] else WGS84, features


def _read_geopackage(path: Path) -> Layer:
    import pyogrio
    import shapely

    with path.open("rb") as file:
        if file.read(15) != b"SQLite format 3":  # or GDAL would try its other drivers, some of which follow URLs
            raise file_error(path, "not a GeoPackage")
    try:
        layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
        if len(layers) != 1:
            raise file_error(path, f"has {len(layers)} layers; save the labels alone in a file")
        meta, _, geometries, columns = pyogrio.raw.read(path, layer=layers[0])
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise file_error(path, error) from None
    if meta["crs"] is None:
        raise file_error(path, "its layer has no CRS")
    return meta["crs"], [
        (
            shapely.get_coordinates(shape),
            {name: column[row] for name, column in zip(meta["fields"], columns, strict=True)},
        )
        for row, shape in enumerate(shapely.from_wkb(geometries, on_invalid="ignore"))
    ]
