"""Turns an array-like object into an array of real numbers."""

import numbers
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, InputTypeError, SetError, SetTypeError


def is_tensor(obj: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(obj, torch.Tensor)


def real_array(obj: Any, name: str | int) -> NDArray[Any]:
    """Return `obj` as real numbers, without a copy if possible. An int `name` numbers a set."""
    array = obj if type(obj) is np.ndarray else _to_array(obj, name)
    kind = array.dtype.kind
    if kind in "fiub":
        return array
    if kind == "O":
        return _from_objects(array, name)
    found = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}.get(kind, array.dtype)
    raise _wrong_type(name, f"holds {found}, but must hold real numbers")


def _wrong_type(name: str | int, problem: str, row: int | None = None) -> InputError:
    if isinstance(name, int):
        return SetTypeError(problem, name, row)
    return InputTypeError(f"{name}{'' if row is None else f', row {row}'} {problem}")


def _wrong_value(name: str | int, problem: str, row: int | None = None) -> InputError:
    if isinstance(name, int):
        return SetError(problem, name, row)
    return InputError(*_wrong_type(name, problem, row).args)


def _to_array(obj: Any, name: str | int) -> NDArray[Any]:
    if isinstance(obj, (str, bytes, os.PathLike)):
        raise _wrong_type(
            name,
            f"is text or a path ({obj!r:.80}), but must hold real numbers; "
            "load files with read_sets, and turn images into sets with DenseSIFT or DeepFeatures",
        )
    if is_tensor(obj):
        return _from_tensor(obj, name)
    if hasattr(obj, "toarray"):
        raise _wrong_type(name, "is a sparse matrix; make it dense with .toarray()")
    _refuse_masked(obj, name)
    if isinstance(obj, (list, tuple)) and obj and is_tensor(obj[0]):
        obj = [real_array(row, name) for row in obj]
    try:
        return np.asarray(obj)
    except ValueError as error:
        if not isinstance(obj, (list, tuple)):
            raise
        sizes = [len(row) if hasattr(row, "__len__") else None for row in obj]
        row = next((i for i, size in enumerate(sizes) if size != sizes[0]), 0)
        raise _wrong_value(name, "is ragged: the rows differ in length", row) from error


def _refuse_masked(obj: Any, name: str | int) -> None:
    """NumPy would drop the mask, and use the numbers under it."""
    ma = sys.modules.get("numpy.ma")
    if ma is None:
        return
    if isinstance(obj, (list, tuple)):
        rows = [i for i, row in enumerate(obj) if ma.isMA(row) and ma.is_masked(row)]
    elif ma.isMA(obj) and ma.is_masked(obj):
        rows = np.atleast_1d(obj.mask).nonzero()[0].tolist()
    else:
        return
    if len(rows):
        problem = "has masked values; drop such rows, or fill them with .filled()"
        raise _wrong_value(name, problem, rows[0])


def _from_tensor(tensor: Any, name: str | int) -> NDArray[Any]:
    if tensor.device.type != "cpu":
        raise _wrong_type(name, f"is on the device {tensor.device}; move it with .cpu()")
    torch = sys.modules["torch"]
    if tensor.is_floating_point() and tensor.dtype not in (torch.half, torch.double):
        tensor = tensor.detach().float()  # NumPy has no bfloat16 or float8.
    return tensor.numpy(force=True)


def _from_objects(array: NDArray[Any], name: str | int) -> NDArray[np.float64]:
    for index, value in np.ndenumerate(array):
        if not isinstance(value, (numbers.Real, np.bool_)):
            kind = "text" if isinstance(value, (str, bytes)) else type(value).__name__
            problem = f"holds {value!r:.60} ({kind}), but must hold real numbers"
            raise _wrong_type(name, problem, index[0] if index else None)
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise _wrong_value(name, "holds an integer that overflows floating point")
    return array.astype(np.float64)
