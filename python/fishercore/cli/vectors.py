"""One pass over the files that feeds every encoder."""

import errno
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._sets import as_set
from ..lazy import LazySets
from .inputs import cause
from .running import Runner


class Encoded(NamedTuple):
    """One file's vector from each encoder, and the thread-seconds that each took."""

    vectors: list[NDArray[np.float32]]
    work: list[float]


@dataclass(frozen=True)
class Vectorizer:
    """Fitted steps from sets to sets, followed by encoders that all take their result."""

    projections: Sequence[Any]
    encoders: Sequence[Any]

    def stream(self, sets: LazySets, files: Sequence[Path], runner: Runner) -> Iterator[Encoded]:
        """Encode each set where it is loaded, so that only vectors travel."""
        return runner.map(self._encode, sets, "Encoding", extras=map(str, files))

    def _encode(self, index: int, raw: Any, threads: int, file: str) -> Encoded:
        encoded = Encoded([], [])
        try:
            descriptors = as_set(raw)
            for step in self.projections:
                descriptors = step.transform(descriptors)
            for encoder in self.encoders:
                start = time.perf_counter()
                encoded.vectors.append(encoder.transform(descriptors)[0])
                encoded.work.append((time.perf_counter() - start) * _core.thread_count(threads))
        except ValueError as error:
            raise ValueError(f"cannot encode {file}: {cause(error)}") from error
        return encoded


class Spool:
    """Each encoder's vectors in a temporary file: together they may far exceed the memory."""

    def __init__(self, files: Sequence[Any]) -> None:
        self._files = files
        self._count = 0
        self.work = np.zeros(len(files))

    def extend(self, stream: Iterator[Encoded]) -> None:
        """Append a row to each file for every item of `stream`."""
        for vectors, work in stream:
            for file, vector in zip(self._files, vectors, strict=True):
                file.write(vector.tobytes())
            self._count += 1
            self.work += work

    def matrix(self, number: int) -> NDArray[np.float32]:
        """Map the rows of one encoder."""
        self._files[number].flush()
        return np.memmap(self._files[number], np.float32, "r").reshape(self._count, -1)


@contextmanager
def spooling(encoders: int) -> Iterator[Spool]:
    """Give a spool whose files have no names, so that even a kill leaves none behind."""
    try:
        with ExitStack() as stack:
            yield Spool([stack.enter_context(tempfile.TemporaryFile()) for _ in range(encoders)])
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG):
            error.add_note(f"vectors wait in {tempfile.gettempdir()}; TMPDIR names another folder")
        raise
