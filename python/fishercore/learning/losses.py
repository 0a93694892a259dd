"""The losses of linear models. Scores and targets have a row for each output."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]


class Loss:
    """The sum over vectors of a weight times a convex function of their scores."""

    joint = False  # Whether the outputs are one problem, and not one each.

    def __init__(self, targets: _Array, weights: _Array) -> None:
        self.targets = np.ascontiguousarray(targets, np.float32)
        self.weights = np.broadcast_to(np.asarray(weights, np.float32), self.targets.shape)

    def slopes(self, scores: _Array) -> _Array:
        """The derivative in each score."""
        raise NotImplementedError

    def along(self, scores: _Array, change: _Array) -> tuple[_Array, _Array]:
        """The first and second derivative of each output's loss in the direction `change`."""
        raise NotImplementedError


def _row_sums(*factors: _Array) -> _Array:
    return np.einsum(",".join(["ij"] * len(factors)) + "->i", *factors).astype(np.float64)


class Squared(Loss):
    """(score - target)^2."""

    def slopes(self, scores: _Array) -> _Array:
        return 2 * self.weights * (scores - self.targets)

    def along(self, scores: _Array, change: _Array) -> tuple[_Array, _Array]:
        return _row_sums(self.slopes(scores), change), 2 * _row_sums(self.weights, change, change)


class SquaredHinge(Loss):
    """max(0, 1 - target * score)^2, for targets of -1 and 1."""

    def slopes(self, scores: _Array) -> _Array:
        return 2 * self.weights * (scores - self.targets) * (scores * self.targets < 1)

    def along(self, scores: _Array, change: _Array) -> tuple[_Array, _Array]:
        pull = self.weights * change
        pull *= scores * self.targets < 1
        return 2 * _row_sums(pull, scores - self.targets), 2 * _row_sums(pull, change)


class Softmax(Loss):
    """The cross-entropy of the softmax of a vector's scores, for targets that sum to one."""

    joint = True

    def slopes(self, scores: _Array) -> _Array:
        return self.weights * (self._shares(scores) - self.targets)

    def along(self, scores: _Array, change: _Array) -> tuple[_Array, _Array]:
        shares = self._shares(scores)
        centred = change - np.einsum("ij,ij->j", shares, change)
        first = _row_sums(self.weights, shares - self.targets, change)
        return first, _row_sums(self.weights * shares, centred, centred)

    @staticmethod
    def _shares(scores: _Array) -> _Array:
        # The floor keeps subnormal numbers, which are slow, out of the products.
        shares = np.exp(np.maximum(scores - scores.max(axis=0), np.float32(-30)))
        return shares / shares.sum(axis=0)
