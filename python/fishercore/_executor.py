"""Applies a function to each set, in order: on this thread, on local threads or on an executor."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from . import _core
from ._arrays import as_set
from ._checks import thread_limit, thread_option
from ._sets import is_resident
from .lazy import LazySets

_TASKS_PER_WORKER = 3
# A task costs an executor milliseconds, so each holds several sets.
_BATCH_SECONDS = 0.25
_BATCH_SETS = 32
_BATCH_BYTES = 8 << 20
_JOBS_KEPT = 4

_Task = tuple[Any, ...]  # The index, the set or its item, and perhaps an extra argument.
_jobs: dict[str, _Job] = {}  # What this process, as a worker, has been sent.
_serial_load = threading.RLock()


@dataclass(frozen=True)
class _Job:
    """What all the tasks of one call share."""

    function: Callable[..., Any]
    threads: int
    load: Callable[[Any], Any] | None = None
    serial: bool = False

    def run(self, index: int, item: Any, *extra: Any) -> Any:
        with thread_limit(self.threads):
            if self.load is not None and self.serial:
                with _serial_load:
                    item = as_set(self.load(item), index).copy()
            elif self.load is not None:
                item = self.load(item)
            return self.function(index, item, self.threads, *extra)


def map_sets(
    function: Callable[..., Any],
    sets: Any,
    *,
    indices: Iterable[int] | None = None,
    executor: futures.Executor | None = None,
    n_threads: int | None = None,
    extras: Iterable[Any] | None = None,
) -> Generator[Any, None, None]:
    """Yield ``function(index, raw_set, threads)`` for each set, with bounded work in flight.

    `indices` chooses among sets that can be indexed. `extras` holds a fourth argument for each
    call. An executor's tasks take one thread each, unless `n_threads` says otherwise.
    """
    threads = thread_option(n_threads)
    chosen = None if indices is None else [int(i) for i in indices]
    if isinstance(sets, LazySets):
        workers = _core.thread_count(threads)
        if executor is not None:
            job = _Job(function, threads or 1, sets.load, sets.serial)
            return _on_executor(executor, job, _tasks(sets.items, chosen, extras))
        if not sets.serial and 1 < workers <= len(sets if chosen is None else chosen):
            job = _Job(function, 1, sets.load)
            return _on_threads(workers, job, _tasks(sets.items, chosen, extras))
    tasks = _tasks(sets, chosen, extras)
    if executor is None:
        return _on_this_thread(_Job(function, threads), tasks)
    # An iterator may refill one buffer before a worker has read it.
    keep = (lambda array: array) if is_resident(sets) else (lambda array: array.copy())
    tasks = ((i, keep(as_set(raw, i)), *extra) for i, raw, *extra in tasks)
    return _on_executor(executor, _Job(function, threads or 1), tasks)


def _tasks(source: Any, chosen: list[int] | None, extras: Iterable[Any] | None) -> Iterator[_Task]:
    pairs: Iterator[_Task]
    if chosen is None:
        pairs = enumerate(source)
    elif isinstance(source, LazySets):
        pairs = zip(chosen, source[chosen], strict=True)
    else:
        pairs = ((i, source[i]) for i in chosen)
    if extras is None:
        return pairs
    return ((*pair, extra) for pair, extra in zip(pairs, extras, strict=False))


def _on_this_thread(job: _Job, tasks: Iterator[_Task]) -> Generator[Any, None, None]:
    while True:
        with thread_limit(job.threads):  # Taking a task may run a loader.
            task = next(tasks, None)
        if task is None:
            return
        yield job.run(*task)


def _on_threads(workers: int, job: _Job, tasks: Iterator[_Task]) -> Generator[Any, None, None]:
    pool = futures.ThreadPoolExecutor(workers, "fishercore")
    pending: deque[futures.Future[Any]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(job.run, *task))
            if len(pending) >= _TASKS_PER_WORKER * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a slow loader.


def _work(token: str, job: _Job | None, batch: list[_Task]) -> tuple[Any, float, list[Any]] | None:
    """Return who ran the batch, its seconds and its results, or None if the job is unknown here."""
    job = _jobs.get(token, job)
    if job is None:
        return None
    _jobs[token] = job
    for stale in list(_jobs)[:-_JOBS_KEPT]:
        _jobs.pop(stale, None)
    import platform

    start = time.perf_counter()
    results = [job.run(*task) for task in batch]
    worker = (platform.node(), os.getpid(), threading.get_ident())
    return worker, time.perf_counter() - start, results


def _next_batch(tasks: Iterator[_Task], size: int) -> list[_Task]:
    batch, held = [], 0
    for task in islice(tasks, size):
        batch.append(task)
        held += sum(getattr(part, "nbytes", 0) for part in task)
        if held >= _BATCH_BYTES:
            break
    return batch


def _on_executor(
    executor: futures.Executor, job: _Job, tasks: Iterator[_Task]
) -> Generator[Any, None, None]:
    """Tasks name the job by a token; it is sent only when a worker answers that it lacks it."""
    if not hasattr(executor, "submit") or hasattr(executor, "get_executor"):
        raise TypeError(
            f"executor must be a concurrent.futures executor, not {type(executor).__name__}; "
            "for a Dask client, pass client.get_executor()"
        )
    token = os.urandom(16).hex()

    def submit(batch: list[_Task], payload: _Job | None) -> tuple[futures.Future[Any], list[_Task]]:
        # Inside a partial, Dask does not search the batch for keys and tasks of its own.
        return executor.submit(partial(_work, token, payload, batch)), batch

    pending: deque[tuple[futures.Future[Any], list[_Task]]] = deque()
    workers: set[Any] = set()  # Executors do not tell their size, so the window grows with these.
    size = 1
    try:
        while True:
            window = max(2, _TASKS_PER_WORKER * len(workers))
            while len(pending) < window and (batch := _next_batch(tasks, size)):
                pending.append(submit(batch, None if workers else job))
            if not pending:
                return
            answer = pending[0][0].result()
            if answer is None:
                for i, (future, batch) in enumerate(list(pending)):
                    if future.done() and not future.exception() and future.result() is None:
                        pending[i] = submit(batch, job)
                continue
            pending.popleft()
            worker, seconds, results = answer
            workers.add(worker)
            fitting = int(_BATCH_SECONDS * len(results) / max(seconds, 1e-6))
            size = max(1, min(fitting, size + 1, _BATCH_SETS))
            yield from results
    finally:
        for future, _ in pending:
            future.cancel()
        _jobs.pop(token, None)
