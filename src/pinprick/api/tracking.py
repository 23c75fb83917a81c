"""Tracking a sequence into a result folder."""

from pathlib import Path

from pinprick.api.models import load
from pinprick.core.errors import require
from pinprick.core.tracks import Tracks
from pinprick.io.files import AnyPath
from pinprick.io.images import write_image
from pinprick.io.results import TRACKS_FILE, Run, Source, staged_result
from pinprick.io.tables import write_columns
from pinprick.io.track_exports import write_mot, write_video


def track_file(
    sequence: AnyPath,
    out: AnyPath,
    model: AnyPath = "motion",
    *,
    threshold: float | None = None,
    cold: bool = False,
    video: bool = False,
    device: str = "cpu",
    precision: str = "auto",
    overwrite: bool = False,
) -> Tracks:
    if video:
        require("av")
    loaded, path = load(model, device=device, precision=precision), Path(sequence).absolute()
    with staged_result(Path(out), overwrite) as stage:
        tracks = loaded.track(sequence, threshold, cold=cold)
        write_columns(stage.folder / TRACKS_FILE, tracks.table())
        write_columns(stage.folder / "summary.csv", tracks.summary())
        write_mot(stage.folder / "mot.txt", tracks)
        write_image(stage.folder / "trajectories.png", tracks.picture())
        if video:
            write_video(stage.folder / "tracks.mp4", sequence, tracks)
        stage.run = Run(
            command="track",
            job="tracks",
            model=loaded.card.name,
            threshold=loaded.threshold(threshold),
            sources=[Source(name=path.name, path=str(path), stem=path.stem)],
            failures=[tracks.fault] if tracks.fault else [],
        )
    return tracks
