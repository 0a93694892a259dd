"""Principal component analysis of descriptors: sets in, sets out."""

# ruff: noqa: RUF009  (`default` returns immutable values)

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import svd_flip
from threadpoolctl import threadpool_limits

from .. import _core
from .._checks import flag, positive_int, thread_option
from .._executor import map_sets
from .._sets import as_set, as_sets, is_resident
from ..lazy import LazySets
from ..learning.sampling import MaxDescriptors, Seed, draw_sample
from .base import SetTransformer, default

_CHUNK_ROWS = 4096


@dataclass(eq=False, repr=False)
class DescriptorPCA(SetTransformer):
    """Centre descriptors and project them on their principal axes.

    Parameters
    ----------
    n_components : int, optional
        How many axes to keep; by default all.
    whiten : bool
        Scale each axis to unit variance. An axis that holds only rounding noise gives zeros.
    max_descriptors, random_state, progress, n_threads, executor
        As in `fit_gmm`.

    Attributes
    ----------
    mean_, components_, explained_variance_ : ndarray
        As in scikit-learn's ``PCA``.
    scale_ : ndarray
        The factor of each axis: ones, unless whitening.
    """

    n_components: int | None = None
    whiten: bool = False
    _: KW_ONLY
    max_descriptors: MaxDescriptors = default(draw_sample, "max_descriptors")
    random_state: Seed = default(draw_sample, "random_state")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the axes from a sample of the descriptors in the sets ``X``."""
        options = self.get_params(deep=False)
        kept, whiten = options.pop("n_components"), flag(options.pop("whiten"), "whiten")
        kept = None if kept is None else positive_int(kept, "n_components")
        rows = draw_sample(X, **options).rows
        count, width = rows.shape
        if kept and kept > width:
            raise ValueError(f"n_components={kept}, but the descriptors have width {width}")
        if count < max(2, kept or 0):
            raise ValueError(f"PCA needs at least {max(2, kept or 0)} descriptors, got {count}")

        with threadpool_limits(1, "blas"):  # BLAS rounds differently at each thread count.
            mean, covariance = _moments(rows, whiten, self.n_threads)
            variances, axes = np.linalg.eigh(covariance)
        variances = variances[::-1][:kept].clip(min=0)
        axes = svd_flip(None, axes.T[::-1][:kept], u_based_decision=False)[1]
        scale = np.ones(len(axes))
        if whiten:
            real = variances > _rounding_variance(rows, axes, mean, covariance.diagonal())
            scale = np.divide(1, np.sqrt(variances), out=np.zeros_like(scale), where=real)
        self.mean_, self.components_ = mean.astype(np.float32), axes.astype(np.float32, order="C")
        self.explained_variance_, self.scale_ = variances, scale
        return self

    def transform(self, X: Any) -> Any:
        """Return a lazy sequence of float32 sets; for one set an array, for an iterator another."""
        matrix = (self._fitted("components_") * self.scale_[:, None]).astype(np.float32)
        project = _Projector(matrix, self.mean_, self.n_threads)
        single, sets = as_sets(X)
        if single:
            return project(sets[0], 0)
        if is_resident(sets):
            sets = LazySets(sets, _itself)
        if isinstance(sets, LazySets):
            return sets.map(project, numbered=True)
        return (project(raw, number) for number, raw in enumerate(sets))


class _Projector:
    """The core's projection as a function of a set, which can be pickled for a worker."""

    def __init__(self, matrix: NDArray[Any], mean: NDArray[Any], n_threads: int | None) -> None:
        self.matrix, self.mean, self.n_threads = matrix, mean, n_threads
        self.packed = _core.Projection(matrix, mean)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.matrix, self.mean, self.n_threads)

    def __call__(self, raw: Any, number: int) -> NDArray[np.float32]:
        descriptors = as_set(raw, number, len(self.mean))
        return self.packed.apply(descriptors, number, thread_option(self.n_threads))


def _itself(item: Any) -> Any:
    return item


def _moments(rows: NDArray[Any], precise: bool, n_threads: int | None) -> tuple[Any, Any]:
    """The mean and covariance, from chunks that are centred first; scikit-learn's can cancel."""
    some = rows[:: 1 + len(rows) // _CHUNK_ROWS]
    origin = some.mean(axis=0, dtype=np.float64)
    # Whitening needs the smallest variances too, and float32 cannot square the tiniest values.
    if not precise and np.abs(some - origin).max() > 1e-10:
        origin = origin.astype(np.float32)

    def sums(index: int, start: Any, threads: int) -> tuple[Any, Any]:
        centred = rows[start : start + _CHUNK_ROWS] - origin
        return np.ones(len(centred), centred.dtype) @ centred, centred.T @ centred

    starts = LazySets(range(0, len(rows), _CHUNK_ROWS), _itself)
    first, second = np.zeros(len(origin)), np.zeros((len(origin), len(origin)))
    for chunk_first, chunk_second in map_sets(sums, starts, n_threads=n_threads):
        first += chunk_first
        second += chunk_second
    shift = first / len(rows)
    return origin + shift, (second - np.outer(first, shift)) / (len(rows) - 1)


def _rounding_variance(
    rows: NDArray[Any], axes: NDArray[Any], mean: NDArray[Any], variances: NDArray[Any]
) -> NDArray[Any]:
    """The most variance that rounding alone could put along each axis."""
    # Descriptors stored as float16 or bfloat16 leave the low 13 or 16 bits of a float32 unused.
    used = int(np.bitwise_or.reduce(rows.view(np.uint32), axis=None)) | 1 << 16
    precision = max(used & -used, 8) * 2.0**-24
    storage = precision**2 * (axes**2 * (mean**2 + variances)).sum(axis=1)
    return storage + 1e-12 * variances.sum()  # The projection itself works in float32.
