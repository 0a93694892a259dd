"""The stages that an index puts around an encoder, so that a cosine of its vectors ranks well."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

from .. import _core
from .._options import REQUIRED, Option, flag, instance_of, positive, positive_int
from .._running.threads import N_THREADS, RUNNING, thread_option
from ..errors import InputError
from ..learning.products import CentredMatrix
from ..sets import DescriptorSet, as_set
from ..sets.descriptor_set import with_rows
from ..sets.many import as_lazy
from ..sets.sampling import SAMPLING, draw_sample
from .base import SetToSets, SetToVector, Stage, with_options
from .class_token import ClassToken
from .matrices import as_matrix
from .pca import VectorPCA

_LEAST_VECTORS_FOR_AXES = 32
# When whitening, the weight of the rest against the median axis, if half the numbers are axes.
# Random directions add noise, but the fewer the axes, the more of a vector lies in the rest.
_REST_WEIGHT = 0.3


@with_options(
    Option(
        "two_layers",
        False,
        flag,
        "bool",
        "The sets join two layers of one width. Keep the first's rows and the second's summary.",
    ),
    *SAMPLING,
)
class UnitDescriptors(SetToSets):
    """Scales descriptors to unit length, and then centres them.

    <parameters>
    """

    two_layers: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        options = self.check()
        scaled = as_lazy(X).map(partial(_unit, options.pop("two_layers"), None), numbered=True)
        sample = draw_sample(scaled, **options)
        self.mean_ = sample.rows.mean(axis=0, dtype=float).astype(np.float32)
        return self

    def set_function(self) -> Any:
        return partial(_unit, self.two_layers, self._fitted("mean_"))


def _unit(two_layers: bool, mean: NDArray[Any] | None, raw: Any, number: int) -> NDArray[Any]:
    whole = as_set(raw, number, None if mean is None else len(mean) * (1 + two_layers))
    width = whole.shape[1] // (1 + two_layers)
    rows = whole[:, :width]
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float))
    rows = np.multiply(rows, 1 / np.where(lengths > 0, lengths, 1)[:, None], dtype=np.float32)
    if mean is not None and len(rows):
        rows -= mean
    result = with_rows(whole, rows)
    if two_layers and isinstance(result, DescriptorSet) and result.summary is not None:
        result.summary = result.summary[width:]
    return result


@with_options(
    Option("encoder", REQUIRED, instance_of(SetToVector), "estimator", "Is fitted in place.", True),
    Option("weight", 1.0, positive, "float", "The length that the class token is given.", True),
    *RUNNING,
)
class WithClassToken(SetToVector):
    """An encoder's vector, followed by the set's summary.

    <parameters>
    """

    encoder: Any
    weight: float

    def fit(self, X: Any, y: Any = None) -> Self:
        self.check()
        self.encoder.fit(X, y)
        self.token_ = ClassToken(l2=True).fit(X)
        return self

    def vector_size(self) -> int:
        return self._fitted("token_").vector_size() + self.encoder.vector_size()

    def vector_function(self) -> Any:
        token = self._fitted("token_").vector_function()
        return partial(_with_token, self.encoder.vector_function(), token, self.weight)


def _with_token(encode: Any, token: Any, weight: float, *set_and_threads: Any) -> NDArray[Any]:
    return np.concatenate([encode(*set_and_threads), np.float32(weight) * token(*set_and_threads)])


@with_options(
    Option("length", 512, positive_int, "int", "The most numbers in a result.", True),
    Option("whiten", False, flag, "bool", "Whiten the principal axes by half."),
    N_THREADS,
)
class ShortVectors(TransformerMixin, Stage):
    """Centres vectors, and shortens them to principal axes and random directions beside those.

    Axes alone favour the vectors that they were learned from, and are blind to most of any other.
    Random directions keep the inner products of the rest on average.

    <parameters>
    """

    takes = gives = "vectors"
    length: int
    whiten: bool
    n_threads: int | None

    def fit(self, X: Any, y: Any = None) -> Self:
        self.check()
        rows = as_matrix(self, X, fitting=True)
        width = rows.shape[1]
        self.mean_ = CentredMatrix(rows, self.n_threads).mean
        self.directions_ = None
        if width > self.length:
            axes, scales = self._axes(rows)
            size = self.length - len(axes)
            rest = np.random.default_rng(0).standard_normal((size, width), np.float32)
            weight = size**-0.5
            if len(axes):
                basis = CentredMatrix(axes, self.n_threads, centred=False)
                rest -= basis.combinations(basis.scores(rest))
            if len(axes) and self.whiten:
                share = min(1, _REST_WEIGHT * (self.length / 2 / len(axes)) ** 0.5)
                weight *= share * float(np.median(scales))
            self.directions_ = np.vstack([axes * scales[:, None], rest * np.float32(weight)])
        return self

    def _axes(self, rows: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The principal axes that have any variance, and the factor of each."""
        if len(rows) < _LEAST_VECTORS_FOR_AXES:
            return np.empty((0, rows.shape[1]), np.float32), np.empty(0, np.float32)
        # The last axes of a few rows tell near copies apart, which whitening would magnify.
        kept = min(self.length, len(rows)) // 2
        pca = VectorPCA(kept, 0.5, n_threads=self.n_threads).fit(rows)
        real = pca.scale_ > 0
        scales = pca.scale_[real] ** self.whiten
        return pca.components_[real], scales.astype(np.float32)

    def transform(self, X: Any) -> NDArray[np.float32]:
        mean, rows = self._fitted("mean_"), as_matrix(self, X)
        if self.directions_ is None:
            short = np.subtract(rows, mean, dtype=np.float32)
        else:
            short = _core.row_products(rows, mean, self.directions_, thread_option(self.n_threads))
        if not np.isfinite(short).all():
            raise InputError("the vectors hold NaN or infinity, or overflow float32")
        return short
