"""Tracks in other tools' formats, and as a video."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.drawing import display_range, draw_trail, enlarged
from pinprick.core.errors import PinprickError
from pinprick.core.tracks import Tracks, rows_by_frame
from pinprick.io.files import atomic_path
from pinprick.io.sequences import SequenceSource, read_frames

TRAIL = 30
FRAME_RATE = 25


def write_mot(path: Path, tracks: Tracks) -> None:
    """MOTChallenge's text, which counts frames and pixels from 1."""
    sizes = np.repeat(tracks.columns["size"][:, None], 2, axis=1)
    rows = np.column_stack([tracks.frame + 1, tracks.track, tracks.xy - sizes / 2 + 1, sizes, tracks.scores])
    with atomic_path(path) as partial:
        np.savetxt(partial, rows[np.lexsort((tracks.track, tracks.frame))], "%d,%d,%.2f,%.2f,%.2f,%.2f,%.4f,-1,-1,-1")


def _annotated(source: SequenceSource, tracks: Tracks) -> Iterator[Array]:
    rows = rows_by_frame(tracks.frame)
    trails: dict[int, deque[Array]] = defaultdict(lambda: deque(maxlen=TRAIL))
    with suppress(PinprickError):  # where the sequence breaks off, tracking has said so already
        for number, frame in enumerate(read_frames(source)):
            picture, zoom = enlarged(frame.raster.pixels, display_range(frame.raster.pixels))
            for row in rows[number]:
                trail = trails[int(tracks.track[row])]
                trail.append(tracks.scene_xy[row])
                draw_trail(picture, np.array(trail) + tracks.xy[row] - trail[-1], int(tracks.track[row]), zoom)
            yield np.pad(
                picture, ((0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0))
            )  # H.264 needs even sides


def write_video(path: Path, source: SequenceSource, tracks: Tracks) -> None:
    import av

    with atomic_path(path) as partial, av.open(partial.absolute(), "w") as container:
        stream = container.add_stream("h264", FRAME_RATE, {"crf": "18", "preset": "veryfast"})
        for number, picture in enumerate(_annotated(source, tracks)):
            if not number:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
