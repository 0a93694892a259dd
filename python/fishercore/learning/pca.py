"""Principal axes, of many narrow rows or of very wide ones, and the models that rest on them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._running.threads import one_blas_thread, thread_option
from ..errors import InputError, SetError
from ..models import Subspace
from ..sets import LazySets, as_set, map_sets
from ..sets.many import itself
from .arithmetic import floats
from .learner import Learner, size_option
from .products import CentredMatrix
from .training import TrainingData

_CHUNK_ROWS, _ORIGIN_ROWS = 4096, 256
_LARGEST_TABLE = 4096  # The side of a table that is still diagonalised whole.
_SPARE_AXES, _POWER_STEPS = 32, 4
_SUBSPACE_AXES = 128


class Axes(NamedTuple):
    mean: NDArray[Any]
    axes: NDArray[Any]  # One in each row, the longest first.
    variances: NDArray[Any]
    noise: NDArray[Any]  # The most variance that rounding alone could put along each.

    def scale(self, whiten: float) -> NDArray[np.float64]:
        """The factor of each axis. Whitening drops those that hold only rounding noise."""
        if not whiten:
            return np.ones(len(self.axes))
        real = self.variances > self.noise
        return np.where(real, self.variances, 1) ** (-whiten / 2) * real


def principal_axes(
    rows: NDArray[Any], kept: int | None, precise: bool, n_threads: int | None
) -> Axes:
    """The `kept` longest axes, or all. `precise` also finds the shortest, and their noise."""
    from sklearn.utils.extmath import svd_flip

    count, width = rows.shape
    if kept and kept > width:
        raise InputError(f"n_components={kept}, but the rows have width {width}")
    if count < max(2, kept or 0):
        raise InputError(f"PCA needs at least {max(2, kept or 0)} rows, got {count}")
    with one_blas_thread():
        if width <= _LARGEST_TABLE and (count >= width or width <= 512 or not kept):
            mean, covariance = _moments(rows, precise, n_threads)
            if not np.isfinite(covariance).all():
                raise InputError("the rows hold NaN or infinity, or their squares overflow")
            variances, axes = _longest(covariance, kept or width)
            spreads, floor = covariance.diagonal(), 1e-12 * covariance.trace()
        else:
            matrix = CentredMatrix(rows, n_threads)
            variances, axes = _of_wide_rows(matrix, kept or min(count, width))
            # Its table of inner products is float32.
            mean, spreads, floor = (
                matrix.mean,
                np.mean(variances) * len(axes) / width,
                1e-5 * variances[0],
            )
    axes = svd_flip(None, axes, u_based_decision=False)[1]
    noise = np.full(len(axes), floor)
    if precise:
        noise += _precision(rows) ** 2 * np.einsum("ij,ij,j->i", axes, axes, mean**2 + spreads)
    return Axes(floats(mean), floats(axes), variances, noise)


def _longest(table: NDArray[Any], kept: int) -> tuple[NDArray[Any], NDArray[Any]]:
    from scipy.linalg import eigh

    if 4 * kept <= len(table) > 512:
        values, vectors = eigh(table, subset_by_index=(len(table) - kept, len(table) - 1))
    else:
        values, vectors = np.linalg.eigh(table)
    return values[::-1][:kept].clip(min=0), vectors.T[::-1][:kept]


def _of_wide_rows(matrix: CentredMatrix, kept: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Find the rows' coordinates first, so that no table is as large as width x width."""
    count, width = matrix.shape
    if count <= _LARGEST_TABLE:
        squares, coordinates = _longest(matrix.gram().astype(np.float64), kept)
    else:
        # Halko, Martinsson and Tropp, "Finding Structure with Randomness".
        size = min(kept + _SPARE_AXES, count, width)
        basis = np.random.default_rng(0).standard_normal((size, count), np.float32)
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(matrix.scores(matrix.combinations(basis)).T)[0].T
        spanning = CentredMatrix(matrix.combinations(basis), matrix.n_threads, centred=False)
        squares, rotation = _longest(spanning.gram().astype(np.float64), kept)
        coordinates = rotation @ basis
    real = squares > 1e-6 * squares[0]  # Centring and duplicates both lower the rank.
    scale = real / np.sqrt(np.where(real, squares, 1))
    return squares * real / (count - 1), matrix.combinations(coordinates * scale[:, None])


def _moments(rows: NDArray[Any], precise: bool, n_threads: int | None) -> tuple[Any, Any]:
    """The mean and covariance, from chunks that are centred first; scikit-learn's can cancel."""
    some = rows[:: 1 + len(rows) // _ORIGIN_ROWS]
    origin = some.mean(axis=0, dtype=np.float64)
    first: Any = None
    # Whitening needs the smallest variances too, and float32 cannot square the tiniest values.
    if not precise and np.can_cast(rows.dtype, np.float32) and np.abs(some - origin).max() > 1e-10:
        with suppress(SetError):  # Nor the largest.
            origin = floats(origin)
            terms = _core.centred_moments(as_set(rows), origin, thread_option(n_threads)).terms
            first, second = terms[-1], np.triu(terms[:-1]) + np.triu(terms[:-1], 1).T
    if first is None:
        first, second = _sums_in_double(rows, origin.astype(np.float64), n_threads)
    shift = first / len(rows)
    return origin + shift, (second - np.outer(first, shift)) / (len(rows) - 1)


def _sums_in_double(rows: NDArray[Any], origin: Any, n_threads: int | None) -> tuple[Any, Any]:
    def sums(index: int, start: Any, threads: int) -> tuple[Any, Any]:
        centred = rows[start : start + _CHUNK_ROWS] - origin
        return np.ones(len(centred)) @ centred, centred.T @ centred

    starts = LazySets(range(0, len(rows), _CHUNK_ROWS), itself)
    first, second = np.zeros(len(origin)), np.zeros((len(origin), len(origin)))
    for chunk_first, chunk_second in map_sets(sums, starts, n_threads=n_threads):
        first += chunk_first
        second += chunk_second
    return first, second


def _precision(rows: NDArray[Any]) -> float:
    """The relative rounding of the type that the rows were stored in."""
    some = floats(rows[:: 1 + len(rows) // _CHUNK_ROWS])
    # Rows that were float16 or bfloat16 leave the low 13 or 16 bits of a float32 unused. So do
    # small integers, but those are exact.
    exact = np.abs(some).max() <= 256 and np.array_equal(some, np.rint(some))
    used = 1 if exact else int(np.bitwise_or.reduce(some.view(np.uint32), axis=None)) | 1 << 16
    return max(used & -used, 8) * 2.0**-24


def _learn_subspace(data: TrainingData, n_components: Any) -> Subspace:
    kept = min(_SUBSPACE_AXES, *data.rows.shape) if n_components == "auto" else n_components
    found = principal_axes(data.rows, kept, False, data.n_threads)
    return Subspace(found.axes, found.mean)


fit_subspace = Learner(
    "Subspace",
    _learn_subspace,
    options=(
        size_option(
            "n_components", f'The principal axes to keep. "auto" is up to {_SUBSPACE_AXES}.'
        ),
    ),
).function(
    "fit_subspace", "Learn the principal axes of the descriptors.", "Returns\n-------\nSubspace"
)
