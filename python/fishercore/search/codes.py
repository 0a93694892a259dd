"""A vector's direction in one byte a number."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_BYTES = 512


def to_codes(vectors: NDArray[Any]) -> NDArray[np.int8]:
    """Each vector fills the range of a byte. Its scale is not kept, as only cosines are taken."""
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    return np.rint(vectors / np.where(largest > 0, largest, 1) * 127).astype(np.int8)


def to_directions(codes: NDArray[np.int8]) -> NDArray[np.float32]:
    """Return vectors of unit length. A code of zeros stays zero, and is like nothing."""
    vectors = codes.astype(np.float32)
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1)[:, None]
    return vectors
