"""Scoring a tracker, or anyone's tracks.csv, on labelled sequences or on movers simulated over backgrounds."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array, Floats
from pinprick.core.errors import PinprickError, file_error, naming, noting
from pinprick.core.evaluation import Evaluation, Outcome, Plot, bootstrap
from pinprick.core.progress import progress
from pinprick.core.tracks import rows_by_frame
from pinprick.datasets.sequences import Paths, find_sequences, read_paths, read_truth, simulated_truth
from pinprick.datasets.splits import choose_split, find_splits
from pinprick.io.files import distinct_names
from pinprick.io.images import read_image
from pinprick.io.results import TRACKS_FILE
from pinprick.io.sequences import read_frames
from pinprick.simulate.sequence import Scenario, Simulation, in_counts
from pinprick.tracks.metrics import pair_points, paths_of, picture_metrics, summarise, tally, with_psnr
from pinprick.tracks.model import TrackModel

SIMULATED_SNRS = (1, 1.25, 1.5, 2, 3, 5)
SIMULATED_SEQUENCES = 30
SNR_BINS = np.array([0, 1, 1.5, 2, 3, 5, 10, 20, 50, np.inf])
REACH = 7


def _saved(source: Path, sequence: Path, alone: bool) -> Paths:
    candidates = [source / sequence.stem / TRACKS_FILE, source / f"{sequence.stem}.csv"]
    candidates += [source / TRACKS_FILE, source] if alone else []
    if path := next((path for path in candidates if path.is_file()), None):
        return read_paths(path)
    raise file_error(candidates[0], "no such file")


def _apparent_snrs(sequence: Path, truth: Paths) -> tuple[Array, int, tuple[int, int]]:
    """Each true point's SNR as its frame shows it, and the sequence's length and shape.

    The peak is the track's median height over its surroundings, and the noise comes from the differences
    between neighbouring pixels, so fine texture counts as noise.
    """
    rows, ratios, count, shape = rows_by_frame(truth.frame), np.full(len(truth.frame), np.nan), 0, (0, 0)
    for count, frame in enumerate(read_frames(sequence), start=1):
        shape = frame.raster.shape
        grey = frame.raster.grey() if rows[count - 1] else np.zeros(0)
        for row in rows[count - 1]:
            x, y = np.clip(truth.xy[row], 0, np.array(shape[::-1]) - 1).astype(int)
            around = grey[max(y - REACH, 0) : y + REACH + 1, max(x - REACH, 0) : x + REACH + 1]
            noise = 1.05 * np.median(np.abs(np.diff(around)))
            ratios[row] = (grey[y, x] - np.median(around)) / noise if noise > 0 else np.inf
    if len(truth.frame) and truth.frame.max() >= count:
        raise file_error(sequence, f"its truth names frame {truth.frame.max()}, but frames run from 0 to {count - 1}")
    for name in np.unique(truth.track):
        ratios[truth.track == name] = np.median(ratios[truth.track == name])
    return ratios, count, shape


def _outcomes(name: str, found: Paths, truth: Paths, partners: Array) -> Iterator[Outcome]:
    square, hits = np.array([-1, -1, 1, 1]) * truth.radius, set(partners.tolist())
    for row, xy in enumerate(found.xy):
        yield Outcome.at(
            name,
            xy,
            np.tile(xy, 2) + square,
            found.scores[row],
            str(found.track[row]),
            "hit" if row in hits else "false",
            int(found.frame[row]),
        )
    for row in np.flatnonzero(partners < 0).tolist():
        yield Outcome.at(
            name,
            truth.xy[row],
            np.tile(truth.xy[row], 2) + square,
            0,
            f"true {truth.track[row]}",
            "miss",
            int(truth.frame[row]),
        )


def _pd_plot(snrs: Sequence[float], pds: Sequence[float]) -> Plot:
    return Plot(
        "pd-against-snr", "Pd against SNR", "SNR (peak over noise)", "Pd", {"Pd": (list(snrs), list(pds))}, log_x=True
    )


def evaluate(source: TrackModel | Path, dataset: Path, split: str | None, threshold: float | None) -> Evaluation:
    splits = find_sequences(dataset)
    if not splits and isinstance(source, TrackModel):
        return _evaluate_simulated(source, dataset, split, threshold)
    if not splits:
        raise file_error(dataset, "no sequence here has a truth.csv")
    split, sequences = choose_split(dataset, splits, split)
    tallies, pictures, points, sources = [], [], [], {}
    outcomes: list[Outcome] = []
    failures: list[str] = []
    for name, sequence in zip(distinct_names([path.absolute() for path in sequences]), sequences, strict=True):
        with noting(failures):
            truth = read_truth(sequence)
            snrs, count, shape = _apparent_snrs(sequence, truth)
            found = (
                _saved(source, sequence, len(sequences) == 1)
                if isinstance(source, Path)
                else paths_of(source.track(sequence, threshold))
            )
            partners = pair_points(found, truth)
            tallies.append(tally(found, truth, count, partners))
            pictures.append(picture_metrics(found, truth, count, shape))
            points.append(np.column_stack([snrs, partners >= 0]))
            outcomes += _outcomes(name, found, truth, partners)
            sources[name] = sequence
    if not tallies:
        raise PinprickError(f"{dataset}: no sequence could be scored")
    table, (snrs, hit) = np.array(tallies), np.vstack(points).T
    bins = np.digitize(snrs, SNR_BINS)
    groups = [bins == index for index in np.unique(bins)]
    plot = _pd_plot([float(np.median(snrs[group])) for group in groups], [float(hit[group].mean()) for group in groups])
    metrics = summarise(table) | with_psnr(
        {name: float(np.mean([row[name] for row in pictures])) for name in pictures[0]}
    )
    intervals = bootstrap(len(table), lambda rows: summarise(table[rows])) if len(table) > 1 else {}
    return Evaluation("tracks", split, metrics, intervals, [plot], outcomes, sources, failures)


def _evaluate_simulated(model: TrackModel, dataset: Path, split: str | None, threshold: float | None) -> Evaluation:
    """The default Scenario over target-free pictures, at each of SIMULATED_SNRS."""
    split, images = choose_split(dataset, find_splits(dataset), split)
    backgrounds: list[Floats] = []
    for image in images[:SIMULATED_SEQUENCES]:
        with naming(image):
            backgrounds.append(in_counts(read_image(image))[0])
    metrics, intervals = {}, {}
    for snr in progress(SIMULATED_SNRS, "simulating"):
        tallies = []
        for seed in range(SIMULATED_SEQUENCES):
            simulation = Simulation(
                Scenario(snr=snr), np.random.default_rng(seed), backgrounds[seed % len(backgrounds)]
            )
            tallies.append(
                tally(
                    paths_of(model.track(simulation, threshold)),
                    simulated_truth(simulation),
                    simulation.scenario.frames,
                )
            )
        table = np.array(tallies)
        spread = bootstrap(len(table), lambda rows, table=table: summarise(table[rows]))  # type: ignore[misc]
        for name in ("pd", "false_points_per_frame"):
            metrics[f"{name}_at_snr_{snr:g}"], intervals[f"{name}_at_snr_{snr:g}"] = (
                summarise(table)[name],
                spread[name],
            )
    plot = _pd_plot(SIMULATED_SNRS, [metrics[f"pd_at_snr_{snr:g}"] for snr in SIMULATED_SNRS])
    return Evaluation("tracks", f"{split}, with simulated movers", metrics, intervals, [plot])
