"""A seeded sample of descriptors, spread over the sets and drawn in one pass.

Each set gets an equal share, and what the small ones cannot fill goes to the others. A share is the
head of the set's own seeded shuffle, and can only shrink as more sets arrive. So a stream that is
trimmed on the way ends with the very rows that a list gives.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from .. import _core
from .._checks import positive_int, thread_option
from .._executor import map_sets
from .._progress import progress_bar
from .._sets import as_set, as_sets, is_resident
from ..lazy import LazySets

MaxDescriptors: TypeAlias = int | Literal["auto"] | None
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"

AUTO_ROWS = 250_000
AUTO_BYTES = 10**9
AUTO_SETS = 1000  # Read from a lazy sequence, unless they turn out too small to fill the sample.
_MOVED_ROWS = 256  # At a time, so that their copy stays in the cache.
_SLACK = 1.1  # A stream may overfill the sample by this factor before it is trimmed.


@dataclass(frozen=True)
class Sample:
    """``rows[starts[i] : starts[i + 1]]`` come from set ``indices[i]`` of ``sizes[i]`` rows."""

    rows: np.ndarray
    starts: np.ndarray
    indices: np.ndarray
    sizes: np.ndarray

    def sets(self) -> list[np.ndarray]:
        """The rows of each set, as views."""
        return [self.rows[start:end] for start, end in pairwise(self.starts)]


def generator(random_state: Seed) -> np.random.Generator:
    """A generator from anything that scikit-learn or NumPy takes as a seed."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    elif random_state is not None and not isinstance(random_state, np.random.Generator):
        random_state = positive_int(random_state, "random_state", minimum=0)
    return np.random.default_rng(random_state)


def is_rereadable(sets: Any) -> bool:
    """Whether the sets can be read again, and in any order."""
    return is_resident(sets) or isinstance(sets, LazySets)


def read_set(index: int, raw: Any, threads: int) -> np.ndarray:
    """A set in the core's form, with every row checked."""
    descriptors = as_set(raw, index)
    if len(descriptors):
        _core.read_descriptors(descriptors, None, index, threads)
    return descriptors


def draw_sample(
    sets: Any,
    *,
    max_descriptors: MaxDescriptors = "auto",
    random_state: Seed = 0,
    every_set: bool = False,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> Sample:
    """Draw at most ``max_descriptors`` rows, as float32.

    ``"auto"`` is 250,000 rows or 1 GB, whichever is less. ``every_set`` is for supervised fits: it
    reads all of a lazy sequence, and leaves only the limit in bytes. ``None`` holds everything.
    """
    if max_descriptors is not None and max_descriptors != "auto":
        max_descriptors = positive_int(max_descriptors, "max_descriptors")
    seed = int(generator(random_state).integers(2**63))
    draw = _Draw(max_descriptors, every_set, seed, thread_option(n_threads))
    _, sets = as_sets(sets)
    resident, rereadable = is_resident(sets), is_rereadable(sets)

    def read(indices: Sequence[int] | None) -> Iterator[tuple[int, np.ndarray]]:
        total = None if indices is None else len(indices)
        # Sets that are already in this process gain nothing from a trip to a worker.
        workers = executor if rereadable and not resident else None
        loaded = map_sets(read_set, sets, indices=indices, executor=workers, n_threads=n_threads)
        with progress_bar(progress, total, "Sampling") as bar:
            for position, descriptors in enumerate(loaded):
                yield position if indices is None else indices[position], descriptors
                bar.update(1)

    if resident:
        for index, descriptors in read(range(len(sets))):
            draw.note(index, descriptors)
        return draw.take(sets)
    reservoir = _Reservoir(draw, bounded=max_descriptors is None and not rereadable)
    if not rereadable:
        reservoir.fill(read(None))
    elif every_set or max_descriptors is None:
        reservoir.fill(read(range(len(sets))))
    else:
        order = np.random.default_rng(seed + 1).permutation(len(sets))
        for start in range(0, len(order), AUTO_SETS):
            reservoir.fill(read(np.sort(order[start : start + AUTO_SETS]).tolist()))
            if sum(draw.sizes) >= draw.capacity:
                break
    return reservoir.finish()


class _Draw:
    """The sets seen so far, and which of their rows belong to the sample."""

    def __init__(self, limit: MaxDescriptors, every_set: bool, seed: int, threads: int) -> None:
        self.limit, self.every_set, self.seed, self.threads = limit, every_set, seed, threads
        self.width = 0
        self.indices: list[int] = []
        self.sizes: list[int] = []

    @property
    def capacity(self) -> int:
        if self.limit != "auto":
            return self.limit or sys.maxsize
        rows = max(1, AUTO_BYTES // (4 * max(1, self.width)))
        return rows if self.every_set else min(rows, AUTO_ROWS)

    def note(self, index: int, descriptors: np.ndarray) -> None:
        if len(descriptors):
            self.width = self.width or descriptors.shape[1]
            _check_width(descriptors, index, self.width)
        self.indices.append(index)
        self.sizes.append(len(descriptors))

    def shuffle(self, index: int, size: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, index + 1])
        return rng.choice(size, min(size, self.capacity), replace=False)

    def shares(self) -> np.ndarray:
        if not self.width:
            raise ValueError("there are no descriptors to learn from: no set has any rows")
        sizes = np.array(self.sizes)
        if sizes.sum() <= self.capacity:
            return sizes
        level, too_high = 0, sizes.max()
        while too_high - level > 1:
            middle = (level + too_high) // 2
            fits = np.minimum(sizes, middle).sum() <= self.capacity
            level, too_high = (middle, too_high) if fits else (level, middle)
        shares = np.minimum(sizes, level)
        lots = np.random.default_rng(self.seed).random(len(sizes)) + (sizes <= level)
        shares[np.argsort(lots)[: self.capacity - shares.sum()]] += 1
        return shares

    def sample(self, rows: np.ndarray, shares: np.ndarray) -> Sample:
        """From rows that are in the order of their sets' indices."""
        order = np.argsort(self.indices)
        starts = np.concatenate([[0], np.cumsum(shares[order])])
        return Sample(rows, starts, np.array(self.indices)[order], np.array(self.sizes)[order])

    def take(self, sets: Sequence[Any]) -> Sample:
        """The sample of sets that are in memory, copying only the rows that stay."""
        shares = self.shares()
        if len(sets) == 1 and shares[0] == self.sizes[0]:
            rows = as_set(sets[0])
            if rows.dtype == np.float32 and rows.flags.c_contiguous:
                return self.sample(rows, shares)
        sample = self.sample(np.empty((shares.sum(), self.width), np.float32), shares)
        for index, out in enumerate(sample.sets()):
            if len(out):
                pick = np.sort(self.shuffle(index, self.sizes[index])[: len(out)])
                _core.read_descriptors(as_set(sets[index], index), out, index, self.threads, pick)
        return sample


class _Reservoir:
    """The rows of a stream that may yet stay, in one buffer that never has a second copy."""

    def __init__(self, draw: _Draw, bounded: bool) -> None:
        self.draw, self.bounded = draw, bounded
        self.rows = np.empty((0, 0), np.float32)
        self.ranks: list[np.ndarray] = []  # Each row's place in the shuffle of its set.
        self.shares: list[int] = []
        self.count = 0
        self.largest_share = sys.maxsize

    def fill(self, stream: Iterable[tuple[int, np.ndarray]]) -> None:
        draw = self.draw
        for index, descriptors in stream:
            draw.note(index, descriptors)
            share = min(len(descriptors), draw.capacity, self.largest_share)
            if self.count + share > _SLACK * draw.capacity:
                shares = draw.shares()
                self._trim(shares[:-1])
                share, self.largest_share = int(shares[-1]), int(shares.max())
            self.shares.append(share)
            if share:
                chosen = draw.shuffle(index, len(descriptors))[:share]
                self.ranks.append(np.argsort(chosen))
                pick = np.sort(chosen)
                _core.read_descriptors(descriptors, self._room(share), index, draw.threads, pick)

    def finish(self) -> Sample:
        shares = self.draw.shares()
        self._trim(shares)
        self._reorder(np.argsort(np.repeat(self.draw.indices, shares), kind="stable"))
        self.rows.resize((self.count, self.draw.width), refcheck=False)
        return self.draw.sample(self.rows, shares)

    def _room(self, count: int) -> np.ndarray:
        self.count += count
        if self.bounded and 4 * self.count * self.draw.width > AUTO_BYTES:
            raise ValueError(
                "max_descriptors=None needs several passes, and this iterator gives one pass "
                f"over more than {AUTO_BYTES / 1e9:g} GB: pass a list or a lazy sequence "
                "(LazySets), or set max_descriptors"
            )
        if self.count > len(self.rows):
            size = int(_SLACK * min(self.count, self.draw.capacity)) + 1
            self.rows.resize((size, self.draw.width), refcheck=False)
        return self.rows[self.count - count : self.count]

    def _trim(self, shares: np.ndarray) -> None:
        ranks = np.concatenate(self.ranks)
        kept = np.flatnonzero(ranks < np.repeat(shares, self.shares))
        self.ranks, self.shares = [ranks[kept]], shares.tolist()
        self.count = len(kept)
        # Rows only move forward, so no block overwrites a row that a later block still needs.
        for start in range(0, len(kept), _MOVED_ROWS):
            block = kept[start : start + _MOVED_ROWS]
            self.rows[start : start + len(block)] = self.rows.take(block, axis=0)

    def _reorder(self, order: np.ndarray) -> None:
        """Permute the rows, a strip of columns at a time to spare memory."""
        if not np.array_equal(order, np.arange(self.count)):
            for strip in np.array_split(self.rows, 16, axis=1):
                strip[: self.count] = strip[order]


def _check_width(descriptors: np.ndarray, index: int, width: int) -> None:
    """Refuse a set that is not as wide as the first one."""
    if descriptors.shape[1] != width:
        hint = "; its transpose would fit" if len(descriptors) == width else ""
        raise ValueError(
            f"set {index} has width {descriptors.shape[1]}, but earlier sets have {width}{hint}"
        )
