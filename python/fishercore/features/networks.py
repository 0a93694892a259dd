"""A network that turns levels into grids of descriptors. Needs the ``deep`` extra."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from threadpoolctl import ThreadpoolController

from .._running.extras import require
from .._running.threads import thread_option
from ..errors import InputError
from .layouts import OutputLayout, establish, sample_levels

_Floats = NDArray[np.float32]
_LEAST_PARAMETERS = 1_000_000  # A smaller network gains nothing from shorter numbers.
# The operations of a smaller one are so short that a team of threads, on busy cores, would spend
# most of a pass waiting for each other.
_PARAMETERS_FOR_A_TEAM = 50_000_000
_LEAST_COSINE = 0.99  # Of the median descriptor to its float32 value, for "auto" to stay.

_reached = threading.local()


@dataclasses.dataclass(frozen=True)
class Colors:
    """A network's input is ``levels @ matrix + offset``, for RGB levels of 0 to 255."""

    IMAGENET_MEAN = (0.485, 0.456, 0.406)
    IMAGENET_STD = (0.229, 0.224, 0.225)

    matrix: NDArray[Any]
    offset: NDArray[Any]

    @classmethod
    def standardising(cls, mean: Any = IMAGENET_MEAN, std: Any = IMAGENET_STD) -> Colors:
        return cls(np.diag(1 / (255 * np.array(std))), -np.array(mean) / std)

    def overridden(self, mean: Any, std: Any) -> Colors:
        """Return the standardisation with the given parts, and with these colours' for the rest."""
        if mean is None and std is None:
            return self
        own_std = 1 / (255 * self.matrix.sum(axis=0))
        return self.standardising(mean or -self.offset * own_std, std or own_std)

    def inverse(self) -> Colors:
        matrix = np.linalg.pinv(self.matrix)
        return Colors(
            matrix * (np.abs(matrix) > 1e-9 * np.abs(matrix).max()), -self.offset @ matrix
        )

    def apply(self, levels: NDArray[Any]) -> _Floats:
        """Map (batch, height, width, 3). Along whole rows, NumPy is far quicker than by threes."""
        if self.matrix.shape != (3, 3) or np.count_nonzero(
            self.matrix - np.diag(self.matrix.diagonal())
        ):
            return (levels @ self.matrix + self.offset).astype(np.float32)
        scale, offset = (
            np.tile(v, levels.shape[2]).astype(np.float32)
            for v in (self.matrix.diagonal(), self.offset)
        )
        rows = levels.reshape(-1, len(scale)) * scale
        rows += offset
        return rows.reshape(levels.shape)


class Described(NamedTuple):
    grids: _Floats  # (batch, rows, columns, d)
    summaries: _Floats  # (batch, d')


@dataclasses.dataclass
class Network:
    """A module, what it expects of its input, and where its outputs lie. Threads may share it."""

    module: Any
    layers: tuple[str, ...]  # Empty for the module's own output.
    colors: Colors
    sizes: tuple[int, ...] = (224,)
    resample: int = Image.Resampling.BILINEAR
    processor: Any = None  # The model's own resizing and cropping.
    patch: int = 8  # An image with a shorter side is an empty set.
    field: tuple[int, int] | None = None  # Side and stride, if outputs do not tile the input.
    layout: OutputLayout | None = None  # Of the only output, if that is known without probing.
    missing_weights: list[str] = dataclasses.field(default_factory=list)
    revision: str | None = None

    def __post_init__(self) -> None:
        self.processor_colors = self.colors  # The user may override the others.

    def prepare(self, device: Any, precision: str, side: int) -> None:
        """Move to `device`, and settle `precision` on an input of this side."""
        from .arithmetic import has_onednn, quickest_precision, supports

        torch = require("torch", "deep")
        self.module.eval().to(device, torch.float32)
        self.device, self.on_cpu = device, torch.device(device).type == "cpu"
        # On a CPU, a larger pass pushes its activations out of the cache. Tokens are the smaller.
        has_tokens = any(isinstance(part, torch.nn.LayerNorm) for part in self.module.modules())
        self.most_pixels = 224 * 224 * (4 if has_tokens else 1) if self.on_cpu else 2**31
        self._onednn = has_onednn(device)
        self._keywords = inspect.signature(self.module.forward).parameters
        self._layouts: dict[int, OutputLayout] = {0: self.layout} if self.layout else {}
        self._lock, self._idle_copies = threading.RLock(), [self.module]
        self._hook_layers()
        self._original = self._copy(self.module)
        self._use("float32")
        if not supports(device, precision):
            raise InputError(f'this processor has no {precision}; use precision="auto"')
        self._size = sum(weight.numel() for weight in self.module.parameters())
        small = self._size < _LEAST_PARAMETERS
        wanted = (
            precision
            if precision != "auto"
            else "float32"
            if small
            else quickest_precision(device, self.module)
        )
        if self.missing_weights or wanted != "float32":
            sample = sample_levels(side, side)[None]
            exact = self(sample).grids
            self._use(wanted)
            if precision == "auto" and not self._keeps(exact, sample):
                self._use("float32")

    def __call__(self, levels: NDArray[Any]) -> Described:
        """Describe a batch of (height, width, 3) levels."""
        outputs, pooled = self._forward(levels)
        grids: list[Any] = []
        summaries: list[Any] = []
        for number, output in enumerate(outputs):
            if not np.isfinite(output.sum()):
                self._refuse_not_finite()
            grid, token = self._layout(number, output, levels).read(output, *levels.shape[1:3])
            usable = pooled is not None and np.isfinite(pooled).all()
            grids.append(grid)
            summaries.append(
                token if token is not None else pooled if usable else grid.mean(axis=(1, 2))
            )
        return Described(_side_by_side(grids), np.hstack(summaries))

    def _use(self, precision: str) -> None:
        self.precision = precision
        self._packed: dict[int, Any] = dict.fromkeys(map(id, self.module.parameters()))

    def _keeps(self, exact: _Floats, sample: _Floats) -> bool:
        try:
            quick = self(sample).grids
        except (RuntimeError, TypeError, InputError):  # Not every operation takes every type.
            return False
        lengths = np.linalg.norm(exact, axis=-1) * np.linalg.norm(quick, axis=-1)
        return bool(np.median((exact * quick).sum(axis=-1) / (lengths + 1e-30)) >= _LEAST_COSINE)

    def _refuse_not_finite(self) -> None:
        if not self.missing_weights:
            raise InputError(f"the network gives NaN or infinity in {self.precision}")
        own = [key for key in self.missing_weights if key.startswith(self.layers or "")]
        raise InputError(
            f"this output needs weights that are not in the model's file, "
            f"such as {(own or self.missing_weights)[0]}"
        )

    def _layout(self, number: int, output: _Floats, levels: NDArray[Any]) -> OutputLayout:
        with self._lock:
            if number not in self._layouts:
                height, width = levels.shape[1:3]
                self._layouts[number] = establish(
                    output.shape, (height, width), lambda batch: self._forward(batch)[0][number]
                )
        return self._layouts[number]

    def _hook_layers(self) -> None:
        known = dict(self.module.named_modules())
        for layer in self.layers:
            if layer not in known:
                outer = ", ".join(name for name in known if name and name.count(".") < 3)
                raise InputError(f"the network has no layer {layer!r}; its outer ones are {outer}")
            known[layer].register_forward_hook(partial(_note_output, layer, len(set(self.layers))))

    def _forward(self, levels: NDArray[Any]) -> tuple[list[_Floats], _Floats | None]:
        """Return the output of each layer, and the pooled one if the module got that far."""
        torch = require("torch", "deep")
        batch = torch.from_numpy(self.colors.apply(levels)).to(self.device).permute(0, 3, 1, 2)
        reached: dict[str, Any] = {}
        _reached.outputs = reached
        try:
            with self._running() as module:
                result = module(batch, **self._arguments(batch))
        except _AllLayersReached:
            return [_array(reached[layer], len(batch)) for layer in self.layers], None
        for layer in self.layers:
            if layer not in reached:
                raise InputError(f"the network never runs its layer {layer!r}; choose a part of it")
        pooled = getattr(result, "pooler_output", None)
        if pooled is None or pooled[0].squeeze().ndim != 1:
            return [_array(result, len(batch))], None
        return [_array(result, len(batch))], _array(pooled.flatten(1), len(batch))

    def _arguments(self, batch: Any) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        if "interpolate_pos_encoding" in self._keywords:
            arguments["interpolate_pos_encoding"] = True
        if "noise" in self._keywords and hasattr(
            getattr(self.module, "config", None), "mask_ratio"
        ):
            # A masked autoencoder sorts its patches by this.
            count = (batch.shape[2] // self.patch) * (batch.shape[3] // self.patch)
            arguments["noise"] = batch.new_ones(len(batch), count).cumsum(1)
        return arguments

    @contextmanager
    def _running(self) -> Iterator[Any]:
        """Give a module that no other thread is in, since `forward` may keep state."""
        from .arithmetic import QuickOperations

        torch = require("torch", "deep")
        with ExitStack() as stack:
            if not self.on_cpu:
                stack.enter_context(self._lock)
            with self._lock:
                module = (
                    self._idle_copies.pop() if self._idle_copies else self._copy(self._original)
                )
            stack.callback(self._idle_copies.append, module)
            # Asking first makes PyTorch set up a new thread now, and not over the limit.
            share = thread_option(None) if self._size > _PARAMETERS_FOR_A_TEAM else 1
            if 0 < share < torch.get_num_threads():
                stack.enter_context(_openmp().limit(limits=share))
            stack.enter_context(torch.inference_mode())
            if self.precision == "bfloat16":
                stack.enter_context(torch.autocast(torch.device(self.device).type, torch.bfloat16))
            if self._onednn:
                stack.enter_context(QuickOperations(self.precision, self._packed))
            yield module

    @staticmethod
    def _copy(module: Any) -> Any:
        """A copy that shares the weights."""
        return copy.deepcopy(module, {id(weight): weight for weight in module.parameters()})


class _AllLayersReached(Exception):
    """Ends a pass, so that later layers do not run."""


def _note_output(layer: str, wanted: int, module: Any, inputs: Any, output: Any) -> None:
    last = len({*_reached.outputs, layer}) == wanted
    # A later layer may work in place.
    _reached.outputs.setdefault(layer, output if last else _tensor(output).clone())
    if last:
        raise _AllLayersReached


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _tensor(output: Any) -> Any:
    output = getattr(output, "last_hidden_state", output)
    output = output[0] if isinstance(output, tuple) else output
    if not require("torch", "deep").is_tensor(output):
        raise InputError(f"the network gives a {type(output).__name__}; choose a layer")
    return output


def _array(output: Any, batch: int) -> _Floats:
    tensor = _tensor(output)
    if len(tensor) != batch:
        raise InputError(
            f"an output of shape {tuple(tensor.shape)} does not start with the batch of {batch}; "
            "choose another layer"
        )
    return tensor.float().numpy(force=True)


def _side_by_side(grids: list[_Floats]) -> _Floats:
    """Join the layers' channels on the finest grid. A coarser cell serves all that it covers."""
    if len(grids) == 1:
        return grids[0]
    rows, columns = max(grid.shape[1:3] for grid in grids)

    def covering(fine: int, coarse: int) -> NDArray[np.intp]:
        return (2 * np.arange(fine) + 1) * coarse // (2 * fine)

    parts = [
        grid[:, covering(rows, grid.shape[1])][:, :, covering(columns, grid.shape[2])]
        for grid in grids
    ]
    return np.concatenate(parts, axis=-1)
