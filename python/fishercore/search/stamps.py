"""Tells whether a file is still the one that was described."""

from __future__ import annotations

import hashlib
import os

from .records import Record, Stamp

_DIGEST_BYTES = 16


def stamp_of(file: str) -> Stamp | None:
    """Return None for a file that is not there. One that cannot be reached is an error."""
    try:
        status = os.stat(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Stamp(status.st_size, status.st_mtime_ns)


def digest_of(file: str, stamp: Stamp) -> bytes:
    """Return a digest of the file as it was at `stamp`, or nothing if it is too late for that."""
    try:
        with open(file, "rb") as content:
            digest = hashlib.file_digest(content, "sha256").digest()[:_DIGEST_BYTES]
        return digest if stamp_of(file) == stamp else b""
    except OSError:
        return b""


def is_unchanged(record: Record, file: str, stamp: Stamp) -> bool:
    """A file is read only if its time alone has changed, as it does when a folder is copied."""
    if stamp == record.stamp:
        return True
    return stamp.size == record.stamp.size and b"" != record.digest == digest_of(file, stamp)
