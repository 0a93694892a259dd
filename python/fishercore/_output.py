"""Where the vectors go: a new matrix, or the caller's `out`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import is_tensor, real_array
from ._sets import is_resident

_GROWTH_BYTES = 64 << 20


def check_out(out: Any, shape: tuple[int | None, ...]) -> None:
    """Refuse an `out` that cannot take a result of `shape`, in which None is any length."""
    if not isinstance(out, np.ndarray) or out.dtype.kind != "f" or out.itemsize > 8:
        found = out.dtype if isinstance(out, np.ndarray) else type(out).__name__
        raise TypeError(f"out must be a NumPy array of float16, float32 or float64, not {found}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if out.ndim != len(shape) or any(
        n not in (None, m) for n, m in zip(shape, out.shape, strict=True)
    ):
        wanted = str(shape).replace("None", "n_sets")
        raise ValueError(f"out has shape {out.shape}, but the result has shape {wanted}")


def check_apart(out: NDArray[Any], inputs: Any) -> None:
    """Refuse an `out` that shares memory with any of the `inputs` that are at hand."""
    if (isinstance(inputs, np.ndarray) and inputs.dtype != object) or is_tensor(inputs):
        inputs = [inputs]
    for item in inputs if is_resident(inputs) else ():
        if is_tensor(item) or hasattr(item, "to_numpy"):
            item = real_array(item, "a set or its weights")
        if isinstance(item, np.ndarray) and np.shares_memory(out, item):
            raise ValueError("out overlaps the sets or their weights, which would be overwritten")


class Rows:
    """A matrix that is filled in order. Without `out` or a `total`, it grows."""

    def __init__(self, out: NDArray[Any] | None, total: int | None, size: int) -> None:
        self.filled = 0
        self._size = size
        self._grows = out is None and total is None
        self._matrix = np.empty((total or 0, size), np.float32) if out is None else np.asarray(out)
        flags = self._matrix.flags
        self._direct = self._matrix.dtype == np.float32 and flags.c_contiguous and flags.aligned

    def space(self, count: int) -> NDArray[np.float32]:
        """Return room for the core to write the next rows in: their final place, if it can."""
        if self._direct:
            return self._matrix[self.filled : self.filled + count]
        return np.empty((count, self._size), np.float32)

    def add(self, block: NDArray[np.float32]) -> None:
        """Take the next rows."""
        start, stop = self.filled, self.filled + len(block)
        if stop > len(self._matrix):
            if not self._grows:
                raise ValueError(f"there are more sets than the {len(self._matrix)} rows of out")
            self._resize(stop + min(stop, _GROWTH_BYTES // (4 * self._size)))
        if self._matrix.itemsize == 2:
            block = _to_half(block, start)
        self._matrix[start:stop] = block  # NumPy skips this if the block is already in place.
        self.filled = stop

    def finish(self) -> NDArray[Any]:
        """Return the full matrix."""
        if self._grows:
            self._resize(self.filled)
        if self.filled != len(self._matrix):
            raise ValueError(
                f"there are {self.filled} sets for the {len(self._matrix)} rows of out"
            )
        return self._matrix

    def _resize(self, rows: int) -> None:
        # In place: joining blocks at the end would hold the result twice.
        self._matrix.resize((rows, self._size), refcheck=False)


def _to_half(block: NDArray[np.float32], start: int) -> NDArray[Any]:
    with np.errstate(over="ignore", under="ignore"):
        half = block.astype(np.float16)
    overflows = np.isinf(half).any(axis=1)
    if overflows.any():
        raise ValueError(
            f"the vector of set {start + overflows.argmax()} overflows the float16 of out; "
            "use l2=True, or a float32 out"
        )
    return half
