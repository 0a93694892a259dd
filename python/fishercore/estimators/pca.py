"""Principal component analysis, of descriptors and of vectors."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .. import _core
from .._options import Option, flag, or_else, positive_int, real_number
from .._running.threads import N_THREADS, thread_option
from ..errors import InputError
from ..learning.learner import masked
from ..learning.pca import Axes, principal_axes
from ..sets import as_set
from ..sets.descriptor_set import with_rows
from ..sets.sampling import SAMPLING, draw_sample
from .base import SetToSets, Stage, with_options
from .matrices import as_matrix

_N_COMPONENTS = Option(
    "n_components",
    None,
    or_else(positive_int, None),
    "int",
    "How many axes to keep; by default all.",
    positional=True,
)


def _keep(estimator: Any, found: Axes, whiten: float) -> None:
    estimator.mean_, estimator.components_ = found.mean, found.axes
    estimator.explained_variance_, estimator.scale_ = found.variances, found.scale(whiten)


@with_options(
    _N_COMPONENTS,
    Option(
        "whiten",
        False,
        flag,
        "bool",
        "Scale each axis to unit variance. One that holds only rounding noise gives zeros.",
        positional=True,
    ),
    *SAMPLING,
)
class DescriptorPCA(SetToSets):
    """Centre descriptors and project them on their principal axes: sets in, sets out.

    <parameters>

    Attributes
    ----------
    mean_, components_, explained_variance_ : ndarray
        As in scikit-learn's ``PCA``.
    scale_ : ndarray
        The factor of each axis: ones, unless whitening.

    Examples
    --------
    >>> sets = np.random.default_rng(0).normal(size=(3, 50, 12))
    >>> fc.DescriptorPCA(4).fit_transform(sets)[0].shape
    (50, 4)
    """

    n_threads: int | None

    def fit(self, X: Any, y: Any = None, mask: Any = None) -> Self:
        """Learn the axes from a sample of the rows of the sets ``X`` where ``mask`` is true."""
        options = self.check()
        kept, whiten = options.pop("n_components"), options.pop("whiten")
        rows = draw_sample(masked(X, mask), **options).rows
        _keep(self, principal_axes(rows, kept, whiten, self.n_threads), whiten)
        return self

    def set_function(self) -> Any:
        matrix = (self._fitted("components_") * self.scale_[:, None]).astype(np.float32)
        return _Projector(matrix, self.mean_, self.n_threads)


class _Projector:
    """The core's projection as a function of a set, which can be pickled for a worker."""

    def __init__(self, matrix: NDArray[Any], mean: NDArray[Any], n_threads: int | None) -> None:
        self.matrix, self.mean, self.n_threads = matrix, mean, n_threads
        self.packed = _core.Projection(matrix, mean)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.matrix, self.mean, self.n_threads)

    def __call__(self, raw: Any, number: int) -> NDArray[np.float32]:
        descriptors = as_set(raw, number, len(self.mean))
        return with_rows(
            descriptors, self.packed.apply(descriptors, number, thread_option(self.n_threads))
        )


def _exponent(value: Any, name: str) -> float:
    if (
        not 0
        <= (
            exponent := float(value)
            if isinstance(value, bool | np.bool_)
            else real_number(value, name)
        )
        <= 1
    ):
        raise InputError(f"{name} must be True, False or a number from 0 to 1, not {value!r}")
    return exponent


@with_options(
    _N_COMPONENTS,
    Option(
        "whiten",
        False,
        _exponent,
        "bool or float",
        "Divide each axis by its deviation to this power: 0.5 whitens by half. An axis that holds "
        "only rounding noise then gives zeros.",
        positional=True,
    ),
    N_THREADS,
)
class VectorPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Stage):
    """Shorten vectors of any length, with no table of width x width: matrix in, matrix out.

    It is exact up to 4,096 vectors or columns, and beyond that a randomised approximation.

    <parameters>

    Attributes
    ----------
    mean_, components_, explained_variance_, scale_ : ndarray
        As in `DescriptorPCA`.

    Examples
    --------
    >>> fc.VectorPCA(8).fit_transform(np.random.default_rng(0).normal(size=(20, 9000))).shape
    (20, 8)
    """

    takes = gives = "vectors"
    n_threads: int | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the axes of the rows of ``X``, which may be a mapped float16 file."""
        options = self.check()
        rows, whiten = as_matrix(self, X, fitting=True), options["whiten"]
        _keep(
            self, principal_axes(rows, options["n_components"], whiten > 0, self.n_threads), whiten
        )
        return self

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Return one float32 row for each of ``X``."""
        axes, threads = self._fitted("components_"), thread_option(self.n_threads)
        coordinates = _core.row_products(as_matrix(self, X), self.mean_, axes, threads)
        if not np.isfinite(coordinates).all():
            raise InputError("the vectors hold NaN or infinity, or overflow float32")
        return coordinates * self.scale_.astype(np.float32)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
