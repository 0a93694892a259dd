"""Where vectors go: into a new matrix, the caller's `out`, or a file."""

from __future__ import annotations

import tempfile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..errors import InputError, SetError
from .scratch import give_up_caches, is_full_disk

_GROWTH_BYTES = 64 << 20
_MOST_BYTES_IN_MEMORY = 256 << 20


class VectorWriter:
    """Takes the rows of a matrix in order, and refuses those that its type cannot hold.

    They go to `out`, an array or an unbuffered file at its position. Without one they go to a new
    matrix of `total` rows, which grows if that is unknown.
    """

    def __init__(
        self,
        size: int,
        total: int | None,
        out: NDArray[Any] | BinaryIO | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.filled, self._size = 0, size
        self._grows = out is None and total is None
        self._file = None if out is None or isinstance(out, np.ndarray) else out
        if isinstance(out, np.ndarray):
            self._matrix = np.asarray(out)
        else:
            self._matrix = np.empty((0 if self._file else total or 0, size), dtype)
        flags = self._matrix.flags
        plain = self._matrix.dtype == np.float32 and flags.c_contiguous and flags.aligned
        self.in_place = plain and not self._file and not self._grows

    @classmethod
    def temporary(cls, size: int, total: int, dtype: DTypeLike = np.float32) -> VectorWriter:
        """Return a writer whose matrix, if it is large, waits in the temporary folder."""
        small = size * total * np.dtype(dtype).itemsize <= _MOST_BYTES_IN_MEMORY
        file: Any = None if small else tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        return cls(size, total, file, dtype)

    def space(self, count: int) -> NDArray[np.float32]:
        """Return where the core may write the next rows: their final place, if it can."""
        if self.in_place:
            return self._matrix[self.filled : self.filled + count]
        return np.empty((count, self._size), np.float32)

    def add(self, block: NDArray[np.float32]) -> None:
        """Take the next rows."""
        start, stop = self.filled, self.filled + len(block)
        if self._matrix.itemsize == 2:
            block = _to_half(block, start)
        if self._file:
            _write_whole(self._file, np.ascontiguousarray(block, self._matrix.dtype))
        else:
            if stop > len(self._matrix):
                if not self._grows:
                    raise InputError(
                        f"there are more sets than the {len(self._matrix)} rows of out"
                    )
                self._resize(stop + min(stop, _GROWTH_BYTES // (4 * self._size)))
            self._matrix[start:stop] = block  # NumPy skips this if the block is already in place.
        self.filled = stop

    def finish(self) -> NDArray[Any]:
        """Return the full matrix. A file is closed, and its rows are mapped."""
        if self._file:
            with self._file as file:
                return np.memmap(file, self._matrix.dtype, "r", shape=(self.filled, self._size))
        if self._grows:
            self._resize(self.filled)
        if self.filled != len(self._matrix):
            raise InputError(
                f"there are {self.filled} sets for the {len(self._matrix)} rows of out"
            )
        return self._matrix

    def _resize(self, rows: int) -> None:
        # In place: joining blocks at the end would hold the result twice.
        self._matrix.resize((rows, self._size), refcheck=False)


def _write_whole(file: BinaryIO, block: NDArray[Any]) -> None:
    rest = block.data.cast("B")
    while rest:
        try:
            rest = rest[file.write(rest) :]
        except OSError as error:
            if is_full_disk(error) and give_up_caches():
                continue
            if is_full_disk(error) and isinstance(file.name, int):
                error.add_note(
                    f"vectors wait in {tempfile.gettempdir()}; TMPDIR names another folder"
                )
            raise


def _to_half(block: NDArray[np.float32], start: int) -> NDArray[Any]:
    with np.errstate(over="ignore", under="ignore"):
        half = block.astype(np.float16)
    if max(block.max(), -block.min()) > 6e4 and (overflows := np.isinf(half).any(axis=1)).any():
        problem = "overflows the float16 of the output; use l2=True, or float32"
        raise SetError(problem, start + int(overflows.argmax()))
    return half
