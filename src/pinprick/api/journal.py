"""What a detect run has finished so far, so that after a kill it neither redoes nor doubles anything."""

import json
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from pinprick.core.detections import Detections
from pinprick.core.errors import file_error
from pinprick.io.files import remove

log = logging.getLogger(__name__)

JOURNAL_FILE = "journal.sqlite"
WHOLE = -1
"""The part number of a finished file; a scene's windows count from 0."""
COMMIT_SECONDS = 0.25


def encode(found: Detections) -> str:
    """Exactly, but without the mask and the image."""
    arrays = (found.xy, found.boxes, found.scores, found.labels)
    return json.dumps(
        [
            [array.tolist() for array in arrays],
            found.shape,
            {name: column.tolist() for name, column in found.columns.items()},
        ]
    )


def decode(text: str) -> Detections:
    (xy, boxes, scores, labels), shape, columns = json.loads(text)
    arrays = np.reshape(xy, (-1, 2)), np.reshape(boxes, (-1, 4)), np.array(scores), np.array(labels, str)
    return Detections(*arrays, (shape[0], shape[1]), {name: np.array(column) for name, column in columns.items()})


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._committed = time.monotonic()

    def add(self, file: int, stamp: str, part: int, encoded: str) -> None:
        self._database.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", (file, part, stamp, encoded))
        if time.monotonic() - self._committed > COMMIT_SECONDS:
            self._database.commit()
            self._committed = time.monotonic()

    def parts(self, file: int, stamp: str) -> dict[int, str]:
        """Those finished while the file had this stamp. Any from before it changed are forgotten."""
        self._database.execute("DELETE FROM results WHERE file = ? AND stamp != ?", (file, stamp))
        return dict(self._database.execute("SELECT part, found FROM results WHERE file = ?", (file,)))

    def finished(self) -> Iterator[tuple[int, Detections]]:
        rows = self._database.execute("SELECT file, found FROM results WHERE part = ? ORDER BY file", (WHOLE,))
        return ((file, decode(text)) for file, text in rows)


@contextmanager
def open_journal(folder: Path, signature: str, overwrite: bool) -> Iterator[Journal]:
    """Deleted when the block ends well. `signature` stands for all that decides the results."""
    path = folder / JOURNAL_FILE
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY;"
                "CREATE TABLE IF NOT EXISTS run (signature);"
                "CREATE TABLE IF NOT EXISTS results (file, part, stamp, found, PRIMARY KEY (file, part));"
            )
            earlier = database.execute("SELECT signature FROM run").fetchone()
            if earlier == (signature,):
                log.info("resuming the unfinished run in %s", folder.parent)
            elif earlier and not overwrite:
                raise file_error(
                    folder.parent,
                    "holds an unfinished run with other settings; repeat its command, or pass --overwrite",
                )
            else:
                for entry in folder.iterdir():  # what another run left
                    if not entry.name.startswith(JOURNAL_FILE):
                        remove(entry)
                database.executescript("DELETE FROM run; DELETE FROM results;")
                database.execute("INSERT INTO run VALUES (?)", (signature,))
            database.commit()
            try:
                yield Journal(database)
            finally:
                database.commit()
    except sqlite3.Error as error:
        busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        raise file_error(folder.parent, "another run is writing here" if busy else error) from None
    path.unlink()
