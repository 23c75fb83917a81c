"""The imaging chain: sun and sky on a body, the air, the optics, the detector and its read-out."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import Field
from scipy.constants import Planck, speed_of_light

from pinprick.core.arrays import Array, Floats
from pinprick.core.card import Record
from pinprick.core.errors import require
from pinprick.simulate import sensor
from pinprick.simulate.bodies import Body

WAVELENGTHS = np.array([650e-9, 550e-9, 450e-9])
BANDWIDTH = 0.1  # micrometres, of each of red, green and blue
SOLAR_IRRADIANCE = np.array([1570, 1860, 2000])  # W / m² / µm above the air
RAYLEIGH_DEPTH = 0.097 * (550e-9 / WAVELENGTHS) ** 4
AEROSOL_HEIGHT, AIR_HEIGHT = 1200, 8000  # metres
RAYS = 4  # along a pixel's side
SKY_RAYS = 6
SHININESS = 60
GAMMA = 2.2


class Imaging(Record):
    """Azimuths are degrees clockwise from the picture's top, and elevations degrees above the horizon."""

    sun_azimuth: float = 135
    sun_elevation: float = Field(55, gt=0, le=90)
    view_azimuth: float = 180
    view_elevation: float = Field(90, gt=0, le=90)
    visibility_km: float = Field(23, gt=0)
    range_m: float = Field(3000, gt=0)
    f_number: float = Field(5.6, gt=0)
    pixel_pitch_um: float = Field(5, gt=0)
    optics_transmission: float = Field(0.8, gt=0, le=1)
    jitter_px: float = Field(0.25, ge=0)
    exposure_ms: float = Field(0.5, gt=0)
    quantum_efficiency: float = Field(0.6, gt=0, le=1)
    dark_current_e_per_s: float = Field(500, ge=0)
    read_noise_e: float = Field(12, ge=0)
    full_well_e: float = Field(30000, gt=0)
    bits: int = Field(12, ge=1, le=16)


class Light(NamedTuple):
    """For red, green and blue."""

    sun: Array
    """W / m² on a surface that faces it."""
    sky: Array
    """W / m² on level ground."""
    transmission: Array
    """From the ground to the camera."""
    path: Array
    """W / m² / sr that the air adds on the way."""
    white: Array
    """W / m² / sr of level white ground."""


def daylight(imaging: Imaging) -> Light:
    """Beer's law in two exponential layers, with Koschmieder's visibility and single scattering."""
    aerosol = 3.912 / (1000 * imaging.visibility_km) * AEROSOL_HEIGHT * (550e-9 / WAVELENGTHS) ** 1.3
    sun_height, view_height = (
        math.sin(math.radians(angle)) for angle in (imaging.sun_elevation, imaging.view_elevation)
    )
    above = SOLAR_IRRADIANCE * BANDWIDTH
    sun = above * np.exp(-(RAYLEIGH_DEPTH + aerosol) / sun_height)
    sky = 0.6 * (above - sun) * sun_height  # the share of what is scattered that goes on downwards
    altitude = imaging.range_m * view_height
    depth = -RAYLEIGH_DEPTH * math.expm1(-altitude / AIR_HEIGHT) - aerosol * math.expm1(-altitude / AEROSOL_HEIGHT)
    transmission = np.exp(-depth / view_height)
    white = (sun * sun_height + sky) / np.pi
    return Light(sun, sky, transmission, 0.08 * white * (1 - transmission), white)


def _direction(azimuth: float, elevation: float) -> Array:
    around, up = math.radians(azimuth), math.radians(elevation)
    return np.array([math.sin(around) * math.cos(up), math.cos(around) * math.cos(up), math.sin(up)])


class Rendering(NamedTuple):
    """Square, with RAYS samples along each pixel."""

    radiance: Floats
    """W / m² / sr leaving the body."""
    body: Array
    """True where the body is."""
    ground_light: Floats
    """Elsewhere, the share of daylight that the body's shadow leaves on the ground."""


def render(body: Body, imaging: Imaging, side: int, metres_a_pixel: float, heading: float = 0) -> Rendering:
    """Ray-traces a distant view of `body`, whose nose points `heading` degrees clockwise from the top."""
    require("trimesh", "embreex")
    import trimesh

    nose = _direction(heading, 0)
    triangles = body.triangles @ np.array([nose, [-nose[1], nose[0], 0], [0, 0, 1]])
    mesh = trimesh.Trimesh(triangles.reshape(-1, 3), np.arange(triangles.size // 3).reshape(-1, 3), process=False)
    size, light = float(mesh.scale), daylight(imaging)
    view, sun = (
        _direction(imaging.view_azimuth, imaging.view_elevation),
        _direction(imaging.sun_azimuth, imaging.sun_elevation),
    )
    right = _direction(imaging.view_azimuth - 90, 0)
    steps = ((np.arange(side * RAYS) + 0.5) / RAYS - side / 2) * metres_a_pixel
    plane = steps[None, :, None] * right - steps[:, None, None] * np.cross(view, right)
    origins = plane.reshape(-1, 3) + mesh.bounds.mean(axis=0) + 2 * size * view

    def first_hits(starts: Array, direction: Array) -> Array:
        return np.asarray(mesh.ray.intersects_first(starts, np.broadcast_to(direction, starts.shape).copy()))

    faces = first_hits(origins, -view)
    hit = faces >= 0
    normals = np.where(hit[:, None], mesh.face_normals[faces], [0, 0, 1])
    facing = normals @ view
    normals, facing = normals * np.where(facing < 0, -1, 1)[:, None], np.maximum(np.abs(facing), 1e-6)
    anchors = np.where(hit[:, None], triangles[faces, 0], 0)
    points = origins - (((origins - anchors) * normals).sum(axis=1) / facing)[:, None] * view + 1e-4 * size * normals

    sunlit = (first_hits(points, sun) < 0) * np.maximum(normals @ sun, 0)
    domes = [
        _direction(137.5 * ray, math.degrees(math.asin(math.sqrt((ray + 0.5) / SKY_RAYS)))) for ray in range(SKY_RAYS)
    ]
    open_sky = np.ones(len(points))
    open_sky[hit] = np.mean([first_hits(points[hit], dome) < 0 for dome in domes], axis=0) if hit.any() else 1
    irradiance = sunlit[:, None] * light.sun + open_sky[:, None] * light.sky
    halfway = (sun + view) / np.linalg.norm(sun + view)
    highlight = (SHININESS + 8) / 8 * np.maximum(normals @ halfway, 0) ** SHININESS * sunlit  # Blinn and Phong's
    materials = body.materials[faces]
    radiance = (materials[:, :3] * irradiance + materials[:, 3:] * (highlight[:, None] * light.sun + light.sky)) / np.pi
    shape = (side * RAYS, side * RAYS, 3)
    return Rendering(
        (radiance * hit[:, None]).reshape(shape).astype(np.float32),
        hit.reshape(shape[:2]),
        (irradiance / np.pi / light.white).reshape(shape).astype(np.float32),
    )


def through_optics(samples: Floats, imaging: Imaging) -> Floats:
    """Blurs by diffraction, as the Gaussian nearest the Airy disc, and by jitter; then averages each pixel."""
    airy = 0.42 * WAVELENGTHS[1] * imaging.f_number / (imaging.pixel_pitch_um * 1e-6)
    blurred = sensor.blur(samples, RAYS * math.hypot(airy, imaging.jitter_px))
    return np.asarray(cv2.resize(blurred, None, fx=1 / RAYS, fy=1 / RAYS, interpolation=cv2.INTER_AREA))


def electrons_per_radiance(imaging: Imaging) -> Array:
    """The camera equation, for each band."""
    joules = np.pi / (4 * imaging.f_number**2) * (imaging.pixel_pitch_um * 1e-6) ** 2 * imaging.exposure_ms * 1e-3
    photons = joules * WAVELENGTHS / (Planck * speed_of_light)
    return np.asarray(photons * imaging.optics_transmission * imaging.quantum_efficiency)


def expose(rng: np.random.Generator, radiance: Floats, imaging: Imaging) -> Floats:
    """Radiance at the ground to white-balanced reflectance, through the air, the detector and its converter."""
    light, gain = daylight(imaging), electrons_per_radiance(imaging)
    dark = imaging.dark_current_e_per_s * imaging.exposure_ms * 1e-3
    electrons = rng.poisson((radiance * light.transmission + light.path) * gain + dark)
    charge = (electrons + rng.normal(0, imaging.read_noise_e, electrons.shape)).clip(0, imaging.full_well_e)
    step = imaging.full_well_e / (2**imaging.bits - 1)
    measured = np.round(charge / step) * step - dark
    return np.asarray(measured / gain / (light.white * light.transmission + light.path), np.float32)


def to_display(reflectance: Floats) -> Array:
    return np.asarray((255 * reflectance.clip(0, 1) ** (1 / GAMMA)).round(), np.uint8)
