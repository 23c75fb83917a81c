"""Training samples: simulated movers, in simulated footage and in the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.motion import move, translation
from pinprick.datasets.sequences import Paths
from pinprick.simulate import sensor
from pinprick.simulate.sequence import Mover, Scenario, Simulation, turning_path
from pinprick.simulate.textures import log_uniform, pick
from pinprick.tracks.background import estimate_background, subtract_background
from pinprick.tracks.clips import FRAMES, SIDE, standardise_clip
from pinprick.tracks.features import features
from pinprick.tracks.views import STRETCH, View, choose_times

FRAMES_A_STRETCH = 3
MOST_MOVERS = 16
NOWHERE = np.zeros((0, 2))
PAPER_DECIBELS = (1, 5)


@dataclass
class Recording:
    """A labelled sequence, registered."""

    frames: list[Floats]
    poses: list[Array]
    truth: Paths


class Footage(NamedTuple):
    """Frames to put movers in. Places have pixel centres at integers."""

    length: int
    frame: Callable[[int], Floats]
    pose: Callable[[int], Array]
    own_movers: Callable[[int], Array]
    noise: float
    hot_pixels: Array = NOWHERE
    """Neither movers nor background: one frame cannot tell them from a slow, sharp target, and linking can."""


def _cut(rng: np.random.Generator, recording: Recording, size: int) -> Footage:
    truth, count = recording.truth, len(recording.frames)
    sides = np.array(recording.frames[0].shape[::-1])
    centre = pick(rng, truth.xy) if len(truth.xy) and rng.random() < 0.5 else rng.uniform(0, sides)
    left, top = corner = np.clip(centre - rng.uniform(0.2, 0.8, 2) * size, 0, np.maximum(sides - size, 0)).astype(int)
    step = int(rng.choice([-1, 1])) * (2 if count > 40 and rng.random() < 0.3 else 1)
    times = range(count)[::step]

    def frame(time: int) -> Floats:
        part = recording.frames[times[time]][top : top + size, left : left + size]
        return np.pad(part, [(0, size - side) for side in part.shape], "edge")

    return Footage(
        len(times),
        frame,
        lambda time: translation(-corner) @ recording.poses[times[time]],
        lambda time: truth.xy[truth.frame == times[time]] - 0.5 - corner,
        float(np.median(np.abs(frame(1) - frame(0)))) + 1e-3 * float(frame(0).std()),
    )


def _simulate(rng: np.random.Generator, backgrounds: Sequence[Floats], size: int) -> Footage:
    def sometimes(chance: float, low: float, high: float) -> float:
        return log_uniform(rng, low, high) if rng.random() < chance else 0

    starry = rng.random() < 0.15
    background = pick(rng, backgrounds) if backgrounds and rng.random() < 0.75 else None
    if background is not None:
        top, left = (rng.integers(max(side - 2 * size, 0) + 1) for side in background.shape)
        background = background[top : top + 2 * size, left : left + 2 * size]
        background = sensor.blur(background, rng.uniform(0.3, 1.5)) if rng.random() < 0.3 else background
    scenario = Scenario(
        width=size,
        height=size,
        frames=int(10 + 290 * rng.random() ** 2),
        targets=0,
        sigma=log_uniform(rng, 0.7, 2),
        noise=log_uniform(rng, 0.3, 7),
        shake=sometimes(0.6, 0.05, 2.5),
        drift=sometimes(0.5, 0.03, 1.2),
        parallax=0 if starry else sometimes(0.4, 0.005, 0.25),
        pattern=sometimes(0.4, 0.2, 2),
        hot_pixels=int(sometimes(0.25, 1, 6)),
        cosmic_rays=sometimes(0.6 if starry else 0.03, 0.2, 3),
        seeing=sometimes(0.8 if starry else 0.15, 0.4, 1.6),
        stars=int(sometimes(1 if starry else 0.1, 2, 40 if starry else 5)),
    )
    simulation = Simulation(scenario, rng, np.zeros((2 * size, 2 * size), np.float32) if starry else background)
    slips = rng.normal(0, log_uniform(rng, 0.01, 0.2), (scenario.frames, 2))  # registration is never exact
    return Footage(
        scenario.frames,
        simulation.frame,
        lambda time: translation(slips[time]) @ simulation.pose(time),
        lambda _: NOWHERE,
        scenario.noise,
        simulation.hot_pixels,
    )


class SequenceSampler:
    def __init__(self, recordings: Sequence[Recording], backgrounds: Sequence[Floats], size: int) -> None:
        self._recordings, self._backgrounds, self._size = recordings, backgrounds, size

    def _footage(self, rng: np.random.Generator, size: int) -> Footage:
        if self._recordings and rng.random() < 0.3:
            return _cut(rng, pick(rng, self._recordings), size)
        return _simulate(rng, self._backgrounds, size)

    def frames(self, rng: np.random.Generator, count: int) -> tuple[Array, ...]:
        """For `motion`: features, and padded rows of x, y, sigma and whether the mover counts."""
        samples: list[tuple[Floats, Array]] = []
        while len(samples) < count:
            samples += self._stretch(rng)
        return tuple(np.stack(arrays[:count]) for arrays in zip(*samples, strict=True))

    def _stretch(self, rng: np.random.Generator) -> list[tuple[Floats, Array]]:
        footage = self._footage(rng, self._size)
        times = choose_times(int(rng.integers(footage.length)) // STRETCH * STRETCH, footage.length)
        movers = [_random_mover(rng, footage, times.stretch[0], self._size) for _ in range(rng.integers(0, 6))]
        gains = rng.lognormal(0, log_uniform(rng, 1e-3, 0.15) * (rng.random() < 0.3), footage.length)
        quality = int(rng.integers(40, 95)) if rng.random() < 0.2 else None
        whole_counts = rng.random() < 0.6

        @cache
        def view(time: int) -> View:
            pixels = footage.frame(time)
            for mover in movers:
                mover.paint(pixels, footage.pose(time), time)
            pixels = pixels * np.float32(gains[time])
            if quality and np.ptp(pixels) < 255:
                pixels = sensor.jpeg(pixels, quality, float(pixels.min()), float(pixels.min()) + 255)
            return View.of(time, pixels.round() if whole_counts else pixels, None, footage.pose(time))

        chosen = np.sort(rng.permutation(times.stretch)[:FRAMES_A_STRETCH]).tolist()
        background = estimate_background([view(time) for time in chosen], [view(time) for time in times.near])
        samples = []
        for time in chosen:
            planes = features(view(time), subtract_background(view(time), background), [view(far) for far in times.far])
            rows = [(*move(footage.pose(time), mover.path[time]), mover.sigma * mover.stretch**0.5) for mover in movers]
            rows += [(x, y, 1.2) for x, y in footage.own_movers(time)]
            counted = np.arange(MOST_MOVERS) < len(rows)
            rows += [(x, y, 1) for x, y in footage.hot_pixels]
            table = np.tile(np.array([-99, -99, 1, 0], np.float32), (MOST_MOVERS, 1))
            table[: len(rows), :3] = np.reshape(rows, (-1, 3))[:MOST_MOVERS]
            table[:, 3] = counted & ((table[:, :2] > 0) & (table[:, :2] < self._size - 1)).all(axis=1)
            samples.append(_mirrored(rng, planes.clip(-99, 99).astype(np.float16), table))
        return samples

    def clips(self, rng: np.random.Generator, count: int) -> tuple[Array, ...]:
        """For the paper's networks: its Gaussian movers at 1 px a frame and 1 to 5 dB, and their masks."""
        clips, masks = np.zeros((2, count, 1, FRAMES, SIDE, SIDE), np.float32)
        for clip, mask in zip(clips[:, 0], masks[:, 0], strict=True):
            footage = self._footage(rng, SIDE)
            times = np.arange(FRAMES) + rng.integers(max(footage.length - FRAMES, 0) + 1)
            times = np.minimum(times, footage.length - 1).tolist()
            clip[:] = [footage.frame(time) for time in times]
            # The paper's ratio is to all that varies in the clip, so on calm sky it is to the noise.
            peak = np.full(FRAMES, 10 ** (rng.uniform(*PAPER_DECIBELS) / 20) * clip.std())
            paths = [turning_path(rng, FRAMES, 1, 1.5) + rng.uniform(4, SIDE - 4, 2) for _ in range(rng.integers(3))]
            for path in paths:
                mover = Mover(path, peak, rng.uniform(0.7, 1.6))
                for index in range(FRAMES):
                    mover.paint(clip[index], np.eye(3), index)
            for index, time in enumerate(times):
                for xy in [*(path[index] for path in paths), *footage.own_movers(time)]:
                    cv2.circle(mask[index], np.round(16 * xy).astype(int).tolist(), 16, (1,), cv2.FILLED, shift=4)
            clip[:] = standardise_clip(clip)
        return clips, masks


def _random_mover(rng: np.random.Generator, footage: Footage, time: int, size: int) -> Mover:
    sigma = 0.4 + 3.2 * rng.random() ** 2.2
    path = turning_path(
        rng,
        footage.length,
        log_uniform(rng, 0.03, 0.5) if rng.random() < 0.55 else log_uniform(rng, 0.5, 6),
        log_uniform(rng, 0.3, 8),
    )
    place = rng.uniform(0, size, 2)
    path += move(np.linalg.inv(footage.pose(time)), place) - path[time]
    around = cv2.getRectSubPix(footage.frame(time), (15, 15), place.tolist())
    texture = float((around - cv2.blur(around, (7, 7))).std())
    faintest = max(3.2 * footage.noise / min(sigma, 1.8), 0.8 * texture, 3)
    peaks = (
        faintest
        * log_uniform(rng, 1, 5 if rng.random() < 0.6 else 40)
        * rng.lognormal(0, 0.25 * rng.random(), footage.length)
    )
    return Mover(path, peaks, sigma, 1 + 1.3 * rng.random() ** 3, rng.uniform(0, np.pi))


def _mirrored(rng: np.random.Generator, planes: Floats, movers: Array) -> tuple[Floats, Array]:
    if rng.random() < 0.5:
        planes, movers[:, 0] = planes[..., ::-1], planes.shape[2] - 1 - movers[:, 0]
    return (planes.swapaxes(1, 2), movers[:, [1, 0, 2, 3]]) if rng.random() < 0.5 else (planes, movers)
