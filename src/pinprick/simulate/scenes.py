"""Rendered objects on real or generated ground, with exact boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from pinprick.core.arrays import Array, Floats
from pinprick.core.boxes import box_iou, enclosing_box
from pinprick.core.card import Record
from pinprick.simulate import sensor
from pinprick.simulate.bodies import BUILT_IN, Body, Material, built_in_body
from pinprick.simulate.imaging import GAMMA, RAYS, Imaging, daylight, render, through_optics, to_display
from pinprick.simulate.textures import fractal, log_uniform, pick

PLACES_TRIED = 4


def generated_ground(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    """8-bit grass and earth, crossed by strips of paving."""
    growth = np.tanh(fractal(rng, shape, 96, 0.6))[..., None]
    ground = np.array([112, 116, 92]) + growth * np.array([22, 10, 16])
    rows, columns = np.indices(shape)
    for angle in rng.uniform(0, np.pi, 3):
        across = (columns - rng.uniform(0, shape[1])) * np.cos(angle) + (rows - rng.uniform(0, shape[0])) * np.sin(
            angle
        )
        paved = np.clip(rng.uniform(15, 60) - np.abs(across), 0, 1)[..., None]
        ground += paved * (rng.uniform(90, 160) - ground)
    return np.asarray((ground + 3 * sensor.noise(rng, (*shape, 1), 0.7)).clip(0, 255), np.uint8)


def _varied(rng: np.random.Generator, body: Body) -> Body:
    """Other paint, weathering and proportions: one model has to stand for a whole class."""
    if body.name in BUILT_IN:
        colour = log_uniform(rng, 0.03, 0.8) * (rng.uniform(0.1, 1, 3) if rng.random() < 0.35 else np.ones(3))
        body = built_in_body(body.name, Material(*colour.tolist(), 0.05))  # type: ignore[call-arg]
    materials = body.materials.copy()
    materials[:, :3] *= rng.uniform(0.75, 1.15) if rng.random() < 0.7 else log_uniform(rng, 0.1, 0.75)
    return replace(
        body,
        triangles=body.triangles * [rng.uniform(0.85, 1.1), rng.uniform(0.85, 1.2), rng.uniform(0.8, 1.1)],
        materials=materials,
    )


def _row(rng: np.random.Generator, ground: Array, side: int, heading: float, breadth: float, most: int) -> Array:
    """The top-left corners of squares of `side` that hold objects parked abreast."""
    room = np.array(ground.shape[1::-1]) - side
    # Things stand on open ground more often than on roofs and trees.
    tried = rng.integers(room + 1, size=(PLACES_TRIED, 2)).tolist()
    first = min(tried, key=lambda at: ground[at[1] : at[1] + side, at[0] : at[0] + side].std())
    abreast = np.array([np.cos(np.radians(heading)), np.sin(np.radians(heading))])
    steps = np.arange(rng.integers(most) + 1)[:, None] * (breadth * rng.uniform(1.15, 1.6) + 1)
    stagger = (steps * rng.uniform(-0.7, 0.7) * (rng.random() < 0.3) + rng.normal(0, 0.15 * breadth, steps.shape)) * (
        steps > 0
    )
    corners = (first + steps * abreast + stagger * abreast[::-1] * [1, -1]).round().astype(int)
    return np.asarray(corners[((corners >= 0) & (corners <= room)).all(axis=1)])


class Layout(Record):
    """How objects are strewn over a scene."""

    count: int = Field(8, ge=0)
    """Objects, or rows of them, to try to place."""
    row: int = Field(1, ge=1)
    """Up to this many are parked side by side."""
    smallest: float = Field(10, ge=2)
    largest: float = Field(48, ge=2)
    """Lengths in pixels, unless there is a resolution."""
    resolution: float | None = Field(None, gt=0)
    """Metres a pixel, at which each body then has its own size."""


def composite(
    rng: np.random.Generator, ground: Array, bodies: Sequence[Body], layout: Layout, taken: Array | None = None
) -> tuple[Array, Array, list[str]]:
    """8-bit RGB `ground` with objects under one sun, clear of the `taken` boxes; their boxes and classes."""
    imaging = Imaging(
        sun_azimuth=rng.uniform(0, 360),
        sun_elevation=rng.uniform(30, 75),
        view_elevation=rng.uniform(72, 90),
        visibility_km=log_uniform(rng, 4, 40),
        jitter_px=rng.uniform(0.1, 0.6),
    )
    light = daylight(imaging)
    scene: Floats = (ground / np.float32(255)) ** np.float32(GAMMA)
    darkest = min(float(scene.min()), 0.04)  # the haze that the ground was photographed through
    taken = np.zeros((0, 4)) if taken is None else taken
    boxes: list[Array] = []
    names: list[str] = []
    for _ in range(layout.count):
        body, heading = _varied(rng, pick(rng, bodies)), rng.uniform(0, 360)
        span, breadth = np.ptp(body.triangles, axis=(0, 1))[:2]
        metres = layout.resolution or max(span, breadth) / log_uniform(rng, layout.smallest, layout.largest)
        side = int(1.2 * (np.hypot(span, breadth) + 2 * body.triangles[..., 2].max()) / metres) + 6
        if side > min(scene.shape[:2]):
            continue
        rendering = render(body, imaging, side, metres, heading)
        if not rendering.body.any():
            continue
        box = (enclosing_box(np.argwhere(rendering.body)[:, ::-1]) + np.array([0, 0, 1, 1])) / RAYS
        corners = _row(rng, ground, side, heading, breadth / metres, layout.row)
        corners = corners[~box_iou(box + np.tile(corners, 2), np.vstack([taken, *boxes])).any(axis=1)]
        shadow, cover = (
            through_optics(values, imaging)
            for values in (
                np.where(rendering.body[..., None], 1, rendering.ground_light),
                np.dstack([rendering.body] * 3).astype(np.float32),
            )
        )
        own = through_optics(rendering.radiance, imaging) / light.white
        places = [scene[top : top + side, left : left + side] for left, top in corners]
        for under in places:
            under[:] = darkest + (under - darkest) * shadow
        for index, under in enumerate(places):
            tint = log_uniform(rng, 0.25, 1.3) * rng.uniform(0.75, 1, 3) if index and rng.random() < 0.5 else 1
            under += cover * (darkest - under) + own * tint
        boxes += list(box + np.tile(corners, 2))
        names += [body.name] * len(corners)
    # The same last steps for ground and objects, so that a network cannot tell them apart by their grain.
    shown = to_display(scene) + rng.uniform(0, 2) * sensor.noise(rng, (*scene.shape[:2], 1))
    return (
        sensor.jpeg(shown.astype(np.float32), int(rng.integers(70, 96))).astype(np.uint8),
        np.reshape(boxes, (-1, 4)),
        names,
    )
