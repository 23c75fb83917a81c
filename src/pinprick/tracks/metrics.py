"""Scores of tracks against their truth: by points, and as the paper's trajectory pictures."""

from typing import NamedTuple

import cv2
import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.evaluation import ratio
from pinprick.core.matching import match_points
from pinprick.core.tracks import Tracks, rows_by_frame
from pinprick.datasets.sequences import Paths
from pinprick.tracks.clips import FRAMES

MOST_TIMES_LIT = 3


class Tally(NamedTuple):
    frames: float
    true_points: float
    hits: float
    false_points: float
    squared_error: float
    switches: float
    false_tracks: float


def paths_of(tracks: Tracks) -> Paths:
    return Paths(tracks.track, tracks.frame, tracks.xy, tracks.scores)


def pair_points(found: Paths, truth: Paths) -> Array:
    """For each true point the row of the found point that hits it, or -1; one to one in each frame."""
    partners, ours = np.full(len(truth.frame), -1), rows_by_frame(found.frame)
    for frame, rows in rows_by_frame(truth.frame).items():
        hit, hitting = match_points(truth.xy[rows], found.xy[ours[frame]], truth.radius)
        partners[np.array(rows)[hit]] = np.array(ours[frame], int)[hitting]
    return partners


def tally(found: Paths, truth: Paths, frames: int, partners: Array | None = None) -> Tally:
    partners = pair_points(found, truth) if partners is None else partners
    hit = np.flatnonzero(partners >= 0)
    hit = hit[np.lexsort((truth.frame[hit], truth.track[hit]))]
    ours, theirs = found.track[partners[hit]], truth.track[hit]
    switches = ((ours[1:] != ours[:-1]) & (theirs[1:] == theirs[:-1])).sum()
    names, lengths = np.unique(found.track, return_counts=True)
    false_tracks = sum((ours == name).sum() < length / 2 for name, length in zip(names, lengths, strict=True))
    error = ((found.xy[partners[hit]] - truth.xy[hit]) ** 2).sum()
    return Tally(frames, len(partners), len(hit), len(found.frame) - len(hit), error, switches, false_tracks)


def summarise(tallies: Array | list[Tally]) -> dict[str, float]:
    total = Tally(*np.sum(tallies, axis=0))
    return {
        "f1": ratio(2 * total.hits, total.true_points + total.hits + total.false_points),
        "pd": ratio(total.hits, total.true_points),
        "false_points_per_frame": ratio(total.false_points, total.frames),
        "position_error": ratio(total.squared_error, total.hits) ** 0.5,
        "identity_switches": float(total.switches),
        "false_tracks": float(total.false_tracks),
    }


def window_picture(paths: Paths, frames: int, shape: tuple[int, int], first: int) -> Array:
    """The paper's trajectory image of the window from `first`: 255 on the points of its 15 frames."""
    picture = np.zeros(shape, np.uint8)
    for x, y in paths.xy[(paths.frame >= first) & (paths.frame < min(first + FRAMES, frames))].astype(int).tolist():
        cv2.circle(picture, (x, y), 1, (255,), cv2.FILLED)
    return picture


def trajectory_picture(paths: Paths, frames: int, shape: tuple[int, int]) -> Array:
    """The paper's picture of a whole sequence: the windows' sum, less what stays lit and so is clutter."""
    lit = sum(
        (window_picture(paths, frames, shape, first) > 0 for first in range(0, frames, FRAMES)), np.zeros(shape, int)
    )
    return np.asarray((lit > 0) & (lit <= MOST_TIMES_LIT))


def picture_metrics(found: Paths, truth: Paths, frames: int, shape: tuple[int, int]) -> dict[str, float]:
    """Means over the windows, with those of predicting nothing, which scores well on all four."""
    from skimage.metrics import structural_similarity

    rows = []
    for first in range(0, frames, FRAMES * (1 + frames // (20 * FRAMES))):
        expected = window_picture(truth, frames, shape, first)
        row: dict[str, float] = {}
        for prefix, picture in (("", window_picture(found, frames, shape, first)), ("empty_", np.zeros_like(expected))):
            errors = picture.astype(float) - expected
            row |= {f"{prefix}rmse": np.sqrt(np.mean(errors**2)), f"{prefix}mae": np.abs(errors).mean()}
            row[f"{prefix}ssim"] = (
                structural_similarity(picture, expected, data_range=255) if min(shape) >= 7 else np.nan
            )
        rows.append(row)
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def with_psnr(metrics: dict[str, float]) -> dict[str, float]:
    """From the mean RMSE: one perfect window would make a mean of PSNRs infinite."""
    peaks = {
        name.replace("rmse", "psnr"): 20 * np.log10(ratio(255, value))
        for name, value in metrics.items()
        if "rmse" in name
    }
    return dict(sorted((metrics | peaks).items(), key=lambda item: item[0].startswith("empty")))
