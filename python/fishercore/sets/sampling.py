"""A seeded sample of descriptors, spread over the sets and drawn in one pass.

Each set gets an equal share, and what the small ones cannot fill goes to the others. A share is the
head of the set's own seeded shuffle, and can only shrink as more sets arrive. So a stream that is
trimmed on the way ends with the very rows that a list gives.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from .. import _core
from .._options import Option, or_else, positive_int, whole_number
from .._running.progress import progress_bar
from .._running.threads import RUNNING, thread_option
from ..errors import InputError, SetError
from .arrays import as_set, checked_set
from .descriptor_set import DescriptorSet
from .lazy import LazySets, file_of
from .many import as_sets, is_resident, map_sets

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
    n_sets: int  # Those with rows, counting any that were not read.

    def sets(self) -> list[np.ndarray]:
        """The rows of each set, as views."""
        return [self.rows[start:end] for start, end in pairwise(self.starts)]


def generator(random_state: Seed) -> np.random.Generator:
    """A generator from anything that scikit-learn or NumPy takes as a seed."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    elif random_state is not None and not isinstance(random_state, np.random.Generator):
        random_state = whole_number(random_state, "random_state")
    return np.random.default_rng(random_state)


def _seed(value: Any, name: str) -> Any:
    if not isinstance(value, np.random.RandomState):
        generator(value)
    return value


MAX_DESCRIPTORS = Option(
    "max_descriptors",
    "auto",
    or_else(positive_int, "auto", None),
    'int, "auto" or None',
    'The size of the sample, which is spread over the sets. "auto" is 1 GB, and without labels '
    "at most 250,000 rows. None takes all, in several passes that do not hold a lazy sequence.",
)
RANDOM_STATE = Option(
    "random_state",
    0,
    _seed,
    "int, Generator or None",
    "The same integer gives the same model, whatever the threads or the executor.",
)
SAMPLING = MAX_DESCRIPTORS, RANDOM_STATE, *RUNNING


class SampledOnce(LazySets):
    """Lazy sets that remember their last sample, for several fits that would each draw it."""

    def __init__(self, sets: LazySets) -> None:
        super().__init__(sets.items, sets.load)
        self.samples: dict[Any, Sample] = {}

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return LazySets(found.items, found.load) if isinstance(found, SampledOnce) else found


def most_automatic_rows(width: int) -> int:
    """The rows of this width that fit the bytes of an automatic sample."""
    return max(1, AUTO_BYTES // (4 * max(1, width)))


def is_rereadable(sets: Any) -> bool:
    """Whether the sets can be read again, and in any order."""
    return is_resident(sets) or isinstance(sets, LazySets)


def counted(raw: Any) -> Any:
    """A set without its rows of weight zero."""
    masked = isinstance(raw, DescriptorSet) and raw.weights is not None and not raw.weights.all()
    return raw[raw.weights != 0] if masked else raw


def _counted_rows(index: int, raw: Any, threads: int) -> np.ndarray:
    return counted(checked_set(raw, index, threads))


def draw_sample(
    sets: Any,
    *,
    max_descriptors: MaxDescriptors = MAX_DESCRIPTORS.default,
    random_state: Seed = RANDOM_STATE.default,
    every_set: bool = False,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> Sample:
    """Draw at most ``max_descriptors`` rows, as float32.

    ``"auto"`` is 250,000 rows or 1 GB, whichever is less. ``every_set`` is for supervised fits: it
    reads all of a lazy sequence, and leaves only the limit in bytes. ``None`` holds everything.
    """
    limit = MAX_DESCRIPTORS.check(max_descriptors, "max_descriptors")
    seed = int(generator(random_state).integers(2**63))
    _, sets = as_sets(sets)
    remembered = sets.samples if isinstance(sets, SampledOnce) else {}
    if (key := (limit, every_set, seed)) in remembered:
        return remembered[key]
    remembered.clear()
    resident, lazy = is_resident(sets), isinstance(sets, LazySets)
    sampler = _Sampler(limit, every_set, seed, thread_option(n_threads), sets)

    def read(indices: Sequence[int] | None) -> Iterator[tuple[int, np.ndarray]]:
        # Sets that are already in this process gain nothing from a trip to a worker.
        workers = executor if lazy else None
        loaded = map_sets(
            _counted_rows, sets, indices=indices, executor=workers, n_threads=n_threads
        )
        with progress_bar(progress, None if indices is None else len(indices), "Sampling") as bar:
            for position, descriptors in enumerate(loaded):
                yield position if indices is None else indices[position], descriptors
                bar.update(1)

    if lazy and not every_set and limit is not None:
        order = np.random.default_rng(seed + 1).permutation(len(sets))
        for start in range(0, len(order), AUTO_SETS):
            for index, descriptors in read(np.sort(order[start : start + AUTO_SETS]).tolist()):
                sampler.add(index, descriptors)
            if sum(sampler.sizes) >= sampler.capacity:
                break
    else:
        for index, descriptors in read(range(len(sets)) if resident or lazy else None):
            sampler.add(index, descriptors)
    remembered[key] = sampler.finish()
    return remembered[key]


class _Sampler:
    """The rows that may yet belong to the sample, in one buffer that never has a second copy.

    Sets that stay in memory are only noted, and their rows are taken when the shares are final.
    """

    def __init__(
        self, limit: MaxDescriptors, every_set: bool, seed: int, threads: int, sets: Any
    ) -> None:
        self.limit, self.every_set, self.seed, self.threads = limit, every_set, seed, threads
        self.sets = sets
        self.width = 0
        self.indices: list[int] = []
        self.sizes: list[int] = []
        self.rows = np.empty((0, 0), np.float32)
        self.count = 0
        self.held: list[int] = []  # Each set's rows in the buffer,
        self.ranks: list[np.ndarray] = []  # and each row's place in the shuffle of its set.
        self.largest_share = sys.maxsize

    @property
    def capacity(self) -> int:
        if self.limit != "auto":
            return self.limit or sys.maxsize
        rows = most_automatic_rows(self.width)
        return rows if self.every_set else min(rows, AUTO_ROWS)

    def add(self, index: int, descriptors: np.ndarray) -> None:
        if len(descriptors):
            self.width = self.width or descriptors.shape[1]
            self._check_width(index, descriptors)
        self.indices.append(index)
        self.sizes.append(len(descriptors))
        if is_resident(self.sets):
            return
        share = min(len(descriptors), self.capacity, self.largest_share)
        if self.count + share > _SLACK * self.capacity:
            shares = self._shares()
            self._trim(shares[:-1])
            share, self.largest_share = int(shares[-1]), int(shares.max())
        self.held.append(share)
        if share:
            self.ranks.append(np.argsort(self._take(index, descriptors, share)))

    def finish(self) -> Sample:
        shares = self._shares()
        if not is_resident(self.sets):
            self._trim(shares)
            self._reorder(np.argsort(np.repeat(self.indices, shares), kind="stable"))
            self.rows.resize((self.count, self.width), refcheck=False)
        elif len(shares) == 1 and _is_sample_already(self.sets[0], shares[0]):
            self.rows = np.asarray(self.sets[0])
        else:
            self.rows = np.empty((shares.sum(), self.width), np.float32)
            for index in np.flatnonzero(shares).tolist():
                self._take(index, as_set(counted(self.sets[index]), index), int(shares[index]))
        order = np.argsort(self.indices)
        indices, sizes = np.array(self.indices)[order], np.array(self.sizes)[order]
        unread = len(self.sets) - len(sizes) if is_rereadable(self.sets) else 0
        starts = np.concatenate([[0], np.cumsum(shares[order])])
        return Sample(self.rows, starts, indices, sizes, int(np.count_nonzero(sizes)) + unread)

    def _shares(self) -> np.ndarray:
        if not self.width:
            raise InputError("there are no descriptors to learn from: no set has any rows")
        sizes = np.array(self.sizes)
        if sizes.sum() <= self.capacity:
            return sizes
        level, too_high = 0, sizes.max()
        while too_high - level > 1:
            middle = (level + too_high) // 2
            fits = np.minimum(sizes, middle).sum() <= self.capacity
            level, too_high = (middle, too_high) if fits else (level, middle)
        shares = np.minimum(sizes, level)
        tie_breaks = np.random.default_rng(self.seed).random(len(sizes)) + (sizes <= level)
        shares[np.argsort(tie_breaks)[: self.capacity - shares.sum()]] += 1
        return shares

    def _take(self, index: int, descriptors: np.ndarray, share: int) -> np.ndarray:
        """Append the head of a set's shuffle, in the set's order, and return that head."""
        rng, size = np.random.default_rng([self.seed, index + 1]), len(descriptors)
        chosen = rng.choice(size, min(size, self.capacity), replace=False)[:share]
        self.count += share
        if (
            self.limit is None
            and not is_rereadable(self.sets)
            and 4 * self.count * self.width > AUTO_BYTES
        ):
            raise InputError(
                "max_descriptors=None needs several passes, and this iterator gives one pass "
                f"over more than {AUTO_BYTES / 1e9:g} GB: pass a list or a lazy sequence "
                "(LazySets), or set max_descriptors"
            )
        if self.count > len(self.rows):
            size = int(_SLACK * min(self.count, self.capacity)) + 1
            self.rows.resize((size, self.width), refcheck=False)
        out = self.rows[self.count - share : self.count]
        _core.read_descriptors(descriptors, out, index, self.threads, np.sort(chosen))
        return chosen

    def _trim(self, shares: np.ndarray) -> None:
        ranks = np.concatenate(self.ranks)
        kept = np.flatnonzero(ranks < np.repeat(shares, self.held))
        self.ranks, self.held = [ranks[kept]], shares.tolist()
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

    def _check_width(self, index: int, descriptors: np.ndarray) -> None:
        if descriptors.shape[1] != self.width:
            hint = "; its transpose would fit" if len(descriptors) == self.width else ""
            problem = f"has width {descriptors.shape[1]}, but earlier sets have {self.width}{hint}"
            error = SetError(problem, index)
            error.file = (
                file_of(self.sets.items[index]) if isinstance(self.sets, LazySets) else None
            )
            raise error


def _is_sample_already(rows: Any, share: int) -> bool:
    plain = isinstance(rows, np.ndarray) and rows.dtype == np.float32 and rows.flags.c_contiguous
    return plain and rows.flags.aligned and len(rows) == share
