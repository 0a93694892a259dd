"""Runs an encoder over one set or many."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._running.progress import progress_bar, with_progress
from .._running.threads import thread_option
from .._running.vectors import VectorWriter
from ..errors import InputError, InputTypeError
from ..sets import DescriptorSet, as_set, as_sets, is_resident, map_sets
from ..sets.arrays import all_weights, as_weights
from .encoder import Encoder
from .out import check_apart, check_out

# A chunk bounds the converted copies and vectors that wait, and sets the pace of the progress bar.
_HELD_BYTES = 32 << 20
_CHUNK_BYTES = 256 << 20
_CHUNK_SETS = 1024


def encode_sets(
    encoder: Encoder,
    sets: Any,
    weights: Any = None,
    out: NDArray[Any] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Any = None,
) -> NDArray[Any]:
    """Do the work of every ``*_encode`` function."""
    threads = thread_option(n_threads)
    single, sets = as_sets(sets)
    if single and out is None:
        return vector_of(encoder, 0, sets[0], threads, as_weights(weights, 0))
    if single:
        weights, progress, executor = [weights], False, None
    total = len(sets) if isinstance(sets, Sized) else None
    set_weights = _SetWeights(weights, total)
    if out is not None:
        check_out(out, (encoder.size,) if single else (total, encoder.size))
        check_apart(out, sets)
        check_apart(out, weights)
    writer = VectorWriter(encoder.size, total, out[None] if single and out is not None else out)

    if executor is None and is_resident(sets):
        with progress_bar(progress, total, "Encoding") as bar:
            for arrays, chunk_weights in _chunks(encoder, sets, set_weights, writer.in_place):
                block = writer.space(len(arrays))
                _encode_into(block, encoder, arrays, chunk_weights, writer.filled, threads)
                writer.add(block)
                bar.update(len(arrays))
    else:
        work = partial(_row_of, encoder, out if executor is None else None)
        blocks = map_sets(work, sets, executor=executor, n_threads=n_threads, extras=set_weights)
        for block in with_progress(blocks, progress, total, "Encoding"):
            writer.add(block)
    set_weights.finish()
    result = writer.finish()
    return result if out is None else out


def vector_of(
    encoder: Encoder, number: int, raw: Any, threads: int, weights: Any = None
) -> NDArray[np.float32]:
    """Encode one set, as a function for `map_sets`."""
    core = encoder.core
    array = as_set(raw, number, core.width)
    if type(array) is DescriptorSet:
        return core.vector(array, number, threads, *_carried(encoder, array, weights, number))
    return core.vector(array, number, threads, weights)


def _row_of(
    encoder: Encoder, out: NDArray[Any] | None, number: int, raw: Any, threads: int, weights: Any
) -> NDArray[np.float32]:
    if out is not None:
        check_apart(out, [raw])
    return vector_of(encoder, number, raw, threads, weights)[None]


def _encode_into(
    block: NDArray[np.float32],
    encoder: Encoder,
    arrays: list[Any],
    weights: list[Any] | None,
    first: int,
    threads: int,
) -> None:
    places: Any = None
    if DescriptorSet in map(type, arrays):
        weights, places = weights or [None] * len(arrays), [None] * len(arrays)
        for i, array in enumerate(arrays):
            if type(array) is DescriptorSet:
                weights[i], places[i] = _carried(encoder, array, weights[i], first + i)
    encoder.core.encode(arrays, weights, places, block, first, threads)


def _carried(encoder: Encoder, array: DescriptorSet, weights: Any, number: int) -> tuple[Any, Any]:
    """The weights and places that the core needs of a set."""
    return all_weights(array, weights, number), array.places() if encoder.grids else None


class _SetWeights:
    """Each set's weights in turn. It is an error if they and the sets do not end together."""

    def __init__(self, weights: Any, total: int | None) -> None:
        if weights is not None and not isinstance(weights, Iterable):
            raise InputTypeError(f"weights must hold one array for each set, not {weights!r:.80}")
        if isinstance(weights, Sized) and total not in (None, len(weights)):
            raise InputError(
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
        raise InputError(f"weights has no array for set {self._taken}")

    def take(self, count: int) -> list[Any] | None:
        return None if self._entries is None else list(islice(self, count))

    def finish(self) -> None:
        for _ in self._entries or ():
            raise InputError(f"weights has more arrays than the {self._taken} sets")


def _chunks(
    encoder: Encoder, sets: Any, set_weights: _SetWeights, in_place: bool
) -> Iterator[tuple[list[Any], list[Any] | None]]:
    width, vector_bytes = encoder.core.width, 0 if in_place else 4 * encoder.size
    numbered = enumerate(sets)
    while True:
        arrays, read, held = [], 0, 0
        for number, raw in islice(numbered, _CHUNK_SETS):
            arrays.append(array := as_set(raw, number, width))
            read += array.nbytes
            held += vector_bytes if array is raw else vector_bytes + array.nbytes
            if read >= _CHUNK_BYTES or held >= _HELD_BYTES:
                break
        if not arrays:
            return
        yield arrays, set_weights.take(len(arrays))
