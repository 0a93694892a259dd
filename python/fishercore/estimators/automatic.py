"""Sets in, predictions out, with the encoders and the regularisation chosen from the data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from .._options import Option, or_else
from ..errors import InputError, InputTypeError, SetError
from ..learning.linear import fit_linear, linear_scores
from ..learning.losses import Squared
from ..sets import as_set, as_sets
from ..sets.many import as_lazy
from ..sets.numbers import real_array
from ..sets.sampling import SAMPLING, generator
from .base import SetToVector, with_options
from .calibration import Calibration, probabilities
from .candidates import candidates_for
from .choosing import Choice
from .class_token import ClassToken
from .comparison import Comparison
from .folds import group_numbers
from .passes import Running
from .pooled import ENCODERS
from .targets import read_classes
from .tasks import Classification, Regression, Task

_Array = NDArray[Any]
_MOST_ENCODERS = 8  # Every subset of them is tried.


def _named_encoders(value: Any, name: str) -> dict[str, Any]:
    known: dict[str, Any] = {**ENCODERS, "cls": partial(ClassToken, l2=True)}
    found: dict[str, Any] = {}
    for each in value if isinstance(value, list | tuple) else [value]:
        if isinstance(each, str) and each in known:
            found[each] = known[each]()
        elif isinstance(each, SetToVector):
            each.check()
            label = type(each).__name__
            found[f"{label} {len(found) + 1}" if label in found else label] = each
        else:
            raise InputTypeError(
                f"{name} must hold encoders, or names among {', '.join(known)}, not {each!r}"
            )
    if not 0 < len(found) <= _MOST_ENCODERS:
        raise InputError(f"{name} must hold 1 to {_MOST_ENCODERS} encoders, not {len(found)}")
    return found


_OPTIONS = (
    Option(
        "encoders",
        "auto",
        or_else(_named_encoders, "auto"),
        'list of estimators or names, or "auto"',
        "What to choose from. By default those that suit the descriptors.",
        positional=True,
    ),
    *SAMPLING,
)
_ATTRIBUTES = """encoders_ : list of estimators
        The fitted encoders that were chosen. `transform` joins their vectors, times `factors_`.
    weights_ : dict
        Each one's name, and its share of the joined vectors' variance.
    choice_ : str
        The choice in words.
    margin_ : float
        Half the range of a class's scores over the training sets.
    coef_, intercept_ : ndarray
        The linear model on the joined vectors, with a row for each output."""


class _SetModel(SetToVector):
    gives = "predictions"
    random_state: Any

    def _fit(self, X: Any, task: Task, groups: Any) -> None:
        options, sets = self.check(), as_lazy(X)
        seed = int(generator(self.random_state).integers(2**31))
        groups, encoders = group_numbers(groups, len(sets)), options["encoders"]
        if encoders == "auto":
            encoders = candidates_for(
                sets, task, max_descriptors=options["max_descriptors"], random_state=seed
            )
        running = Running(self.executor, self.progress, self.n_threads)
        comparison = Comparison(encoders, sets, task, running, seed)
        tested = comparison.choice(groups)
        choice = tested or _untested(list(comparison.fitted), task)
        matrix, is_empty = comparison.joined(choice.weights)

        loss = task.loss(np.arange(len(sets)), choice.strength)
        if choice.least_squares:
            loss = Squared(task.targets, np.array(choice.strength))
        loss.weights = loss.weights * ~is_empty
        at_mean, form = np.zeros_like(matrix.mean), "gram" if comparison.is_whole else "auto"
        coef, intercept, _ = fit_linear(
            matrix, loss, at_mean, form=form, tol=3e-3, progress=self.progress
        )

        slope, offsets, _ = choice.calibration
        self.coef_, self.intercept_ = np.float32(slope) * coef, slope * intercept + offsets
        self.margin_ = slope * float(np.ptp(matrix.scores(coef), axis=1).mean()) / 2 or 1.0
        self.weights_, self.factors_ = choice.weights, matrix.factors
        self.encoders_ = [comparison.fitted[name] for name in choice.weights]
        basis = f"{len(comparison.rows)} sets cross-validated" if tested else "too few sets to test"
        self.choice_ = f"{choice} (of {', '.join(comparison.fitted)}; {basis})"

    def vector_size(self) -> int:
        return self._fitted("coef_").shape[1]

    def vector_function(self) -> Any:
        functions = [encoder.vector_function() for encoder in self._fitted("encoders_")]
        return partial(_joined, functions, self.factors_)

    def scores(self, vectors: Any) -> _Array:
        """Return the outputs for the vectors that `transform` gives."""
        return linear_scores(vectors, self._fitted("coef_"), self.intercept_, self.n_threads)

    def _scores_of_sets(self, X: Any) -> _Array:
        """No more than a few vectors exist at a time."""
        work, batches, batch = partial(_of_a_set_with_rows, self.vector_function()), [], []
        for vector in self._each(work, as_sets(X)[1]):
            batch.append(vector)
            if len(batch) == 64:
                batches.append(self.scores(np.array(batch)))
                batch = []
        rest = self.scores(np.array(batch)) if batch else np.empty((0, len(self.coef_)))
        return np.concatenate([*batches, rest])


def _untested(names: list[str], task: Task) -> Choice:
    """With nothing to hold out, trust only the encoders that cannot remember a set."""
    plain = [name for name in names if name in ("cls", "mean", "cov")] or names
    plain = ["cls"] if "cls" in plain and len(task.targets) > 20 else plain
    neutral = Calibration(1.0, np.zeros(len(task.targets)), 0.0)
    return Choice(dict.fromkeys(plain, 1 / len(plain)), task.strengths[2], False, neutral)


def _joined(
    functions: Sequence[Any], factors: Sequence[float], number: int, raw: Any, threads: int
) -> _Array:
    rows = as_set(raw, number)
    pairs = zip(functions, factors, strict=True)
    return np.concatenate(
        [np.float32(factor) * function(number, rows, threads) for function, factor in pairs]
    )


def _of_a_set_with_rows(function: Any, number: int, raw: Any, threads: int) -> _Array:
    if not len(rows := as_set(raw, number)):
        raise SetError("has no descriptors, so nothing can be predicted of it", number)
    return function(number, rows, threads)


@with_options(*_OPTIONS)
class SetClassifier(ClassifierMixin, _SetModel):
    __doc__ = f"""Classifies sets, choosing and combining encoders by cross-validation.

    Every class counts equally, in its predictions and its probabilities, however rare it was.

    <parameters>

    Attributes
    ----------
    classes_, multilabel_
        As in `LinearSVM`.
    {_ATTRIBUTES}

    Examples
    --------
    >>> sets = np.random.default_rng(0).normal(size=(8, 50, 12)) + [[[0]], [[1]]] * 4
    >>> fc.SetClassifier().fit(sets[2:], ["low", "high"] * 3).predict(sets[:2])
    array(['low', 'high'], dtype='<U4')
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from sets and their classes, or a multi-label indicator matrix.

        Sets of one of the `groups`, such as a patient, are held out together.
        """
        self.check()
        sets = as_lazy(X)
        classes = read_classes(y, len(sets))
        self._fit(sets, Classification(classes), groups)
        self.classes_, self.multilabel_ = classes.names, classes.multilabel
        self.class_count_ = classes.members.sum(axis=1)
        if classes.multilabel:  # A label that all sets have, or none, is certain.
            constant = self.class_count_ % len(sets) == 0
            self.coef_[constant] = 0
            self.intercept_[constant] = np.where(self.class_count_[constant], 1, -1) * np.log(
                len(sets) + 1
            )
        return self

    def decision_function(self, X: Any) -> _Array:
        """Return one logit per set and class; with two classes, the second's lead."""
        scores = self._scores_of_sets(X)
        return (
            scores[:, 1] - scores[:, 0]
            if len(self.classes_) == 2 and not self.multilabel_
            else scores
        )

    def predict_proba(self, X: Any) -> _Array:
        """Return one probability per set and class."""
        return self.probabilities(self._scores_of_sets(X))

    def predict(self, X: Any) -> _Array:
        """Return the likeliest class of each set, or an indicator matrix if fitted on one."""
        scores = self._scores_of_sets(X)
        return (
            (scores > 0).astype(int) if self.multilabel_ else self.classes_[scores.argmax(axis=1)]
        )

    def probabilities(self, scores: _Array) -> _Array:
        return probabilities(scores, self.multilabel_)


@with_options(*_OPTIONS)
class SetRegressor(RegressorMixin, _SetModel):
    __doc__ = f"""Predicts numbers from sets, choosing and combining encoders by cross-validation.

    <parameters>

    Attributes
    ----------
    {_ATTRIBUTES}

    Examples
    --------
    >>> rng, sizes = np.random.default_rng(0), np.arange(20.0)
    >>> sets = [rng.normal(size, 1, (50, 12)) for size in sizes]
    >>> fc.SetRegressor().fit(sets[::2], sizes[::2]).predict(sets[7:8]).round()
    array([7.])
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from sets and a number, or a row of numbers, for each. See `SetClassifier.fit`."""
        self.check()
        sets, values = as_lazy(X), real_array(y, "y").astype(float)
        if values.ndim not in (1, 2) or len(values) != len(sets) or len(sets) < 2:
            raise InputError(
                f"y must have a value for each of two or more sets, not shape {values.shape} for "
                f"{len(sets)}"
            )
        if not np.isfinite(values).all():
            raise InputError(
                f"y holds NaN or infinity, for set {np.argwhere(~np.isfinite(values))[0, 0]}"
            )
        task = Regression(values.reshape(len(values), -1).T)
        self._fit(sets, task, groups)
        self.coef_ = (self.coef_ * task.unit[:, None]).astype(np.float32)
        self.intercept_, self.flat_ = self.intercept_ * task.unit + task.mean, values.ndim == 1
        return self

    def predict(self, X: Any) -> _Array:
        """Return each set's value, or row of them."""
        values = self._scores_of_sets(X)
        return values[:, 0] if self.flat_ else values
