"""Simulated sequences. Any frame can be made on its own, so length costs no memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import Field

from pinprick.core.arrays import Array, Floats
from pinprick.core.card import Record
from pinprick.core.limits import MAX_FRAME_PIXELS
from pinprick.core.motion import move, translation
from pinprick.io.images import Raster
from pinprick.simulate import sensor
from pinprick.simulate.textures import fractal, log_uniform, sky

MARGIN = 4
"""Movers are kept this far inside the frame where their path allows."""


class Scenario(Record):
    """Lengths are in pixels, times in frames, and levels in the background's own counts."""

    width: int = Field(128, ge=16, le=MAX_FRAME_PIXELS**0.5)
    height: int = Field(128, ge=16, le=MAX_FRAME_PIXELS**0.5)
    frames: int = Field(45, ge=1, le=1_000_000)
    targets: int = Field(3, ge=0, le=1000)
    snr: float = Field(2, ge=0)
    """A target's peak over the noise's standard deviation, in one frame."""
    sigma: float = Field(0.9, gt=0, le=50)
    speed: float = Field(1, ge=0)
    turn: float = Field(1.5, ge=0)
    """The most that a path turns, in degrees a frame."""
    crossing: bool = False
    """All paths meet halfway."""
    flicker: float = Field(0, ge=0)
    """The deviation of the logarithm of a target's brightness."""
    noise: float = Field(4, ge=0)
    shake: float = Field(0.5, ge=0)
    drift: float = Field(0, ge=0)
    parallax: float = Field(0, ge=0)
    """The speed at which parts of the background slide against others."""
    pattern: float = Field(0, ge=0)
    """Fixed-pattern noise, over the noise."""
    hot_pixels: int = Field(0, ge=0)
    cosmic_rays: float = Field(0, ge=0)
    """Hits a frame."""
    seeing: float = Field(0, ge=0, le=50)
    """Each frame is blurred further by a sigma of up to this."""
    stars: int = Field(0, ge=0)


def in_counts(raster: Raster, levels: tuple[float, float] | None = None) -> tuple[Floats, tuple[float, float]]:
    """Grey on the scale of 8 bits, which a scenario's noise is measured in."""
    grey = raster.grey()
    shown = grey if raster.valid is None else grey[raster.valid]
    if levels is None:
        low, high = np.percentile(shown, [0.1, 99.9]).tolist() if shown.size else (0, 0)
        levels = (0, 1) if raster.pixels.dtype == np.uint8 or high == low else (low, 200 / (high - low))
    filled = grey if raster.valid is None else np.where(raster.valid, grey, levels[0])
    return ((filled - levels[0]) * levels[1]).astype(np.float32), levels


def add_spot(pixels: Floats, xy: Array, peak: float, sigma: float, stretch: float = 1, angle: float = 0) -> None:
    """A Gaussian, `stretch` times as long as it is wide, at `xy` with pixel centres at integers."""
    reach = 3.5 * sigma * stretch + 1
    (left, top), (right, bottom) = (np.maximum(xy - reach, 0).astype(int), np.maximum(xy + reach + 1, 0).astype(int))
    part = pixels[top:bottom, left:right]
    x, y = np.arange(left, left + part.shape[1]) - xy[0], np.arange(top, top + part.shape[0])[:, None] - xy[1]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    part += peak * np.exp(((along / stretch) ** 2 + across**2) / (-2 * sigma**2))


@dataclass
class Mover:
    path: Array
    """Frames x 2, in scene coordinates."""
    peaks: Array
    sigma: float
    stretch: float = 1
    angle: float = 0

    def paint(self, pixels: Floats, pose: Array, time: int, blur: float = 0) -> None:
        sigma = float(np.hypot(self.sigma, blur))
        add_spot(
            pixels,
            move(pose, self.path[time]),
            self.peaks[time] * (self.sigma / sigma) ** 2,
            sigma,
            self.stretch,
            self.angle,
        )


def turning_path(rng: np.random.Generator, frames: int, speed: float, turn: float) -> Array:
    """From the origin, with a rate of turn that changes slowly."""
    times = np.arange(frames)
    rates = np.radians(turn) * np.sin(times / rng.uniform(20, 60) + rng.uniform(0, 2 * np.pi))
    headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rates)
    return np.cumsum(speed * np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)


class Simulation:
    """`background` is a still picture, of which a random part is shown; without one, cloud is generated."""

    def __init__(self, scenario: Scenario, rng: np.random.Generator, background: Floats | None = None) -> None:
        self.scenario = scenario
        self.shape = shape = scenario.height, scenario.width
        self._seed = int(rng.integers(1 << 62))
        sides = np.array(shape[::-1])
        self._shifts = turning_path(rng, scenario.frames, scenario.drift, 0.5) + rng.normal(
            0, scenario.shake, (scenario.frames, 2)
        )
        self._shifts -= self._shifts[scenario.frames // 2]
        if background is None:
            background = 200 * sky(rng, (shape[0] + 64, shape[1] + 64))
        self._background = background.astype(np.float32, copy=bool(scenario.stars))
        room = np.array(background.shape[::-1]) - sides
        self._corner = (rng.uniform(0.15, 0.85, 2) * room).round()
        for _ in range(round(scenario.stars * background.size / np.prod(shape))):
            peak = scenario.noise * 2 / rng.uniform(0.02, 1) ** 1.6
            add_spot(self._background, rng.uniform(0, background.shape[::-1]), peak, scenario.sigma)
        self._grid = np.indices(shape, np.float32)[::-1].transpose(1, 2, 0).copy() if scenario.parallax else None
        self._slide = (
            np.dstack([fractal(rng, shape, 128, 0.3) for _ in "xy"]) * np.float32(scenario.parallax)
            if scenario.parallax
            else None
        )
        self._pattern = np.zeros(shape, np.float32)
        if scenario.pattern:
            self._pattern += (
                scenario.noise * scenario.pattern * 0.7 * (sensor.noise(rng, shape) + sensor.stripes(rng, shape))
            )
        defects = sensor.defects(rng, shape, scenario.hot_pixels, hot_share=1)
        self._pattern += 40 * scenario.noise * defects
        self.hot_pixels = np.argwhere(defects)[:, ::-1]
        self.movers = [self._mover(rng, sides) for _ in range(scenario.targets)]

    def _mover(self, rng: np.random.Generator, sides: Array) -> Mover:
        scenario = self.scenario
        path = turning_path(rng, scenario.frames, scenario.speed, scenario.turn)
        seen = path + self._shifts
        low, high = MARGIN - seen.min(axis=0), sides - 1 - MARGIN - seen.max(axis=0)
        start = sides / 2 - path[len(path) // 2] if scenario.crossing else low + rng.random(2) * (high - low)
        peaks = scenario.snr * scenario.noise * rng.lognormal(0, scenario.flicker, scenario.frames)
        return Mover(path + start, peaks, scenario.sigma)

    def pose(self, time: int) -> Array:
        return translation(self._shifts[time])

    def frame(self, time: int) -> Floats:
        scenario, rng = self.scenario, np.random.default_rng([self._seed, time])
        offset = self._corner - self._shifts[time]
        if self._grid is None or self._slide is None:
            flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
            pixels = cv2.warpAffine(
                self._background, translation(offset)[:2], self.shape[::-1], None, flags, cv2.BORDER_REFLECT
            )
        else:
            places = self._grid + offset.astype(np.float32) + self._slide * (time - scenario.frames // 2)
            pixels = cv2.remap(self._background, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        blur = scenario.seeing * rng.random()
        frame: Floats = sensor.blur(pixels, blur) if blur > 0.1 else np.asarray(pixels)
        for mover in self.movers:
            mover.paint(frame, self.pose(time), time, blur)
        for _ in range(rng.poisson(scenario.cosmic_rays)):
            place, peak = rng.integers(self.shape[::-1]), scenario.noise * log_uniform(rng, 10, 200)
            add_spot(frame, place, peak, 0.35, log_uniform(rng, 1, 6), rng.uniform(0, np.pi))
        return frame + self._pattern + np.float32(scenario.noise) * sensor.noise(rng, self.shape)

    def __iter__(self) -> Iterator[Floats]:
        return map(self.frame, range(self.scenario.frames))

    def truth(self) -> Array:
        """Rows of track, frame, x and y in our convention, while a mover is in the frame."""
        times = np.arange(self.scenario.frames)
        parts = [
            np.column_stack([np.full(len(times), number), times, mover.path + self._shifts + 0.5])
            for number, mover in enumerate(self.movers, 1)
        ]
        rows = np.vstack([np.zeros((0, 4)), *parts])
        return rows[((rows[:, 2:] > 0) & (rows[:, 2:] < self.shape[::-1])).all(axis=1)]
