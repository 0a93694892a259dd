"""What a fit learns from: a sample held in memory, or passes over all the sets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from .. import _core
from .._running.threads import thread_option
from ..encoders.encoder import Growth
from ..errors import InputError, SetError
from ..models import GMM
from ..sets import as_set, as_sets, map_sets
from ..sets.sampling import MaxDescriptors, Seed, counted, draw_sample, generator, is_rereadable

START_ROWS = 50_000  # The sample that starts a fit which then passes over everything.
_ROWS_FOR_EACH = 16  # Distinct descriptors for each component or atom of an automatic size.


class TrainingData:
    """The options that every fit shares, and the descriptors that they select."""

    def __init__(
        self,
        sets: Any,
        *,
        max_descriptors: MaxDescriptors,
        random_state: Seed,
        progress: bool | None,
        n_threads: int | None,
        executor: Executor | None,
        model_size: int,
        every_set: bool = False,
    ) -> None:
        self.rng = generator(random_state)
        self.progress, self.n_threads = progress, n_threads
        self.automatic = False  # Whether the sizes follow the data.
        self.threads = thread_option(n_threads)
        self._map = partial(map_sets, executor=executor, n_threads=n_threads)
        draw = partial(draw_sample, progress=progress, n_threads=n_threads, executor=executor)
        self.all_sets = None  # Stays None when the sample is all there is to learn from.
        if max_descriptors is None:
            _, sets = as_sets(sets)
            if not is_rereadable(sets):
                sets = draw(sets, max_descriptors=None).sets()
            self.all_sets = sets
            max_descriptors = max(START_ROWS, 32 * model_size)
        self.sample = draw(
            sets, max_descriptors=max_descriptors, random_state=self.rng, every_set=every_set
        )
        self.rows = self.sample.rows
        self.width = self.rows.shape[1]
        # How many rows there are to learn from, for each set that the sample was drawn from.
        self.sizes = np.diff(self.sample.starts) if self.all_sets is None else self.sample.sizes

    def on_sample(
        self, model: Any, pick: np.ndarray | None = None, top_k: int = 0
    ) -> _core.Statistics:
        """A model's statistics on the sample, or on the picked rows of it."""
        return _statistics(model, self.rows, 0, self.threads, pick, top_k)

    def on_everything(self, model: Any) -> _core.Statistics:
        """A model's statistics on all there is to learn from."""
        if self.all_sets is None:
            return self.on_sample(model)
        # One set is one shard, added in order, so the bits do not depend on who computed it.
        shards = self._map(partial(_shard_statistics, model), self.all_sets)
        return reduce(add, filter(None, shards))

    def sizes_for(self, sizes: Mapping[str, Growth]) -> dict[str, int]:
        """The automatic sizes. A single set is pooled descriptors, and gets the full ones."""
        n_sets = self.sample.n_sets
        if n_sets == 1:
            return {name: size.full for name, size in sizes.items()}
        self.automatic = True
        wanted = _ROWS_FOR_EACH * sum(size.full for size in sizes.values())
        some = self.rows[:: max(1, len(self.rows) // (4 * wanted))]
        # Flat patches repeat one row many times.
        distinct = len(
            np.unique(np.einsum("ij,j->i", some, np.sqrt(np.arange(2.0, self.width + 2))))
        )
        most = max(1, distinct // (_ROWS_FOR_EACH * len(sizes)))
        return {
            name: min(max(round(size.per_set * n_sets), size.least), size.full, most)
            for name, size in sizes.items()
        }

    def fetch(self, indices: np.ndarray, picks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Read some of all the sets again, and yield the picked rows of each."""
        read = partial(_picked_rows, self.width)
        return self._map(read, self.all_sets, indices=indices.tolist(), extras=picks)

    def pick(self, count: int) -> np.ndarray:
        """The numbers of at most ``count`` random rows of the sample, in order."""
        size = len(self.rows)
        return np.sort(self.rng.choice(size, min(count, size), replace=False, shuffle=False))

    def distinct_rows(
        self, wanted: int, needed: int, what: str, nonzero: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """About ``wanted`` distinct random rows, at least ``needed``, and how often each came."""
        counts: Counter[bytes] = Counter()
        order = self.rng.permutation(len(self.rows))
        for scanned, start in enumerate(range(0, len(order), wanted), 1):
            chunk = self.rows[order[start : start + wanted]] + np.float32(0)  # -0 becomes 0.
            counts.update(map(np.ndarray.tobytes, chunk[chunk.any(axis=1)] if nonzero else chunk))
            if len(counts) >= needed and (2 * len(counts) >= wanted or scanned >= 16):
                break
        if len(counts) < needed:
            kind = "distinct non-zero" if nonzero else "distinct"
            sampled = " sampled" if len(self.rows) < self.sample.sizes.sum() else ""
            raise InputError(
                f"{needed} {what} need at least {needed} {kind} descriptors, but the "
                f"{len(self.rows)}{sampled} descriptors hold only {len(counts)}"
            )
        rows = np.frombuffer(b"".join(counts), np.float32).reshape(-1, self.width)
        return rows, np.array(list(counts.values()))


def gives_only_zeros(encoder: _core.Encoder, data: TrainingData) -> bool:
    """Whether a spread of the training rows, not all zero themselves, encodes to nothing."""
    rows = data.rows[:: 1 + len(data.rows) // 128]
    # In two parts: about their own mean, the residuals of all the rows may cancel.
    if any(encoder.vector(part, 0, data.threads).any() for part in (rows[:1], rows[1:])):
        return False
    return bool(rows.any())


def _statistics(
    model: Any,
    rows: np.ndarray,
    index: int,
    threads: int,
    pick: np.ndarray | None = None,
    top_k: int = 0,
) -> _core.Statistics:
    if isinstance(model, GMM):
        return _core.gmm_statistics(model._packed, rows, top_k, index, threads)
    return _core.learning_statistics(model._packed, rows, index, threads, pick)


def _picked_rows(width: int, index: int, raw: Any, threads: int, pick: np.ndarray) -> np.ndarray:
    descriptors = counted(as_set(raw, index))
    if len(descriptors) <= pick.max():
        raise SetError(
            "is shorter than when it was first read: with max_descriptors=None, a lazy sequence "
            "must give the same sets on every pass",
            index,
        )
    rows = np.empty((len(pick), width), np.float32)
    _core.read_descriptors(descriptors, rows, index, threads, pick)
    return rows


def _shard_statistics(model: Any, index: int, raw: Any, threads: int) -> _core.Statistics | None:
    rows = counted(as_set(raw, index))
    return _statistics(model, rows, index, threads) if len(rows) else None
