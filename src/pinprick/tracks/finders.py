"""The finders that work against a registered background: `motion`, and the base of the classical ones."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from pinprick.core.arrays import Array, Engine, Floats, Mask
from pinprick.core.motion import local_peaks, sample_at
from pinprick.tracks import faint
from pinprick.tracks.background import Excess
from pinprick.tracks.features import excesses, features
from pinprick.tracks.registration import Registrar
from pinprick.tracks.sightings import Sightings
from pinprick.tracks.stacking import Sheet
from pinprick.tracks.views import AHEAD, STRETCH, View, ViewBuffer

STRIDE = 2
LEAST_LOGIT = -2.5
MOST_SIGHTINGS = 2000


class RegisteredFinder:
    delay = STRETCH + AHEAD

    def __init__(self) -> None:
        self._registrar = Registrar()
        self._buffer = ViewBuffer()
        self._count = 0

    def push(self, frame: Floats, valid: Mask | None) -> Iterator[Sightings]:
        view = View.of(self._count, frame, valid, np.eye(3))
        self._count += 1
        return self._advance(view._replace(pose=self._registrar.pose(view.detail)))

    def finish(self) -> Iterator[Sightings]:
        yield from self._advance(None)
        yield from self._flush()

    def _advance(self, newest: View | None) -> Iterator[Sightings]:
        for stretch in self._buffer.push(newest):
            for view, excess in excesses(stretch):
                yield from self._look(view, excess, stretch.far)

    def _look(self, view: View, excess: Excess, far: list[View]) -> Iterator[Sightings]:
        raise NotImplementedError

    def _flush(self) -> Iterator[Sightings]:
        raise NotImplementedError


class MotionFinder(RegisteredFinder):
    """A network picks out what one frame shows, however slow or fast; path sums find what none does."""

    delay = RegisteredFinder.delay + STRETCH + faint.DELAY

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine = engine
        self._whiten = faint.Whitener()
        self._faint = faint.FaintSearch()
        self._waiting: deque[tuple[Sightings, Floats]] = deque()
        # Searching one stretch takes about as long as preparing the next, so the two go on side by side.
        self._searcher = ThreadPoolExecutor(1)
        self._searches: deque[Future[list[Sightings]]] = deque()

    def _look(self, view: View, excess: Excess, far: list[View]) -> Iterator[Sightings]:
        self._searches.append(self._searcher.submit(self._search, view, excess, far))
        if len(self._searches) > STRETCH:
            yield from self._searches.popleft().result()

    def _search(self, view: View, excess: Excess, far: list[View]) -> list[Sightings]:
        sheet = Sheet(view.time, self._whiten(excess), view.pose)
        output = self._engine(features(view, excess, far)[None])[0]
        self._waiting.append((_decode(output, view, excess), sheet.values))
        return list(self._release(self._faint.push(sheet)))

    def _flush(self) -> Iterator[Sightings]:
        while self._searches:
            yield from self._searches.popleft().result()
        self._searcher.shutdown()
        yield from self._release(self._faint.push(None))

    def _release(self, before: int) -> Iterator[Sightings]:
        while self._waiting and self._waiting[0][0].time < before:
            yield self._faint.join(*self._waiting.popleft())


def _decode(output: Floats, view: View, excess: Excess) -> Sightings:
    rows, columns = local_peaks(output[0], LEAST_LOGIT, 3, MOST_SIGHTINGS)
    logits, across, down, log_sigmas = output[:, rows, columns]
    xy = np.column_stack([columns + across, rows + down]) * STRIDE + (STRIDE - 1) / 2
    sizes = 3.3 * np.exp(log_sigmas.clip(-1, 2))
    # A large target can peak twice.
    covered = np.tril(np.linalg.norm(xy[:, None] - xy, axis=2) < np.maximum(0.7 * sizes, 1.5), -1).any(axis=1)
    kept = ~covered & ((xy > -0.5) & (xy < np.array(view.shape[::-1]) - 0.5)).all(axis=1)
    kept &= excess.shown[rows * STRIDE, columns * STRIDE] > 0
    xy = xy[kept]
    if not len(xy):
        return Sightings.of(view.time, view.pose, xy, np.zeros(0))
    lone, xy = _lone_pixels(view.detail, xy)
    snr = sample_at(excess.significance, xy[None])[0]
    return Sightings.of(view.time, view.pose, xy, 1 / (1 + np.exp(-logits[kept])), snr, sizes[kept], lone)


def _lone_pixels(detail: Floats, xy: Array) -> tuple[Array, Array]:
    """Whether the brightest pixel at each place has lent its four neighbours next to nothing, as optics would.

    Also the places, with those of lone pixels moved onto them.
    """
    last = np.array(detail.shape) - 1
    steps = np.arange(-3, 4)
    x, y = xy.round().astype(int).T
    patches = detail[
        np.clip(y[:, None, None] + steps[:, None], 0, last[0]), np.clip(x[:, None, None] + steps, 0, last[1])
    ]
    patches = patches - np.median(patches, axis=(1, 2), keepdims=True)
    each, (row, column) = (
        np.arange(len(xy)),
        np.add(np.divmod(patches[:, 2:5, 2:5].reshape(-1, 9).argmax(axis=1), 3), 2),
    )
    beside = sum(patches[each, row + down, column + right] for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)))
    lone = beside < 0.6 * patches[each, row, column]
    return lone, np.where(lone[:, None], np.column_stack([x + column, y + row]) - 3, xy)
