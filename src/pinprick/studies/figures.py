"""The papers' kinds of figure. Pictures of scenes are of simulated ones, which anyone may publish."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pinprick.api.features import feature_figure
from pinprick.api.models import load
from pinprick.api.reports import loss_plot
from pinprick.core.arrays import Array
from pinprick.core.card import Curves
from pinprick.datasets.sequences import simulated_truth
from pinprick.io.files import read_record
from pinprick.io.model_folder import CURVES_FILE, read_card
from pinprick.io.plots import figure_png, new_figure, panels_png, plot_png
from pinprick.simulate.bodies import built_in_body
from pinprick.simulate.scenes import Layout, composite, generated_ground
from pinprick.simulate.sequence import Scenario, Simulation
from pinprick.simulate.spots import simulate_frame
from pinprick.studies.results import Results
from pinprick.studies.study import Study
from pinprick.tracks.metrics import paths_of, trajectory_picture


def draw_figures(study: Study, results: Results, folders: Mapping[str, Path]) -> Iterator[tuple[str, bytes]]:
    labels = {row: study.rows[row].label for row in study.rows}
    trained = [row for row in study.curves if study.rows[row].train]
    if trained:
        yield (
            "losses.png",
            plot_png(loss_plot({labels[row]: read_record(folders[row] / CURVES_FILE, Curves) for row in trained})),
        )
    for test in study.tests:
        plots = {
            labels[row]: results.of(row)[0].tests[test].plots[0]
            for row in study.curves
            if test in results.of(row)[0].tests
        }
        if plots:
            first = next(iter(plots.values()))
            legend = next(iter(first.lines))
            lines = {label: plot.lines[legend] for label, plot in plots.items()}
            yield (
                f"{first.name}-{test}.png",
                plot_png(replace(first, title=f"{first.title} ({legend}; {test})", lines=lines)),
            )
    for row, layers in study.features.items():
        yield f"features-{row}.png", feature_figure(folders[row], _scene(read_card(folders[row]).job), layers)
    if "speed" in study.figures:
        yield "accuracy-and-speed.png", _speed(study, results)
    if "trajectories" in study.figures:
        yield "trajectories.png", _trajectories([(labels[row], folders[row]) for row in study.curves])


def _scene(job: str) -> Array:
    rng = np.random.default_rng(3)
    if job == "spots":
        return simulate_frame(rng, (128, 160))[0]
    bodies = [built_in_body(name) for name in ("car", "van", "pickup")]
    return composite(rng, generated_ground(rng, (192, 192)), bodies, Layout(count=12, smallest=18, largest=28))[0]


def _speed(study: Study, results: Results) -> bytes:
    table = next(table for table in study.tables if "milliseconds" in table.metrics)
    figure = new_figure(9, 6)
    axes = figure.subplots()
    for number, row in enumerate(table.rows, start=1):
        run = results.of(row)[0]
        place = run.milliseconds, run.tests[table.test].metrics[table.metrics[0]]
        axes.plot(
            *place,
            "o" if run.parameters else "s",
            markersize=13,
            color="C0" if run.parameters else "C1",
            alpha=0.6,
            label=f"{number}  {study.rows[row].label}",
        )
        axes.annotate(str(number), place, ha="center", va="center", fontsize=7)
    axes.set(xscale="log", xlabel="milliseconds a frame", ylabel=table.metrics[0], title="Accuracy against speed")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", fontsize="small", markerscale=0.5)
    return figure_png(figure)


def _trajectories(models: Sequence[tuple[str, Path]]) -> bytes:
    simulation = Simulation(Scenario(snr=3), np.random.default_rng(1))
    frames = list(simulation)
    paths = [
        ("truth", simulated_truth(simulation)),
        *((label, paths_of(load(folder).track(frames))) for label, folder in models),
    ]
    pictures = [(label, trajectory_picture(found, len(frames), simulation.shape)) for label, found in paths]
    return panels_png([("first frame, SNR 3", frames[0]), *pictures])
