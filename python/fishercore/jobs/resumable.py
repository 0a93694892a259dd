"""A ``.npy`` file that is written row by row and survives a kill, a power cut or a full disk.

Unfinished work lives in the folder ``OUT.npy.partial``. Its file ``rows`` lacks the NumPy header
until the end, so nothing loads it by mistake. Its journal lists the inputs whose rows are known
to be on the disk; SQLite makes each entry atomic, and its lock keeps a second job out.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._running.vectors import VectorWriter
from ..errors import InputError

_HEADER = 128  # NumPy pads the header of any plain matrix to this many bytes
_CHECKPOINT_SECONDS = 1.0


def _stamp(file: str) -> str:
    """What changes when a file does, found without reading a million files again."""
    try:
        status = os.stat(file)
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"


def _digest(texts: list[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()


@dataclass(frozen=True)
class Job:
    """Everything that decides the bytes of `output`."""

    output: Path
    model: str  # a digest of the model file
    inputs: list[str]
    dtype: str

    @property
    def listing(self) -> Path:
        """The file that names the input of each row."""
        return self.output.with_suffix(".inputs.json")

    @property
    def folder(self) -> Path:
        """Where unfinished work waits."""
        return self.output.with_name(self.output.name + ".partial")

    def identity(self) -> dict[str, str]:
        """Return what another run must share with this one."""
        return {"model": self.model, "list of inputs": _digest(self.inputs), "dtype": self.dtype}

    def is_finished(self) -> bool:
        """Tell whether the output is whole, and of this model and these very files."""
        try:
            record = json.loads(self.listing.read_bytes())
            return (
                record["job"] == self.identity()
                and record["bytes"] == self.output.stat().st_size
                and record["stamps"] == _digest([_stamp(file) for file in self.inputs])
            )
        except (OSError, ValueError, KeyError, TypeError):
            return False


class Journal:
    """Appends to a job's unfinished output, and notes that `done` inputs have been dealt with."""

    def __init__(self, job: Job, database: sqlite3.Connection, rows: BinaryIO, overwrite: bool):
        self._job, self._database, self._rows = job, database, rows
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
            "CREATE TABLE IF NOT EXISTS job (name PRIMARY KEY, value);"
            "CREATE TABLE IF NOT EXISTS done (number INTEGER PRIMARY KEY, stamp, bytes);"
        )
        if conflict := self._conflict():
            if not overwrite:
                raise InputError(
                    f"cannot resume {job.folder}: {conflict}; choose another --output, "
                    "or add --overwrite to discard that work"
                )
            database.execute("DELETE FROM done")
            database.commit()
        # The first checkpoint commits this, so a short job never waits for the disk here.
        database.executemany("REPLACE INTO job VALUES (?, ?)", job.identity().items())
        self.done, size = self._totals()
        rows.truncate(_HEADER + size)  # drops what was written after the last checkpoint
        rows.seek(_HEADER + size)
        self._writer: VectorWriter | None = None
        self._pending: list[tuple[int, str, int]] = []
        self._checked = time.monotonic()

    def _totals(self) -> tuple[int, int]:
        count, size = self._database.execute("SELECT count(*), sum(bytes) FROM done").fetchone()
        return count, size or 0

    def _conflict(self) -> str | None:
        count, size = self._totals()
        if not count:
            return None
        begun = dict(self._database.execute("SELECT name, value FROM job"))
        for name, value in self._job.identity().items():
            if begun.get(name) != value:
                return f"it was begun with another {name}"
        for number, stamp in self._database.execute("SELECT number, stamp FROM done").fetchall():
            if _stamp(self._job.inputs[number]) != stamp:
                return f"{self._job.inputs[number]} has changed since it was read"
        if self._rows.seek(0, os.SEEK_END) < _HEADER + size:
            return "some of its rows are missing"
        return None

    def append(self, vector: NDArray[Any] | None) -> None:
        """Write the next input's row, or record with ``None`` that it was left out."""
        file = self._job.inputs[self.done]
        size = 0
        if vector is not None:
            self._writer = self._writer or VectorWriter(
                len(vector), None, self._rows, self._job.dtype
            )
            self._writer.add(vector[None])
            size = len(vector) * np.dtype(self._job.dtype).itemsize
        self._pending.append((self.done, _stamp(file), size))
        self.done += 1
        if time.monotonic() - self._checked >= _CHECKPOINT_SECONDS:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Put the rows on the disk, and only then say so in the journal."""
        # Forgotten first: after one failed sync, a second may pass although rows were lost.
        entries, self._pending = self._pending, []
        _sync(self._rows)
        with self._database:
            self._database.executemany("INSERT INTO done VALUES (?, ?, ?)", entries)
        self._checked = time.monotonic()

    def seal(self) -> None:
        """Write the header and, into the job's folder, the list of inputs."""
        job = self._job
        saved = self._database.execute("SELECT number, stamp, bytes FROM done ORDER BY number")
        _, stamps, sizes = zip(*saved, *self._pending, strict=True)
        kept = [file for file, size in zip(job.inputs, sizes, strict=True) if size]
        if not kept:
            raise InputError("none of the inputs could be read")
        record = {
            "job": job.identity(),
            "stamps": _digest(list(stamps)),
            "bytes": _HEADER + sum(sizes),
            "inputs": kept,
            "skipped": [file for file, size in zip(job.inputs, sizes, strict=True) if not size],
        }
        with open(job.folder / "listing", "wb") as listing:
            listing.write(json.dumps(record, indent=1).encode())
            _sync(listing)
        dtype = np.dtype(job.dtype)
        shape = (len(kept), max(sizes) // dtype.itemsize)
        self._rows.seek(0)
        np.lib.format.write_array_header_1_0(
            self._rows, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        self._pending = []  # As in `checkpoint`.
        _sync(self._rows)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def resume(job: Job, overwrite: bool) -> Iterator[Journal]:
    """Open a job's unfinished output, and publish it if the block ends without an error."""
    job.folder.mkdir(parents=True, exist_ok=True)
    path = job.folder / "rows"
    path.touch()
    try:
        database = sqlite3.connect(job.folder / "journal", timeout=1)
        with closing(database), open(path, "r+b", buffering=0) as rows:
            journal = Journal(job, database, rows, overwrite)
            try:
                yield journal
                journal.seal()
            except (Exception, KeyboardInterrupt):
                with suppress(OSError, sqlite3.Error):  # the first error is the one to report
                    journal.checkpoint()
                raise
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OSError(f"another process is writing {job.output}") from error
        raise OSError(f"cannot keep the journal in {job.folder}: {error}") from error
    # In this order, the output never stands beside the list of another job.
    job.output.unlink(missing_ok=True)
    os.replace(job.folder / "listing", job.listing)
    os.replace(path, job.output)
    shutil.rmtree(job.folder)
