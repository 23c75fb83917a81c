"""Running a study. Every finished training and scoring is kept, so a second call goes on from there."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from pinprick.api.evaluation import evaluate
from pinprick.api.models import load
from pinprick.api.simulation import write_clouds, write_sequence
from pinprick.api.training import train
from pinprick.core.errors import file_error, require
from pinprick.io.files import AnyPath, atomic_path, read_record, write_bytes, write_record, write_text
from pinprick.io.model_folder import CARD_FILE, find_model
from pinprick.simulate.sequence import Scenario
from pinprick.studies.figures import draw_figures
from pinprick.studies.results import Measured, Results, Scores, markdown
from pinprick.studies.study import Study, read_study
from pinprick.studies.timing import milliseconds, processor, scored_images

log = logging.getLogger(__name__)

STUDY_FILE = "study.json"
SIMULATED_SEQUENCES = 6


def _write_movers(backgrounds: Path, out: Path, snr: float) -> None:
    for seed, background in enumerate(islice(cycle(scored_images("spots", backgrounds)), SIMULATED_SEQUENCES)):
        write_sequence(out / str(seed), Scenario(snr=snr), background, seed)


class Reproduction:
    def __init__(self, study: Study, data: Path, out: Path, full: bool) -> None:
        self._study, self._data, self._out, self._full = study, data, out, full

    def runs(self) -> Iterator[tuple[str, int]]:
        return ((name, seed) for name, row in self._study.rows.items() for seed in row.seeds)

    def folder(self, name: str, seed: int) -> Path:
        row = self._study.rows[name]
        return self._out / "runs" / f"{name}-{seed}" if row.train else find_model(row.model)

    def _dataset(self, name: str) -> Path:
        return self._data / (self._study.rows[name].dataset or self._study.dataset)

    def training(self, name: str, seed: int) -> dict[str, Any]:
        """The arguments of `train`."""
        study, row = self._study, self._study.rows[name]
        full = self._full and row.steps is None
        return {
            "dataset": self._dataset(name),
            "also": [self._data / other for other in study.also],
            "model": row.model,
            "out": self.folder(name, seed),
            "scratch": True,
            "recipe": "paper" if full else "default",
            "steps": None if full else row.steps or study.steps,
            "changes": (study.full_set if full else study.set) | row.set,
            "seed": seed,
        }

    def measure(self, name: str, seed: int, device: str) -> Measured:
        saved, folder = self._out / "measured" / f"{name}-{seed}.json", self.folder(name, seed)
        if saved.exists():
            return read_record(saved, Measured)
        log.info("%s, seed %d", self._study.rows[name].label, seed)
        if self._study.rows[name].train and not (folder / CARD_FILE).exists():
            train(**self.training(name, seed), device=device)
        model = load(folder)
        tests = {table.test for table in self._study.tables if name in table.rows}
        measured = Measured(
            row=name,
            seed=seed,
            command=model.card.training.command if model.card.training else None,
            parameters=model.card.parameters,
            tests={test: self._score(name, folder, test) for test in sorted(tests)},
            milliseconds=round(milliseconds(model, self._dataset(name)), 2),
        )
        write_record(saved, measured)
        return measured

    def _test_set(self, name: str, test_name: str) -> Path:
        test = self._study.tests[test_name]
        source = self._data / test.dataset if test.dataset else self._dataset(name)
        write: Callable[[Path, Path], object]
        if test.cloud is not None:
            write = partial(write_clouds, transmission=test.cloud)
        elif test.snr is not None:
            write = partial(_write_movers, snr=test.snr)
        else:
            return source
        made = self._out / "data" / f"{source.name}-{test_name}"
        if not made.exists():
            with atomic_path(made) as unfinished:
                write(source, unfinished)
        return made

    def _score(self, name: str, folder: Path, test_name: str) -> Scores:
        dataset = self._test_set(name, test_name)
        result = evaluate(dataset, folder)
        if result.failures or result.seen_in_training:
            raise file_error(
                dataset, result.failures[0] if result.failures else f"{folder} was trained on its test images"
            )
        metrics = {metric: float(f"{value:.5g}") for metric, value in result.metrics.items() if math.isfinite(value)}
        intervals = {
            metric: (float(f"{low:.4g}"), float(f"{high:.4g}")) for metric, (low, high) in result.intervals.items()
        }
        return Scores(metrics=metrics, intervals=intervals, plots=result.plots if name in self._study.curves else [])


def reproduce(
    study: str,
    data: AnyPath,
    out: AnyPath,
    *,
    full: bool = False,
    steps: int | None = None,
    dataset: str | None = None,
    device: str = "auto",
) -> Path:
    """Returns the Markdown file. `dataset`, within `data`, replaces the study's own; `steps` its budget."""
    require("torch")
    plan, folder = read_study(study), Path(out)
    if dataset:  # the paper's values are for the data that the study names
        plan = plan.model_copy(
            update={"dataset": dataset, "tables": [table.model_copy(update={"paper": {}}) for table in plan.tables]}
        )
    plan = plan.model_copy(update={"steps": 0 if full else steps or plan.steps})
    if not (Path(data) / plan.dataset).exists():
        raise file_error(Path(data) / plan.dataset, "the study needs this data set; see --data and --dataset")
    if (folder / STUDY_FILE).exists() and read_record(folder / STUDY_FILE, Study) != plan:
        raise file_error(folder, "holds another study, or this one at another budget; choose another --out")
    write_record(folder / STUDY_FILE, plan)
    reproduction = Reproduction(plan, Path(data), folder, full)
    runs = [reproduction.measure(name, seed, device) for name, seed in reproduction.runs()]
    budget = "the paper's own recipe" if full else f"{plan.steps:,} steps each"
    if not full and plan.set:
        budget += f" ({', '.join(f'{key} {value}' for key, value in plan.set.items())})"
    results = Results(study=Path(study).stem, budget=budget, processor=processor(), runs=runs)
    figures = dict(
        draw_figures(plan, results, {name: reproduction.folder(name, row.seeds[0]) for name, row in plan.rows.items()})
    )
    for name, png in figures.items():
        write_bytes(folder / name, png)
    write_text(
        folder / "results.json",
        results.model_dump_json(indent=1, exclude={"runs": {"__all__": {"tests": {"__all__": {"plots"}}}}}) + "\n",
    )
    write_text(folder / "results.md", markdown(plan, results, list(figures)))
    return folder / "results.md"
