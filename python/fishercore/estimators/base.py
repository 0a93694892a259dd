"""What the stages that take sets share."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import field, make_dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import FunctionTransformer

from .._options import Option, checked, described
from .._running.progress import with_progress
from .._running.vectors import VectorWriter
from ..sets.many import as_lazy, as_sets, map_sets
from ..sets.sampling import is_rereadable


class Stage(BaseEstimator):
    """An estimator whose parameters are `options`, and that says what it takes and gives."""

    options: ClassVar[Sequence[Option]] = ()
    takes: ClassVar[str] = "sets"  # "images", "sets" or "vectors"
    gives: ClassVar[str]  # "sets", "vectors" or "predictions"

    def check(self) -> dict[str, Any]:
        """Return the checked parameters. It reads no data, so it can come before all learning."""
        return checked(
            self.options, {option.name: getattr(self, option.name) for option in self.options}
        )

    def _fitted(self, name: str) -> Any:
        # check_is_fitted takes as long as encoding a small set.
        if not hasattr(self, name):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return getattr(self, name)

    # An executor cannot be copied: a clone shares it, and a pickle goes without.

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {**state, "executor": None} if "executor" in state else state

    def __sklearn_clone__(self) -> Self:
        twin = BaseEstimator.__sklearn_clone__(copy.copy(self))
        if hasattr(self, "executor"):
            twin.executor = self.executor
        return twin


def with_options(*options: Option) -> Any:
    """A class decorator that makes the constructor, and fills in the docstring's <parameters>."""

    def decorate(cls: Any) -> Any:
        fields = [
            (o.name, Any, field(default=o.default, kw_only=not o.positional)) for o in options
        ]
        required = [
            (*entry[:2], field()) if entry[2].default is inspect.Parameter.empty else entry
            for entry in fields
        ]
        init = make_dataclass(cls.__name__, required).__init__  # type: ignore[misc]
        init.__annotations__ = {}
        cls.__init__, cls.options = init, options
        parameters = f"Parameters\n----------\n{described(options)}"
        cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("<parameters>", parameters)
        return cls

    return decorate


class SetTransformer(TransformerMixin, Stage, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    def __init_subclass__(cls, **keywords: Any) -> None:
        # scikit-learn's wrapper would cost as much as encoding a small set; see `_as_output`.
        super().__init_subclass__(auto_wrap_output_keys=None, **keywords)

    def fit_transform(self, X: Any, y: Any = None, **keywords: Any) -> Any:
        """Fit, then transform. An iterator is held in memory, since it has to be read twice."""
        X = self._held(X)
        return self.fit(X, y, **keywords).transform(X)

    @staticmethod
    def _held(X: Any) -> Any:
        return as_lazy(X).items if isinstance(X, Iterator) else X


class SetToSets(SetTransformer):
    gives = "sets"

    def set_function(self) -> Callable[[Any, int], Any]:
        """Return the fitted step as a picklable function of a set and its number."""
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        """Return a lazy sequence of float32 sets; for one set an array, for an iterator another."""
        function = self.set_function()
        single, sets = as_sets(X)
        if single:
            return function(sets[0], 0)
        if is_rereadable(sets):
            return as_lazy(sets).map(function, numbered=True)
        return (function(raw, number) for number, raw in enumerate(sets))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Change nothing, since sets are not tables; a pipeline asks this of every step."""
        return self


class SetToVector(SetTransformer):
    """Its `transform` gives a float32 matrix with `vector_size()` columns."""

    gives = "vectors"
    progress: bool | None
    n_threads: int | None
    executor: Any

    def vector_size(self) -> int:
        raise NotImplementedError

    def vector_function(self) -> Callable[[int, Any, int], NDArray[np.float32]]:
        """Return the fitted step as a picklable function of a set's number, the set and threads."""
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        """Return one float32 row per set."""
        sets = as_sets(X)[1]
        writer = VectorWriter(self.vector_size(), len(sets) if isinstance(sets, Sized) else None)
        for vector in self._each(self.vector_function(), sets):
            writer.add(vector[None])
        return self._as_output(writer.finish(), X)

    def _each(self, function: Callable[..., Any], sets: Any) -> Iterator[Any]:
        return with_progress(
            map_sets(function, sets, executor=self.executor, n_threads=self.n_threads),
            self.progress,
            len(sets) if isinstance(sets, Sized) else None,
            "Encoding",
        )

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{i}" for i in range(self.vector_size())], dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose "default" arrays, or "pandas" or "polars" tables, as in scikit-learn."""
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self

    def _as_output(self, vectors: NDArray[Any], X: Any) -> Any:
        vectors = vectors if vectors.ndim == 2 else vectors[None]
        own = getattr(self, "_sklearn_output_config", None)
        if (kind := own["transform"] if own else get_config()["transform_output"]) == "default":
            return vectors
        wrapper = FunctionTransformer(feature_names_out=lambda *_: self.get_feature_names_out())
        table = wrapper.set_output(transform=kind).fit_transform(vectors)
        if kind == "pandas" and hasattr(X, "iloc") and len(X) == len(table) > 1:
            table.index = X.index
        return table
