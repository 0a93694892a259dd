"""The one solver of linear models: min |w|^2 / 2 + b^2 / 2 + loss(X w + b), for all outputs.

It is L-BFGS (Liu and Nocedal, "On the Limited Memory BFGS Method for Large Scale Optimization")
with exact line searches, which need only the scores. An iteration reads the vectors twice. Where
they are few, w is kept as a combination of them, and an iteration reads their Gram matrix once.
SciPy's optimisers can do neither that nor a separate step for each output.
"""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._running.progress import progress_bar
from ..errors import InputError
from .losses import Loss
from .products import CentredMatrix, JoinedMatrix

_Array = NDArray[Any]
_MEMORY = 8
_MOST_GRAM_ROWS = 16_384  # 1 GB
_TYPICAL_ITERATIONS = 80
_OFFSET_VARIANCE = 0.02  # Of the vectors' total. From 0.01 to 0.05, the iterations hardly differ.


class Solution(NamedTuple):
    directions: _Array  # A row for each output, in the space's own form.
    offsets: _Array  # The scores of the mean vector.
    n_iter: int
    converged: bool


class Direct:
    """A direction is its coefficients."""

    def __init__(self, matrix: CentredMatrix | JoinedMatrix, anchor: _Array) -> None:
        self.matrix, self.size, self.anchor = matrix, matrix.shape[1], anchor
        self.offset_variance = _OFFSET_VARIANCE * matrix.spread**2

    def combine(self, shares: _Array, of_anchor: _Array) -> _Array:
        """The direction ``shares @ X + of_anchor * anchor``."""
        directions = self.matrix.combinations(shares)
        directions += np.outer(of_anchor.astype(np.float32), self.anchor)
        return directions

    def scores(self, directions: _Array) -> tuple[_Array, _Array]:
        """The inner products with the centred vectors, and with the anchor."""
        return self.matrix.scores(directions), np.einsum("ij,j->i", directions, self.anchor)

    def inner(self, left: _Array, right: _Array) -> _Array:
        return np.einsum("ij,ij->i", left, right)


class Spanned:
    """A direction is its shares of the vectors and the anchor, then its products with them."""

    def __init__(self, gram: _Array, n_threads: int | None, offset_variance: float) -> None:
        """`gram` has a last row and column for the anchor."""
        self._gram, self._count = CentredMatrix(gram, n_threads, centred=False), len(gram)
        self.size, self.offset_variance = 2 * len(gram), offset_variance

    def combine(self, shares: _Array, of_anchor: _Array) -> _Array:
        shares = np.column_stack([shares, of_anchor.astype(np.float32)])
        return np.hstack([shares, self._gram.combinations(shares)])

    def scores(self, directions: _Array) -> tuple[_Array, _Array]:
        return directions[:, self._count : -1], directions[:, -1]

    def inner(self, left: _Array, right: _Array) -> _Array:
        return np.einsum("ij,ij->i", left[:, : self._count], right[:, self._count :])

    def shares(self, directions: _Array) -> tuple[_Array, _Array]:
        return directions[:, : self._count - 1], directions[:, self._count - 1]


def anchor_of(matrix: CentredMatrix) -> _Array:
    """Where the penalised intercept is the score, seen from the mean.

    That is the origin, as in liblinear. For vectors far from it, the penalty would forbid every
    boundary that misses it. So beyond a few of their spreads, the anchor soon moves to the mean.
    """
    distance = float(np.linalg.norm(matrix.mean.astype(np.float64)))
    near = max(1, 4 * matrix.spread)
    return -matrix.mean * np.float32((near / max(distance, near)) ** 4)


def fit_linear(
    matrix: CentredMatrix | JoinedMatrix,
    loss: Loss,
    anchor: _Array,
    *,
    form: str = "auto",
    **options: Any,
) -> tuple[_Array, _Array, Solution]:
    """Return the coefficients and the intercepts. `form` is "gram", "direct" or the quicker."""
    direct = Direct(matrix, anchor)
    count, width = matrix.shape
    outputs = max(16, len(loss.targets))  # Fewer cost as much, since reading dominates.
    gram_work = count * width / 2 + _TYPICAL_ITERATIONS * outputs * count
    direct_work = _TYPICAL_ITERATIONS * outputs * 2 * width
    pays = not matrix.is_sparse and count <= min(width, _MOST_GRAM_ROWS) and gram_work < direct_work
    solution = None
    if form == "gram" or (form == "auto" and pays):
        gram = np.empty((count + 1, count + 1), np.float32)
        matrix.gram(gram[:-1, :-1])
        gram[-1, :-1] = gram[:-1, -1] = matrix.scores(direct.anchor[None])[0]
        gram[-1, -1] = np.einsum("i,i->", direct.anchor, direct.anchor)
        spanned = Spanned(gram, matrix.n_threads, direct.offset_variance)
        with np.errstate(all="ignore"):  # The check below catches an overflow.
            solution = minimise(spanned, loss, **options)
            coefficients = direct.combine(*spanned.shares(solution.directions))
            # A float32 Gram matrix is too coarse for long vectors or large weights.
            if not _is_near_minimum(direct, loss, coefficients, solution.offsets):
                solution = None
    if solution is None:
        solution = minimise(direct, loss, **options)
        coefficients = solution.directions
    at_mean = np.einsum("ij,j->i", coefficients, matrix.mean, dtype=np.float64)
    return coefficients, solution.offsets - at_mean, solution


def _is_near_minimum(space: Direct, loss: Loss, coefficients: _Array, offsets: _Array) -> bool:
    """A gradient under a tenth of the solution's length leaves 1% of the objective to gain."""
    point = _Move(coefficients, offsets)
    gradient = _gradient(space, loss, point, *_scores_of(space, point))
    return bool(
        np.all(_inner(space, gradient, gradient) / 0.1**2 - _inner(space, point, point) <= 0)
    )


def held_out_scores(
    gram: _Array, across: _Array, loss: Loss, n_threads: int | None, **options: Any
) -> _Array:
    """Fit on vectors with this Gram matrix, and score others by their products `across`."""
    # Offsets stay unscaled: long steps amplify the rounding, and no vectors are here to check by.
    spanned = Spanned(np.pad(gram, (0, 1)), n_threads, offset_variance=1)
    solution = minimise(spanned, loss, **options)
    shares, _ = spanned.shares(solution.directions)
    return (
        CentredMatrix(across, n_threads, centred=False).scores(shares) + solution.offsets[:, None]
    )


def linear_scores(
    X: Any, coefficients: _Array, intercepts: _Array, n_threads: int | None
) -> _Array:
    """``X @ coefficients.T + intercepts``, for rows of any type, however far from the origin."""
    matrix = CentredMatrix(X, n_threads, centred=False)
    if not matrix.is_sparse and np.abs(intercepts).max() > 100:
        matrix.mean = np.array(X[0], np.float32)
    at_mean = np.einsum("ij,j->i", coefficients, matrix.mean, dtype=np.float64)
    scores = matrix.scores(coefficients).T + (intercepts + at_mean)
    if not np.isfinite(scores).all():
        raise InputError("the vectors hold NaN or infinity, or overflow float32")
    return scores


class _Move(NamedTuple):
    """A direction in the space, with a change of the offsets."""

    directions: _Array
    offsets: _Array

    def add(self, factors: _Array, other: _Move) -> None:
        self.directions.__iadd__(factors.astype(np.float32)[:, None] * other.directions)
        self.offsets.__iadd__(factors * other.offsets)

    def times(self, factors: _Array) -> _Move:
        return _Move(factors.astype(np.float32)[:, None] * self.directions, factors * self.offsets)


def _inner(space: Direct | Spanned, left: _Move, right: _Move) -> _Array:
    return space.inner(left.directions, right.directions) + left.offsets * right.offsets


def _scores_of(space: Direct | Spanned, move: _Move) -> tuple[_Array, _Array]:
    """Those of the vectors, and the intercepts."""
    scores, at_anchor = space.scores(move.directions)
    return scores + move.offsets.astype(np.float32)[:, None], at_anchor + move.offsets


def _gradient(
    space: Direct | Spanned, loss: Loss, point: _Move, scores: _Array, intercepts: _Array
) -> _Move:
    slopes = loss.slopes(scores)
    directions = space.combine(slopes, intercepts)
    directions += point.directions
    return _Move(directions, slopes.sum(axis=1, dtype=np.float64) + intercepts)


def _easing(space: Direct | Spanned, loss: Loss, scores: _Array) -> Any:
    """An offset moves every score alike, so it is far stiffer than any direction.

    Scaling it to an ordinary one's curvature saves two iterations in three.
    """
    if space.offset_variance == 1 or loss.joint:  # A joint loss ignores a common shift.
        return 1.0
    stiffness = loss.along(scores, np.ones_like(scores))[1]
    return (1 + stiffness * space.offset_variance) / (1 + stiffness)


def minimise(
    space: Direct | Spanned,
    loss: Loss,
    *,
    max_iter: int = 1000,
    tol: float = 1e-3,
    progress: bool | None = False,
) -> Solution:
    """Stop when no gradient is longer than `tol` times its solution, which bounds the error."""
    outputs = len(loss.targets)

    def total(values: _Array) -> _Array:
        return np.full(outputs, values.sum()) if loss.joint else values

    def inner(left: _Move, right: _Move) -> _Array:
        return total(_inner(space, left, right))

    point = _Move(np.zeros((outputs, space.size), np.float32), np.zeros(outputs))
    scores, intercepts = np.zeros(loss.targets.shape, np.float32), np.zeros(outputs)
    history: deque[tuple[_Move, _Move, _Array]] = deque(maxlen=_MEMORY)
    last: tuple[_Move, _Move] | None = None
    stalls = np.zeros(outputs, int)
    with progress_bar(progress, None, "Linear model") as bar:
        for n_iter in range(max_iter + 1):
            gradient = _gradient(space, loss, point, scores, intercepts)
            # Long vectors stall at the rounding of float32 before their gradient is short.
            active = (inner(gradient, gradient) > tol**2 * inner(point, point)) & (stalls < 5)
            if not active.any() or n_iter == max_iter:
                break
            if last is not None:
                step, change = last
                change.add(np.full(outputs, -1.0), gradient)  # This is minus the change.
                curvature = -inner(step, change)
                history.append((step, change, _ratio(np.ones(outputs), curvature)))

            move, shares = gradient.times(-1.0 * active), []
            for step, change, reciprocal in reversed(history):
                shares.append(reciprocal * inner(step, move))
                move.add(shares[-1], change)
            easing = _easing(space, loss, scores)
            move = _Move(move.directions, easing * move.offsets)
            if history:
                _, change, reciprocal = history[-1]
                eased = _Move(change.directions, easing * change.offsets)
                scale = _ratio(np.ones(outputs), reciprocal * inner(change, eased))
                move = move.times(np.where(scale > 0, scale, 1))
            for (step, change, reciprocal), share in zip(history, reversed(shares), strict=True):
                move.add(share + reciprocal * inner(change, move), step)

            new_scores, new_intercepts = _scores_of(space, move)
            length = total(space.inner(move.directions, move.directions) + new_intercepts**2)
            slope = total(
                space.inner(point.directions, move.directions) + intercepts * new_intercepts
            )
            distance = _line_search(loss, scores, new_scores, slope, length, total)
            step = move.times(distance)
            point.add(np.ones(outputs), step)
            scores += distance.astype(np.float32)[:, None] * new_scores
            intercepts += distance * new_intercepts
            tiny = inner(step, step) <= 1e-14 * inner(point, point)
            stalls = np.where(tiny, stalls + 1, 0)
            last = step, gradient
            bar.update(1)
    return Solution(point.directions, point.offsets, max(n_iter, 1), not active.any())


def _line_search(
    loss: Loss, scores: _Array, change: _Array, slope: _Array, length: _Array, total: Any
) -> _Array:
    """Newton's method, kept inside a bracket. `slope` and `length` are the penalty's own."""
    distance, low, high = np.ones(len(scores)), np.zeros(len(scores)), np.full(len(scores), np.inf)
    for _ in range(60):
        first, second = map(
            total, loss.along(scores + distance.astype(np.float32)[:, None] * change, change)
        )
        first, second = first + slope + distance * length, second + length
        low, high = np.where(first < 0, distance, low), np.where(first > 0, distance, high)
        newton = distance - _ratio(first, second)
        inside = (newton > low) & (newton < high) | (newton == distance)
        halfway = np.where(low > 0, (low + np.minimum(high, 4 * distance)) / 2, distance / 16)
        distance, before = np.where(inside, newton, halfway), distance
        if np.all(np.abs(distance - before) <= 0.03 * before + 1e-30):
            break
    return distance


def _ratio(a: _Array, b: _Array) -> _Array:
    return np.divide(a, b, out=np.zeros(len(b)), where=b > 0)
