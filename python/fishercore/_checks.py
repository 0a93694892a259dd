"""Checks of scalar options."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

_LARGEST_INT = 2**31 - 1  # What the core's `int` holds.
_worker_threads: ContextVar[int] = ContextVar("worker_threads", default=0)


def positive_int(value: Any, name: str, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def core_int(value: Any, name: str, minimum: int = 1) -> int:
    """Like `positive_int`, for a number that the core has to hold."""
    if positive_int(value, name, minimum) > _LARGEST_INT:
        raise ValueError(f"{name} must be at most {_LARGEST_INT}, not {value}")
    return int(value)


def real_number(value: Any, name: str) -> float:
    """Return `value` as a float."""
    if isinstance(value, bool) or not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def flag(value: Any, name: str) -> bool:
    """Return `value` as a bool. The text "false" would count as true, so it is refused."""
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def top_k_option(top_k: Any) -> int:
    """Return the core's form of `top_k`, in which zero keeps all."""
    return 0 if top_k is None else min(positive_int(top_k, "top_k"), _LARGEST_INT)


def thread_option(n_threads: Any) -> int:
    """Return the core's form of `n_threads`, in which zero takes OpenMP's limit."""
    if n_threads is None or (isinstance(n_threads, (int, np.integer)) and n_threads == -1):
        return _worker_threads.get()
    threads = positive_int(n_threads, "n_threads")
    return min(threads, _worker_threads.get() or _LARGEST_INT)


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Cap `thread_option` on this thread, so that a loader keeps to its worker's share."""
    token = _worker_threads.set(threads)
    try:
        yield
    finally:
        _worker_threads.reset(token)
