"""An encoder is one value: a method, its model and its checked options."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .. import _core
from .._options import Option, checked
from ..models import Model, check_model

Grids = tuple[tuple[int, int], ...]

METHODS: dict[str, Method] = {}  # table.py fills it.


class Growth(NamedTuple):
    """The size "auto": so much for each training set, between two limits."""

    per_set: float
    least: int
    full: int


@dataclass(frozen=True, eq=False)
class Method:
    """One row of the table: all that the rest of the library knows of an encoder."""

    name: str  # On the command line.
    estimator: str
    summary: str
    model: type[Model]
    options: tuple[Option, ...]
    # Takes the packed model, `pooling`, and by name the options that are not about pooling.
    factory: Callable[..., _core.Encoder]
    function: str | None = None
    argument: str = "model"  # What the function calls the model.
    length: str = ""
    learner: str | None = None  # By default, the one that is named after the model's class.
    sizes: Mapping[str, Growth] = field(default_factory=dict)  # In place of the learner's.
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # More names.
    additive: bool = True  # Whether, unnormalised, a vector is a sum over its descriptors.
    stands_for_model: bool = False  # Whether a bare saved model is meant for this method.

    def __reduce__(self) -> tuple[Any, ...]:
        return _method_named, (self.name,)


def _method_named(name: str) -> Method:
    return METHODS[name]


@dataclass(frozen=True)
class _Made:
    """An encoder without its model, which can therefore hold it."""

    method: Method
    grids: Grids
    names_given: tuple[str, ...]
    options: Mapping[str, Any]
    core: _core.Encoder

    def was_given(self, given: Mapping[str, Any]) -> bool:
        """Whether these very objects have passed the checks."""
        return tuple(given) == self.names_given and all(
            map(operator.is_, given.values(), map(self.options.get, given))
        )


@dataclass  # Not frozen, which would cost a quarter of a small call.
class Encoder:
    """It compares and pickles by value. Make one with `Encoder.of`, which checks everything."""

    method: Method
    model: Model
    options: Mapping[str, Any]
    grids: Grids = ()

    @staticmethod
    def of(method: Method, model: Any, given: Mapping[str, Any], grids: Grids = ()) -> Encoder:
        # Making an encoder can cost more than a small set, so a model remembers its last one.
        last: Any = vars(check_model(model, method.model)).get("_last_encoder")
        alike = last is not None and last.method is method and last.grids == grids
        repeated = alike and last.was_given(given)
        options = last.options if repeated else checked(method.options, given)
        encoder = Encoder(method, model, options, grids)
        if repeated or (alike and last.options == options):
            encoder.core = last.core
        if not repeated:
            vars(model)["_last_encoder"] = _Made(method, grids, tuple(given), options, encoder.core)
        return encoder

    @cached_property
    def core(self) -> _core.Encoder:
        own = dict(self.options)
        steps = {name: own.pop(name) for name in ("power", "intra", "l2") if name in own}
        ridge, generalized = own.pop("ridge", 0.0), own.pop("pooling", None) == "gmp"
        pooling = _core.Pooling(**steps, ridge=ridge if generalized else 0.0)
        whole = self.method.factory(self.model._packed, pooling=pooling, **own)
        return whole.in_cells(self.grids) if self.grids else whole

    @property
    def size(self) -> int:
        """The length of a vector."""
        return self.core.size

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "core"}
