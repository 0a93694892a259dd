"""A one-against-rest linear SVM that stays quick and small on very wide vectors."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import LinearSVC, OneClassSVM
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from threadpoolctl import threadpool_limits

from .. import _core
from .._checks import positive_int, thread_option

_INPUT = {"accept_sparse": "csr", "dtype": [np.float32, np.float64, np.float16]}
_STRIP = 1024  # columns handled at once, so that the vectors are never copied whole
_BAND = 512  # rows of the Gram matrix computed at once
_MARGIN_TOLERANCE = 1e-3  # in the worst case, which is a classifier that has learned nothing

# One row per classifier: coefficients, intercepts, passes over the data
_Solution = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]


@dataclass(eq=False, repr=False)
class LinearSVM(ClassifierMixin, BaseEstimator):
    """One-against-rest linear SVM with the squared hinge loss, as in ``LinearSVC``.

    Parameters
    ----------
    C : float
        Weight of the loss. The default suits vectors of unit length.
    solver : {"auto", "gram", "direct"}
        Both solvers find the same classifier. ``"gram"`` works on the inner products of the
        vectors, and ``"auto"`` takes it when they are dense and wider than they are many.
    max_iter : int
        Most passes over the vectors, for each class.
    random_state : int
        Seeds the order in which the direct solver visits the vectors.
    n_threads : int, optional
        Threads of the Gram solver. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray
        The labels, or the column numbers of a multi-label indicator matrix.
    coef_, intercept_ : ndarray
        One row and one number per class; with two classes, those of the second only.
    multilabel_ : bool
        Whether ``predict`` returns an indicator matrix.
    """

    C: float = 10
    _: KW_ONLY
    solver: str = "auto"
    max_iter: int = 1000
    random_state: int | None = 0
    n_threads: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from vectors ``X`` and class labels or a multi-label indicator matrix ``y``."""
        if not (isinstance(self.C, Real) and 0 < self.C < np.inf):
            raise ValueError(f"C must be a positive number, got {self.C!r}")
        if self.solver not in ("auto", "gram", "direct"):
            raise ValueError(f"solver must be 'auto', 'gram' or 'direct', got {self.solver!r}")
        positive_int(self.max_iter, "max_iter")
        X, y = validate_data(self, X, y, multi_output=True, **_INPUT)
        multilabel = is_multilabel(y)
        classes, targets = _indicator_targets(y) if multilabel else _class_targets(y)

        wide = not sparse.issparse(X) and X.shape[1] > X.shape[0]
        gram = wide if self.solver == "auto" else self.solver == "gram"
        varies = targets.any(axis=1) & ~targets.all(axis=1)
        # A label that all vectors have, or none, gets a constant score.
        coef = np.zeros((len(targets), X.shape[1]), np.float32)
        intercept = np.where(targets[:, 0], 1.0, -1.0)
        passes = np.zeros(len(targets), int)
        if varies.any():
            solve = self._solve_gram if gram else self._solve_direct
            signs = np.where(targets[varies], 1.0, -1.0)
            coef[varies], intercept[varies], passes[varies] = solve(X, signs)
        self.classes_: NDArray[Any] = classes
        self.multilabel_: bool = multilabel
        self.coef_: NDArray[Any] = coef
        self.intercept_: NDArray[Any] = intercept
        self.n_iter_ = int(passes.max())
        return self

    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return one score per vector and class; with two classes, the second's only."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, reset=False, **_INPUT)
        # In strips for float16, which NumPy would convert all at once.
        split = _strips if X.dtype == np.float16 else lambda matrix: [matrix]
        scores = self.intercept_
        for vectors, coef in zip(split(X), split(self.coef_), strict=True):
            scores = scores + vectors @ coef.T
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the best class of each vector, or an indicator matrix if fitted on one."""
        scores = self.decision_function(X)
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def _solve_direct(self, X: Any, signs: NDArray[Any]) -> _Solution:
        X = X.astype(np.float64, copy=False)
        svm = LinearSVC(C=self.C, tol=1e-5, max_iter=self.max_iter, random_state=self.random_state)
        rows = []
        # One class at a time, because liblinear's random generator is global.
        with threadpool_limits(1, "blas"):
            for sign in signs:
                svm.fit(X, sign)
                rows.append((svm.coef_[0], svm.intercept_[0], svm.n_iter_))
        coef, intercept, passes = map(np.array, zip(*rows, strict=True))
        return coef, intercept, passes

    def _solve_gram(self, X: Any, signs: NDArray[Any]) -> _Solution:
        """Solve LinearSVC's dual, min a'Qa / 2 - sum(a) over a >= 0, with libsvm.

        Q = yy' * (XX' + 1) + I / 2C. Up to its scale, the solution is that of min a'Qa over the
        simplex, which is the one-class SVM with kernel Q and nu = 1 / n. (SVC would leave the
        intercept unpenalised, and so find another classifier.)
        """
        if sparse.issparse(X):
            raise TypeError("solver='gram' does not support sparse vectors; use solver='direct'")
        n, threads = len(X), _core.thread_count(thread_option(self.n_threads))
        gram = _gram_matrix(X, threads)
        gram += 1
        # libsvm keeps Q in float32: a smaller ridge would be lost, and Q could turn singular.
        ridge = np.maximum(0.5 / self.C, 1e-6 * gram.diagonal())
        gram[np.diag_indices(n)] += ridge
        tol = _MARGIN_TOLERANCE / (1 / ridge).sum()  # the divisor bounds sum(a)
        steps = min(self.max_iter * n, np.iinfo(np.int32).max)

        def solve(sign: NDArray[Any]) -> tuple[NDArray[Any], int]:
            kernel = gram * sign
            kernel *= sign[:, None]
            svm = OneClassSVM(kernel="precomputed", nu=1 / n, tol=tol, max_iter=steps).fit(kernel)
            dual = np.zeros(n)
            dual[svm.support_] = svm.dual_coef_[0] / svm.offset_[0]
            return dual * sign, -(-svm.n_iter_ // n)

        # Each worker holds its own Q; together they take about as much memory as X at most.
        workers = min(threads, max(2, X.nbytes // gram.nbytes))
        with ThreadPoolExecutor(workers) as pool:
            duals, passes = map(np.array, zip(*pool.map(solve, signs), strict=True))
        with threadpool_limits(1, "blas"):
            coef = np.hstack([(duals @ strip).astype(np.float32) for strip in _strips(X)])
        return coef, duals.sum(axis=1), passes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.sparse = self.solver != "gram"
        return tags


def _indicator_targets(y: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    y = y.toarray() if sparse.issparse(y) else y
    if not np.isin(y, (0, 1)).all():
        raise ValueError("a matrix of labels must hold only zeros and ones, a column per class")
    return np.arange(y.shape[1]), y.T == 1


def _class_targets(y: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    y = column_or_1d(y, warn=True)
    check_classification_targets(y)
    classes, numbers = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"a classifier needs two classes or more, got one class: {classes[0]}")
    first = 1 if len(classes) == 2 else 0
    return classes, np.arange(first, len(classes))[:, None] == numbers


def _strips(X: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    for start in range(0, X.shape[1], _STRIP):
        yield np.ascontiguousarray(X[:, start : start + _STRIP], np.float32)


def _gram_matrix(X: NDArray[Any], threads: int) -> NDArray[np.float64]:
    """X X', through the core because BLAS rounds differently at each thread count."""
    gram = np.zeros((len(X), len(X)))
    bands = [(start, start + _BAND) for start in range(0, len(X), _BAND)]
    for strip in _strips(X):
        origin = np.zeros(strip.shape[1], np.float32)
        for start, stop in bands:
            product = _core.Projection(strip[start:stop], origin)
            gram[start:, start:stop] += product.apply(strip[start:], 0, threads)
    for start, stop in bands:
        gram[start:stop, stop:] = gram[stop:, start:stop].T
    return gram
