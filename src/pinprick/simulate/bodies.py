"""Three-dimensional models in metres, with z up and the nose towards +x: built-in ones, and users' meshes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from pinprick.core.arrays import Array
from pinprick.core.errors import PinprickError, file_error, require

MESH_SUFFIXES = (".obj", ".stl", ".gltf", ".glb")


class Material(NamedTuple):
    """Diffuse reflectance in red, green and blue, and the share that is reflected as a highlight."""

    red: float
    green: float
    blue: float
    gloss: float = 0


GLASS = Material(0.02, 0.03, 0.04, 0.1)
RUBBER = Material(0.03, 0.03, 0.03)
METAL = Material(0.3, 0.3, 0.32, 0.1)
WHITE = Material(0.78, 0.78, 0.76, 0.04)
WOOD = Material(0.3, 0.2, 0.11)


@dataclass(frozen=True)
class Body:
    name: str
    triangles: Array
    """N x 3 x 3."""
    materials: Array
    """N x 4."""


Part = tuple[Array, Material]
"""Points whose convex hull is the part."""
Range = tuple[float, float]


def _slab(x: Range, half_width: float, z: float, y: float = 0, chamfer: float = 0) -> list[list[float]]:
    ends = [(x[0], chamfer), (x[0] + chamfer, 0), (x[1] - chamfer, 0), (x[1], chamfer)]
    return [[along, y + side * (half_width - inset), z] for along, inset in ends for side in (-1, 1)]


def _block(x: Range, half_width: float, z: Range, y: float = 0, chamfer: float = 0) -> Array:
    return np.array([point for level in z for point in _slab(x, half_width, level, y, chamfer)])


def _tube(stations: Sequence[tuple[float, float]], y: float, z: float) -> Array:
    """Around a line along x, with a radius at each station."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return np.array([[x, y + radius * np.cos(a), z + radius * np.sin(a)] for x, radius in stations for a in angles])


def _wheels(axles: Sequence[float], track: float, radius: float, width: float) -> list[Part]:
    wheel = _tube([(-width / 2, radius), (width / 2, radius)], 0, radius)[:, [1, 0, 2]]
    return [(wheel + np.array([x, side * track, 0]), RUBBER) for x in axles for side in (-1, 1)]


def _cabin(base: Range, roof: Range, half_width: float, z: Range, paint: Material) -> list[Part]:
    glass = np.array(_slab(base, half_width, z[0], chamfer=0.15) + _slab(roof, half_width - 0.15, z[1]))
    return [(glass, GLASS), (_block(roof, half_width - 0.13, (z[1], z[1] + 0.04), chamfer=0.08), paint)]


def _car(paint: Material) -> list[Part]:
    return [
        (_block((-2.25, 2.25), 0.9, (0.25, 0.85), chamfer=0.3), paint),
        *_cabin((-1.6, 1.05), (-1.0, 0.35), 0.82, (0.85, 1.4), paint),
        *_wheels((-1.35, 1.4), 0.8, 0.32, 0.22),
    ]


def _pickup(paint: Material) -> list[Part]:
    return [
        (_block((-0.7, 2.75), 0.98, (0.4, 1.1), chamfer=0.15), paint),
        (_block((-2.75, -0.7), 0.9, (0.4, 0.75)), Material(0.09, 0.09, 0.09)),
        *((_block((-2.75, -0.6), 0.09, (0.4, 1.15), y), paint) for y in (-0.89, 0.89)),
        (_block((-2.8, -2.65), 0.98, (0.4, 1.15)), paint),
        *_cabin((-0.7, 1.45), (-0.55, 0.8), 0.92, (1.1, 1.8), paint),
        *_wheels((-1.6, 1.75), 0.87, 0.4, 0.28),
    ]


def _van(paint: Material) -> list[Part]:
    return [
        (_block((-2.65, 2.65), 1.0, (0.3, 1.25), chamfer=0.15), paint),
        (_block((-2.65, 0.9), 0.98, (1.25, 2.2), chamfer=0.1), paint),
        *_cabin((0.6, 2.05), (0.6, 1.3), 0.96, (1.25, 2.16), paint),
        *((_block((x, x + 0.1), 0.8, (2.2, 2.26)), METAL) for x in (-1.9, -0.9, 0.1)),
        *_wheels((-1.6, 1.7), 0.9, 0.35, 0.24),
    ]


def _truck(paint: Material) -> list[Part]:
    return [
        (_block((-4.4, 4), 0.5, (0.5, 1.0)), RUBBER),
        (_block((-4.5, 1.8), 1.25, (1.1, 3.4)), WHITE),
        (_block((2.25, 4.5), 1.12, (0.6, 1.7), chamfer=0.2), paint),
        *_cabin((2.25, 4.1), (2.3, 3.55), 1.08, (1.7, 2.6), paint),
        *_wheels((-3.1, -2, 3.4), 1.05, 0.5, 0.35),
    ]


def _bus(paint: Material) -> list[Part]:
    return [
        (_block((-6, 6), 1.27, (0.3, 1.5), chamfer=0.15), paint),
        *_cabin((-5.95, 5.95), (-5.85, 5.6), 1.27, (1.5, 3), paint),
        *(
            (_block((x, x + length), width, (3, 3.2)), METAL)
            for x, length, width in ((-4, 0.7, 0.35), (0, 2, 0.8), (3.6, 0.7, 0.35))
        ),
        *_wheels((-3, 3.4), 1.1, 0.5, 0.3),
    ]


def _trailer(paint: Material) -> list[Part]:
    """A lorry with a semi-trailer."""
    return [
        (_block((-8.3, 5.2), 1.28, (1.2, 4)), WHITE),
        (_block((3, 8), 0.55, (0.5, 1.1)), RUBBER),
        (_block((5.9, 8.6), 1.15, (0.6, 1.9), chamfer=0.25), paint),
        *_cabin((5.9, 7.8), (5.95, 7.3), 1.15, (1.9, 3.1), paint),
        *_wheels((-6.5, -5.2, 4, 7.6), 1.05, 0.5, 0.35),
    ]


def _tractor(paint: Material) -> list[Part]:
    return [
        (_block((-1.5, 2.1), 0.42, (0.6, 1.6), chamfer=0.12), paint),
        (_tube([(0.5, 0.07), (0.64, 0.07)], 0.3, 1.7), RUBBER),
        *_cabin((-1.5, 0.2), (-1.35, 0), 0.72, (1.4, 2.7), WHITE),
        *_wheels((-1,), 1.05, 0.9, 0.55),
        *_wheels((1.45,), 0.9, 0.55, 0.38),
        (_block((1.35, 1.55), 0.9, (0.45, 0.65)), METAL),
    ]


def _boat(paint: Material) -> list[Part]:
    def hull(levels: Sequence[tuple[float, float]], last: float = 3.5) -> Array:
        outline = [(-3.2, 1.05), (-1, 1.2), (0.8, 1.1), (2.2, 0.7), (3.5, 0.02)]
        return np.array(
            [
                [x * (0.9 + 0.1 * size), side * y * size, z]
                for z, size in levels
                for x, y in outline
                if x <= last
                for side in (-1, 1)
            ]
        )

    return [
        (hull([(0, 0.3), (1, 1)]), paint),
        (hull([(1, 0.78), (1.02, 0.78)], last=0.8), WOOD),
        *((_block((x, x + 0.45), 0.8, (1, 1.2)), WHITE) for x in (-2.7, -1.3)),
        (np.array(_slab((0.3, 1.2), 0.85, 1, chamfer=0.2) + _slab((0.3, 0.45), 0.75, 1.55)), GLASS),
        (_block((-3.7, -3.15), 0.22, (0.4, 1.35), chamfer=0.1), RUBBER),
    ]


def _plane(paint: Material) -> list[Part]:
    def wing(root: Range, tip: Range, span: float, z: float) -> Array:
        return np.array(
            [[x, y, z + lift] for chord, y in ((root, 0), (tip, span)) for x in chord for lift in (0, 0.35)]
        )

    fin = wing((-17, -10.5), (-18.8, -16.8), 7.5, -0.17)[:, [0, 2, 1]] + [0, 0, 4]
    return [
        (_tube([(-19, 0.4), (-11, 1.95), (13, 1.95), (17, 1.3), (19, 0.2)], 0, 3.6), WHITE),
        (_tube([(16.2, 1.2), (17.5, 0.9)], 0, 3.95), GLASS),
        (fin, paint),
        *((wing((-3, 4.5), (-6.2, -4.8), side * 17, 2.8), Material(0.55, 0.56, 0.58, 0.05)) for side in (-1, 1)),
        *((wing((-17.3, -13.3), (-19, -17.8), side * 6.5, 4), WHITE) for side in (-1, 1)),
        *((_tube([(1, 0.6), (3, 1.05), (5.5, 1)], side * 5.7, 1.7), paint) for side in (-1, 1)),
    ]


BUILT_IN: dict[str, Callable[[Material], list[Part]]] = {
    "boat": _boat,
    "car": _car,
    "pickup": _pickup,
    "tractor": _tractor,
    "truck": _truck,
    "van": _van,
    "plane": _plane,
    "bus": _bus,
    "trailer": _trailer,
}


def built_in_body(name: str, paint: Material = WHITE) -> Body:
    parts = [(points[ConvexHull(points).simplices], material) for points, material in BUILT_IN[name](paint)]
    materials = [np.tile(material, (len(triangles), 1)) for triangles, material in parts]
    return Body(name, np.vstack([triangles for triangles, _ in parts]), np.vstack(materials))


def read_body(path: Path, up: str | None = None) -> Body:
    """A user's mesh, centred and stood on the ground. Its colours are kept where the file itself holds them.

    glTF has y up by its standard; for the others, up is the axis along which the mesh is shortest.
    """
    require("trimesh")
    import trimesh

    kind = path.suffix.lower()
    if kind not in MESH_SUFFIXES:
        raise PinprickError(f"{path}: neither one of {', '.join(BUILT_IN)} nor an OBJ, STL or glTF file")
    content = path.read_bytes()
    try:
        resolver = trimesh.resolvers.FilePathResolver(path)
        mesh = trimesh.load_mesh(BytesIO(content.removeprefix(b"\xef\xbb\xbf")), kind[1:], resolver)
        triangles = np.array(mesh.triangles)
    except Exception as error:  # its parsers raise all kinds on damaged files
        raise file_error(path, f"not a readable mesh: {error}") from None
    if not len(triangles) or not np.isfinite(triangles).all() or not mesh.area > 0:
        raise file_error(path, "the mesh has no faces")
    if up not in (None, "x", "y", "z"):
        raise PinprickError(f"up is x, y or z, not {up!r}")
    axis = "xyz".index(up) if up else 1 if kind in (".gltf", ".glb") else 2 - int(mesh.extents[::-1].argmin())
    triangles = np.roll(triangles, 2 - axis, axis=2)
    low, high = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
    materials = np.tile(WHITE, (len(triangles), 1))
    visual = mesh.visual.to_color() if mesh.visual.kind == "texture" else mesh.visual
    if visual.kind in ("face", "vertex"):
        colours = np.atleast_2d(visual.vertex_colors)
        colours = colours[mesh.faces].mean(axis=1) if len(colours) == len(mesh.vertices) else colours[:1]
        materials[:, :3] = 0.85 * (colours[:, :3] / 255) ** 2.2
    return Body(path.stem, triangles - [*(low[:2] + high[:2]) / 2, low[2]], materials)


def find_body(name: str, paint: Material = WHITE, up: str | None = None) -> Body:
    return built_in_body(name, paint) if name in BUILT_IN else read_body(Path(name), up)
