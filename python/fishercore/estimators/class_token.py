"""The vector that a network gives for a whole image."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._options import Option, flag
from .._running.threads import RUNNING
from ..errors import InputError, SetError
from ..sets import as_sets
from .base import SetToVector, with_options


@with_options(Option("l2", False, flag, "bool", "Scale each to unit length."), *RUNNING)
class ClassToken(SetToVector):
    """Sets in, their summaries out: a network's class token, or else its pooled output.

    <parameters>

    Examples
    --------
    >>> tokens = fc.DescriptorSet(np.ones((5, 2)), summary=[3, 4])
    >>> fc.ClassToken().fit_transform([tokens])
    array([[3., 4.]], dtype=float32)
    """

    l2: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the length of the first set's summary."""
        self.check()
        for raw in as_sets(X)[1][:1] if hasattr(X, "__len__") else X:
            self.size_ = len(_summary(None, False, 0, raw, 1))
            return self
        raise InputError("there are no sets to take a class token from")

    def vector_function(self) -> Any:
        return partial(_summary, self.vector_size(), self.l2)

    def vector_size(self) -> int:
        return self._fitted("size_")


def _summary(
    size: int | None, l2: bool, number: int, raw: Any, threads: int
) -> NDArray[np.float32]:
    summary = getattr(raw, "summary", None) if isinstance(raw, np.ndarray) else None
    if summary is None:
        raise SetError("has no summary, such as the class token that DeepFeatures gives", number)
    if size not in (None, len(summary)):
        raise SetError(f"has a summary of length {len(summary)}, but {size} is expected", number)
    return (
        summary / (np.sqrt(np.square(summary, dtype=float).sum()).astype(np.float32) or 1)
        if l2
        else summary
    )
