"""One set that comes in pieces."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _recipes, encoders
from ._arrays import as_set, as_weights
from ._checks import thread_option

_RECIPES: dict[Callable[..., Any], Callable[..., _recipes.Recipe]] = {
    encoders.fisher_encode: _recipes.fisher,
    encoders.vlad_encode: _recipes.vlad,
    encoders.bow_encode: _recipes.bow,
    encoders.scfvc_encode: _recipes.scfvc,
    encoders.hscfvc_encode: _recipes.hscfvc,
    encoders.supc_encode: _recipes.supc,
}
_POOLING_OPTIONS = ("power", "l2", "intra", "pooling", "ridge")
_CALL_OPTIONS = ("weights", "out", "progress", "executor")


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
        The mathematical options of `encode`, and `n_threads`. Pooling is by sums only.

    Examples
    --------
    >>> import fishercore as fc
    >>> words = fc.Accumulator(fc.bow_encode, fc.Codebook([[0], [9]]), power=1, l2=False)
    >>> words.add([[1], [2], [8]]).add([[0]]).finish()
    array([0.75, 0.25], dtype=float32)
    """

    def __init__(self, encode: Callable[..., Any], model: Any, **options: Any) -> None:
        if not callable(encode) or encode not in _RECIPES:
            raise TypeError(f"encode must be a function like fisher_encode, not {encode!r:.80}")
        parameters = inspect.signature(encode).parameters.values()
        settings = {
            p.name: p.default
            for p in parameters
            if p.kind is p.KEYWORD_ONLY and p.name not in _CALL_OPTIONS
        }
        for name in options.keys() - settings.keys():
            raise TypeError(f"{name} is not an option here; the options are {', '.join(settings)}")
        settings.update(options)
        if settings.get("pooling") == "gmp":
            raise ValueError('pooling="gmp" needs the whole set at once; accumulate with "sum"')
        self._n_threads = settings.pop("n_threads")
        thread_option(self._n_threads)
        pooling = {name: settings.pop(name) for name in _POOLING_OPTIONS if name in settings}
        self._recipe = _RECIPES[encode](model, encoders._pooling_options(**pooling), **settings)
        self._pieces = 0
        self._total = self._statistics(None, None)

    @property
    def n_descriptors(self) -> int:
        """The descriptors of positive weight so far."""
        return int(self._total[0])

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
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        if other._recipe != self._recipe:
            raise ValueError("the accumulators differ in their encoder, model or options")
        return self._absorb(other._total, other._pieces)

    def finish(self) -> NDArray[np.float32]:
        """Return the vector of all the pieces so far. More may be added afterwards."""
        return self._recipe.encoder().finish(self._total)

    def _statistics(self, piece: Any, weights: Any) -> Any:
        encoder, number = self._recipe.encoder(), self._pieces
        rows, threads = as_set(piece, number, encoder.width), thread_option(self._n_threads)
        return encoder.statistics(rows, as_weights(weights, number), number, threads)

    def _absorb(self, statistics: Any, pieces: int) -> Accumulator:
        # One assignment, so that Ctrl-C cannot leave a piece half added.
        self._total = tuple(a + b for a, b in zip(self._total, statistics, strict=True))
        self._pieces += pieces
        return self
