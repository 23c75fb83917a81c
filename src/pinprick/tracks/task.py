"""Training a sequence network on target-free pictures, on labelled sequences, or on both."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array, Engine, Floats
from pinprick.core.card import Card
from pinprick.core.errors import file_error, naming, noting
from pinprick.core.evaluation import choose_threshold
from pinprick.core.tracks import Tracks
from pinprick.datasets.sequences import Paths, find_sequences, read_truth, simulated_truth
from pinprick.datasets.splits import find_splits, training_parts
from pinprick.io.images import read_image
from pinprick.io.sequences import read_frames, sequence_files
from pinprick.nn.network import find_architecture
from pinprick.nn.task import Request
from pinprick.simulate.sequence import Scenario, Simulation, in_counts
from pinprick.tracks import clips
from pinprick.tracks.linking import LEAST_HITS, Linker
from pinprick.tracks.metrics import Tally, paths_of, summarise, tally
from pinprick.tracks.model import build
from pinprick.tracks.networks.base import TrackNetwork
from pinprick.tracks.registration import Registrar
from pinprick.tracks.sampling import Recording, SequenceSampler
from pinprick.tracks.sightings import Finder
from pinprick.tracks.views import View

MOST_PIXELS = 100_000_000  # kept of one sequence
THRESHOLDS = np.arange(0.1, 0.91, 0.1).round(1)
SIMULATED_SNRS = (2, 3, 5, 10)
TARGET_SIZES = (1, 15)


def read_recording(sequence: Path) -> Recording:
    recording, registrar, levels = Recording([], [], read_truth(sequence)), Registrar(), None
    for time, frame in enumerate(read_frames(sequence)):
        with naming(frame.source):
            pixels, levels = in_counts(frame.raster, levels)
        recording.frames.append(pixels)
        recording.poses.append(registrar.pose(View.of(time, pixels, None, np.eye(3)).detail))
        if pixels.size * time > MOST_PIXELS:
            break
    if len(recording.frames) < LEAST_HITS:
        raise file_error(sequence, f"has fewer than {LEAST_HITS} frames")
    truth, kept = recording.truth, recording.truth.frame < len(recording.frames)
    recording.truth = Paths(truth.track[kept], truth.frame[kept], truth.xy[kept], truth.scores[kept], truth.radius)
    return recording


class TrackTask:
    def __init__(self, request: Request) -> None:
        self.failures: list[str] = []
        self.files: list[Path] = []
        self.initial: dict[str, Array] = {}
        self._request = request
        recordings: tuple[list[Recording], list[Recording]] = [], []
        backgrounds: tuple[list[Floats], list[Floats]] = [], []
        for root in request.datasets:
            sequences = find_sequences(root)
            parts = training_parts(root, sequences or find_splits(root))
            for index, path in ((index, path) for index, part in enumerate(parts) for path in part):
                with noting(self.failures), naming(path):
                    if sequences:
                        recordings[index].append(read_recording(path))
                    else:
                        backgrounds[index].append(in_counts(read_image(path))[0])
                    self.files += sequence_files(path) if index == 0 else []
        if not self.files:
            raise file_error(request.datasets[0], "nothing in it could be read")
        self._sampler = SequenceSampler(recordings[0], backgrounds[0], request.recipe.crop)
        self._recordings, self._backgrounds = recordings[1], backgrounds[1]
        architecture = find_architecture(request.architecture)
        assert issubclass(architecture, TrackNetwork)
        self.card = request.card("tracks", architecture.normalisation, TARGET_SIZES, object_sizes=TARGET_SIZES)

    def sample(self, rng: np.random.Generator) -> tuple[Array, ...]:
        draw = self._sampler.clips if self.card.normalisation == clips.NORMALISATION else self._sampler.frames
        return draw(rng, self._request.recipe.batch)

    def _validation(self) -> Iterator[tuple[list[Floats], Paths]]:
        yield from ((recording.frames, recording.truth) for recording in islice(self._recordings, 8))
        for index, snr in enumerate(SIMULATED_SNRS):
            background = self._backgrounds[index % len(self._backgrounds)] if self._backgrounds else None
            simulation = Simulation(Scenario(width=90, height=90, snr=snr), np.random.default_rng(index), background)
            yield list(simulation), simulated_truth(simulation)

    def calibrate(self, card: Card, engine: Engine) -> Card:
        model = build(card, engine)
        tallies = np.array([_sweep(model.make_finder(), frames, truth) for frames, truth in self._validation()])
        metrics = [summarise(tallies[:, index]) for index in range(len(THRESHOLDS))]
        merits = np.array([row["f1"] for row in metrics])
        best = choose_threshold(THRESHOLDS, merits, 0.01, self._request.earlier_threshold)
        return self._request.calibrated(card, float(THRESHOLDS[best]), metrics[best])


def _sweep(finder: Finder, frames: list[Floats], truth: Paths) -> list[Tally]:
    """Sightings do not depend on the threshold, so only the linking is repeated."""
    found = [sightings for frame in frames for sightings in finder.push(frame, None)] + list(finder.finish())
    linkers = (Linker(frames[0].size, threshold) for threshold in THRESHOLDS)
    tracks = (
        Tracks.from_points([point for sightings in found for point in linker.push(sightings)]) for linker in linkers
    )
    return [tally(paths_of(one), truth, len(frames)) for one in tracks]


prepare = TrackTask
