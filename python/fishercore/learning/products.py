"""A matrix of vectors less their mean, which is never formed: only products with it are."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._running.threads import thread_option
from ..errors import InputError
from ..sets import as_set
from .arithmetic import floats

_Floats = NDArray[np.float32]
_BAND = 192  # Rows of the Gram matrix at a time.


class CentredMatrix:
    """Dense rows of any type, perhaps mapped from a file, or a sparse matrix.

    The core multiplies them, because BLAS would need them whole in float32, and rounds
    differently at each thread count.
    """

    def __init__(self, rows: Any, n_threads: int | None = None, centred: bool = True) -> None:
        self.is_sparse = hasattr(rows, "toarray")
        self.rows, self.shape = rows if self.is_sparse else as_set(rows), rows.shape
        self.n_threads, self._threads = n_threads, thread_option(n_threads)
        self.mean = np.zeros(self.shape[1], np.float32)
        # Twice: far from the origin, the first mean is rounded too coarsely.
        for _ in range(2 * centred):
            self.mean = (
                self.mean + self.combinations(np.full((1, self.shape[0]), 1 / self.shape[0]))[0]
            )
            if not np.isfinite(self.mean).all():
                raise InputError("the vectors hold NaN or infinity, or overflow float32")

    def scores(self, directions: NDArray[Any]) -> _Floats:
        """``directions @ X.T``."""
        if self.is_sparse:
            return floats((self.rows @ directions.T - directions @ self.mean).T)
        return floats(_core.row_products(self.rows, self.mean, floats(directions), self._threads).T)

    def combinations(self, shares: NDArray[Any]) -> _Floats:
        """``shares @ X``."""
        if self.is_sparse:
            return floats(shares @ self.rows - np.outer(shares.sum(axis=1), self.mean))
        return _core.weighted_row_sums(self.rows, self.mean, floats(shares), self._threads)

    def gram(self, out: _Floats | None = None) -> _Floats:
        """``X @ X.T``."""
        gram = np.empty((self.shape[0],) * 2, np.float32) if out is None else out
        size = min(_BAND, 16 * (1 + len(gram) // 256))  # A band's copy stays a small part.
        for start in range(0, len(gram), size):
            band = slice(start, start + size)
            own = np.subtract(self.rows[band], self.mean, dtype=np.float32, order="C")
            gram[start:, band] = below = _core.row_products(
                self.rows[start:], self.mean, own, self._threads
            )
            gram[band, start + size :] = below[size:].T
        return gram

    @cached_property
    def spread(self) -> float:
        """The RMS length of a spread of the centred rows."""
        some: Any = self.rows[:: 1 + self.shape[0] // 16]
        some = (some.toarray() if self.is_sparse else some) - self.mean
        return float(np.sqrt(np.einsum("ij,ij->", some, some, dtype=np.float64) / len(some)))


class JoinedMatrix:
    """Centred matrices side by side, each times a factor. Its Gram matrix may be known already."""

    is_sparse = False

    def __init__(
        self, parts: list[CentredMatrix], factors: list[float], gram: _Floats | None = None
    ) -> None:
        self._parts, self._gram = list(zip(parts, map(np.float32, factors), strict=True)), gram
        self.factors = factors
        self._ends = np.cumsum([part.shape[1] for part in parts])
        self.shape, self.n_threads = (parts[0].shape[0], int(self._ends[-1])), parts[0].n_threads
        self.mean = np.concatenate([factor * part.mean for part, factor in self._parts])

    def scores(self, directions: NDArray[Any]) -> _Floats:
        pieces = zip(self._parts, np.hsplit(directions, self._ends[:-1]), strict=True)
        return np.sum([factor * part.scores(piece) for (part, factor), piece in pieces], axis=0)

    def combinations(self, shares: NDArray[Any]) -> _Floats:
        return np.hstack([part.combinations(factor * shares) for part, factor in self._parts])

    def gram(self, out: _Floats) -> _Floats:
        out[:] = 0 if self._gram is None else self._gram
        for part, factor in self._parts if self._gram is None else ():
            out += factor**2 * part.gram()
        return out

    @cached_property
    def spread(self) -> float:
        return float(np.linalg.norm([factor * part.spread for part, factor in self._parts]))
