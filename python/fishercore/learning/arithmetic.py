"""Small numerical helpers whose bits, unlike those of BLAS, do not depend on the thread count."""

import math

import numpy as np

from .. import _core


def floats(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


def projection(matrix: np.ndarray) -> _core.Projection:
    """The map ``x -> x @ matrix.T``."""
    return _core.Projection(floats(matrix), np.zeros(matrix.shape[1], np.float32))


def product(left: np.ndarray, right: np.ndarray, threads: int = 1) -> np.ndarray:
    """``left @ right.T`` in float32."""
    return projection(right).apply(floats(left), 0, threads)


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)


def rms_length(rows: np.ndarray) -> float:
    return math.sqrt(squared_lengths(rows).mean())


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows of length one; zero rows stay zero."""
    lengths = np.sqrt(squared_lengths(rows))
    return floats(rows / np.where(lengths > 0, lengths, 1)[:, None])
