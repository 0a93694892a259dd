"""Several encoders on the same sets: their vectors, and folds in which none knows the answer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ..errors import InputError, SetError, UnreadableFileError
from ..learning.products import CentredMatrix, JoinedMatrix
from ..sets import LazySets
from ..sets.sampling import SampledOnce, most_automatic_rows
from .choosing import Choice, Fold, blended, choose
from .folds import fold_numbers
from .passes import Running, encode_all, fit_encoder, learning_part
from .pooled import SetEncoder
from .tasks import Task

_Array = NDArray[Any]
# With fewer sets than this, even a model learned without labels remembers each of them.
_SETS_TO_FORGET = 600
_MOST_COMPARED = 4000
_SETS_FOR_FIVE_FOLDS = 150
_ROWS_FOR_A_FOLD = 50_000


class View(NamedTuple):
    """One encoder's vectors. `gram` is that of the centred ones over `spread`, their RMS length."""

    matrix: CentredMatrix
    spread: float
    gram: _Array


class Comparison:
    """Fits each encoder, and encodes the `rows` of the sets that will be cross-validated."""

    def __init__(
        self, encoders: Mapping[str, Any], sets: LazySets, task: Task, running: Running, seed: int
    ) -> None:
        self.sets, self.task, self.running, self.seed = sets, task, running, seed
        self.fitted = _fit_each(encoders, sets, task.labels, running)
        self.rows = _compared_rows(task, seed)
        self.is_whole = len(self.rows) == len(sets)
        self.views, self.is_empty = _views_of(self.fitted, sets[self.rows], running)

    def choice(self, groups: _Array) -> Choice | None:
        """Return the best way to join the encoders, or None if nothing can be held out."""
        folds = list(self._folds(groups))
        names = [name for name in self.views if all(name in fold.grams for fold in folds)]
        if not (folds and names):
            return None
        if not self.task.can_judge(self.rows[np.concatenate([fold.held for fold in folds])]):
            return None
        folds = [fold._replace(grams={name: fold.grams[name] for name in names}) for fold in folds]
        return choose(folds, self.rows, self.task, self.running.n_threads)

    def joined(self, weights: Mapping[str, float]) -> tuple[JoinedMatrix, _Array]:
        """Return the joined vectors of all the sets, and which sets are empty."""
        factors = [weight**0.5 / self.views[name].spread for name, weight in weights.items()]
        if self.is_whole:
            gram = blended({name: view.gram for name, view in self.views.items()}, weights)
            return JoinedMatrix(
                [self.views[name].matrix for name in weights], factors, gram
            ), self.is_empty
        chosen = [self.fitted[name] for name in weights]
        vectors, _, is_empty = encode_all(chosen, self.sets, self.running)
        parts = [CentredMatrix(each, self.running.n_threads) for each in vectors]
        return JoinedMatrix(parts, factors), is_empty

    def _folds(self, groups: _Array) -> Iterator[Fold]:
        rows, task, usable = self.rows, self.task, np.flatnonzero(~self.is_empty)
        strata = task.strata[rows[usable]]
        # More folds than a class has sets would hold out only the classes that a fold is short of.
        typical = np.median(np.unique(strata, return_counts=True)[1])
        n_folds = int(np.clip(typical, 2, 5 if len(usable) <= _SETS_FOR_FIVE_FOLDS else 3))
        numbers = fold_numbers(strata, groups[rows[usable]], n_folds, self.seed)
        for number in range(n_folds):
            learned, held = usable[numbers != number], usable[numbers == number]
            held = np.searchsorted(rows, task.can_score(rows[learned], rows[held]))
            if len(held) and task.can_judge(rows[learned]):
                yield Fold(learned, held, self._grams_after(rows[learned]))

    def _grams_after(self, learned: _Array) -> dict[str, _Array]:
        """The Gram matrices of encoders that know only the `learned` sets, or as good as."""
        again = {
            name: _for_a_fold(own)
            for name, own in self.fitted.items()
            if _remembers(own, len(self.sets))
        }
        views = {name: view for name, view in self.views.items() if name not in again}
        labels = None if self.task.labels is None else self.task.labels[learned]
        try:
            fitted = _fit_each(again, self.sets[learned], labels, self.running)
        except InputError:  # None of them suits so few sets.
            fitted = {}
        if fitted:
            views |= _views_of(fitted, self.sets[self.rows], self.running)[0]
        return {name: view.gram for name, view in views.items()}


def _fit_each(
    encoders: Mapping[str, Any], sets: LazySets, labels: Any, running: Running
) -> dict[str, Any]:
    """Return fitted copies of those that suit these sets, or raise if none does."""
    fitted: dict[str, Any] = {}
    errors = []
    sampled = sets if isinstance(sets, SampledOnce) else SampledOnce(sets)
    for name, encoder in encoders.items():
        try:
            fit_encoder(own := clone(encoder), sampled, labels, fitted.values(), running)
            fitted[name] = own
        except (SetError, UnreadableFileError):
            raise
        except InputError as error:  # Such as too few distinct descriptors.
            errors.append(error)
    sampled.samples.clear()
    if encoders and not fitted:
        raise errors[0]
    return fitted


def _views_of(
    fitted: Mapping[str, Any], sets: LazySets, running: Running
) -> tuple[dict[str, View], _Array]:
    """Return each encoder's view, and which sets are empty."""
    matrices, _, is_empty = encode_all(list(fitted.values()), sets, running)
    views = {}
    for name, vectors in zip(fitted, matrices, strict=True):
        matrix = CentredMatrix(vectors, running.n_threads)
        gram = matrix.gram()
        variance = float(gram.diagonal().mean()) or 1.0
        gram /= variance
        views[name] = View(matrix, variance**0.5, gram)
    return views, is_empty


def _compared_rows(task: Task, seed: Any) -> _Array:
    """The sets to cross-validate on: all, or a spread of each class that keeps the rare ones."""
    count = len(task.strata)
    if count <= _MOST_COMPARED:
        return np.arange(count)
    order = np.random.default_rng(seed).permutation(count)
    order = order[np.argsort(task.strata[order], kind="stable")]
    sizes = np.bincount(task.strata)
    ranks = np.arange(count) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # The first three of a class go together, so that it can be both learned and held out.
    priority = np.where(ranks < 3, 0, ranks / np.repeat(sizes, sizes))
    return np.sort(order[np.argsort(priority, kind="stable")[:_MOST_COMPARED]])


def _remembers(encoder: Any, n_sets: int) -> bool:
    inner = learning_part(encoder)
    if not isinstance(inner, SetEncoder):
        return False
    supervised = inner.learner.needs_labels is not None
    return supervised or (bool(inner.learner.sizes) and n_sets < _SETS_TO_FORGET)


def _for_a_fold(encoder: Any) -> Any:
    """A model that is only compared, and then dropped, can do with a smaller sample."""
    inner = learning_part(own := clone(encoder))
    if inner.learner.needs_labels is None and inner.max_descriptors == "auto":
        width = getattr(encoder, "encoder_", encoder).encoder().core.width
        inner.set_params(max_descriptors=min(_ROWS_FOR_A_FOLD, most_automatic_rows(width)))
    return own
