"""Options as data: each has a name, a default, a check and a line of help, all in one place."""

from __future__ import annotations

import inspect
import math
import numbers
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .errors import InputError, InputTypeError

LARGEST_INT = 2**31 - 1  # What the core's `int` holds.
REQUIRED: Any = inspect.Parameter.empty

# Takes a value and its option's name, and returns the value in its plain form or raises.
Check: TypeAlias = Callable[[Any, str], Any]


def anything(value: Any, name: str) -> Any:
    return value


class Option(NamedTuple):
    name: str
    default: Any
    check: Check
    kind: str
    help: str
    positional: bool = False

    def with_default(self, default: Any) -> Option:
        return self._replace(default=default)


def checked(options: Iterable[Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the checked value of every option, and refuse any other name."""
    known = {option.name: option for option in options}
    for name in given.keys() - known.keys():
        raise InputTypeError(f"{name} is not an option here; the options are {', '.join(known)}")
    return {n: o.check(given[n], n) if n in given else o.default for n, o in known.items()}


def described(options: Iterable[Option]) -> str:
    """Return the options as the entries of a docstring."""
    lines = []
    for option in options:
        default = "" if option.default is REQUIRED else f", default={option.default!r}"
        lines.append(f"{option.name} : {option.kind}{default}")
        lines += textwrap.wrap(option.help, 88, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


def publish(
    function: Any, module: str, name: str, options: Sequence[Option], summary: str, ending: str
) -> Any:
    """Give a function that is made from a table its name, signature and docstring."""
    kinds = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(o.name, kinds[o.positional], default=o.default) for o in options
    ]
    function.__signature__ = inspect.Signature(parameters)
    function.__module__, function.__name__, function.__qualname__ = module, name, name
    function.__doc__ = f"{summary}\n\nParameters\n----------\n{described(options)}\n\n{ending}\n"
    return function


def positive_int(value: Any, name: str, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise InputTypeError(f"{name} must be an integer, not {value!r}")
    if value < minimum:
        raise InputError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def whole_number(value: Any, name: str) -> int:
    return positive_int(value, name, minimum=0)


def core_int(value: Any, name: str, minimum: int = 1) -> int:
    """Like `positive_int`, for a number that the core has to hold."""
    if positive_int(value, name, minimum) > LARGEST_INT:
        raise InputError(f"{name} must be at most {LARGEST_INT}, not {value}")
    return int(value)


def real_number(value: Any, name: str) -> float:
    """Return `value` as a float."""
    if isinstance(value, bool) or not isinstance(value, (float, int, numbers.Real)):
        raise InputTypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def non_negative(value: Any, name: str) -> float:
    if not 0 <= real_number(value, name) < math.inf:
        raise InputError(f"{name} must be finite and non-negative, not {value!r}")
    return float(value)


def positive(value: Any, name: str) -> float:
    if not 0 < real_number(value, name) < math.inf:
        raise InputError(f"{name} must be positive and finite, not {value!r}")
    return float(value)


def flag(value: Any, name: str) -> bool:
    """Return `value` as a bool. The text "false" would count as true, so it is refused."""
    if value not in (True, False):
        raise InputTypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def or_else(check: Check, *words: str | None) -> Check:
    """Return `check`, widened to let None or a word such as "auto" pass."""

    def widened(value: Any, name: str) -> Any:
        passes = (value is None or isinstance(value, str)) and value in words
        return value if passes else check(value, name)

    return widened


def one_of(*words: str) -> Check:
    def check(value: Any, name: str) -> str:
        if not isinstance(value, str) or value not in words:
            raise InputError(f"{name} must be {' or '.join(map(repr, words))}, not {value!r}")
        return value

    return check


def some_of(*words: str) -> Check:
    """The check of one or more words, which come back in the order of `words`."""

    def check(value: Any, name: str) -> tuple[str, ...]:
        lone = isinstance(value, str) or not isinstance(value, Iterable)
        chosen = (value,) if lone else tuple(value)
        if not chosen or any(word not in words for word in chosen):
            raise InputError(f"{name} must name one or more of {words}, not {value!r}")
        return tuple(word for word in words if word in chosen)

    return check


def instance_of(kind: type) -> Check:
    def check(value: Any, name: str) -> Any:
        if not isinstance(value, kind):
            raise InputTypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
        return value

    return check
