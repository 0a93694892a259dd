"""What differs between classifying and regressing, for a model that chooses its own encoders."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..learning.losses import Loss, Softmax, Squared, SquaredHinge
from .calibration import Calibration, calibrate
from .folds import strata_of_classes, strata_of_values
from .targets import Classes, balanced_weights

_Array = NDArray[Any]


class Classification:
    # Weights of the loss. Of the own loss's, the middle two are tried, then one beyond the better.
    screening: tuple[float, ...] = (3,)
    strengths_of_squares: tuple[float, ...] = (1, 15)
    strengths: tuple[float, ...] = (0.05, 2, 100, 3000)

    def __init__(self, classes: Classes) -> None:
        self.classes, self.targets = classes, classes.members.astype(np.float32)
        self.strata = strata_of_classes(classes.members)
        self.labels = (
            classes.members.T.astype(int) if classes.multilabel else classes.members.argmax(axis=0)
        )

    def loss(self, rows: _Array, strength: float) -> Loss:
        own = self._of(rows)
        weights = strength * balanced_weights(own)
        if own.multilabel:
            return SquaredHinge(2 * self.targets[:, rows] - 1, weights / 4)
        return Softmax(own.members, weights)

    def can_score(self, learned: _Array, held: _Array) -> _Array:
        """Those of the `held` rows whose class was learned."""
        known = self.classes.members[:, learned].sum(axis=1) > 0
        return held if self.classes.multilabel else held[known[self.strata[held]]]

    def can_judge(self, rows: _Array) -> bool:
        members = self.classes.members[:, rows]
        return bool((members.any(axis=1) & ~members.all(axis=1)).any())

    def tells_strength(self, learned: _Array) -> bool:
        """With one sample a class, every strength gives about the same classifier."""
        return bool(np.median(self.classes.members[:, learned].sum(axis=1)) > 2)

    def judge(self, scores: _Array, rows: _Array) -> Calibration:
        return calibrate(scores, self._of(rows), self.classes.members.sum(axis=1).clip(min=1))

    def _of(self, rows: _Array) -> Classes:
        return self.classes._replace(members=self.classes.members[:, rows])


class Regression:
    screening: tuple[float, ...] = (0.15, 5, 150)
    strengths_of_squares: tuple[float, ...] = (0.03, 1, 30, 1000)
    strengths: tuple[float, ...] = (0.005, 0.15, 5, 150)
    labels = None

    def __init__(self, values: _Array) -> None:
        """`values` has a row for each output."""
        self.mean, self.unit = values.mean(axis=1), values.std(axis=1)
        self.unit[self.unit == 0] = 1
        self.targets = ((values - self.mean[:, None]) / self.unit[:, None]).astype(np.float32)
        self.strata = strata_of_values(values[0])

    def loss(self, rows: _Array, strength: float) -> Loss:
        return Squared(self.targets[:, rows], np.array(strength))

    def can_score(self, learned: _Array, held: _Array) -> _Array:
        return held

    def can_judge(self, rows: _Array) -> bool:
        return len(rows) > 2

    def tells_strength(self, learned: _Array) -> bool:
        return True

    def judge(self, scores: _Array, rows: _Array) -> Calibration:
        """The loss is that of Gaussian errors of the best variance, so it is in nats too."""
        error = np.mean(np.square(scores - self.targets[:, rows], dtype=float))
        return Calibration(1.0, np.zeros(len(scores)), len(rows) * float(np.log(error + 1e-12)) / 2)


Task = Classification | Regression
