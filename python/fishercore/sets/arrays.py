"""Turns one set, and its weights, into what the core reads. The core checks the values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..errors import SetError
from .descriptor_set import DescriptorSet, with_rows
from .numbers import real_array

FEATURE_MAP_HINT = (
    "for a feature map with its channels first use x.reshape(len(x), -1).T, and with its channels "
    "last x.reshape(-1, x.shape[-1])"
)


def as_set(obj: Any, number: int = 0, width: int | None = None) -> NDArray[Any]:
    """Return one set in the core's form. None is empty; `width`, if given, is enforced."""
    if type(obj) is np.ndarray and _core.reads_in_place(obj, width):
        return obj
    if obj is None:
        return np.empty((0, width or 0), np.float32)
    if isinstance(obj, DescriptorSet):
        return with_rows(obj, as_set(obj.descriptors, number, width))
    array = real_array(obj, number)
    if array.ndim in (1, 2) and len(array) == 0:
        return np.empty((0, width or array.shape[-1]), np.float32)
    if array.ndim != 2:
        hint = "x[None] makes a set of one" if array.ndim < 2 else FEATURE_MAP_HINT
        problem = f"has shape {array.shape}, but a set is 2-D, with one descriptor in each row"
        raise SetError(f"{problem}: {hint}", number)
    if width is not None and array.shape[1] != width:
        hint = "; its transpose would fit" if len(array) == width else ""
        problem = f"has descriptors of width {array.shape[1]}, but width {width} is expected"
        raise SetError(problem + hint, number)
    if _core.reads_in_place(array, width):
        return array
    # Wide floats stay wide, so that the core can tell an overflow from an infinity.
    wide = array.dtype.kind == "f" and array.itemsize > 4
    with np.errstate(over="ignore"):
        return np.array(array, np.float64 if wide else np.float32, order="C")


def checked_set(obj: Any, number: int = 0, threads: int = 1) -> NDArray[Any]:
    """Like `as_set`, with every row checked."""
    descriptors = as_set(obj, number)
    if len(descriptors):
        _core.read_descriptors(descriptors, None, number, threads)
    return descriptors


def as_weights(obj: Any, number: int) -> NDArray[np.float64] | None:
    """Return a copy of one set's weights in the core's form."""
    if obj is None:
        return None
    array = real_array(obj, f"weights of set {number}")
    if array.ndim != 1:
        raise SetError(
            f"has weights of shape {array.shape}, but weights must be 1-D, with one number "
            "for each descriptor; for many sets, pass one such array for each set",
            number,
        )
    return np.array(array, np.float64)


def all_weights(descriptors: NDArray[Any], given: Any, number: int) -> NDArray[np.float64] | None:
    """Return the product of a set's own weights and those that were `given` beside it."""
    own = getattr(descriptors, "weights", None)
    if given is not None and len(given) != len(descriptors):
        problem = f"needs {len(descriptors)} weights, one for each descriptor, not {len(given)}"
        raise SetError(problem, number)
    return own if given is None else given if own is None else own * given
