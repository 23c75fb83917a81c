"""Where each frame lies in the scene, to a fraction of a pixel."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.motion import move, sample_at, translation
from pinprick.tracks.views import spot_filter

PATCH = 21
MOST_PATCHES = 160
LEAST_AGREEING = 5
"""Fewer patches than this may all be targets, which must not be registered away."""
KEY_AGE = 12
SEARCH = 8
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.01)


class Key(NamedTuple):
    """The frame that others are matched to: matching each to the last would add up small errors."""

    texture: Array
    points: Array
    patches: Array
    pose: Array


def _texture(smooth: Floats, scale: float) -> Array:
    """8 bits, compressed so that faint cloud counts beside bright buildings."""
    ratio = cv2.divide(smooth, np.abs(smooth) + np.float32(14 * scale))
    return np.asarray(cv2.convertScaleAbs(ratio, alpha=120, beta=128))


def _patches(texture: Array, points: Array) -> Array:
    """Rows of zero mean and unit length, whose products are correlations."""
    steps = np.arange(PATCH, dtype=np.float32) - PATCH // 2
    offsets = np.stack(np.meshgrid(steps, steps), axis=2).reshape(1, -1, 2)
    places = points[:, None].astype(np.float32) + offsets
    rows = sample_at(texture, places).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-3))


def _blind_direction(first: Array, second: Array) -> Array | None:
    """Along a wire or a level horizon, matched patches agree no better than noise, and their shifts are noise."""
    slopes = [np.reshape(np.gradient(rows.reshape(-1, PATCH, PATCH), axis=(2, 1)), (2, -1)) for rows in (first, second)]
    shared = slopes[0] @ slopes[1].T
    agreements, directions = np.linalg.eigh(shared + shared.T)
    energy = sum(((directions[:, 0] @ part) ** 2).sum() for part in slopes)
    return directions[:, 0] if agreements[0] < min(0.5 * energy, 0.25 * agreements[1]) else None


def _fit(points: Array, seen: Array, weights: Array, side: float) -> tuple[Array, int]:
    """The affine map that most patches agree on, and how many do."""
    centre = points.mean(axis=0)
    design, shifts = np.column_stack([(points - centre) / side, np.ones(len(points))]), seen - points
    support = (np.linalg.norm(shifts[:, None] - shifts, axis=2) < 1.5).sum(axis=1)
    errors, solution = np.linalg.norm(shifts - shifts[support.argmax()], axis=1), np.zeros((3, 2))
    for tolerance in (3, 1.5, 0.7, 0.4, 0.3):
        weighted = design * (weights / (1 + (errors / tolerance) ** 2) ** 2)[:, None]
        # The ridge holds rotation and zoom at zero where the texture is too bunched to show them.
        solution = np.linalg.solve(weighted.T @ design + np.diag([0.05, 0.05, 1e-9]), weighted.T @ shifts)
        errors = np.linalg.norm(design @ solution - shifts, axis=1)
    matrix = translation(solution[2] - centre @ solution[:2] / side)
    matrix[:2, :2] += solution[:2].T / side
    # Noise alone reaches the lowest weights now and then.
    return matrix, int(((errors < 1) * np.where(weights > 0.3, 1, 0.4)).sum())


def _faint_shift(key: Array, texture: Array, least: float) -> Array | None:
    """For texture too faint for any patch: the peak of nine blocks' median correlation, if it is beyond chance."""
    height, width = (min((side - 2 * SEARCH) // 3, 96) for side in key.shape)
    if min(height, width) < 8:
        return None
    surfaces = [
        cv2.matchTemplate(
            texture[top - SEARCH : top + height + SEARCH, left - SEARCH : left + width + SEARCH],
            key[top : top + height, left : left + width],
            cv2.TM_CCOEFF_NORMED,
        )
        for top in np.linspace(SEARCH, key.shape[0] - SEARCH - height, 3).astype(int)
        for left in np.linspace(SEARCH, key.shape[1] - SEARCH - width, 3).astype(int)
    ]
    surface = np.sort(surfaces, axis=0)[:6].mean(axis=0)  # the best three blocks may hold targets
    squares = np.arange(-SEARCH, SEARCH + 1) ** 2
    surface -= (squares[:, None] + squares) / (30 * math.sqrt(height * width))  # small shakes are the likelier
    row, column = np.add(np.unravel_index(surface[1:-1, 1:-1].argmax(), (2 * SEARCH - 1,) * 2), 1)
    rivals = surface.copy()
    rivals[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3] = -1
    margins = (surface[row, column] - np.array([np.percentile(surface, 75), rivals.max()])) * math.sqrt(height * width)
    if margins[0] < least or margins[1] < least / 4:  # the second is small along a ridge
        return None
    lines = (surface[row, column - 1 : column + 2], surface[row - 1 : row + 2, column])
    vertices = [(after - before) / max(4 * peak - 2 * before - 2 * after, 1e-9) for before, peak, after in lines]
    return np.asarray(np.array([column, row]) - SEARCH + np.clip(vertices, -0.5, 0.5))


class Registrar:
    def __init__(self) -> None:
        self._key: Key | None = None
        self._from_key = np.eye(3)
        self._age = self._usual = 0
        self._scale = 0.0
        self._faint = False

    def pose(self, detail: Floats) -> Array:
        """The matrix from scene to frame coordinates, for the next frame less its local mean."""
        self._scale = self._scale or float(np.abs(spot_filter(detail)).mean())
        # Hot pixels stay put while the scene moves, so nothing may stand far above its neighbours.
        median = cv2.medianBlur(np.ascontiguousarray(detail), 3)
        smooth = spot_filter(np.minimum(detail, median + 2 * np.abs(median) + np.float32(8 * self._scale)))
        texture = _texture(smooth, self._scale + 1e-30)
        pose, agreeing, located = np.eye(3), 0, True
        if key := self._key:
            matrix, agreeing = self._match(key, texture, self._from_key)
            if agreeing < max(0.6 * self._usual, 0.3 * len(key.points)):  # a jolt, perhaps
                jolt = cv2.phaseCorrelate(*(np.float32(part[::2, ::2]) - 128 for part in (key.texture, texture)))[0]  # type: ignore[call-overload]
                matrix, agreeing = max(
                    (matrix, agreeing),
                    self._match(key, texture, translation(2 * np.array(jolt))),
                    key=lambda fit: fit[1],
                )
            if agreeing < LEAST_AGREEING:
                # Once faint texture has shown itself, its best match beats assuming that the camera stood still.
                shift = _faint_shift(key.texture, texture, 3 if self._faint else 4.5)
                self._faint |= shift is not None
                matrix, located = (self._from_key, False) if shift is None else (translation(shift), True)
            self._from_key, self._usual = matrix, max(self._usual, agreeing)
            pose = matrix @ key.pose
        self._age += 1
        stale = self._age >= KEY_AGE * (1 if agreeing >= LEAST_AGREEING else 2 if located else 3)
        if not key or stale or (self._usual > 4 * LEAST_AGREEING and agreeing < 0.7 * self._usual):
            points = self._points(texture)
            self._key = Key(texture, points, _patches(texture, points), pose)
            self._from_key, self._age, self._usual = np.eye(3), 0, 0
        return pose

    @staticmethod
    def _points(texture: Array) -> Array:
        """Well spread, so that one target can sway only one or two."""
        apart = max(PATCH * 0.7, math.sqrt(texture.size / MOST_PATCHES) * 0.6)
        corners = cv2.goodFeaturesToTrack(texture, MOST_PATCHES, 0.003, apart, blockSize=9)
        return np.reshape([[0, 0]] if corners is None else corners, (-1, 2)).astype(np.float32)

    @staticmethod
    def _match(key: Key, texture: Array, guess: Array) -> tuple[Array, int]:
        start = move(guess, key.points).astype(np.float32)
        seen, found, _ = cv2.calcOpticalFlowPyrLK(
            key.texture,
            texture,
            key.points,
            start,
            winSize=(PATCH, PATCH),
            maxLevel=2,
            criteria=_FLOW_STOP,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
            minEigThreshold=1e-6,
        )
        patches = _patches(texture, seen)
        likeness = (patches * key.patches).sum(axis=1)
        good = (found.ravel() > 0) & (likeness > 0.6)
        if good.sum() < LEAST_AGREEING:
            return guess, 0
        points, seen = key.points[good].astype(float), seen[good].astype(float)
        if (blind := _blind_direction(key.patches[good], patches[good])) is not None:
            seen -= np.outer((seen - start[good]) @ blind, blind)
        return _fit(points, seen, 0.1 / (1.05 - likeness[good]), max(texture.shape) / 2)
