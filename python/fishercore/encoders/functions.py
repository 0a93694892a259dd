"""Makes the ``*_encode`` function of a row of the table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from .._options import REQUIRED, Option, anything, publish
from .._running.threads import RUNNING
from ..errors import InputTypeError
from .batch import encode_sets
from .encoder import Encoder, Method

EncodeFunction = Callable[..., NDArray[Any]]

SETS = Option(
    "sets",
    REQUIRED,
    anything,
    "array of shape (n, d), or many of them",
    "Many sets are a 3-D array, a sequence or an iterator. Among them, None is an empty set.",
    positional=True,
)
_WEIGHTS = Option(
    "weights",
    None,
    anything,
    "array of shape (n,), or one for each set",
    "A non-negative weight for each descriptor. It multiplies that of a DescriptorSet.",
)
_OUT = Option(
    "out",
    None,
    anything,
    "ndarray",
    "A writable float16, float32 or float64 array of the result's shape, to fill and return.",
)
_RETURNS = """Returns
-------
ndarray
    A float32 vector for one set, or a row for each of many. An empty set gives zeros."""


def encode_function(method: Method) -> EncodeFunction:
    def encode(
        sets: Any,
        _model: Any = None,
        *,
        weights: Any = None,
        out: Any = None,
        progress: Any = None,
        n_threads: Any = None,
        executor: Any = None,
        **options: Any,
    ) -> NDArray[Any]:
        if _model is None and method.argument not in options:
            raise InputTypeError(f"{method.function} needs a fishercore.{method.model.__name__}")
        model = options.pop(method.argument) if _model is None else _model
        encoder = Encoder.of(method, model, options)
        return encode_sets(encoder, sets, weights, out, progress, n_threads, executor)

    model = Option(method.argument, REQUIRED, anything, method.model.__name__, "", positional=True)
    options = SETS, model, *method.options, _WEIGHTS, _OUT, *RUNNING
    summary = f"Encode sets as {method.summary}, of length ``{method.length}``."
    vars(encode)["method"] = method
    return publish(encode, __package__, str(method.function), options, summary, _RETURNS)
