"""Splits that keep each group on one side, and spread each class over the sides.

scikit-learn's stratified splits take neither several labels nor a class of one sample.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

_Numbers = NDArray[np.intp]


def strata_of_classes(members: NDArray[np.bool_]) -> _Numbers:
    """Each sample goes by its rarest label. `members` is (classes, samples)."""
    return np.where(members, members.sum(axis=1, keepdims=True), np.inf).argmin(axis=0)


def strata_of_values(values: NDArray[Any], size: int = 10) -> _Numbers:
    """Runs of `size` neighbouring values."""
    return np.argsort(np.argsort(values, kind="stable"), kind="stable") // size


def group_numbers(groups: Any, count: int) -> _Numbers:
    """Without groups, each sample is one."""
    if groups is None:
        return np.arange(count)
    if np.shape(groups) != (count,):
        raise InputError(
            f"groups must name one for each of the {count} sets, not {np.shape(groups)}"
        )
    return np.unique(np.asarray(groups).astype(str), return_inverse=True)[1]


def _groups_by_stratum(strata: _Numbers, groups: _Numbers) -> list[list[int]]:
    """A group goes with the rarest stratum among its samples."""
    rarest_first = np.argsort(np.bincount(strata)[strata], kind="stable")
    numbers, firsts = np.unique(groups[rarest_first], return_index=True)
    found = defaultdict(list)
    for number, stratum in zip(
        numbers.tolist(), strata[rarest_first[firsts]].tolist(), strict=True
    ):
        found[stratum].append(number)
    return [found[stratum] for stratum in sorted(found)]


def fold_numbers(strata: _Numbers, groups: _Numbers, n_folds: int, seed: Any) -> _Numbers:
    """Deal the groups of each stratum round the folds."""
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(own) for own in _groups_by_stratum(strata, groups)])
    fold_of = np.zeros(groups.max() + 1, np.intp)
    fold_of[order] = np.arange(len(order)) % n_folds
    return fold_of[groups]


def held_out(strata: _Numbers, groups: _Numbers, fraction: float, seed: Any) -> NDArray[np.bool_]:
    """Mark a share of each stratum's groups, but never all of them."""
    rng, held = np.random.default_rng(seed), []
    for own in _groups_by_stratum(strata, groups):
        held += rng.choice(
            own, min(max(1, round(fraction * len(own))), len(own) - 1), replace=False
        ).tolist()
    return np.isin(groups, held)
