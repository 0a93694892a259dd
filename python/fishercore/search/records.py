"""What a generation knows of each file, in SQLite.

A row never changes its vector: a file that changes gets a new row, whose number was never used.
So anything that was derived from the rows up to some number stays true of those that are left.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

_SCHEMA = """
PRAGMA page_size = 16384;
CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE files (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    name BLOB NOT NULL UNIQUE,  -- Bytes, as not every name on a disk is valid text.
    size INTEGER NOT NULL,
    modified INTEGER NOT NULL,
    digest BLOB NOT NULL,
    code BLOB  -- NULL for a file without descriptors.
);
"""
_WAIT_SECONDS = 600  # For another process's transaction, which normally takes milliseconds.
_CHUNK_ROWS = 8192
_MOST_PARAMETERS = 999  # Of one statement, in older SQLite.


class Stamp(NamedTuple):
    """What changes when a file does."""

    size: int
    modified: int


class Record(NamedTuple):
    name: str
    stamp: Stamp
    digest: bytes
    code: bytes | None = None


class Rows(NamedTuple):
    numbers: NDArray[np.int64]
    codes: NDArray[np.int8]


@contextmanager
def opened(file: Path, create: bool = False) -> Iterator[Records]:
    """Give the records of a file, and turn SQLite's errors into ours.

    The journal is SQLite's plain one, because its write-ahead log fails on network drives and on
    media that cannot be written. Readers and the writer take turns, in short transactions.
    """
    address = f"{file.as_uri()}?mode={'rwc' if create else 'rw'}"
    try:
        with closing(sqlite3.connect(address, _WAIT_SECONDS, uri=True)) as connection:
            if create:
                connection.executescript(_SCHEMA)
            yield Records(connection)
    except sqlite3.DatabaseError as error:
        kind = getattr(error, "sqlite_errorname", "")
        if kind in ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR") or not file.exists():
            raise InputError(
                f"{file} is missing or damaged ({error}): copy the index again, or build a new one"
            ) from error
        raise OSError(f"cannot use {file}: {error}") from error


class Records:
    """Each method that writes is one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def notes(self) -> dict[str, Any]:
        return {name: json.loads(text) for name, text in self._all("SELECT name, json FROM notes")}

    def note(self, **notes: Any) -> None:
        changed = [(name, json.dumps(value)) for name, value in notes.items()]
        self._write("INSERT OR REPLACE INTO notes VALUES (?, ?)", changed)

    def add(self, records: Iterable[Record]) -> None:
        rows = [(os.fsencode(r.name), *r.stamp, r.digest, r.code) for r in records]
        self._write("INSERT OR REPLACE INTO files VALUES (NULL, ?, ?, ?, ?, ?)", rows)

    def restamp(self, stamps: dict[str, Stamp]) -> None:
        rows = [(*stamp, os.fsencode(name)) for name, stamp in stamps.items()]
        self._write("UPDATE files SET size = ?, modified = ? WHERE name = ?", rows)

    def remove(self, names: Iterable[str]) -> None:
        self._write("DELETE FROM files WHERE name = ?", [(os.fsencode(name),) for name in names])

    def count(self, through: int = 2**63 - 1) -> int:
        """How many files have a vector, among the rows up to a number."""
        return self._all("SELECT count(code) FROM files WHERE number <= ?", through)[0][0]

    def last_number(self) -> int:
        """How many rows were ever added."""
        return self._all("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")[0][0]

    def listing(self) -> dict[str, Record]:
        """Every record, without its code."""
        rows = self._db.execute("SELECT name, size, modified, digest FROM files")
        records = (Record(os.fsdecode(row[0]), Stamp(*row[1:3]), row[3]) for row in rows)
        return {record.name: record for record in records}

    def first_names(self, count: int) -> list[str]:
        rows = self._all("SELECT name FROM files LIMIT ?", count)
        return [os.fsdecode(name) for (name,) in rows]

    def find(self, name: str) -> Record | None:
        query = "SELECT size, modified, digest, code FROM files WHERE name = ?"
        for size, modified, digest, code in self._all(query, os.fsencode(name)):
            return Record(name, Stamp(size, modified), digest, code)
        return None

    def names_of(self, numbers: Sequence[int]) -> dict[int, str]:
        return {number: os.fsdecode(name) for number, name in self._column("name", numbers)}

    def rows_of(self, numbers: Sequence[int]) -> Iterator[Rows]:
        """Yield the rows that are left of these, if any are."""
        if found := self._column("code", numbers):
            yield _as_rows(found)

    def rows_after(self, number: int = 0) -> Iterator[Rows]:
        """Yield the rows with a vector in chunks, between which a writer can have its turn."""
        query = (
            "SELECT number, code FROM files WHERE number > ? AND code NOT NULL "
            "ORDER BY number LIMIT ?"
        )
        while found := self._all(query, number, _CHUNK_ROWS):
            yield _as_rows(found)
            number = found[-1][0]

    def _column(self, column: str, numbers: Sequence[int]) -> list[Any]:
        found = []
        for start in range(0, len(numbers), _MOST_PARAMETERS):
            some = numbers[start : start + _MOST_PARAMETERS]
            marks = ",".join("?" * len(some))
            found += self._all(
                f"SELECT number, {column} FROM files WHERE number IN ({marks})", *some
            )
        return found

    def _all(self, query: str, *parameters: Any) -> list[Any]:
        return self._db.execute(query, parameters).fetchall()

    def _write(self, statement: str, rows: list[Any]) -> None:
        with self._db:
            self._db.executemany(statement, rows)


def _as_rows(found: list[tuple[int, bytes]]) -> Rows:
    numbers, codes = zip(*found, strict=True)
    return Rows(np.array(numbers), np.frombuffer(b"".join(codes), np.int8).reshape(len(codes), -1))
