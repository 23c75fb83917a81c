"""Scoring a model, or saved predictions, on a data set."""

import json
import logging
import math
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from pinprick.api.models import load
from pinprick.api.reports import write_evaluation_report
from pinprick.core.card import FORMAT_VERSION, Job
from pinprick.core.errors import PinprickError, file_error
from pinprick.core.evaluation import Evaluation, Outcome
from pinprick.datasets.recognition import recognise_job
from pinprick.datasets.splits import locate_split
from pinprick.io.files import AnyPath, distinct_stems, write_bytes, write_text
from pinprick.io.model_folder import find_model, fingerprint, read_seen
from pinprick.io.plots import plot_png
from pinprick.io.results import EVALUATION_FILE, OUTCOMES_FILE, Run, Source, refuse_result, staged_result
from pinprick.io.sequences import sequence_files
from pinprick.io.tables import write_table

log = logging.getLogger(__name__)

DEFAULT_MODELS = {"spots": "infrared", "tracks": "motion"}


def evaluate(
    dataset: AnyPath,
    model: AnyPath | None = None,
    *,
    predictions: AnyPath | None = None,
    split: str | None = None,
    threshold: float | None = None,
    out: AnyPath | None = None,
    device: str = "cpu",
    precision: str = "auto",
    overwrite: bool = False,
) -> Evaluation:
    """The default split is test, or else val, or else everything. With `out`, also writes a report there."""
    root = Path(dataset)
    if model is not None and predictions is not None:
        raise PinprickError("give a model or predictions, not both")
    if out is not None:
        refuse_result(Path(out), overwrite)
    job: Job
    if predictions is not None:
        if not Path(predictions).exists():
            raise file_error(predictions, "no such file or folder")
        job, name = recognise_job(locate_split(root, split)[0]), Path(predictions).absolute().name
        result: Evaluation = import_module(f"pinprick.{job}.evaluation").evaluate(
            Path(predictions), root, split, threshold
        )
    else:
        model = model or DEFAULT_MODELS.get(recognise_job(locate_split(root, split)[0]))
        if model is None:
            raise file_error(root, "a data set of boxes needs --model, such as planes or vehicles")
        loaded = load(model, device=device, precision=precision)
        job, name, threshold = loaded.card.job, loaded.card.name, loaded.threshold(threshold)
        result = _with_leaks(
            import_module(f"pinprick.{job}.evaluation").evaluate(loaded, root, split, threshold), find_model(model)
        )
    result = replace(result, dataset=root.absolute().name, model=name)
    if out is not None:
        _write(Path(out), result, threshold or 0, overwrite)
    return result


def _with_leaks(result: Evaluation, folder: Path) -> Evaluation:
    seen = read_seen(folder)
    firsts = (sequence_files(path)[0] if result.job == "tracks" else path for path in result.sources.values())
    leaked = sum(fingerprint(path) in seen for path in firsts) if seen else 0
    if leaked:
        log.warning(
            "warning: the model was trained on %d of these %d, so the scores flatter it", leaked, len(result.sources)
        )
    return replace(result, seen_in_training=leaked)


def evaluation_json(result: Evaluation) -> str:
    """Metrics that the data do not define are null."""
    content = {
        "format_version": FORMAT_VERSION,
        "job": result.job,
        "model": result.model,
        "dataset": result.dataset,
        "split": result.split,
        "count": len(result.sources),
        "seen_in_training": result.seen_in_training,
        "metrics": {name: value if math.isfinite(value) else None for name, value in result.metrics.items()},
        "intervals": result.intervals,
        "failures": result.failures,
    }
    return json.dumps(content, indent=2)


def _write(out: Path, result: Evaluation, threshold: float, overwrite: bool) -> None:
    with staged_result(out, overwrite) as stage:
        write_text(stage.folder / EVALUATION_FILE, evaluation_json(result) + "\n")
        write_table(stage.folder / OUTCOMES_FILE, Outcome._fields, result.outcomes)
        for plot in result.plots:
            write_bytes(stage.folder / f"{plot.name}.png", plot_png(plot))
        write_evaluation_report(stage.folder, result)
        stems = distinct_stems(list(result.sources))
        stage.run = Run(
            command="evaluate",
            job=result.job,
            model=result.model,
            threshold=threshold,
            classes=sorted({row.label for row in result.outcomes if result.job == "objects"}) or ["target"],
            sources=[
                Source(name=name, path=str(path.absolute()), stem=stem)
                for (name, path), stem in zip(result.sources.items(), stems, strict=True)
            ],
            failures=result.failures,
        )
