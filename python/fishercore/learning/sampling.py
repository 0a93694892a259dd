"""A seeded sample of descriptors, spread over the sets and drawn in one pass.

Each set gets an equal share, and what the small ones cannot fill goes to the others. A share is the
head of the set's own seeded shuffle, and can only shrink as more sets arrive. So a stream that is
trimmed on the way ends with the very rows that a list gives.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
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

MaxDescriptors: TypeAlias = int | Literal["auto"] | None
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"

AUTO_ROWS = 250_000
AUTO_BYTES = 10**9
AUTO_SETS = 1000  # Read from a lazy sequence, unless they turn out too small to fill the sample.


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
    return isinstance(sets, Sized) and hasattr(sets, "__getitem__")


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

    if not rereadable:
        draw.hold(read(None), bounded=max_descriptors is None)
    elif resident:
        for index, descriptors in read(range(len(sets))):
            draw.note(index, descriptors)
        return draw.finish(sets)
    elif every_set or max_descriptors is None:
        draw.hold(read(range(len(sets))))
    else:
        order = np.random.default_rng(seed + 1).permutation(len(sets))
        for start in range(0, len(order), AUTO_SETS):
            draw.hold(read(np.sort(order[start : start + AUTO_SETS]).tolist()))
            if sum(draw.sizes) >= draw.capacity:
                break
    return draw.finish()


class _Draw:
    """The state of one draw: the sets seen so far and, for a stream, the rows that may stay."""

    def __init__(self, limit: MaxDescriptors, every_set: bool, seed: int, threads: int) -> None:
        self.limit, self.every_set, self.seed, self.threads = limit, every_set, seed, threads
        self.width = 0
        self.indices: list[int] = []
        self.sizes: list[int] = []
        self.pieces: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # position: ranks, rows
        self.held = 0
        self.largest_share = sys.maxsize

    @property
    def capacity(self) -> int:
        if self.limit != "auto":
            return self.limit or sys.maxsize
        rows = max(1, AUTO_BYTES // (4 * max(1, self.width)))
        return rows if self.every_set else min(rows, AUTO_ROWS)

    def note(self, index: int, descriptors: np.ndarray) -> None:
        if len(descriptors):
            self.width = self.width or descriptors.shape[1]
            check_width(descriptors, index, self.width)
        self.indices.append(index)
        self.sizes.append(len(descriptors))

    def hold(self, stream: Iterable[tuple[int, np.ndarray]], bounded: bool = False) -> None:
        for index, descriptors in stream:
            self.note(index, descriptors)
            share = min(len(descriptors), self.capacity, self.largest_share)
            if not share:
                continue
            self.held += share
            if bounded and 4 * self.held * self.width > AUTO_BYTES:
                raise ValueError(
                    "max_descriptors=None needs several passes, and this iterator gives one pass "
                    f"over more than {AUTO_BYTES / 1e9:g} GB: pass a list or a lazy sequence "
                    "(LazySets), or set max_descriptors"
                )
            chosen = self._shuffle(index, len(descriptors))[:share]
            ranks = np.argsort(chosen)
            rows = np.empty((share, self.width), np.float32)
            _core.read_descriptors(descriptors, rows, index, self.threads, chosen[ranks])
            self.pieces[len(self.sizes) - 1] = ranks, rows
            if self.held > 1.2 * self.capacity:
                self._trim()

    def finish(self, resident: Any = None) -> Sample:
        if not self.width:
            raise ValueError("there are no descriptors to learn from: no set has any rows")
        order = np.argsort(self.indices)
        shares = self._shares()[order]
        indices, sizes = np.array(self.indices)[order], np.array(self.sizes)[order]
        starts = np.concatenate([[0], np.cumsum(shares)])
        if resident is not None and len(sizes) == 1 and shares[0] == sizes[0]:
            rows = as_set(resident[0])
            if rows.dtype == np.float32 and rows.flags.c_contiguous:
                return Sample(rows, starts, indices, sizes)
        sample = Sample(np.empty((starts[-1], self.width), np.float32), starts, indices, sizes)
        for i in np.flatnonzero(shares):
            out, index = sample.rows[starts[i] : starts[i + 1]], int(indices[i])
            if resident is None:
                ranks, rows = self.pieces.pop(order[i])  # Freed as the sample fills.
                out[:] = rows[ranks < len(out)]
            else:
                pick = np.sort(self._shuffle(index, sizes[i])[: len(out)])
                source = as_set(resident[index], index)
                _core.read_descriptors(source, out, index, self.threads, pick)
        return sample

    def _shuffle(self, index: int, size: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, index + 1])
        return rng.choice(size, min(size, self.capacity), replace=False)

    def _shares(self) -> np.ndarray:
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

    def _trim(self) -> None:
        shares = self._shares()
        for position in list(self.pieces):
            ranks, rows = self.pieces.pop(position)
            if shares[position]:
                kept = ranks < shares[position]
                self.pieces[position] = ranks[kept], rows[kept]
        self.held, self.largest_share = int(shares.sum()), int(shares.max())


def check_width(descriptors: np.ndarray, index: int, width: int) -> None:
    """Refuse a set that is not as wide as the first one."""
    if descriptors.shape[1] != width:
        hint = "; its transpose would fit" if len(descriptors) == width else ""
        raise ValueError(
            f"set {index} has width {descriptors.shape[1]}, but earlier sets have {width}{hint}"
        )
