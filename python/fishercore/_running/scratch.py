"""Temporary space. Its files have no names, so that not even a kill leaves one behind."""

from __future__ import annotations

import errno
import os
import shutil
import struct
import sys
import tempfile
import threading
import weakref
import zlib
from contextlib import suppress
from typing import Any

_HEAD = struct.Struct("<qqI")  # A record's key, length and checksum.
_TOKEN_BYTES = 16

_caches: weakref.WeakSet[Cache] = weakref.WeakSet()


def is_full_disk(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def give_up_caches() -> bool:
    """Free the space of every cache, for work that cannot do without. Say if there was any."""
    return any([cache.give_up() for cache in list(_caches)])


class Cache:
    """Bytes by number, which may be forgotten at any time. It takes at most half the free space.

    The file is a log that is only appended to. On Linux a copy of this object in another process
    finds it through /proc, and shares it; anywhere else such a copy holds nothing.
    """

    def __init__(self) -> None:
        self._token, self._address, self._limit = os.urandom(_TOKEN_BYTES), "", 0
        self._attach(None)
        with suppress(OSError):
            self._attach(tempfile.TemporaryFile("a+b", buffering=0))  # noqa: SIM115
            if sys.platform == "linux":  # TemporaryFile does not really append.
                import fcntl

                fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)
            self._file.write(self._token)
            self._address = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
            self._limit = shutil.disk_usage(tempfile.gettempdir()).free // 2
        _caches.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"_token": self._token, "_address": self._address, "_limit": self._limit, "_pid": 0}

    def get(self, key: int) -> bytes | None:
        with self._own_lock(), suppress(OSError):
            if self._file and key not in self._records:
                self._scan()
            if key in self._records:
                start, length, checksum = self._records[key]
                self._file.seek(start)
                data = self._file.read(length)
                return data if len(data) == length and zlib.adler32(data) == checksum else None
        return None

    def put(self, key: int, data: bytes) -> None:
        record = _HEAD.pack(key, len(data), zlib.adler32(data)) + data
        with self._own_lock():
            try:
                if not self._file or not 0 < self._size() <= self._limit - len(record):
                    return
                self._file.seek(0, os.SEEK_END)
                if self._file.write(record) == len(record):
                    return
            except OSError:
                pass
        self.give_up()  # Something else has filled the disk, and needs it more.

    def give_up(self) -> bool:
        with self._own_lock(), suppress(OSError):
            held = bool(self._records) or (self._file and self._size() > _TOKEN_BYTES)
            self._records.clear()
            if self._file:
                self._file.truncate(0)
            return bool(held)
        return False

    def _attach(self, file: Any) -> None:
        self._file, self._lock, self._scanned = file, threading.Lock(), _TOKEN_BYTES
        self._records: dict[int, tuple[int, int, int]] = {}
        self._pid = os.getpid()  # Last, as it tells other threads that the rest is there.
        if file:
            weakref.finalize(self, file.close)

    def _own_lock(self) -> threading.Lock:
        if self._pid != os.getpid():  # A copy or a fork, which needs a position of its own.
            file = None
            with suppress(OSError):
                if os.path.isfile(self._address):
                    with open(self._address, "rb") as other:
                        if other.read(_TOKEN_BYTES) == self._token:
                            file = open(f"/proc/self/fd/{other.fileno()}", "a+b", buffering=0)  # noqa: SIM115
            self._attach(file)
        return self._lock

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def _scan(self) -> None:
        """Note the records that were added since the last look, by any process."""
        size = self._size()
        while self._scanned + _HEAD.size <= size:
            self._file.seek(self._scanned)
            key, length, checksum = _HEAD.unpack(self._file.read(_HEAD.size).ljust(_HEAD.size))
            start = self._scanned + _HEAD.size
            if not 0 <= length <= size - start:
                return
            self._records[key] = start, length, checksum
            self._scanned = start + length
