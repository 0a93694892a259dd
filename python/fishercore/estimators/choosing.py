"""Chooses among encoders, and the regularisation, by cross-validation on their Gram matrices.

Each encoder's vectors are centred and scaled to unit variance. Joining them, each times the root
of its weight, then averages their Gram matrices with those weights.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from .._running.threads import one_blas_thread
from ..learning.linear import held_out_scores
from ..sets import LazySets, map_sets
from ..sets.many import itself
from .calibration import Calibration
from .tasks import Task

_Array = NDArray[Any]
# Losses that differ by this many nats are about equally believable. Folds share their training
# sets, so their evidence is weaker than that of independent samples.
_NATS_OF_DOUBT = 3.0
_HOPELESS = 0.88
_LEAST_WEIGHT = 0.12
_TOLERANCE = 0.02  # Of the fits that only compare.


class Fold(NamedTuple):
    learned: _Array  # Positions in the Gram matrices.
    held: _Array
    grams: Mapping[str, _Array]


class Choice(NamedTuple):
    weights: dict[str, float]
    strength: float  # The weight of the loss.
    least_squares: bool  # In place of the task's own loss.
    calibration: Calibration

    def __str__(self) -> str:
        shares = " + ".join(f"{weight:.0%} {name}" for name, weight in self.weights.items())
        return f"{shares}, {'least squares, ' * self.least_squares}C={self.strength:g}"


def choose(folds: Sequence[Fold], rows: _Array, task: Task, n_threads: int | None) -> Choice:
    """`rows` numbers, among the task's samples, those that the Gram matrices hold."""
    trial, names = _Trial(folds, rows, task, n_threads), list(folds[0].grams)
    subsets = [each for size in range(1, len(names) + 1) for each in combinations(names, size)]
    with one_blas_thread():
        screened = list(map_sets(trial.of_subset, LazySets(subsets, itself), n_threads=n_threads))
        weights = _blend(subsets, np.array([each.calibration.loss for each in screened]))
        lowest, low, high, highest = task.strengths
        chosen = trial.by_own_loss(weights, high)
        # On very long vectors least squares often wins, and by more than tuning could make up.
        squares = trial.by_least_squares(weights, task.strengths_of_squares)
        if 0 < squares.calibration.loss < _HOPELESS * chosen.calibration.loss - _NATS_OF_DOUBT:
            return squares
        if task.tells_strength(rows[folds[0].learned]):
            chosen = _best(chosen, trial.by_own_loss(weights, low))
            further = lowest if chosen.strength == low else highest
            chosen = _clearly_best(chosen, trial.by_own_loss(weights, further))
        # Least squares can overrate a blend, so the best encoder alone gets its turn too.
        if len(weights) > 1:
            alone = _best(*screened[: len(names)]).weights
            chosen = _clearly_best(chosen, trial.by_own_loss(alone, chosen.strength))
        return _clearly_best(chosen, squares)


class _Trial:
    """Cross-validates one way to join the encoders and to fit them."""

    def __init__(
        self, folds: Sequence[Fold], rows: _Array, task: Task, n_threads: int | None
    ) -> None:
        self.folds, self.rows, self.task, self.n_threads = folds, rows, task, n_threads
        self.held = rows[np.concatenate([fold.held for fold in folds])]

    def of_subset(self, index: int, subset: tuple[str, ...], threads: int) -> Choice:
        return self.by_least_squares(dict.fromkeys(subset, 1 / len(subset)), self.task.screening)

    def by_least_squares(self, weights: dict[str, float], strengths: Sequence[float]) -> Choice:
        scores = [
            _ridge_scores(
                *_blocks(fold, weights), self.task.targets[:, self.rows[fold.learned]], strengths
            )
            for fold in self.folds
        ]
        tried = zip(strengths, np.concatenate(scores, axis=2), strict=True)
        return _best(
            *(Choice(weights, c, True, self.task.judge(own, self.held)) for c, own in tried)
        )

    def by_own_loss(self, weights: dict[str, float], strength: float) -> Choice:
        scores = [
            held_out_scores(
                *_blocks(fold, weights),
                self.task.loss(self.rows[fold.learned], strength),
                self.n_threads,
                tol=_TOLERANCE,
                max_iter=200,
            )
            for fold in self.folds
        ]
        return Choice(weights, strength, False, self.task.judge(np.hstack(scores), self.held))


def _best(*choices: Choice) -> Choice:
    return min(choices, key=lambda choice: choice.calibration.loss)


def _clearly_best(chosen: Choice, rival: Choice) -> Choice:
    return rival if rival.calibration.loss < chosen.calibration.loss - _NATS_OF_DOUBT else chosen


def _blend(subsets: list[tuple[str, ...]], losses: _Array) -> dict[str, float]:
    """Average the subsets by how believable each is. With little evidence, that keeps them all."""
    # The noise in a difference of sums grows as their root.
    doubt = max(_NATS_OF_DOUBT, np.sqrt(max(losses.min(), 0)) / 2)
    beliefs = np.exp((losses.min() - losses) / doubt)
    weights: dict[str, float] = {}
    for subset, belief in zip(subsets, (beliefs / beliefs.sum()).tolist(), strict=True):
        for name in subset:
            weights[name] = weights.get(name, 0.0) + belief / len(subset)
    kept = {
        name: weight
        for name, weight in weights.items()
        if weight >= min(_LEAST_WEIGHT, max(weights.values()))
    }
    return {name: weight / sum(kept.values()) for name, weight in kept.items()}


def blended(grams: Mapping[str, _Array], weights: Mapping[str, float]) -> _Array:
    return sum(np.float32(weight) * grams[name] for name, weight in weights.items())  # type: ignore[return-value]


def _blocks(fold: Fold, weights: Mapping[str, float]) -> tuple[_Array, _Array]:
    """The products of the learned vectors with each other, and of the held ones with them."""
    columns = blended(fold.grams, weights).take(fold.learned, axis=1)
    own, across = columns[fold.learned], columns[fold.held]
    # About the mean of the learned ones alone, as the final model's are.
    means = own.mean(axis=0)
    for block in own, across:
        block -= block.mean(axis=1, keepdims=True) + (means - means.mean())
    return own, across


def _ridge_scores(
    gram: _Array, across: _Array, targets: _Array, strengths: Sequence[float]
) -> _Array:
    """Return (strengths, outputs, held) scores."""
    mean, scores = targets.mean(axis=1, keepdims=True), []
    for strength in strengths:
        # Rounding may leave the matrix a little short of positive.
        system = gram + np.float32(0.5 / strength + 1e-6 * gram.trace()) * np.eye(
            len(gram), dtype=np.float32
        )
        shares = cho_solve(
            cho_factor(system, overwrite_a=True, check_finite=False),
            (targets - mean).T,
            check_finite=False,
        )
        scores.append((across @ shares).T + mean)
    return np.array(scores)
