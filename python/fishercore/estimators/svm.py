"""A one-against-rest linear SVM for vectors of any width and number."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from .._options import Option, anything, instance_of, one_of, or_else, positive, positive_int
from .._running.threads import N_THREADS, PROGRESS
from ..errors import InputError, InputTypeError
from ..learning.linear import anchor_of, fit_linear, linear_scores
from ..learning.losses import SquaredHinge
from ..learning.products import CentredMatrix
from ..sets.numbers import real_array
from .base import Stage, with_options
from .calibration import calibrate, probabilities
from .folds import fold_numbers, group_numbers, held_out, strata_of_classes
from .matrices import as_matrix
from .targets import Classes, balanced_weights, read_classes

_CALIBRATION_VECTORS = 2000


@with_options(
    Option(
        "C",
        10,
        positive,
        "float",
        "Weight of the loss. The default suits vectors of unit length.",
        positional=True,
    ),
    Option(
        "class_weight",
        None,
        or_else(instance_of(Mapping), None, "balanced"),
        'dict or "balanced"',
        "Multiplies the loss of each class's vectors.",
    ),
    Option(
        "solver",
        "auto",
        one_of("auto", "gram", "direct"),
        '{"auto", "gram", "direct"}',
        'All find the same classifier. "gram" works on the inner products of the vectors, and '
        '"auto" takes it when that is quicker.',
    ),
    Option("max_iter", 1000, positive_int, "int", "The most iterations."),
    Option("random_state", 0, anything, "int", "It has no effect: the solver draws nothing."),
    PROGRESS,
    N_THREADS,
)
class LinearSVM(ClassifierMixin, Stage):
    """One-against-rest linear SVM with the squared hinge loss, as in ``LinearSVC``.

    <parameters>

    Attributes
    ----------
    classes_ : ndarray
        The labels, or the column numbers of a multi-label indicator matrix.
    coef_, intercept_ : ndarray
        One row and one number per class; with two classes, those of the second only.
    multilabel_ : bool
        Whether ``predict`` returns an indicator matrix.

    Examples
    --------
    >>> fc.LinearSVM().fit([[0, 1], [1, 0]], ["up", "right"]).predict([[0.1, 0.8]])
    array(['up'], dtype='<U5')
    """

    takes, gives = "vectors", "predictions"
    C: float
    class_weight: Any
    solver: str
    n_threads: int | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from vectors ``X`` and class labels or a multi-label indicator matrix ``y``."""
        options = self.check()
        X = as_matrix(self, X, fitting=True, sparse=True)
        if hasattr(X, "toarray") and self.solver == "gram":
            raise InputTypeError("solver='gram' does not support sparse vectors; use 'direct'")
        classes = read_classes(y, X.shape[0])
        weights = options["C"] * self._weights(classes, sample_weight)
        outputs = slice(len(classes.names) == 2 and not classes.multilabel, None)
        members = classes.members[outputs]
        weights = np.broadcast_to(weights, classes.members.shape)[outputs]

        varies = members.any(axis=1) & ~members.all(axis=1)
        # A label that all vectors have, or none, gets a constant score.
        coef = np.zeros((len(members), X.shape[1]), np.float32)
        intercept, n_iter = np.where(members[:, 0], 1.0, -1.0), 0
        if varies.any():
            matrix = CentredMatrix(X, self.n_threads)
            loss = SquaredHinge(
                np.where(members[varies], np.float32(1), np.float32(-1)), weights[varies]
            )
            coef[varies], intercept[varies], solution = fit_linear(
                matrix,
                loss,
                anchor_of(matrix),
                form=self.solver,
                max_iter=options["max_iter"],
                progress=options["progress"],
            )
            n_iter = solution.n_iter
            if not solution.converged:
                message = f"the SVM had not converged after max_iter={n_iter} iterations"
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.__dict__.pop("slope_", None)
        self.classes_, self.multilabel_ = classes.names, classes.multilabel
        self.coef_, self.intercept_, self.n_iter_ = coef, intercept, n_iter
        return self

    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return one score per vector and class; with two classes, the second's only."""
        coef = self._fitted("coef_")
        scores = linear_scores(
            as_matrix(self, X, sparse=True), coef, self.intercept_, self.n_threads
        )
        return scores[:, 0] if len(coef) == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the best class of each vector, or an indicator matrix if fitted on one."""
        scores = self.decision_function(X)
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def calibrate(self, X: Any, y: Any, groups: Any = None) -> Self:
        """After `fit`, learn `predict_proba` from a twin that sees only a part of the vectors."""
        classes = read_classes(y, X.shape[0])
        strata, numbers = strata_of_classes(classes.members), group_numbers(groups, X.shape[0])
        marked = held_out(strata, numbers, 0.25, 0)
        # A limited number of each class, so that this costs less than the fit.
        ranks = fold_numbers(
            strata, np.arange(len(strata)), 1 + len(strata) // _CALIBRATION_VECTORS, 0
        )
        held, learned = (np.flatnonzero(side & (ranks == 0)) for side in (marked, ~marked))
        members = classes.members.T
        if len(held) and members[learned].any(axis=0).sum() > 1:
            twin = LinearSVM(
                self.C,
                class_weight="balanced" if self.class_weight else None,
                n_threads=self.n_threads,
            )
            twin.fit(X[learned], members[learned].astype(int))
            scores = twin.decision_function(X[held]).T
            own = Classes(classes.names, members[held].T, classes.multilabel)
            self.slope_ = float(calibrate(scores, own).slope)
        return self

    @available_if(lambda self: hasattr(self, "slope_"))
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return each class's probability. It needs `calibrate`."""
        return self.probabilities(self.scores(X))

    def scores(self, vectors: Any) -> NDArray[Any]:
        """Like `decision_function`, but always with a column for each class."""
        scores = self.decision_function(vectors)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    def probabilities(self, scores: NDArray[Any]) -> NDArray[Any]:
        return probabilities(self._fitted("slope_") * scores, self.multilabel_)

    def _weights(self, classes: Classes, sample_weight: Any) -> NDArray[np.float64]:
        count = classes.members.shape[1]
        weights = np.asarray(
            real_array(1 if sample_weight is None else sample_weight, "sample_weight"), float
        )
        if weights.shape not in ((), (count,)) or not np.all((weights >= 0) & (weights < np.inf)):
            raise InputError(f"sample_weight must be {count} finite numbers, none negative")
        if not weights.any():
            raise InputError("every sample_weight is zero")
        if self.class_weight is None:
            return weights
        if self.class_weight == "balanced":
            return weights * balanced_weights(classes, weights)
        for name in self.class_weight.keys() - set(classes.names.tolist()):
            raise InputError(f"class_weight names {name!r}, which is not one of the classes")
        own = np.array([self.class_weight.get(name, 1) for name in classes.names.tolist()], float)
        if not np.all((own >= 0) & (own < np.inf)):
            raise InputError("class_weight must hold finite numbers, none negative")
        per_label = np.where(classes.members, own[:, None], 1)
        return weights * (per_label if classes.multilabel else per_label.prod(axis=0))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.sparse = self.solver != "gram"
        return tags
