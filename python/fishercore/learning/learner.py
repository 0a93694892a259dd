"""A way to learn a model, as data: its options, their checks, and sizes that follow the sets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._options import REQUIRED, Option, anything, checked, or_else, positive_int, publish
from ..encoders.encoder import Growth
from ..encoders.functions import SETS
from ..errors import InputError, InputTypeError
from ..sets import DescriptorSet, as_set, as_sets, is_resident
from ..sets.arrays import all_weights, as_weights
from ..sets.descriptor_set import with_rows
from ..sets.sampling import SAMPLING
from .labels import check_labels, read_labels
from .training import TrainingData

LEARNERS: dict[str, Learner] = {}  # Each is named after the class of its model, if it has one.

_LABELS = Option(
    "labels",
    REQUIRED,
    anything,
    "array of shape (n_sets,) or (n_sets, n_classes)",
    "A class for each set, or a multi-label indicator matrix. Empty sets need one too.",
    positional=True,
)
_MASK = Option(
    "mask",
    None,
    anything,
    "array of shape (n,), or one for each set",
    "False for the rows to leave out, such as padding.",
)


def size_option(name: str, help: str, default: Any = "auto") -> Option:
    return Option(
        name, default, or_else(positive_int, "auto"), 'int or "auto"', help, positional=True
    )


@dataclass(frozen=True)
class Learner:
    name: str
    # Takes the data, then the labels as `targets` if it is supervised, and the options by name.
    learn: Callable[..., Any]
    options: tuple[Option, ...] = ()
    sizes: Mapping[str, Growth] = field(default_factory=dict)
    sampling: tuple[Option, ...] = SAMPLING
    needs_labels: Callable[[Mapping[str, Any]], bool] | None = None  # None if it never uses any.
    check_together: Callable[[Mapping[str, Any]], None] = lambda options: None

    def __post_init__(self) -> None:
        LEARNERS[self.name] = self

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return every option, or refuse one, before anything is read."""
        options = checked((*self.options, *self.sampling), given)
        self.check_together(options)
        return options

    def fit(
        self,
        sets: Any,
        labels: Any,
        given: Mapping[str, Any],
        mask: Any = None,
        sizes: Mapping[str, Growth] | None = None,
    ) -> tuple[Any, TrainingData]:
        """Return the model, and the data that it was learned from."""
        options, sizes = self.checked(given), sizes or self.sizes
        sampling = {option.name: options.pop(option.name) for option in self.sampling}
        automatic = [name for name in sizes if options[name] == "auto"]
        options |= {name: sizes[name].full for name in automatic}
        supervised = self.needs_labels is not None and (
            labels is not None or self.needs_labels(options)
        )
        targets = read_labels(labels) if supervised else None
        model_size = sum(options[name] for name in sizes)
        data = TrainingData(
            masked(sets, mask), model_size=model_size, every_set=supervised, **sampling
        )
        if targets is not None:
            check_labels(targets, data.sizes > 0)
        # A call that gives any size, or a start of its own, has chosen the scale of its model.
        if (start := options.get("init") or options.get("coder")) and next(
            iter(sizes)
        ) in automatic:
            options[automatic[0]] = len(next(iter(start._values().values())))
        elif automatic and len(automatic) == len(sizes):
            options |= data.sizes_for(sizes)
        labelled = {} if self.needs_labels is None else {"targets": targets}
        return self.learn(data, **labelled, **options), data

    def function(self, name: str, summary: str, ending: str) -> Callable[..., Any]:
        """Return the public ``fit_*`` function."""
        inputs = (SETS,) if self.needs_labels is None else (SETS, _LABELS)

        def fit(*arguments: Any, **keywords: Any) -> Any:
            try:
                given = vars(fit)["__signature__"].bind(*arguments, **keywords).arguments
            except TypeError as error:
                raise InputTypeError(f"{name}: {error}") from None
            sets, labels, mask = (given.pop(key, None) for key in ("sets", "labels", "mask"))
            return self.fit(sets, labels, given, mask)[0]

        options = *inputs, *self.options, _MASK, *self.sampling
        return publish(fit, __package__, name, options, summary, ending)


def masked(sets: Any, mask: Any) -> Any:
    """Return the sets with a weight of zero wherever `mask` is false."""
    if mask is None:
        return sets
    single, sets = as_sets(sets)
    masks = [mask] if single else list(mask)
    if hasattr(sets, "__len__") and len(sets) != len(masks):
        raise InputError(
            f"mask needs an array for each of the {len(sets)} sets, but has {len(masks)}"
        )
    apply = _Masking([as_weights(each, number) for number, each in enumerate(masks)])
    if hasattr(sets, "map"):
        return sets.map(apply, numbered=True)
    applied = (apply(raw, number) for number, raw in enumerate(sets))
    return list(applied) if is_resident(sets) else applied


@dataclass(frozen=True)
class _Masking:
    masks: list[Any]

    def __call__(self, raw: Any, number: int) -> np.ndarray:
        if number >= len(self.masks):
            raise InputError(f"mask has no array for set {number}")
        rows = as_set(raw, number)
        result: Any = (
            with_rows(rows, np.asarray(rows))
            if isinstance(rows, DescriptorSet)
            else DescriptorSet(rows)
        )
        result.weights = all_weights(rows, self.masks[number], number)
        return result
