"""All three jobs on simulated input."""

from pathlib import Path

from pinprick.api.detection import detect_files
from pinprick.api.evaluation import evaluate
from pinprick.api.reports import REPORT_FILE, Section, metric_table, write_report
from pinprick.api.simulation import write_frames, write_sequence
from pinprick.api.tracking import track_file
from pinprick.core.evaluation import Evaluation
from pinprick.io.files import AnyPath, refuse_existing
from pinprick.simulate.sequence import Scenario

AERIAL = Path(__file__).with_name("demo_scene")
"""Made by `pinprick simulate scenes`, and kept so that the demo needs no renderer."""
SNR = 2


def run_demo(out: AnyPath, overwrite: bool = False) -> tuple[list[str], Path]:
    """Returns a line for each job, and the report."""
    folder = Path(out)
    refuse_existing([folder / REPORT_FILE], overwrite)
    frames, sequence = folder / "input" / "frames", folder / "input" / "sequence"
    write_frames(frames, count=6, overwrite=overwrite)
    write_sequence(sequence, Scenario(width=192, height=160, frames=60, snr=SNR), overwrite=overwrite)
    detect_files(frames / "images", folder / "spots", masks=True, overlays=True, overwrite=overwrite)
    detect_files(AERIAL / "images", folder / "objects", "planes", overlays=True, overwrite=overwrite)
    track_file(sequence, folder / "tracks", overwrite=overwrite)

    def section(title: str, result: Evaluation, names: list[str], pictures: list[Path]) -> Section:
        metrics = {name: result.metrics[name] for name in names}
        return Section(
            title,
            f"To look closer: pinprick view {folder / result.job}",
            metric_table(metrics, {}),
            [("", path.read_bytes()) for path in pictures],
        )

    def overlays(job: str) -> list[Path]:
        return sorted((folder / job / "overlays").iterdir())[:3]

    sections = [
        section(
            "Spots in infrared frames",
            evaluate(frames, predictions=folder / "spots"),
            ["pd", "iou", "false_targets_per_frame"],
            overlays("spots"),
        ),
        section(
            "Planes from above",
            evaluate(AERIAL, predictions=folder / "objects"),
            ["recall", "precision"],
            overlays("objects"),
        ),
        section(
            f"Movers only {SNR} times as bright as the noise",
            evaluate(sequence, predictions=folder / "tracks"),
            ["pd", "false_points_per_frame", "position_error"],
            [folder / "tracks" / "trajectories.png"],
        ),
    ]
    write_report(folder / REPORT_FILE, "pinprick, on simulated input", sections)
    return [
        f"{part.title}: {', '.join(' '.join(row[:2]) for row in part.rows[1:])}" for part in sections
    ], folder / REPORT_FILE
