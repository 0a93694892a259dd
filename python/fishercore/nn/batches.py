"""Reads a layer's input as a list of sets, with the weights of their rows."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, InputTypeError, SetError
from .arithmetic import divide

_LAYOUTS = "(batch, n, d), (batch, d, rows, columns) or a list of (n, d)"


def read_batch(
    x: Any, mask: Any, width: int, device: torch.device
) -> tuple[list[Tensor], list[Tensor] | None]:
    """Masked rows are dropped, so that padding costs nothing and may hold anything."""
    if isinstance(x, list | tuple):
        if mask is not None:
            raise InputError("a list of sets takes no mask: leave the rows out, or pad the sets")
        for number, rows in enumerate(x):
            _check_tensor(rows, f"set {number}", device)
            if rows.shape[1:] != (width,):
                raise SetError(f"must have shape (n, {width}), not {tuple(rows.shape)}", number)
        return list(x), None
    _check_tensor(x, "x", device)
    if x.ndim not in (3, 4):
        raise InputError(f"x must be {_LAYOUTS}, but has shape {tuple(x.shape)}")
    last = x if x.ndim == 3 else x.movedim(1, -1)
    if last.shape[-1] != width:
        raise InputError(
            f"the model has width {width}, but x of shape {tuple(x.shape)} has {last.shape[-1]}: "
            f"x must be {_LAYOUTS}"
        )
    if mask is None:
        return list(last.flatten(1, -2).contiguous()), None
    _check_tensor(mask, "mask", device)
    if mask.shape != last.shape[:-1]:
        raise InputError(f"mask must have shape {tuple(last.shape[:-1])}, not {tuple(mask.shape)}")
    kept = mask != 0
    sizes = kept.flatten(1).sum(1).tolist()
    sets = list(last[kept].split(sizes))
    if mask.dtype == torch.bool:
        return sets, None
    weights = mask[kept].to(torch.promote_types(mask.dtype, torch.float32))
    if not ((weights > 0) & weights.isfinite()).all():
        raise InputError("a mask of numbers holds weights, which must be finite and not negative")
    return sets, [divide(own, own.mean()) if len(own) else own for own in weights.split(sizes)]


def _check_tensor(value: Any, name: str, device: torch.device) -> None:
    if not isinstance(value, Tensor):
        raise InputTypeError(f"{name} must be a torch.Tensor, not {type(value).__name__}")
    if value.is_complex():
        raise InputTypeError(f"{name} must hold real numbers, not {value.dtype}")
    if value.device != device:
        raise InputError(f"{name} is on {value.device}, but the layer is on {device}")
