"""The vectors that several encoders give for the same sets, and their folds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ..errors import InputError, SetError, UnreadableFileError
from ..learning.products import CentredMatrix
from ..sets import LazySets
from ..sets.sampling import SampledOnce
from .choosing import Fold
from .folds import fold_numbers
from .passes import Running, encode_all, fit_encoder
from .pooled import SetEncoder
from .tasks import Task

_Array = NDArray[Any]
# With fewer sets than this, even a model learned without labels remembers each of them.
_SETS_TO_FORGET = 600
_MOST_COMPARED = 4000
_SETS_FOR_FIVE_FOLDS = 150


class View(NamedTuple):
    """One encoder's vectors. `gram` is that of the centred ones over `spread`, their RMS length."""

    matrix: CentredMatrix
    spread: float
    gram: _Array


def fit_each(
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


def views_of(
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


def compared_rows(task: Task, seed: Any) -> _Array:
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


def folds_of(
    fitted: Mapping[str, Any],
    views: Mapping[str, View],
    sets: LazySets,
    rows: _Array,
    usable: _Array,
    groups: _Array,
    task: Task,
    running: Running,
    seed: Any,
) -> list[Fold]:
    """Split the `usable` of the `rows`. Encoders that could remember a fold are fitted anew."""
    n_folds = 5 if len(usable) <= _SETS_FOR_FIVE_FOLDS else 3
    # More folds than a class has sets would hold out only the classes that a fold is short of.
    sizes = np.bincount(task.strata[rows[usable]])
    n_folds = int(np.clip(np.median(sizes[sizes > 0]), 2, n_folds))
    numbers = fold_numbers(task.strata[rows[usable]], groups[rows[usable]], n_folds, seed)
    again = {name: encoder for name, encoder in fitted.items() if _remembers(encoder, len(sets))}
    folds = []
    for number in range(n_folds):
        learned, held = usable[numbers != number], usable[numbers == number]
        held = np.searchsorted(rows, task.can_score(rows[learned], rows[held]))
        if not len(held) or not task.can_judge(rows[learned]):
            continue
        grams = {name: view.gram for name, view in views.items() if name not in again}
        labels = None if task.labels is None else task.labels[rows[learned]]
        try:
            own = fit_each(again, sets[rows[learned]], labels, running)
        except InputError:
            own = {}
        if own:
            grams |= {
                name: view.gram for name, view in views_of(own, sets[rows], running)[0].items()
            }
        folds.append(Fold(learned, held, grams))
    names = [name for name in views if all(name in fold.grams for fold in folds)]
    return [
        fold._replace(grams={name: fold.grams[name] for name in names}) for fold in folds if names
    ]


def _remembers(encoder: Any, n_sets: int) -> bool:
    inner = getattr(encoder, "encoder", None) if not isinstance(encoder, SetEncoder) else encoder
    if not isinstance(inner, SetEncoder):
        return False
    return inner.learner.needs_labels is not None or (
        bool(inner.learner.sizes) and n_sets < _SETS_TO_FORGET
    )
