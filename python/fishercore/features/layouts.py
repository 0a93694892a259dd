"""Establishes where in the image each part of a network's output belongs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

_Floats = NDArray[np.float32]
_MOST_EXTRA_TOKENS = 16  # class, distillation and register tokens
# Where the probes disturb the image, as shares of (height, width). No symmetry maps them together.
_PROBES = (0.05, 0.7), (0.4, 0.05), (0.65, 0.4), (0.95, 0.95)


class OutputLayout(NamedTuple):
    """How to read one output: which axis holds the channels, and how tokens tile the image."""

    channels_last: bool
    stride: int = 0  # Pixels between tokens; zero for a feature map.
    before: int = 0  # Tokens that are no patch's.
    after: int = 0

    def read(self, output: _Floats, height: int, width: int) -> tuple[_Floats, _Floats | None]:
        """Return the (batch, rows, columns, d) grid, and the class tokens if there are any."""
        if output.ndim == 2:
            return output[:, None, None], None
        output = output if self.channels_last else np.moveaxis(output, 1, -1)
        if not self.stride:
            return output, None
        patches = output[:, self.before : output.shape[1] - self.after]
        for shape in _tilings(height, width, self.stride):
            if shape[0] * shape[1] == patches.shape[1]:
                token = (
                    output[:, 0] if self.before else output[:, -self.after] if self.after else None
                )
                return patches.reshape(len(output), *shape, -1), token
        raise _unreadable(output.shape, height, width)


def establish(
    shape: tuple[int, ...], pixels: tuple[int, int], run: Callable[[_Floats], _Floats]
) -> OutputLayout:
    """Return the layout of an output of `shape`, for inputs of (height, width) `pixels`.

    `run` gives this output for a batch of levels. A feature map's channels are the axis that does
    not follow the input. Tokens are shown small disturbances: each must move the one over it.
    """
    if len(shape) == 2:
        return OutputLayout(True)
    candidates = _map_layouts(shape, *pixels) if len(shape) == 4 else _token_layouts(shape, *pixels)
    if len(shape) == 4 and len(candidates) == 1:
        return candidates[0]
    if len(shape) == 4:
        with suppress(RuntimeError, ValueError, AssertionError):  # It may take one size only.
            larger = run(sample_levels(2 * pixels[0], 2 * pixels[1])[None]).shape
            if (larger[1] == shape[1]) != (larger[3] == shape[3]):
                return OutputLayout(channels_last=larger[3] == shape[3])
    scores, changes = {}, {}
    for layout in candidates:
        grid = layout.read(np.empty((1, *shape[1:]), np.float32), *pixels)[0].shape[1:3]
        if grid not in changes:
            outputs = run(_disturbed(grid, pixels))
            changes[grid] = outputs[1:] - outputs[0]
        moved = np.linalg.norm(layout.read(changes[grid], *pixels)[0], axis=-1)
        own = np.array([sizes[cell] for sizes, cell in zip(moved, _cells(grid), strict=True)])
        ahead = (moved > own[:, None, None]).mean(axis=(1, 2))
        if np.count_nonzero((ahead <= 0.1) & (own > 0)) >= len(_PROBES) - 1:
            # A coarse grid may pass by luck, so of those that pass alike the finest wins.
            scores[layout] = round(np.mean(own / (moved.max(axis=(1, 2)) + 1e-30)), 1), grid
    if not scores:
        raise _unreadable(shape, *pixels)
    return max(scores, key=scores.__getitem__)


def sample_levels(height: int, width: int) -> _Floats:
    """Return seeded levels with a photograph's spectrum: mostly smooth, with a little detail."""
    noise = np.fft.rfft2(np.random.default_rng(0).normal(size=(3, height, width)))
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 0.01
    levels = np.moveaxis(np.fft.irfft2(noise / frequency**1.3, (height, width)), 0, -1)
    levels += 2 * levels.mean(axis=2, keepdims=True)
    return (128 + 45 * levels / levels.std()).clip(0, 255).astype(np.float32)


def _tilings(height: int, width: int, stride: int) -> list[tuple[int, int]]:
    """A network drops the pixels that are left over, or pads them."""
    return [(height // stride, width // stride), (-(-height // stride), -(-width // stride))]


def _map_layouts(shape: tuple[int, ...], height: int, width: int) -> list[OutputLayout]:
    def fits(rows: int, columns: int) -> bool:
        return rows <= height + 2 and abs(rows * width - columns * height) < max(height, width)

    layouts = [OutputLayout(False)] * fits(*shape[2:]) + [OutputLayout(True)] * fits(*shape[1:3])
    return layouts or [OutputLayout(False), OutputLayout(True)]


def _token_layouts(shape: tuple[int, ...], height: int, width: int) -> list[OutputLayout]:
    layouts: dict[Any, OutputLayout] = {}
    # Exact tilings come first, then the powers of two of networks that pad.
    strides = sorted(
        range(1, max(height, width) + 1),
        key=lambda s: (height % s + width % s > 0, s & (s - 1) > 0, s),
    )
    for channels_last in (True, False) if len(shape) == 3 else ():
        for stride in strides:
            for rows, columns in _tilings(height, width, stride):
                extra = shape[1 if channels_last else 2] - rows * columns
                if rows * columns and 0 <= extra <= min(_MOST_EXTRA_TOKENS, 2 * rows * columns + 3):
                    for ends in (extra, 0), (0, extra):
                        layout = OutputLayout(channels_last, stride, *ends)
                        layouts.setdefault((channels_last, rows, columns, ends), layout)
    return sorted(
        layouts.values(),
        key=lambda layout: (not layout.channels_last, layout.before + layout.after),
    )


def _cells(grid: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(int(y * grid[0]), int(x * grid[1])) for y, x in _PROBES]


def _disturbed(grid: tuple[int, ...], pixels: tuple[int, int]) -> _Floats:
    """The sample, and then a copy for each probe with loud noise in one cell."""
    batch = np.repeat(sample_levels(*pixels)[None], 1 + len(_PROBES), axis=0)
    rng = np.random.default_rng(0)
    for levels, cell in zip(batch[1:], _cells(grid), strict=True):
        spans = zip(cell, pixels, grid, strict=True)
        part = levels[tuple(slice(i * side // n, (i + 1) * side // n) for i, side, n in spans)]
        part[...] = 255 * (rng.random(part.shape) < (0.9, 0.1, 0.6))
    return batch


def _unreadable(shape: tuple[int, ...], height: int, width: int) -> InputError:
    return InputError(
        f"cannot lay an output of shape {shape} over a {width} x {height} image: it is neither a "
        "feature map nor one token a patch, row by row; choose another layer"
    )
