"""The folder of an index.

Its ``index.json`` holds the format and names the current generation: a numbered subfolder with a
model and the vectors that this model gave. A new model gets a new generation, and readers keep to
the old one until ``index.json`` is replaced.
"""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from .._running.files import prepare_folder
from ..errors import InputError
from ..reports.text import write_json

FORMAT_VERSION = 1

_FORMAT_KEY = "fishercore index"


class Generation(NamedTuple):
    """The files that belong to one model. Number 0 stands for none yet."""

    home: Path
    number: int

    @property
    def folder(self) -> Path:
        return self.home / str(self.number)

    @property
    def model(self) -> Path:
        # Without its suffix, which would pass for descriptors if the index lies among its files.
        return self.folder / "model"

    @property
    def records(self) -> Path:
        return self.folder / "records.sqlite"

    @property
    def sketch(self) -> Path:
        return self.folder / "sketch.faiss"

    def successor(self) -> Generation:
        return Generation(self.home, self.number + 1)

    def publish(self) -> None:
        """Make this the generation that readers get."""
        write_json(self.home / "index.json", {_FORMAT_KEY: FORMAT_VERSION, "current": self.number})

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def current_generation(home: Path) -> Generation:
    try:
        header = json.loads((home / "index.json").read_bytes())
        version = int(header[_FORMAT_KEY])
        if version <= FORMAT_VERSION:
            return Generation(home, int(header["current"]))
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        problem = "is not a fishercore index" if home.exists() else "does not exist"
        raise InputError(f"{home} {problem}; 'fishercore index' makes one") from None
    raise InputError(
        f"{home} was written by a newer fishercore (format {version}); this one reads formats up "
        f"to {FORMAT_VERSION}: upgrade fishercore"
    )


@contextmanager
def writing(home: Path) -> Iterator[Generation]:
    """Give the current generation to the only writer, and make the folder if there is none."""
    if (home / "index.json").exists():
        current_generation(home)
    elif home.exists() and not (home.is_dir() and all(map(_precedes_header, os.listdir(home)))):
        raise InputError(f"{home} exists, and is not a fishercore index; choose another name")
    prepare_folder(home)
    # SQLite's lock works on every system, and ends with its process.
    with closing(sqlite3.connect(home / "lock", timeout=0, isolation_level=None)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise OSError(f"cannot lock {home}: {error}") from error
            raise InputError(f"{home} is being updated by another run; wait for it") from None
        if not (home / "index.json").exists():
            Generation(home, 0).publish()
        current = current_generation(home)
        # What a kill left behind.
        Generation(home, current.number - 1).discard()
        for draft in (*home.glob(".*.tmp"), *home.glob("*/.*.tmp")):
            draft.unlink()
        yield current


def _precedes_header(name: str) -> bool:
    return name == "lock" or (name.startswith(".") and name.endswith(".tmp"))
