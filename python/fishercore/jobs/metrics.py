"""A model's answers for held-out files, and what they are worth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score

_Array = NDArray[Any]
_NEVER = -1e9  # The score of a class that a fold did not learn.


@dataclass
class Answers:
    """A row for each file. `classes` is None for regression, which has one column of scores."""

    truth: _Array  # Names, an indicator matrix or values.
    classes: list[str] | None
    scores: _Array
    probabilities: _Array  # NaN for a model without them.

    @classmethod
    def blank(cls, truth: _Array, classes: list[str] | None) -> Answers:
        shape = len(truth), len(classes or [0])
        return cls(truth, classes, np.full(shape, _NEVER), np.full(shape, np.nan))

    @property
    def metric(self) -> str:
        return (
            "r2"
            if self.classes is None
            else "accuracy"
            if self.truth.ndim == 1
            else "mean_average_precision"
        )

    @property
    def members(self) -> NDArray[np.bool_]:
        """Which classes each file truly has."""
        return (
            self.truth > 0
            if self.truth.ndim == 2
            else self.truth[:, None] == np.array(self.classes)
        )

    @property
    def chosen(self) -> NDArray[np.bool_]:
        """Which classes each file was given."""
        if self.truth.ndim == 2:
            return self.scores > 0
        return self.scores.argmax(axis=1)[:, None] == np.arange(self.scores.shape[1])

    def texts(self) -> tuple[list[str], list[str]]:
        """Each file's true and predicted labels or value."""
        if (classes := self.classes) is None:
            return [f"{v:.7g}" for v in self.truth], [f"{v:.7g}" for v in self.scores[:, 0]]
        true, predicted = (
            ["; ".join(classes[i] for i in np.flatnonzero(row)) for row in marks]
            for marks in (self.members, self.chosen)
        )
        return true, predicted

    def fill(self, rows: _Array, scores: _Array, predictor: Any) -> None:
        named = self.classes is not None and self.truth.ndim == 1
        columns = (
            np.searchsorted(self.classes or [], predictor.classes_)
            if named
            else np.arange(scores.shape[1])
        )
        self.scores[np.ix_(rows, columns)] = scores
        if hasattr(predictor, "predict_proba"):
            self.probabilities[rows] = 0
            self.probabilities[np.ix_(rows, columns)] = predictor.probabilities(scores)

    def of(self, rows: _Array) -> Answers:
        return Answers(self.truth[rows], self.classes, self.scores[rows], self.probabilities[rows])


def measure(answers: Answers, folds: Sequence[_Array]) -> dict[str, Any]:
    """Return the metrics over all the files, and the main one for each fold."""
    found = _metrics(answers, with_auc=True)
    if len(folds) > 1:
        found["per_fold"] = [
            _metrics(answers.of(rows), with_auc=False)[answers.metric] for rows in folds
        ]
    return found


def _metrics(answers: Answers, with_auc: bool) -> dict[str, Any]:
    """Classes count equally. Those without a test file do not count."""
    if answers.classes is None:
        errors = answers.scores[:, 0] - answers.truth
        r2 = float(r2_score(answers.truth, answers.scores[:, 0])) if len(errors) > 1 else 0.0
        return {
            "r2": r2,
            "mean_absolute_error": float(np.abs(errors).mean()),
            "root_mean_squared_error": float(np.sqrt(np.mean(errors**2))),
        }
    members, chosen = answers.members, answers.chosen
    ranking = answers.scores if np.isnan(answers.probabilities).any() else answers.probabilities
    present = np.flatnonzero(members.any(axis=0))
    recall = {answers.classes[i]: float(chosen[members[:, i], i].mean()) for i in present}
    if answers.metric == "accuracy":
        score = np.mean(list(recall.values()))
    else:
        score = np.mean(
            [average_precision_score(members[:, i], answers.scores[:, i]) for i in present]
        )
    areas = [
        roc_auc_score(members[:, i], ranking[:, i])
        for i in present
        if with_auc and not members[:, i].all()
    ]
    return {
        answers.metric: float(score),
        "recall": recall,
        "auc": float(np.mean(areas)) if areas else None,
    }
