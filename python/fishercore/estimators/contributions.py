"""How much each descriptor of a set added to a linear class score."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._sets import as_set

_CHUNK_VALUES = 1 << 22


def descriptor_contributions(encoder: Any, descriptors: Any, coef: ArrayLike) -> NDArray[Any]:
    """Split the score ``coef @ vector`` of one set among its descriptors.

    Each entry of the vector is a normalised sum of one term per descriptor. Its part of the score
    is divided among the descriptors in proportion to their terms.

    Parameters
    ----------
    encoder : fitted estimator
        ``FisherVector``, ``SCFVC`` or any other that pools by summing.
    descriptors : (n, d) array
        The set, as the encoder receives it.
    coef : (size,) array
        One row of a linear classifier's ``coef_``.

    Returns
    -------
    (n,) ndarray
        The shares, which add up to the class score less its intercept.
    """
    if getattr(encoder, "pooling", "sum") != "sum":
        raise ValueError("a score can be split among descriptors only with pooling='sum'")
    rows = as_set(descriptors)
    scores = np.asarray(coef, np.float64) * encoder.transform([rows])[0]
    if not len(rows):
        return np.zeros(0)
    step = max(1, _CHUNK_VALUES // len(scores))

    def terms() -> Iterator[NDArray[np.float32]]:
        for start in range(0, len(rows), step):
            yield encoder._unnormalised(rows[start : start + step, None])

    # Summed here, not encoded whole: some encoders average, and the rounding must match.
    total = sum(chunk.sum(axis=0, dtype=np.float64) for chunk in terms())
    rates = np.divide(scores, total, out=np.zeros_like(scores), where=total != 0)
    return np.concatenate([chunk @ rates for chunk in terms()])
