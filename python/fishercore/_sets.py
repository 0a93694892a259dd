"""Tells one set from many, without loading anything that is lazy."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from ._arrays import as_set, is_tensor
from .lazy import LazySets, SerialSets

__all__ = ["as_set", "as_sets", "is_resident"]


def is_resident(sets: Any) -> bool:
    """Whether all the sets exist at once, so that reading one cannot change another."""
    return isinstance(sets, (list, tuple, np.ndarray))


def as_sets(obj: Any) -> tuple[bool, Any]:
    """Return whether `obj` is a single set, and an iterable of its sets, still unconverted."""
    if hasattr(obj, "shape"):
        return _split_array(obj)
    if isinstance(obj, (list, tuple, deque)):
        return _split_list(list(obj) if isinstance(obj, deque) else obj)
    if isinstance(obj, LazySets):
        return False, obj
    if isinstance(obj, (str, bytes, os.PathLike)):
        return True, [as_set(obj)]  # Raises the error for text.
    if not isinstance(obj, (Mapping, Set)):
        if _is_indexed(obj):
            # Nothing says that a stranger's __getitem__ is safe on several threads.
            return False, SerialSets(range(len(obj)), obj.__getitem__)
        if isinstance(obj, Iterable):
            return False, obj
    raise TypeError(
        f"sets must be a 2-D array, or a sequence or iterator of them, not {type(obj).__name__}"
    )


def _is_indexed(obj: Any) -> bool:
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data is not None and isinstance(obj, torch_data.IterableDataset):
        return False  # It inherits a __getitem__ that only raises.
    return hasattr(obj, "__len__") and hasattr(obj, "__getitem__")


def _split_array(array: Any) -> tuple[bool, Any]:
    ndim = len(array.shape)
    if ndim == 2:
        return True, [array]
    if ndim == 3:
        return False, list(array.detach()) if is_tensor(array) else array
    if ndim == 1 and array.dtype == np.dtype(object):
        return _split_list(list(array))
    hint = "x[None] makes a set of one" if ndim < 2 else "reshape it to (sets, descriptors, width)"
    raise ValueError(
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
