"""Runs an encoder over one set or many."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import as_set, as_weights
from ._checks import thread_option
from ._output import Rows, check_apart, check_out
from ._progress import progress_bar
from ._recipes import Recipe
from ._sets import as_sets, is_resident

# A chunk bounds the converted copies, and sets the pace of the progress bar.
_CHUNK_BYTES = 32 << 20
_CHUNK_SETS = 1024


def encode_sets(
    recipe: Recipe,
    sets: Any,
    weights: Any,
    out: NDArray[Any] | None,
    progress: bool | None,
    n_threads: int | None,
    executor: Any,
) -> NDArray[Any]:
    """Do the work of every ``*_encode`` function."""
    encoder, threads = recipe.encoder(), thread_option(n_threads)
    single, sets = as_sets(sets)
    if single and out is None:
        return _encode_one(recipe, None, 0, sets[0], threads, as_weights(weights, 0))[0]
    if single:
        weights, progress, executor = [weights], False, None
    total = len(sets) if isinstance(sets, Sized) else None
    set_weights = _SetWeights(weights, total)
    if out is not None:
        check_out(out, (encoder.size,) if single else (total, encoder.size))
        check_apart(out, sets)
        check_apart(out, weights)
    rows = Rows(out[None] if single and out is not None else out, total, encoder.size)

    with progress_bar(progress, total, "Encoding") as bar:
        if executor is None and is_resident(sets):
            for arrays, chunk_weights in _chunks(encoder, sets, set_weights):
                block = rows.space(len(arrays))
                encoder.encode(arrays, chunk_weights, block, rows.filled, threads)
                rows.add(block)
                bar.update(len(arrays))
        else:
            from ._executor import map_sets

            work = partial(_encode_one, recipe, out if executor is None else None)
            blocks = map_sets(
                work, sets, executor=executor, n_threads=n_threads, extras=set_weights
            )
            with closing(blocks):
                for block in blocks:
                    rows.add(block)
                    bar.update(1)
    set_weights.finish()
    result = rows.finish()
    return result if out is None else out


def _encode_one(
    recipe: Recipe, out: NDArray[Any] | None, number: int, raw: Any, threads: int, weights: Any
) -> NDArray[np.float32]:
    if out is not None:
        check_apart(out, [raw])
    encoder = recipe.encoder()
    block = np.empty((1, encoder.size), np.float32)
    encoder.encode([as_set(raw, number, encoder.width)], [weights], block, number, threads)
    return block


class _SetWeights:
    """Each set's weights in turn. It is an error if they and the sets do not end together."""

    def __init__(self, weights: Any, total: int | None) -> None:
        if weights is not None and not isinstance(weights, Iterable):
            raise TypeError(f"weights must hold one array for each set, not {weights!r:.80}")
        if isinstance(weights, Sized) and total not in (None, len(weights)):
            raise ValueError(
                f"weights must hold one array for each of the {total} sets, but has {len(weights)}"
            )
        self._entries = None if weights is None else iter(weights)
        self._taken = 0

    def __iter__(self) -> _SetWeights:
        return self

    def __next__(self) -> NDArray[np.float64] | None:
        if self._entries is None:
            return None
        for entry in self._entries:
            self._taken += 1
            return as_weights(entry, self._taken - 1)
        raise ValueError(f"weights has no array for set {self._taken}")

    def finish(self) -> None:
        for _ in self._entries or ():
            raise ValueError(f"weights has more arrays than the {self._taken} sets")


def _chunks(
    encoder: _core.Encoder, sets: Any, set_weights: Iterator[Any]
) -> Iterator[tuple[list[Any], list[Any]]]:
    width, vector_bytes = encoder.width, 4 * encoder.size
    arrays, weights, held = [], [], 0
    for number, raw in enumerate(sets):
        arrays.append(as_set(raw, number, width))
        weights.append(next(set_weights))
        held += arrays[-1].nbytes + vector_bytes
        if held >= _CHUNK_BYTES or len(arrays) == _CHUNK_SETS or number == len(sets) - 1:
            yield arrays, weights
            arrays, weights, held = [], [], 0
