"""Dense SIFT at several scales. The core describes one scale; docs/methods.md defines it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .. import _core
from .._options import core_int, flag, or_else, positive_int, whole_number
from .._running.threads import thread_option
from ..errors import InputError
from ..sets import DescriptorSet, LazySets
from .base import ImageTransformer, grid_points
from .images import ImageLike, numbered_images, read_picture

_WIDTH = 128
_MAX_SCALE = 4


class DenseSIFT(ImageTransformer):
    """SIFT on a regular grid: images in, one ``(n, 128)`` float32 `DescriptorSet` each out.

    Parameters
    ----------
    step : int, default=4
        Pixels between patches, at every scale.
    bin_size : int, default=8
        Pixels between the 4 x 4 bins of a patch, which needs ``3 * bin_size + 1`` a side.
    scales : int or sequence of float, default=5
        The factors by which the image is resized, or how many of 1, 0.71, 0.5, 0.35, ... to use.
    root : bool, default=False
        Give RootSIFT: the square root of the descriptor scaled to unit sum.
    max_size : int or None, default=640
        An image with a longer side than this is first shrunk to it. None keeps every size.
    page : int, optional
        Which page to read of a file with several, from 0.
    n_threads : int, optional
        The most threads for one image. A later step that reads several images at once gives each
        a share.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((45, 65))
    >>> fc.DenseSIFT(scales=1).transform([image])[0].shape
    (66, 128)
    """

    def __init__(
        self,
        step: int = 4,
        bin_size: int = 8,
        *,
        scales: int | Sequence[float] = 5,
        root: bool = False,
        max_size: int | None = 640,
        page: int | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.step = step
        self.bin_size = bin_size
        self.scales = scales
        self.root = root
        self.max_size = max_size
        self.page = page
        self.n_threads = n_threads

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check the parameters. No image is read."""
        self._pyramid()
        return self

    def check(self) -> None:
        self._pyramid()

    def transform(self, X: Any) -> LazySets:
        """Return a lazy sequence with one set for each path, Pillow image or array in ``X``."""
        return LazySets(numbered_images(X), self._pyramid().describe)

    def centers(self, image: ImageLike) -> NDArray[np.float64]:
        """Return each descriptor's (x, y) in the upright image, whose first pixel is at (0, 0)."""
        return _centers(self._pyramid(), read_picture(image, page=self.page).size).copy()

    def describes(self, size: tuple[int, int]) -> bool:
        """Tell whether an image of this (width, height) has any descriptors."""
        return bool(self._pyramid().levels(size))

    def _pyramid(self) -> _Pyramid:
        thread_option(self.n_threads)
        return _Pyramid(
            core_int(self.step, "step"),
            core_int(self.bin_size, "bin_size"),
            _scale_factors(self.scales),
            flag(self.root, "root"),
            None if self.max_size is None else positive_int(self.max_size, "max_size"),
            or_else(whole_number, None)(self.page, "page"),
            self.n_threads,
        )


def _scale_factors(scales: Any) -> tuple[float, ...]:
    if isinstance(scales, Integral):
        return tuple(2 ** (-s / 2) for s in range(positive_int(scales, "scales")))
    factors = np.asarray(scales)
    is_list = factors.ndim == 1 and factors.size > 0 and factors.dtype.kind in "iuf"
    if not (is_list and np.all((factors > 0) & (factors <= _MAX_SCALE))):
        raise InputError(
            f"scales must be a count, or a list of factors above 0 and at most {_MAX_SCALE} "
            f"such as (1, 0.5), not {scales!r}"
        )
    return tuple(factors.tolist())


class _Level(NamedTuple):
    size: tuple[int, int]
    columns: int
    rows: int


@dataclass(frozen=True)
class _Pyramid:
    """Checked settings, so that lazy sets do not follow later changes to the estimator."""

    step: int
    bin_size: int
    factors: tuple[float, ...]
    root: bool
    max_size: int | None
    page: int | None
    n_threads: int | None

    def describe(self, item: tuple[int, ImageLike]) -> DescriptorSet:
        number, image = item
        picture = read_picture(image, number, self.page)
        gray = picture.gray()
        levels = self.levels(gray.size)
        out = _core.recycled_array(sum(level.rows * level.columns for level in levels), _WIDTH)
        if levels and self._capped(gray.size) != gray.size:
            gray = gray.resize(self._capped(gray.size), Image.Resampling.BILINEAR)
        start, threads = 0, thread_option(self.n_threads)
        for size, columns, rows in levels:
            scaled = gray if size == gray.size else gray.resize(size, Image.Resampling.BILINEAR)
            part = out[start : start + rows * columns]
            _core.dense_sift(np.asarray(scaled), self.step, self.bin_size, self.root, part, threads)
            start += len(part)
        descriptors = out.view(DescriptorSet)
        descriptors.positions, descriptors.image_size = _centers(self, picture.size), picture.size
        return descriptors

    def _capped(self, size: tuple[int, int]) -> tuple[int, int]:
        if self.max_size is None or max(size) <= self.max_size:
            return size
        return _scaled(size, self.max_size / max(size))

    def levels(self, size: tuple[int, int]) -> list[_Level]:
        """List the scales that hold at least one patch."""
        levels = []
        for factor in self.factors:
            scaled = _scaled(self._capped(size), factor)
            columns, rows = (_core.sift_patches(n, self.step, self.bin_size) for n in scaled)
            if columns and rows:
                levels.append(_Level(scaled, columns, rows))
        return levels


@lru_cache(maxsize=8)
def _centers(pyramid: _Pyramid, size: tuple[int, int]) -> NDArray[np.float64]:
    """The positions in an image of this size. Its sets share them, so they are read-only."""
    parts = [np.empty((0, 2))]
    for level in pyramid.levels(size):
        # Resizing keeps the image's edges in place, half a pixel outside the first centre.
        xs, ys = (
            (np.arange(count) * pyramid.step + 1.5 * pyramid.bin_size + 0.5) * full / scaled - 0.5
            for count, full, scaled in zip(
                (level.columns, level.rows), size, level.size, strict=True
            )
        )
        parts.append(grid_points(xs, ys))
    points = np.concatenate(parts)
    points.flags.writeable = False
    return points


def _scaled(size: tuple[int, int], factor: float) -> tuple[int, int]:
    return round(size[0] * factor), round(size[1] * factor)
