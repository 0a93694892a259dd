"""Turns one array-like object into what the core reads. The core checks the values."""

import numbers
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CORE_DTYPES = frozenset(map(np.dtype, ("float32", "float64", "float16", "uint8")))


def is_tensor(obj: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(obj, torch.Tensor)


def real_array(obj: Any, name: str) -> NDArray[Any]:
    """Return `obj` as an array of real numbers, without a copy where that is possible."""
    array = obj if type(obj) is np.ndarray else _to_array(obj, name)
    kind = array.dtype.kind
    if kind in "fiub":
        return array
    if kind == "O":
        return _from_objects(array, name)
    found = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}.get(kind, array.dtype)
    raise TypeError(f"{name} holds {found}, but must hold real numbers")


def as_set(obj: Any, number: int = 0, width: int | None = None) -> NDArray[Any]:
    """Return one set in the core's form. None is empty; `width`, if given, is enforced."""
    if obj is None:
        return np.empty((0, width or 0), np.float32)
    array = real_array(obj, f"set {number}")
    if array.ndim in (1, 2) and len(array) == 0:
        return np.empty((0, width or array.shape[-1]), np.float32)
    if array.ndim != 2:
        hint = "x[None] makes a set of one" if array.ndim < 2 else "try x.reshape(-1, x.shape[-1])"
        raise ValueError(
            f"set {number} has shape {array.shape}, but a set is 2-D, "
            f"with one descriptor in each row ({hint})"
        )
    if width is not None and array.shape[1] != width:
        hint = "; its transpose would fit" if len(array) == width else ""
        raise ValueError(
            f"set {number} has descriptors of width {array.shape[1]}, "
            f"but width {width} is expected{hint}"
        )
    if array.dtype in _CORE_DTYPES and array.strides[1] == array.itemsize and array.flags.aligned:
        return array
    # Wide floats stay wide, so that the core can tell an overflow from an infinity.
    wide = array.dtype.kind == "f" and array.itemsize > 4
    with np.errstate(over="ignore"):
        return np.array(array, np.float64 if wide else np.float32, order="C")


def as_weights(obj: Any, number: int) -> NDArray[np.float64] | None:
    """Return a copy of one set's weights in the core's form."""
    if obj is None:
        return None
    array = real_array(obj, f"weights of set {number}")
    if array.ndim != 1:
        raise ValueError(
            f"weights of set {number} have shape {array.shape}, but must be 1-D, with one number "
            "for each descriptor; for many sets, pass one such array for each set"
        )
    return np.array(array, np.float64)


def _to_array(obj: Any, name: str) -> NDArray[Any]:
    if isinstance(obj, (str, bytes, os.PathLike)):
        raise TypeError(
            f"{name} is text or a path ({obj!r:.80}), but must hold real numbers; "
            "load files with LazySets, and turn images into sets with DenseSIFT or DeepFeatures"
        )
    if is_tensor(obj):
        return _from_tensor(obj, name)
    if hasattr(obj, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; make it dense with .toarray()")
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
        raise ValueError(f"{name}, row {row}: the rows differ in length") from error


def _refuse_masked(obj: Any, name: str) -> None:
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
        raise ValueError(
            f"{name}, row {rows[0]} has masked values; drop such rows, or fill them with .filled()"
        )


def _from_tensor(tensor: Any, name: str) -> NDArray[Any]:
    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is on the device {tensor.device}; move it with .cpu()")
    torch = sys.modules["torch"]
    if tensor.is_floating_point() and tensor.dtype not in (torch.half, torch.double):
        tensor = tensor.detach().float()  # NumPy has no bfloat16 or float8.
    return tensor.numpy(force=True)


def _from_objects(array: NDArray[Any], name: str) -> NDArray[np.float64]:
    for index, value in np.ndenumerate(array):
        if not isinstance(value, (numbers.Real, np.bool_)):
            where = f"{name}, row {index[0]}" if index else name
            kind = "text" if isinstance(value, (str, bytes)) else type(value).__name__
            raise TypeError(f"{where} holds {value!r:.60} ({kind}), but must hold real numbers")
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise ValueError(f"{name} holds an integer that overflows floating point")
    return array.astype(np.float64)
