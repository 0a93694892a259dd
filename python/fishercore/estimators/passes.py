"""Fits several encoders on shared samples, and feeds them all from one pass over the sets."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .. import _core
from .._running.progress import with_progress
from .._running.vectors import VectorWriter
from ..sets import LazySets, as_set, map_sets
from .base import SetToVector
from .pooled import SetEncoder
from .positions import SpatialPyramid

# Past this, vectors of unit length wait in float16.
_MOST_FLOAT32_BYTES = 8 << 30


@dataclass(frozen=True)
class Running:
    """The options that change how work is done, but not its result."""

    executor: Any = None
    progress: bool | None = None
    n_threads: int | None = None

    def map(
        self, function: Callable[..., Any], sets: Any, title: str, tolerant: bool = False
    ) -> Generator[Any, None, None]:
        """Yield the results of `map_sets` under a progress bar."""
        results = map_sets(
            function, sets, executor=self.executor, n_threads=self.n_threads, tolerant=tolerant
        )
        return with_progress(results, self.progress, len(sets), title)

    def fit(self, step: Any, *data: Any, **keywords: Any) -> Any:
        """Fit a step under these options, and leave it with its own."""
        parameters = step.get_params()
        own = {
            key: value for key, value in parameters.items() if key.rpartition("__")[2] in vars(self)
        }
        mine = {key: vars(self)[key.rpartition("__")[2]] for key in own}
        step.set_params(**{key: value for key, value in mine.items() if value is not None})
        try:
            return step.fit(*data, **keywords)
        finally:
            step.set_params(**own)
            if isinstance(step, SpatialPyramid) and hasattr(step, "encoder_"):
                step.encoder_.set_params(
                    **{name: getattr(step.encoder, name) for name in vars(self)}
                )


class Encoded(NamedTuple):
    """One set's vector from each encoder, and the thread-seconds that each took."""

    vectors: list[NDArray[np.float32]]
    work: list[float]
    is_empty: bool


def fit_encoder(
    encoder: Any, sets: LazySets, y: Any, fitted: Iterable[Any], running: Running
) -> None:
    """Fit `encoder`, unless one that is `fitted` on these sets has learned the same model."""
    own = learning_part(encoder)
    for twin in (getattr(other, "encoder_", other) for other in fitted):
        if _learn_alike(own, twin):
            if isinstance(encoder, SpatialPyramid):
                own = encoder.encoder_ = clone(own)
            own.model_ = twin.model_
            return
    running.fit(encoder, sets, y)


def learning_part(encoder: Any) -> Any:
    return encoder.encoder if isinstance(encoder, SpatialPyramid) else encoder


def _learn_alike(a: Any, b: Any) -> bool:
    return (
        isinstance(a, SetEncoder)
        and type(a) is type(b)
        and a.learning_options() == b.learning_options()
    )


def encode_each(
    encoders: Sequence[SetToVector], sets: LazySets, running: Running, tolerant: bool = False
) -> Generator[Any, None, None]:
    """Yield an `Encoded` for each set. It is encoded where it is loaded, so only vectors travel."""
    work = partial(_encode, [encoder.vector_function() for encoder in encoders])
    return running.map(work, sets, "Encoding", tolerant)


def _encode(functions: list[Any], number: int, raw: Any, threads: int) -> Encoded:
    descriptors = as_set(raw, number)
    encoded, cores = Encoded([], [], not len(descriptors)), _core.thread_count(threads)
    for function in functions:
        start = time.perf_counter()
        encoded.vectors.append(function(number, descriptors, threads))
        encoded.work.append((time.perf_counter() - start) * cores)
    return encoded


class Matrices(NamedTuple):
    vectors: list[NDArray[Any]]
    work: NDArray[np.float64]
    is_empty: NDArray[np.bool_]


def encode_all(encoders: Sequence[SetToVector], sets: LazySets, running: Running) -> Matrices:
    """Return each encoder's matrix. Large ones are mapped from the temporary folder."""
    writers = []
    for encoder in encoders:
        size = encoder.vector_size()
        halved = 4 * size * len(sets) > _MOST_FLOAT32_BYTES and getattr(
            learning_part(encoder), "l2", False
        )
        writers.append(
            VectorWriter.temporary(size, len(sets), np.float16 if halved else np.float32)
        )
    work, empty = np.zeros(len(encoders)), []
    for encoded in encode_each(encoders, sets, running):
        for writer, vector in zip(writers, encoded.vectors, strict=True):
            writer.add(vector[None])
        work += encoded.work
        empty.append(encoded.is_empty)
    return Matrices([writer.finish() for writer in writers], work, np.array(empty, bool))
