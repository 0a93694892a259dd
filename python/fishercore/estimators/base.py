"""What the transformers of sets share."""

import copy
import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from .._sets import as_set


def default(function: Callable[..., Any], name: str) -> Any:
    """The default of one of a function's parameters, so that it is stated only there."""
    return inspect.signature(function).parameters[name].default


@dataclass(eq=False, repr=False, kw_only=True)
class SetTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A step that takes sets. The dataclass fields are the constructor's parameters."""

    progress: bool | None = None
    n_threads: int | None = None
    executor: Executor | None = None

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, then transform. An iterator is held in memory, since it has to be read twice."""
        if isinstance(X, Iterator):  # Copies, because it may refill one buffer.
            X = [as_set(raw, number).copy() for number, raw in enumerate(X)]
        return self.fit(X, y).transform(X)

    def _fitted(self, name: str) -> Any:
        # check_is_fitted takes as long as encoding a small set.
        if not hasattr(self, name):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return getattr(self, name)

    # An executor cannot be copied: a clone shares it, and a pickle goes without.

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "executor": None}

    def __sklearn_clone__(self) -> Self:
        twin = BaseEstimator.__sklearn_clone__(copy.copy(self))
        twin.executor = self.executor
        return twin
