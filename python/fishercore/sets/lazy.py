"""Sequences of sets that are loaded only when they are needed."""

from __future__ import annotations

import copy
import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from .. import _core
from .._options import LARGEST_INT
from .._running.pools import Task, on_executor, on_threads
from .._running.threads import thread_limit, thread_option
from ..errors import InputTypeError, SetError, UnreadableFileError
from .arrays import as_set

_serial_load = threading.RLock()
_QUICK_SECONDS = 3e-4  # For a task that is shorter, Python's threads are slower than one.
_MOST_CREDIT = 0.005  # Seconds of delay that are forgiven.


class Loader:
    """A `load` function that says how it is best called."""

    batch_size = 1  # Items that are quicker together.
    serial = False  # Whether only one thread at a time may load.
    may_be_quick = False  # Whether a set may take less time than threads lose over the GIL.

    def __call__(self, item: Any) -> Any:
        return self.many([item])[0]

    def many(self, items: Sequence[Any]) -> Sequence[Any]:
        raise NotImplementedError

    def most_threads(self) -> int:
        return LARGEST_INT


class PlainLoader(Loader):
    def __init__(
        self, load: Callable[[Any], Any], serial: bool = False, may_be_quick: bool = False
    ) -> None:
        self._load, self.serial, self.may_be_quick = load, serial, may_be_quick

    def many(self, items: Sequence[Any]) -> Sequence[Any]:
        return [self._load(item) for item in items]


class WrappedLoader(Loader):
    """Loads through `source`. Its items are (position, the source's item)."""

    def __init__(self, source: Loader) -> None:
        self.source, self.batch_size, self.serial = source, source.batch_size, source.serial
        self.may_be_quick = source.may_be_quick

    def most_threads(self) -> int:
        return self.source.most_threads()


class LazySets(Sequence[Any]):
    """A sequence whose set ``i`` is ``load(items[i])``, read anew each time.

    Encoders and fits load it on their threads, or in the workers of an executor. A slice, an
    index array or a boolean mask gives another lazy sequence.

    Parameters
    ----------
    items : iterable
        One small description of each set, such as its path.
    load : callable
        Returns the set of an item. It is called from several threads at once, and has to be
        picklable to reach other processes.

    Examples
    --------
    >>> sets = fc.LazySets([3, 5], lambda n: np.ones((n, 4)))
    >>> sets[1].shape
    (5, 4)
    """

    def __init__(self, items: Iterable[Any], load: Callable[[Any], Any]) -> None:
        if isinstance(items, (str, bytes)):
            raise InputTypeError(
                f"items must hold one item for each set, not the text {items!r:.80}"
            )
        if not callable(load):
            raise InputTypeError(
                f"load must be a function from an item to its set, not {load!r:.80}"
            )
        self.items: Sequence[Any] = items if isinstance(items, range) else list(items)
        self.load = load if isinstance(load, Loader) else PlainLoader(load)

    @property
    def shape(self) -> tuple[int]:
        """With a shape, scikit-learn takes a fold by its indices, and does not load its sets."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        if self.load.batch_size > 1:
            return self.apply(the_set)
        # Sequence's own __iter__ would take a loader's IndexError for the end.
        return (self.load(item) for item in self.items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, (int, np.integer)):
            return self.load(self.items[int(index)])
        slicing = isinstance(index, slice)
        positions = range(len(self))[index] if slicing else np.arange(len(self))[index].tolist()
        subset = copy.copy(self)
        subset.items = [self.items[i] for i in positions]
        return subset

    def __repr__(self) -> str:
        return f"<lazy sequence of {len(self)} sets>"

    def map(self, function: Callable[..., Any], *, numbered: bool = False) -> LazySets:
        """Return the lazy sequence of ``function(set)``.

        With `numbered`, the call is ``function(set, position in this sequence)``.
        """
        call = function if numbered else partial(_without_number, function)
        return LazySets(enumerate(self.items), _MappedLoader(self.load, call))

    def apply(
        self,
        function: Callable[..., Any],
        *,
        indices: Sequence[int] | None = None,
        executor: Any = None,
        n_threads: int | None = None,
        extras: Iterable[Any] | None = None,
        tolerant: bool = False,
    ) -> Generator[Any, None, None]:
        """Do `map_sets` where the sets are loaded, so that only items and results travel."""
        chosen = range(len(self)) if indices is None else indices
        tasks = with_extras(((i, self.items[i]) for i in chosen), extras)
        threads, unit = thread_option(n_threads), self.load.batch_size
        job = partial(SetJob, function, self.load, tolerant=tolerant)
        if executor is not None:
            return on_executor(job(threads or 1, copies=self.load.serial), tasks, executor, unit)
        available = min(_core.thread_count(threads), self.load.most_threads())
        unit = max(1, min(unit, -(-len(chosen) // available)))  # Every thread gets a batch.
        batches = -(-len(chosen) // unit)
        # A few single sets are better taken in turn, each by all the threads.
        if (
            self.load.serial
            or available == 1
            or batches < (2 if self.load.batch_size > 1 else available)
        ):
            return in_turn(job(threads), tasks, unit)
        workers = min(available, batches)
        pooled = on_threads(job(available // workers), tasks, workers, unit)
        return (
            _in_turn_while_quick(job(threads), tasks, pooled) if self.load.may_be_quick else pooled
        )


@dataclass(frozen=True)
class SetJob:
    """Loads the sets of a batch of tasks, and calls the function on each."""

    function: Callable[..., Any]
    load: Loader | None
    threads: int
    tolerant: bool = False
    copies: bool = False  # A serial loader may refill one buffer while another worker reads it.

    def __call__(self, batch: list[Task]) -> list[Any]:
        unit = self.load.batch_size if self.load else 1
        results = []
        with thread_limit(self.threads):
            for start in range(0, len(batch), unit):
                tasks = batch[start : start + unit]
                for (index, item, *extra), raw in zip(tasks, self._sets(tasks), strict=True):
                    if isinstance(raw, UnreadableFileError):
                        results.append(raw)
                    else:
                        results.append(
                            _naming(item, self.function, index, raw, self.threads, *extra)
                        )
        return results

    def _sets(self, tasks: list[Task]) -> Sequence[Any]:
        if self.load is None:
            return [task[1] for task in tasks]
        try:
            if not self.copies:
                return self.load.many([task[1] for task in tasks])
            with _serial_load:
                return [as_set(self.load(item), index).copy() for index, item, *_ in tasks]
        except UnreadableFileError as error:
            if not self.tolerant:
                raise
            return [error] if len(tasks) == 1 else [self._sets([task])[0] for task in tasks]


def with_extras(tasks: Iterator[Task], extras: Iterable[Any] | None) -> Iterator[Task]:
    if extras is None:
        return tasks
    return ((*task, extra) for task, extra in zip(tasks, extras, strict=False))


def in_turn(job: SetJob, tasks: Iterator[Task], unit: int) -> Generator[Any, None, None]:
    while True:
        with thread_limit(job.threads):  # Taking a task may run a loader.
            batch = list(islice(tasks, unit))
        if not batch:
            return
        yield from job(batch)


def _in_turn_while_quick(
    job: SetJob, tasks: Iterator[Task], pooled: Generator[Any, None, None]
) -> Generator[Any, None, None]:
    """Take the tasks on this thread, until they prove slow enough to leave the rest to `pooled`."""
    credit = _MOST_CREDIT
    for task in tasks:
        start = time.perf_counter()
        results = job([task])
        credit = min(credit + _QUICK_SECONDS - (time.perf_counter() - start), _MOST_CREDIT)
        yield from results
        if credit < 0:
            break
    yield from pooled


def file_of(item: Any) -> str | None:
    """Return the path that an item is, or that it ends in."""
    while isinstance(item, tuple) and item:
        item = item[-1]
    return os.fsdecode(item) if isinstance(item, str | os.PathLike) else None


def _naming(item: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except SetError as error:
        error.file = error.file or file_of(item)
        raise


def the_set(index: int, raw: Any, threads: int) -> Any:
    return raw


def _without_number(function: Callable[[Any], Any], raw: Any, number: int) -> Any:
    return function(raw)


class _MappedLoader(WrappedLoader):
    def __init__(self, source: Loader, function: Callable[[Any, int], Any]) -> None:
        super().__init__(source)
        self._function = function

    def many(self, items: Sequence[Any]) -> Sequence[Any]:
        loaded = zip(items, self.source.many([item for _, item in items]), strict=True)
        return [_naming(item, self._function, raw, position) for (position, item), raw in loaded]
