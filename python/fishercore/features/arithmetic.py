"""Runs a PyTorch module's heavy operations in float32, bfloat16, int16 or int8.

PyTorch itself reorders the weights on every call, and sends float32 products and all attention to
MKL, which uses no AVX-512 on AMD. Here the three operations are intercepted as the module calls
them, and sent to oneDNN or to our core. So any module works unchanged, and nothing is compiled.
Needs the ``deep`` extra.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from .. import _core

_NO_ACTIVATION: tuple[Any, ...] = "none", [], ""
_LEAST_INTEGER_WIDTH = 128  # Narrower products are too short to repay the rounding.
_MOST_TOKENS = 2048  # Past this, the table of all pairs should not be held.


def quickest_precision(device: Any, module: Any) -> str:
    """The quickest arithmetic that the device has instructions for, and the module a use."""
    if torch.device(device).type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    if not has_onednn(device):
        return "float32"
    if torch.cpu._is_avx512_bf16_supported():
        return "bfloat16"
    if not any(isinstance(part, torch.nn.Linear) for part in module.modules()):
        return "float32"
    if torch.cpu._is_vnni_supported():
        return "int8"
    # With AVX-512 but no VNNI, int16 is no quicker than float32.
    return "float32" if _has_avx512() else "int16"


def supports(device: Any, precision: str) -> bool:
    """Without VNNI, int8 sums would saturate. Without AVX-512, oneDNN has no bfloat16."""
    if precision == "int8":
        return has_onednn(device) and torch.cpu._is_vnni_supported()
    if precision == "int16":
        return has_onednn(device)
    return (
        precision != "bfloat16"
        or not has_onednn(device)
        or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def has_onednn(device: Any) -> bool:
    x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return torch.device(device).type == "cpu" and x86 and torch.backends.mkldnn.is_available()


def _has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


class QuickOperations(torch.overrides.TorchFunctionMode):
    """The context of one pass. `packed` keeps a slot for each parameter from pass to pass."""

    def __init__(self, precision: str, packed: dict[int, Any]) -> None:
        super().__init__()
        self._dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        self._packed = packed
        self._in_integers = {"int8": self._linear_int8, "int16": self._linear_int16}.get(precision)
        self._handlers: dict[Any, Callable[..., Any]] = {
            functional.linear: self._linear,
            functional.conv2d: self._convolution,
            functional.scaled_dot_product_attention: self._attention,
        }

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        handler = self._handlers.get(function)
        result = handler(*args, **kwargs or {}) if handler and args else None
        return function(*args, **kwargs or {}) if result is None else result

    def _pack(self, weight: Any, pack: Callable[[], Any]) -> Any:
        if self._packed[id(weight)] is None:
            self._packed[id(weight)] = pack()
        return self._packed[id(weight)]

    def _cast(self, tensor: Any) -> Any:
        return None if tensor is None else tensor.to(self._dtype)

    def _linear(self, x: Any, weight: Any, bias: Any = None) -> Any:
        if id(weight) not in self._packed or weight.ndim != 2 or x.ndim < 2:
            return None
        if self._in_integers and min(weight.shape) >= _LEAST_INTEGER_WIDTH:
            return self._in_integers(x, weight, bias)
        if not _has_avx512():  # MKL is then the quicker, as it is for attention.
            return None
        mkldnn = torch.ops.mkldnn
        packed = self._pack(weight, lambda: mkldnn._reorder_linear_weight(self._cast(weight), 256))
        return mkldnn._linear_pointwise(self._cast(x), packed, self._cast(bias), *_NO_ACTIVATION)

    def _linear_int16(self, x: Any, weight: Any, bias: Any) -> Any:
        def pack() -> Any:
            values = weight.numpy(force=True)
            return np.isfinite(values).all() and _core.RoughLayer(values)

        if not (layer := self._pack(weight, pack)):  # Missing weights are NaN, and must show.
            return None
        rows = x.reshape(-1, x.shape[-1]).float().contiguous().numpy(force=True)
        offsets = torch.zeros(len(weight)) if bias is None else bias
        products = layer.apply(rows, offsets.numpy(force=True), torch.get_num_threads())
        return torch.from_numpy(products).view(*x.shape[:-1], len(weight))

    def _linear_int8(self, x: Any, weight: Any, bias: Any) -> Any:
        """Every token and every output has its own step, so a few large ones spoil no others."""

        def steps_of(rows: Any) -> Any:
            largest = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
            return largest.clamp_min_(1e-20) / 127

        def pack() -> tuple[Any, ...]:
            steps = steps_of(weight)
            integers = (weight / steps).round().to(torch.int8)
            zeros = torch.zeros(len(weight), dtype=torch.long)
            return (
                torch.ops.onednn.qlinear_prepack(integers, [256, x.shape[-1]]),
                steps[:, 0],
                zeros,
            )

        steps = steps_of(x)
        integers = (x * (1 / steps)).add_(128.5).to(torch.uint8).contiguous()
        products = torch.ops.onednn.qlinear_pointwise(
            integers,
            1.0,
            128,
            *self._pack(weight, pack),
            None,
            1.0,
            0,
            torch.float32,
            *_NO_ACTIVATION,
        )
        return (
            products.mul_(steps)
            if bias is None
            else torch.addcmul(bias, products, steps, out=products)
        )

    def _convolution(
        self, x: Any, weight: Any, bias: Any = None, *geometry: Any, **named: Any
    ) -> Any:
        # As nn.Conv2d calls it: stride, padding, dilation and groups.
        plain = len(geometry) == 4 and all(
            isinstance(pair, tuple) and len(pair) == 2 for pair in geometry[:3]
        )
        if id(weight) not in self._packed or not plain or x.ndim != 4:
            return None
        stride, padding, *rest = geometry
        geometry, mkldnn = (padding, stride, *rest), torch.ops.mkldnn
        packed = self._pack(
            weight,
            lambda: mkldnn._reorder_convolution_weight(self._cast(weight), *geometry, x.shape),
        )
        x = self._cast(x).contiguous(memory_format=torch.channels_last)
        return mkldnn._convolution_pointwise(
            x, packed, self._cast(bias), *geometry, *_NO_ACTIVATION
        )

    def _attention(
        self, query: Any, key: Any, value: Any, *more: Any, scale: float | None = None, **named: Any
    ) -> Any:
        masked = more or any(torch.is_tensor(option) or option for option in named.values())
        if masked or query.ndim != 4 or not query.shape[:2] == key.shape[:2] == value.shape[:2]:
            return None
        if not (_has_avx512() and 64 <= key.shape[2] <= _MOST_TOKENS):
            return None
        query = self._cast(query) * (query.shape[-1] ** -0.5 if scale is None else scale)
        key, value = self._cast(key), self._cast(value)
        # An image at a time, so that its table of pairs stays in the cache.
        if self._dtype == torch.bfloat16:
            images = [(q @ k.mT).softmax(-1) @ v for q, k, v in zip(query, key, value, strict=True)]
            return torch.stack([heads.transpose(0, 1) for heads in images]).transpose(1, 2)
        heads = zip(query.flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1), strict=True)
        outputs = [_product(_product(q, k).softmax(-1), v.T) for q, k, v in heads]
        return torch.stack(outputs).unflatten(0, query.shape[:2])


def _product(left: Any, right: Any) -> Any:
    """``left @ right.T``. With a strided `right`, oneDNN would be hundreds of times slower."""
    return torch.ops.mkldnn._linear_pointwise(left, right.contiguous(), None, *_NO_ACTIVATION)
