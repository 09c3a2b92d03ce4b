"""Finished pieces of work, filed by a fingerprint of all that they depend on.

A rerun looks each piece up before it computes it. Since the key names the model, the pair and the
settings, an entry can be missing but never stale.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from paradigms.errors import StorageError, first_line
from paradigms.fingerprints import fingerprint

# Raise this with any correction that changes a number: older journal entries are then passed over,
# and older stores can be read but not resumed.
COMPUTATION = 1


class Journal:
    """Maps keys to JSON values. Without a connection it remembers nothing."""

    def __init__(self, connection: sqlite3.Connection | None = None) -> None:
        self._connection = connection

    def key(self, *parts: object) -> str:
        return fingerprint(COMPUTATION, *parts)

    def get(self, key: str) -> Any:
        if self._connection is None:
            return None
        row = self._connection.execute("SELECT value FROM work WHERE key = ?", (key,)).fetchone()
        return None if row is None else json.loads(row[0])

    def put(self, entries: Mapping[str, object]) -> None:
        """Record all of `entries`, or none."""
        if self._connection is not None:
            with self._connection:
                rows = ((key, json.dumps(value)) for key, value in entries.items())
                self._connection.executemany("INSERT OR REPLACE INTO work VALUES (?, ?)", rows)


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS work (key TEXT PRIMARY KEY, value TEXT)")
            yield Journal(connection)
    except sqlite3.Error as error:
        raise StorageError(
            f"Cannot use {path} ({first_line(error)}): free some disk space, or if the file is "
            "damaged delete it, which costs only recomputation."
        ) from error
