"""One set that comes in pieces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._running.threads import thread_option
from ..errors import InputError, InputTypeError
from ..sets.arrays import all_weights, as_set, as_weights
from .encoder import Encoder, Method


class Accumulator:
    """Encodes one set that comes in pieces, such as a whole slide or a video.

    It holds only sums, in float64, and pickles, so that processes can each fill one and merge
    them. Use one for each thread.

    Parameters
    ----------
    encode : callable
        One of the ``*_encode`` functions.
    model
        The model that `encode` takes.
    **options
        The mathematical options of `encode`, and `n_threads`. Not ``pooling="gmp"``.

    Examples
    --------
    >>> words = fc.Accumulator(fc.bow_encode, fc.Codebook([[0], [9]]), power=1, l2=False)
    >>> words.add([[1], [2], [8]]).add([[0]]).finish()
    array([0.75, 0.25], dtype=float32)
    """

    def __init__(self, encode: Callable[..., Any], model: Any, **options: Any) -> None:
        method = getattr(encode, "method", None)
        if not isinstance(method, Method):
            raise InputTypeError(
                f"encode must be a function like fisher_encode, not {encode!r:.80}"
            )
        self._n_threads = options.pop("n_threads", None)
        if options.get("pooling") == "gmp":
            raise InputError('pooling="gmp" needs the whole set at once; accumulate with "sum"')
        self._encoder = Encoder.of(method, model, options)
        self._pieces = 0
        self._total = self._statistics(None, None)

    def __repr__(self) -> str:
        return f"<Accumulator of {self.n_descriptors} descriptors, for {self._encoder.method.name}>"

    @property
    def n_descriptors(self) -> int:
        """The descriptors of positive weight so far."""
        return int(self._total.count)

    def add(self, piece: Any, weights: Any = None) -> Accumulator:
        """Add descriptors, and return this accumulator. A piece that is refused changes nothing.

        Parameters
        ----------
        piece : array of shape (n, d), or None
        weights : array of shape (n,), optional
            In the same unit for all pieces; a piece without weights has weights of one.
        """
        return self._absorb(self._statistics(piece, weights), 1)

    def merge(self, other: Accumulator) -> Accumulator:
        """Add what `other` holds, and return this accumulator. `other` stays as it is."""
        if not isinstance(other, Accumulator):
            raise InputTypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        if other._encoder != self._encoder:
            raise InputError("the accumulators differ in their encoder, model or options")
        return self._absorb(other._total, other._pieces)

    def finish(self) -> NDArray[np.float32]:
        """Return the vector of all the pieces so far. More may be added afterwards."""
        return self._encoder.core.finish(self._total)

    def _statistics(self, piece: Any, weights: Any) -> _core.Statistics:
        encoder, number = self._encoder.core, self._pieces
        rows, threads = as_set(piece, number, encoder.width), thread_option(self._n_threads)
        return encoder.statistics(
            rows, all_weights(rows, as_weights(weights, number), number), number, threads
        )

    def _absorb(self, statistics: _core.Statistics, pieces: int) -> Accumulator:
        # One assignment, so that Ctrl-C cannot leave a piece half added.
        self._total = self._total + statistics
        self._pieces += pieces
        return self
