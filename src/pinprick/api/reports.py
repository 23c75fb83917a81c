"""Self-contained HTML reports."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pinprick.core.arrays import Array
from pinprick.core.card import Curves
from pinprick.core.drawing import png_bytes
from pinprick.core.errors import PinprickError
from pinprick.core.evaluation import Evaluation, Outcome, Plot, metric_rows
from pinprick.io.chips import CHIP_SIDE, cut_chip
from pinprick.io.files import read_record, write_bytes, write_text
from pinprick.io.model_folder import CURVES_FILE, read_card
from pinprick.io.plots import plot_png
from pinprick.io.scenes import open_scene

REPORT_FILE = "report.html"
MOST_CHIPS = 16


@dataclass
class Section:
    title: str
    text: str = ""
    rows: Sequence[Sequence[str]] = ()
    """A table; the first row is its header."""
    pictures: Sequence[tuple[str, bytes]] = field(default_factory=list)
    """Captions and PNGs."""


def write_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("pinprick.api", "."), autoescape=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    write_text(path, environment.get_template("report.html.jinja").render(title=title, sections=sections))


def metric_table(metrics: Mapping[str, float], intervals: Mapping[str, tuple[float, float]]) -> list[Sequence[str]]:
    return [("metric", "value", "95 % interval" if intervals else ""), *metric_rows(metrics, intervals)]


def write_evaluation_report(folder: Path, result: Evaluation) -> None:
    leak = f"The model was trained on {result.seen_in_training} of these, so the scores flatter it."
    sections = [
        Section(
            "Scores",
            leak if result.seen_in_training else "",
            metric_table(result.metrics, result.intervals),
            [("", plot_png(plot)) for plot in result.plots],
        )
    ]
    if result.job != "tracks":
        sections += [
            Section("The surest false alarms", pictures=_chips(result, "false")),
            Section("Misses", pictures=_chips(result, "miss")),
        ]
    if result.failures:
        sections.append(Section("Not scored", rows=[("file and cause",), *((line,) for line in result.failures)]))
    shown = [section for section in sections if section.rows or section.pictures]
    write_report(folder / REPORT_FILE, f"{result.model} on {result.dataset} ({result.split})", shown)


def _chips(result: Evaluation, outcome: str) -> list[tuple[str, bytes]]:
    rows = sorted((row for row in result.outcomes if row.outcome == outcome), key=lambda row: -row.score)[:MOST_CHIPS]
    chips: dict[Outcome, Array] = {}
    for image in {row.image for row in rows}:
        with suppress(PinprickError), open_scene(result.sources[image]) as scene:
            chips |= {
                row: cut_chip(scene, (row.xmin, row.ymin, row.xmax, row.ymax), 4 * CHIP_SIDE)
                for row in rows
                if row.image == image
            }
    return [
        (f"{row.image} ({row.x:.0f}, {row.y:.0f})" + f" {row.score:.2f}" * (row.score > 0), png_bytes(chips[row]))
        for row in rows
        if row in chips
    ]


def write_training_report(folder: Path) -> None:
    card, curves = read_card(folder), read_record(folder / CURVES_FILE, Curves)
    assert card.training
    names: list[str] = [
        name for name in ("iou", "niou", "pd", "ap50", "ap50_95", "f1") if name in card.scores[0].metrics
    ]
    steps = [float(step) for step, _ in curves.validations]
    lines = {name: (steps, [metrics.get(name, 0) for _, metrics in curves.validations]) for name in names}
    plots = [loss_plot({"loss": curves}), Plot("validation", "On validation data", "step", "score", lines)]
    pictures = [("", plot_png(plot)) for plot in plots]
    write_bytes(folder / "curves.png", pictures[0][1])
    summary = f"{card.training.command}: {card.training.steps} steps; the threshold is {card.threshold:g}."
    sections = [
        Section("On validation data", summary, metric_table(card.scores[0].metrics, {})),
        Section("Curves", pictures=pictures),
    ]
    write_report(folder / REPORT_FILE, f"Training {card.name}", sections)


def loss_plot(runs: Mapping[str, Curves]) -> Plot:
    # The first losses are so large that they would flatten the rest.
    kept = {name: curves.losses[len(curves.losses) // 30 :] for name, curves in runs.items()}
    lines = {name: ([float(step) for step, _ in losses], [loss for _, loss in losses]) for name, losses in kept.items()}
    return Plot("losses", "Training loss", "step", "loss", lines)
