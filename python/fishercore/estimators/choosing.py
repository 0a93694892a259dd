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
from threadpoolctl import threadpool_limits

from ..learning.linear import held_out_scores
from ..sets import LazySets, map_sets
from ..sets.many import itself
from .calibration import Calibration
from .tasks import Task

_Array = NDArray[Any]
# Losses that differ by this many nats are about equally believable. Folds share their training
# sets, so their evidence is weaker than that of independent samples.
_NATS_OF_DOUBT = 3.0
_LEAST_WEIGHT = 0.12
_TOLERANCE = 0.02  # Of the fits that only compare.


class Fold(NamedTuple):
    learned: _Array  # Positions in the Gram matrices.
    held: _Array
    grams: Mapping[str, _Array]


class Choice(NamedTuple):
    weights: dict[str, float]
    strength: float
    calibration: Calibration


def choose(folds: Sequence[Fold], rows: _Array, task: Task, n_threads: int | None) -> Choice:
    """`rows` numbers, among the task's samples, those that the Gram matrices hold."""
    held = rows[np.concatenate([fold.held for fold in folds])]
    names = list(folds[0].grams)

    def by_least_squares(index: int, subset: tuple[str, ...], threads: int) -> float:
        weights = dict.fromkeys(subset, 1 / len(subset))
        scores = [
            _ridge_scores(*_blocks(fold, weights), task.targets[:, rows[fold.learned]], task.ridges)
            for fold in folds
        ]
        return min(task.judge(each, held).loss for each in np.concatenate(scores, axis=2))

    def by_own_loss(weights: dict[str, float], strength: float) -> Choice:
        scores = [
            held_out_scores(
                *_blocks(fold, weights),
                task.loss(rows[fold.learned], strength),
                n_threads,
                tol=_TOLERANCE,
                max_iter=200,
            )
            for fold in folds
        ]
        return Choice(weights, strength, task.judge(np.hstack(scores), held))

    def best(*choices: Choice) -> Choice:
        return min(choices, key=lambda choice: choice.calibration.loss)

    def clearly_best(chosen: Choice, rival: Choice) -> Choice:
        return (
            rival if rival.calibration.loss < chosen.calibration.loss - _NATS_OF_DOUBT else chosen
        )

    subsets = [each for size in range(1, len(names) + 1) for each in combinations(names, size)]
    with threadpool_limits(1, "blas"):  # BLAS rounds differently at each thread count.
        losses = np.array(
            list(map_sets(by_least_squares, LazySets(subsets, itself), n_threads=n_threads))
        )
        weights = _blend(subsets, losses)
        lowest, low, high, highest = task.strengths
        chosen = by_own_loss(weights, high)
        if task.tells_strength(rows[folds[0].learned]):
            chosen = best(chosen, by_own_loss(weights, low))
            chosen = clearly_best(
                chosen, by_own_loss(weights, lowest if chosen.strength == low else highest)
            )
        # Least squares can overrate a blend, so the best encoder alone gets its turn too.
        if len(weights) > 1:
            alone = {names[int(losses[: len(names)].argmin())]: 1.0}
            chosen = clearly_best(chosen, by_own_loss(alone, chosen.strength))
    return chosen


def _blend(subsets: list[tuple[str, ...]], losses: _Array) -> dict[str, float]:
    """Average the subsets by how believable each is. With little evidence, that keeps them all."""
    beliefs = np.exp((losses.min() - losses) / _NATS_OF_DOUBT)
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


def _ridge_scores(gram: _Array, across: _Array, targets: _Array, ridges: Sequence[float]) -> _Array:
    """Return (ridges, outputs, held) scores."""
    mean, scores = targets.mean(axis=1, keepdims=True), []
    for ridge in ridges:
        # Rounding may leave the matrix a little short of positive.
        system = gram + np.float32(ridge + 1e-6 * gram.trace()) * np.eye(
            len(gram), dtype=np.float32
        )
        shares = cho_solve(
            cho_factor(system, overwrite_a=True, check_finite=False),
            (targets - mean).T,
            check_finite=False,
        )
        scores.append((across @ shares).T + mean)
    return np.array(scores)
