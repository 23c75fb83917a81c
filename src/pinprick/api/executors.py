"""Where the pieces of a run are done: here, in worker processes, or on a Dask cluster."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context, parent_process
from pathlib import Path
from typing import TypeVar

import cv2

from pinprick.api.work import Orders, Piece, do_piece, do_pieces
from pinprick.core.errors import PinprickError, require

T = TypeVar("T")
R = TypeVar("R")

SMALL_FILE_BYTES = 4 << 20
FILES_A_TASK = 16
FILES_A_WORKER = 200  # fewer do not repay the start of a process


def map_ahead(executor: Executor, function: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[tuple[T, R]]:
    """In order, and unlike Executor.map with only a few results in memory."""
    waiting: deque[tuple[T, Future[R]]] = deque()
    for item in items:
        waiting.append((item, executor.submit(function, item)))
        if len(waiting) > ahead:
            item, future = waiting.popleft()
            yield item, future.result()
    for item, future in waiting:
        yield item, future.result()


def _is_small_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < SMALL_FILE_BYTES


def is_small(piece: Piece) -> bool:
    return piece.part is None and _is_small_file(piece.path)


def worthwhile_workers(files: Sequence[Path]) -> int:
    """Up to one a core for many small files. Large ones keep every core busy as it is, in less memory."""
    count = min(cv2.getNumberOfCPUs(), len(files) // FILES_A_WORKER)
    return count if count > 1 and all(map(_is_small_file, files)) else 1


def _tasks(pieces: Iterable[Piece], size: int) -> Iterator[list[Piece]]:
    """Small files travel together: one takes less time than a task's own overhead."""
    task: list[Piece] = []
    for piece in pieces:
        task.append(piece)
        if len(task) == size or not is_small(piece):
            yield task
            task = []
    if task:
        yield task


def _start_worker() -> None:
    def end_with_parent() -> None:
        parent = parent_process()
        assert parent
        parent.join()
        os._exit(1)

    cv2.setNumThreads(1)
    threading.Thread(target=end_with_parent, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    require("distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise PinprickError(f"{address}: no Dask scheduler answers there") from None
    with client:
        yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 2)


@contextmanager
def _processes(count: int) -> Iterator[tuple[Executor, int]]:
    executor = ProcessPoolExecutor(count, get_context("spawn"), _start_worker)
    try:
        yield executor, count
    except BrokenExecutor:
        raise PinprickError("a worker process died, perhaps for lack of memory; the same command resumes") from None
    finally:
        executor.shutdown(cancel_futures=True)


def run_pieces(
    orders: Orders, pieces: Iterable[Piece], count: int, workers: int, scheduler: str | None, lanes: int
) -> Iterator[tuple[Piece, str | PinprickError]]:
    """Results in the pieces' own order. Here, `lanes` pieces are under way at once: one decodes or is written
    while the network runs on another.
    """
    if scheduler is None and workers == 1:
        with ThreadPoolExecutor(lanes) as threads:
            yield from map_ahead(threads, partial(do_piece, orders), pieces, 2 * lanes)
        return
    with _cluster(scheduler) if scheduler else _processes(workers) as (executor, slots):
        tasks = _tasks(pieces, max(1, min(FILES_A_TASK, count // (4 * slots))))
        for task, results in map_ahead(executor, partial(do_pieces, orders), tasks, 3 * slots):
            yield from zip(task, results, strict=True)
