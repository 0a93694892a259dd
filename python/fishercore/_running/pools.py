"""Runs a job over tasks, in order and with bounded work in flight, on threads or an executor.

Executors do the scheduling, the transport and, in Dask, the retries. What none of them offers is
here: a `map` that reads its input lazily, batches that fit the work, and sending the job once.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent import futures
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from ..errors import InputTypeError

Task: TypeAlias = tuple[Any, ...]
Job: TypeAlias = Callable[[list[Task]], list[Any]]  # One result for each task of a batch.


class _Pace(NamedTuple):
    """A batch grows until it takes `seconds`, which repays the cost of handing it over."""

    seconds: float
    most_tasks: int
    batches_per_worker: int


_THREADS = _Pace(0.005, 8, 2)
_EXECUTOR = _Pace(0.25, 32, 3)
_BATCH_BYTES = 8 << 20
_JOBS_KEPT = 4

_jobs: dict[str, Job] = {}  # What this process, as a worker, has been sent.


def on_threads(
    job: Job, tasks: Iterator[Task], workers: int, unit: int
) -> Generator[Any, None, None]:
    """Yield the job's results. A batch is a whole number of `unit` tasks."""
    pool = futures.ThreadPoolExecutor(workers, "fishercore")
    try:
        yield from _in_order(pool, job, tasks, unit, workers)
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a slow loader.


def on_executor(
    job: Job, tasks: Iterator[Task], executor: Any, unit: int
) -> Generator[Any, None, None]:
    """The same on the caller's executor."""
    if not hasattr(executor, "submit") or hasattr(executor, "get_executor"):
        raise InputTypeError(
            f"executor must be a concurrent.futures executor, not {type(executor).__name__}; "
            "for a Dask client, pass client.get_executor()"
        )
    return _in_order(executor, job, tasks, unit, local_workers=0)


def _work(token: str, job: Job | None, batch: list[Task]) -> tuple[Any, float, list[Any]] | None:
    """Return who ran the batch, its seconds and its results, or None if the job is unknown here."""
    job = _jobs.get(token, job)
    if job is None:
        return None
    if token:
        _jobs[token] = job
        for stale in list(_jobs)[:-_JOBS_KEPT]:
            _jobs.pop(stale, None)
    import platform

    start = time.perf_counter()
    results = job(batch)
    return (
        (platform.node(), os.getpid(), threading.get_ident()),
        time.perf_counter() - start,
        results,
    )


def _next_batch(tasks: Iterator[Task], size: int) -> list[Task]:
    batch, held = [], 0
    for task in islice(tasks, size):
        batch.append(task)
        held += sum(getattr(part, "nbytes", 0) for part in task)
        if held >= _BATCH_BYTES:
            break
    return batch


def _in_order(
    executor: futures.Executor, job: Job, tasks: Iterator[Task], unit: int, local_workers: int
) -> Generator[Any, None, None]:
    """Remote tasks name the job by a token; it is sent only when a worker says that it lacks it."""
    pace, token = (_THREADS, "") if local_workers else (_EXECUTOR, os.urandom(16).hex())

    def submit(batch: list[Task], payload: Job | None) -> tuple[futures.Future[Any], list[Task]]:
        # Inside a partial, Dask does not search the batch for keys and tasks of its own.
        return executor.submit(partial(_work, token, payload, batch)), batch

    pending: deque[tuple[futures.Future[Any], list[Task]]] = deque()
    workers: set[Any] = set()  # Executors do not tell their size, so the window grows with these.
    size = unit
    try:
        while True:
            window = max(2, pace.batches_per_worker * (local_workers or len(workers)))
            while len(pending) < window and (batch := _next_batch(tasks, size)):
                pending.append(submit(batch, None if token and workers else job))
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
            fitting = int(pace.seconds * len(results) / max(seconds, 1e-6))
            size = unit * max(1, min(fitting, size + unit, pace.most_tasks) // unit)
            yield from results
    finally:
        for future, _ in pending:
            future.cancel()
        _jobs.pop(token, None)
