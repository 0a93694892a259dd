"""Sequences of sets that are loaded only when they are needed."""

from __future__ import annotations

import copy
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ._arrays import as_set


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
    >>> sets = LazySets([3, 5], lambda n: np.ones((n, 4)))
    >>> sets[1].shape
    (5, 4)
    """

    serial = False

    def __init__(self, items: Iterable[Any], load: Callable[[Any], Any]) -> None:
        if isinstance(items, (str, bytes)):
            raise TypeError(f"items must hold one item for each set, not the text {items!r:.80}")
        if not callable(load):
            raise TypeError(f"load must be a function from an item to its set, not {load!r:.80}")
        self.items: Sequence[Any] = items if isinstance(items, range) else list(items)
        self.load = load

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        # Sequence's own __iter__ would take a loader's IndexError for the end.
        return (self.load(item) for item in self.items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, (int, np.integer)):
            return self.load(self.items[int(index)])
        if isinstance(index, slice):
            return self._take(range(len(self))[index])
        return self._take(np.arange(len(self))[index].tolist())

    def __repr__(self) -> str:
        return f"<lazy sequence of {len(self)} sets>"

    def map(self, function: Callable[..., Any], *, numbered: bool = False) -> LazySets:
        """Return the lazy sequence of ``function(set)``.

        With `numbered`, the call is ``function(set, position in this sequence)``.
        """
        return _MappedSets(self, function if numbered else partial(_without_number, function))

    def _take(self, positions: Sequence[int]) -> LazySets:
        subset = copy.copy(self)
        subset.items = [self.items[i] for i in positions]
        return subset


class SerialSets(LazySets):
    """Lazy sets that are loaded by one thread at a time. Subclasses may batch in ``__iter__``."""

    serial = True


def _without_number(function: Callable[[Any], Any], raw: Any, number: int) -> Any:
    return function(raw)


def _load_then(load: Callable[[Any], Any], function: Callable[..., Any], entry: Any) -> Any:
    position, item = entry
    return function(load(item), position)


class _MappedSets(LazySets):
    def __init__(self, source: LazySets, function: Callable[[Any, int], Any]) -> None:
        super().__init__(enumerate(source.items), partial(_load_then, source.load, function))
        self.serial, self._source, self._function = source.serial, source, function

    def __iter__(self) -> Iterator[Any]:
        positions = [position for position, _ in self.items]
        loaded = zip(self._source._take(positions), positions, strict=True)
        return (self._function(raw, position) for raw, position in loaded)


class CachedSets(LazySets):
    """Reads each set once, and from then on from a temporary folder that goes when it does.

    Parameters
    ----------
    sets : sequence of sets
        Sets that are costly to make and will be read several times.
    """

    def __init__(self, sets: Sequence[Any]) -> None:
        if not isinstance(sets, LazySets):
            sets = SerialSets(range(len(sets)), sets.__getitem__)
        self.serial, self._source, self._cache = sets.serial, sets, _DiskCache(sets.load)
        super().__init__(enumerate(sets.items), self._cache.load)

    def __iter__(self) -> Iterator[Any]:
        # The missing sets come from one pass over the source, which may load in batches.
        missing = dict.fromkeys(i for i, _ in self.items if not os.path.exists(self._cache.path(i)))
        fresh = iter(self._source._take(list(missing)))
        for position, item in self.items:
            if position in missing:
                del missing[position]
                yield self._cache.store(position, next(fresh))
            else:
                yield self.load((position, item))


class _DiskCache:
    def __init__(self, load: Callable[[Any], Any]) -> None:
        import tempfile

        self._load = load
        self._folder = tempfile.mkdtemp(prefix="fishercore-")
        weakref.finalize(self, _remove_folder, self._folder, os.getpid())

    def path(self, position: int) -> str:
        return os.path.join(self._folder, f"{position}.npy")

    def load(self, entry: tuple[int, Any]) -> Any:
        position, item = entry
        with suppress(FileNotFoundError):
            return np.load(self.path(position))
        return self.store(position, self._load(item))

    def store(self, position: int, raw: Any) -> Any:
        array = as_set(raw, position)
        draft = f"{self.path(position)}.{os.urandom(8).hex()}.npy"
        try:
            np.save(draft, array)
            os.replace(draft, self.path(position))
        except OSError:  # A full disk, or a worker on another machine, only costs a second read.
            with suppress(OSError):
                os.remove(draft)
        return array


def _remove_folder(folder: str, owner: int) -> None:
    import shutil

    if os.getpid() == owner:  # A forked child shares the folder, but does not own it.
        shutil.rmtree(folder, ignore_errors=True)
