"""Tiles and chips of a result's images, at any zoom. Not for several threads at once."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from pinprick.core.arrays import Array
from pinprick.core.drawing import display_range, to_rgb
from pinprick.core.errors import PinprickError
from pinprick.core.windows import Window
from pinprick.io.results import Run
from pinprick.io.scenes import Scene, open_scene
from pinprick.io.sequences import Frame, read_frames, sequence_files

TILE = 256
OVERVIEW_SIDE = 4096
KEPT_BYTES = 400 << 20


class Pictures:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._scenes: OrderedDict[tuple[int, int], Scene] = OrderedDict()
        self._on_disk: tuple[int, Scene] | None = None
        self._open = ExitStack()
        self._stream: tuple[int, int, Iterator[Frame]] = (-1, 0, iter(()))
        self._files = lru_cache(8)(lambda source: sequence_files(run.sources[source].path))
        self._overview = lru_cache(2)(self._make_overview)
        self.facts = lru_cache(64)(self._facts)

    def close(self) -> None:
        self._open.close()

    def scene(self, source: int, frame: int) -> Scene:
        if self._on_disk and self._on_disk[0] == source:
            return self._on_disk[1]
        if (source, frame) not in self._scenes:
            if self._run.job == "tracks":
                self._read_up_to(source, frame)
            else:
                self.close()
                self._on_disk = None
                scene = self._open.enter_context(open_scene(Path(self._run.sources[source].path)))
                if scene.whole is None:
                    self._on_disk = source, scene
                    return scene
                self._keep(source, frame, scene)
        self._scenes.move_to_end((source, frame))
        return self._scenes[source, frame]

    def _keep(self, source: int, frame: int, scene: Scene) -> None:
        self._scenes[source, frame] = scene
        while (
            len(self._scenes) > 1
            and sum(kept.whole.pixels.nbytes for kept in self._scenes.values() if kept.whole) > KEPT_BYTES
        ):
            self._scenes.popitem(last=False)

    def _read_up_to(self, source: int, frame: int) -> None:
        files = self._files(source)
        if len(files) > 1:
            self._keep(source, frame, Scene(next(read_frames(files[frame])).raster))
            return
        # A video or a cube is read forwards only.
        reading, position, frames = self._stream
        if reading != source or position > frame:
            position, frames = 0, read_frames(files[0])
        self._stream = -1, 0, frames
        for number, decoded in zip(range(position, frame + 1), frames, strict=False):
            self._keep(source, number, Scene(decoded.raster))
        self._stream = source, frame + 1, frames

    def _make_overview(self, source: int, frame: int) -> tuple[int, Scene]:
        scene, shrink = self.scene(source, frame), 1
        while max(scene.shape) > OVERVIEW_SIDE * shrink and min(scene.shape) >= 2 * shrink:
            shrink *= 2
        return shrink, Scene(scene.read(Window(0, 0, scene.shape[0] // shrink, scene.shape[1] // shrink), shrink))

    def _facts(self, source: int) -> dict[str, float]:
        count = 1
        if self._run.job == "tracks" and (count := len(self._files(source))) == 1:
            with suppress(PinprickError):  # a video that breaks off is shown up to there
                for count, _ in enumerate(read_frames(self._files(source)), start=1):  # noqa: B007
                    pass
        (height, width), raster = self.scene(source, 0).shape, self._overview(source, 0)[1].overview(1024)
        shown = raster.pixels if raster.valid is None else raster.pixels[raster.valid][:, None]
        low, high = display_range(shown) if shown.size else (0, 1)
        least, most = (float(shown.min()), float(shown.max())) if shown.size else (0, 1)
        return {
            "width": width,
            "height": height,
            "frames": count,
            "low": low,
            "high": high,
            "least": min(least, low),
            "most": max(most, high),
        }

    def tile(self, source: int, frame: int, level: int, column: int, row: int, levels: tuple[float, float]) -> Array:
        """RGBA, with a pixel for each 2 ** `level` of the image's."""
        shrink, scene = 1 << level, self.scene(source, frame)
        if shrink > 2 and (overview := self._overview(source, frame))[0] <= shrink:
            shrink, scene = shrink // overview[0], overview[1]
        height, width = (side // shrink for side in scene.shape)
        window = Window(row * TILE, column * TILE, min((row + 1) * TILE, height), min((column + 1) * TILE, width))
        tile = np.zeros((TILE, TILE, 4), np.uint8)
        if min(window.shape) > 0:
            raster, part = scene.read(window, shrink), tile[: window.shape[0], : window.shape[1]]
            part[..., :3], part[..., 3] = (
                to_rgb(raster.pixels, levels),
                255 if raster.valid is None else 255 * raster.valid,
            )
        return tile
