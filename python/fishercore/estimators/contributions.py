"""How much each descriptor of a set added to a linear class score."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..encoders.batch import encode_sets
from ..errors import InputError
from ..sets import DescriptorSet, as_set
from ..sets.arrays import all_weights
from .class_token import ClassToken
from .pooled import SetEncoder

_CHUNK_VALUES = 1 << 22
_REGIONS_A_SIDE = 12


def descriptor_contributions(encoder: Any, descriptors: Any, coef: ArrayLike) -> NDArray[Any]:
    """Split the score ``coef @ vector`` of one set among its descriptors.

    Each entry of the vector is a normalised sum of one term per descriptor. Its part of the score
    is divided among the descriptors in proportion to their terms. For an encoder that is no such
    sum, small regions are left out in turn. A class token's part goes by the patches' own scores.

    Parameters
    ----------
    encoder : fitted estimator
        Any that does not use generalized max pooling, or a `SetClassifier`.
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
        raise InputError("a score can be split among descriptors only with pooling='sum'")
    rows, coef = as_set(descriptors), np.asarray(coef, np.float64)
    if not len(rows):
        return np.zeros(0)
    if hasattr(encoder, "encoders_"):
        pieces = np.split(coef, np.cumsum([part.vector_size() for part in encoder.encoders_])[:-1])
        parts = zip(encoder.encoders_, encoder.factors_, pieces, strict=True)
        return np.sum(
            [descriptor_contributions(part, rows, factor * piece) for part, factor, piece in parts],
            axis=0,
        )
    scores = coef * encoder.vector_function()(0, rows, 0)
    if isinstance(encoder, SetEncoder) and encoder.method.additive:
        return _by_terms(encoder, rows, scores)
    shares = (
        _by_likeness(encoder, rows, coef)
        if isinstance(encoder, ClassToken)
        else _by_omission(encoder, rows, coef)
    )
    return shares + (scores.sum() - shares.sum()) / len(rows)


def _by_terms(encoder: SetEncoder, rows: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
    plain = encoder.encoder(power=1, intra=False, l2=False)
    step, weights = max(1, _CHUNK_VALUES // len(scores)), all_weights(rows, np.ones(len(rows)), 0)
    assert weights is not None

    def terms() -> Iterator[NDArray[Any]]:
        for start in range(0, len(rows), step):
            chunk = encode_sets(plain, rows[start : start + step, None], progress=False)
            yield chunk * weights[start : start + step, None].astype(np.float32)

    # Summed here, not encoded whole: some encoders average, and the rounding must match.
    total = sum(chunk.sum(axis=0, dtype=np.float64) for chunk in terms())
    rates = np.divide(scores, total, out=np.zeros_like(scores), where=total != 0)
    return np.concatenate([chunk @ rates for chunk in terms()])


def _by_likeness(encoder: ClassToken, rows: Any, coef: NDArray[Any]) -> NDArray[Any]:
    if rows.shape[1] != len(coef):
        return np.zeros(len(rows))
    length = np.linalg.norm(rows.summary) if encoder.l2 else 1
    return np.asarray(rows) @ coef / ((length or 1) * len(rows))


def _by_omission(encoder: Any, rows: Any, coef: NDArray[Any]) -> NDArray[Any]:
    masked = DescriptorSet(
        rows, positions=getattr(rows, "positions", None), size=getattr(rows, "image_size", None)
    )
    if (places := masked.places()) is None:
        regions = np.arange(len(rows)) * _REGIONS_A_SIDE**2 // len(rows)
    else:
        regions = (places * _REGIONS_A_SIDE).astype(int).clip(0, _REGIONS_A_SIDE - 1) @ [
            1,
            _REGIONS_A_SIDE,
        ]
    encode, shares = encoder.vector_function(), np.zeros(len(rows))
    whole = coef @ encode(0, rows, 0)
    for region in np.unique(regions):
        inside = regions == region
        masked.weights = all_weights(rows, 1.0 * ~inside, 0)
        shares[inside] = (whole - coef @ encode(0, masked, 0)) / inside.sum()
    return shares
