"""How many threads a call may use, and the options that every long call shares."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from .. import _core
from .._options import LARGEST_INT, Option, anything, positive_int

_share: ContextVar[int] = ContextVar("share_of_threads", default=0)


def thread_option(n_threads: Any) -> int:
    """Return the core's form of `n_threads`, in which zero takes OpenMP's limit."""
    if n_threads is None or (isinstance(n_threads, (int, np.integer)) and n_threads == -1):
        return _share.get()
    return min(positive_int(n_threads, "n_threads"), _share.get() or LARGEST_INT)


def thread_count(n_threads: Any = None) -> int:
    """Return how many threads `n_threads` stands for."""
    return _core.thread_count(thread_option(n_threads))


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Cap `thread_option` on this thread, so that a loader keeps to its worker's share."""
    token = _share.set(threads)
    try:
        yield
    finally:
        _share.reset(token)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS rounds differently at each thread count."""
    return _blas().limit(limits=1)


@cache
def _blas() -> Any:
    """NumPy's and SciPy's. Finding them takes longer than a small fit."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _threads(value: Any, name: str) -> Any:
    thread_option(value)
    return value


PROGRESS = Option(
    "progress",
    None,
    anything,
    "bool",
    "Show a bar. By default, long work shows one on a terminal or in a notebook.",
)
N_THREADS = Option(
    "n_threads",
    None,
    _threads,
    "int",
    "By default OpenMP's limit, or one for each of an executor's tasks.",
)
EXECUTOR = Option(
    "executor",
    None,
    anything,
    "concurrent.futures.Executor",
    "Its workers load and handle the sets.",
)
RUNNING = PROGRESS, N_THREADS, EXECUTOR
