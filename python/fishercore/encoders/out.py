"""The checks of a caller's `out`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, InputTypeError
from ..sets import is_resident
from ..sets.numbers import is_tensor, real_array


def check_out(out: Any, shape: tuple[int | None, ...]) -> None:
    """Refuse an `out` that cannot take a result of `shape`, in which None is any length."""
    if not isinstance(out, np.ndarray) or out.dtype.kind != "f" or out.itemsize > 8:
        found = out.dtype if isinstance(out, np.ndarray) else type(out).__name__
        raise InputTypeError(
            f"out must be a NumPy array of float16, float32 or float64, not {found}"
        )
    if not out.flags.writeable:
        raise InputError("out is read-only")
    if out.ndim != len(shape) or any(
        n not in (None, m) for n, m in zip(shape, out.shape, strict=True)
    ):
        wanted = str(shape).replace("None", "n_sets")
        raise InputError(f"out has shape {out.shape}, but the result has shape {wanted}")


def check_apart(out: NDArray[Any], inputs: Any) -> None:
    """Refuse an `out` that shares memory with any of the `inputs` that are at hand."""
    if (isinstance(inputs, np.ndarray) and inputs.dtype != object) or is_tensor(inputs):
        inputs = [inputs]
    for item in inputs if is_resident(inputs) else ():
        if is_tensor(item) or hasattr(item, "to_numpy"):
            item = real_array(item, "a set or its weights")
        if isinstance(item, np.ndarray) and np.shares_memory(out, item):
            raise InputError("out overlaps the sets or their weights, which would be overwritten")
