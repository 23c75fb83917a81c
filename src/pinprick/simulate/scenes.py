"""Rendered objects on real or generated ground, with exact boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.boxes import box_iou, enclosing_box
from pinprick.simulate import sensor
from pinprick.simulate.bodies import BUILT_IN, Body, Material, built_in_body
from pinprick.simulate.imaging import GAMMA, RAYS, Imaging, daylight, render, through_optics, to_display
from pinprick.simulate.textures import fractal, log_uniform

PLACES_TRIED = 4


def generated_ground(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    """8-bit grass and earth, crossed by strips of paving."""
    growth = np.tanh(fractal(rng, shape, 96, 0.6))[..., None]
    ground = np.array([112, 116, 92]) + growth * np.array([22, 10, 16])
    rows, columns = np.indices(shape)
    for angle in rng.uniform(0, np.pi, 3):
        across = (columns - rng.uniform(0, shape[1])) * np.cos(angle) + (
            rows - rng.uniform(0, shape[0])
        ) * np.sin(angle)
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
        triangles=body.triangles * [1, rng.uniform(0.85, 1.2), rng.uniform(0.8, 1.1)],
        materials=materials,
    )


def composite(
    rng: np.random.Generator, ground: Array, bodies: Sequence[Body], count: int, sizes: tuple[float, float]
) -> tuple[Array, Array, list[str]]:
    """8-bit RGB `ground` with up to `count` objects of `sizes` pixels under one sun; their boxes and classes."""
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
    boxes, names = np.zeros((0, 4)), []
    for _ in range(count):
        body, length = _varied(rng, bodies[rng.integers(len(bodies))]), log_uniform(rng, *sizes)
        side = int(1.7 * length) + 6
        if side > min(scene.shape[:2]):
            continue
        # Things stand on open ground more often than on roofs and trees.
        corners = rng.integers(np.array(scene.shape[1::-1]) - side + 1, size=(PLACES_TRIED, 2))
        left, top = min(
            corners.tolist(), key=lambda at: ground[at[1] : at[1] + side, at[0] : at[0] + side].std()
        )
        span = float(np.ptp(body.triangles, axis=(0, 1))[:2].max())
        rendering = render(body, imaging, side, span / length, rng.uniform(0, 360))
        if not rendering.body.any():
            continue
        box = (enclosing_box(np.argwhere(rendering.body)[:, ::-1]) + np.array([0, 0, 1, 1])) / RAYS + (
            left,
            top,
        ) * 2
        if box_iou(box[None], boxes).any():
            continue
        under = scene[top : top + side, left : left + side]
        lit_ground = through_optics(rendering.ground_light * ~rendering.body[..., None], imaging)
        own = through_optics(rendering.radiance, imaging) / light.white
        under[:] = darkest + (under - darkest) * lit_ground + own * (1 - darkest)
        boxes, names = np.vstack([boxes, box]), [*names, body.name]
    # The same last steps for ground and objects, so that a network cannot tell them apart by their grain.
    shown = to_display(scene) + rng.uniform(0, 2) * sensor.noise(rng, (*scene.shape[:2], 1))
    return sensor.jpeg(shown.astype(np.float32), int(rng.integers(70, 96))).astype(np.uint8), boxes, names
