"""Tells one set from many, and applies a function to each, without holding what is lazy."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from .. import _core
from .._running.pools import on_executor
from .._running.threads import thread_option
from ..errors import InputError, InputTypeError
from .arrays import FEATURE_MAP_HINT, as_set
from .lazy import LazySets, PlainLoader, SetJob, in_turn, with_extras
from .numbers import is_tensor


def is_resident(sets: Any) -> bool:
    """Whether all the sets exist at once, so that reading one cannot change another."""
    return isinstance(sets, (list, tuple, np.ndarray))


def as_sets(obj: Any) -> tuple[bool, Any]:
    """Return whether `obj` is a single set, and an iterable of its sets, still unconverted."""
    if type(obj) is np.ndarray and _core.reads_in_place(obj, None):
        return True, [obj]
    if isinstance(obj, LazySets):
        return False, obj
    if hasattr(obj, "shape"):
        return _split_array(obj)
    if isinstance(obj, (list, tuple, deque)):
        return _split_list(list(obj) if isinstance(obj, deque) else obj)
    if isinstance(obj, (str, bytes, os.PathLike)):
        return True, [as_set(obj)]  # Raises the error for text.
    if not isinstance(obj, (Mapping, Set)):
        if _is_indexed(obj):
            # Nothing says that a stranger's __getitem__ is safe on several threads.
            return False, LazySets(range(len(obj)), PlainLoader(obj.__getitem__, serial=True))
        if isinstance(obj, Iterable):
            return False, obj
    raise InputTypeError(
        f"sets must be a 2-D array, or a sequence or iterator of them, not {type(obj).__name__}"
    )


def map_sets(
    function: Callable[..., Any],
    sets: Any,
    *,
    indices: Sequence[int] | None = None,
    executor: Any = None,
    n_threads: int | None = None,
    extras: Iterable[Any] | None = None,
    tolerant: bool = False,
) -> Generator[Any, None, None]:
    """Yield ``function(index, raw_set, threads)`` for each set, with bounded work in flight.

    `indices` chooses among sets that can be indexed. `extras` holds a fourth argument for each
    call. An executor's tasks take one thread each, unless `n_threads` says otherwise. If
    `tolerant`, a file that cannot be read yields its `UnreadableFileError`.
    """
    if isinstance(sets, LazySets):
        return sets.apply(
            function,
            indices=indices,
            executor=executor,
            n_threads=n_threads,
            extras=extras,
            tolerant=tolerant,
        )
    threads = thread_option(n_threads)
    pairs = enumerate(sets) if indices is None else ((i, sets[i]) for i in indices)
    if executor is None:
        return in_turn(SetJob(function, None, threads), with_extras(pairs, extras), 1)
    # An iterator may refill one buffer before a worker has read it.
    keep = (lambda array: array) if is_resident(sets) else (lambda array: array.copy())
    tasks = with_extras(((i, keep(as_set(raw, i))) for i, raw in pairs), extras)
    return on_executor(SetJob(function, None, threads or 1), tasks, executor, 1)


def as_lazy(sets: Any) -> LazySets:
    """Return any sets as a lazy sequence. An iterator is copied, as it may refill one buffer."""
    _, sets = as_sets(sets)
    if isinstance(sets, LazySets):
        return sets
    if not is_resident(sets):
        sets = [as_set(raw, number).copy() for number, raw in enumerate(sets)]
    return LazySets(sets, itself)


def itself(item: Any) -> Any:
    return item


def _is_indexed(obj: Any) -> bool:
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data is not None and isinstance(obj, torch_data.IterableDataset):
        return False  # It inherits a __getitem__ that only raises.
    return hasattr(obj, "__len__") and hasattr(obj, "__getitem__")


def _is_column_of_sets(table: Any) -> bool:
    """What scikit-learn and pandas make of a list of sets when they select one column."""
    if table.shape[1] != 1 or not table.shape[0] or is_tensor(table):
        return False
    return np.ndim(np.asarray(table).flat[0]) == 2


def _split_array(array: Any) -> tuple[bool, Any]:
    ndim = len(array.shape)
    if ndim == 2 and _is_column_of_sets(array):
        return False, list(np.asarray(array)[:, 0])
    if ndim == 2:
        return True, [array]
    if ndim == 3:
        return False, list(array.detach()) if is_tensor(array) else array
    if ndim == 1 and array.dtype == np.dtype(object):
        return _split_list(list(array))
    hint = (
        "x[None] makes a set of one" if ndim < 2 else f"give a list of sets, and {FEATURE_MAP_HINT}"
    )
    raise InputError(
        f"sets has shape {tuple(array.shape)}, but must be 2-D (one set) or 3-D (many): {hint}"
    )


def _split_list(items: Sequence[Any]) -> tuple[bool, Any]:
    """A list is one set if it starts with a descriptor, or with a number (which is an error)."""
    first = items[0] if items else None
    if isinstance(first, (list, tuple)):
        single = len(first) > 0 and not (isinstance(first[0], (list, tuple)) or np.ndim(first[0]))
    elif hasattr(first, "shape"):
        single = len(first.shape) < 2 and 0 not in first.shape  # type: ignore[union-attr]
    else:
        single = isinstance(first, (int, float, complex))
    return (True, [items]) if single else (False, items)
