"""Cutting images into a network's inputs, running them in batches, and placing the outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .base import grid_points
from .images import ImageLike, read_rgb
from .networks import Network, load_network

# Enlarging a thin strip by its shorter side would take gigabytes.
_MAX_KEPT_ASPECT = 4
_MAX_PROCESSED_ASPECT = 64

_Pixels = NDArray[np.uint8]
_Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Extractor:
    """The checked settings of `DeepFeatures`. It pickles without the loaded network."""

    model: Any
    layer: str | None
    revision: str | None
    device: Any
    sizes: tuple[int, ...] | None
    keep_aspect: bool
    region: int | None
    stride: int
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None
    batch_size: int

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def network(self) -> Network:
        network = load_network(self.model, self.layer, self.revision, self.device)
        shortest = min(self.sizes or network.sizes)
        if self.region and self.region > shortest:
            raise ValueError(f"a region of {self.region} does not fit in a size of {shortest}")
        if network.window and (self.region or shortest) < network.window[0]:
            raise ValueError(f"{self.layer} needs sizes and regions of {network.window[0]} or more")
        return network

    def __call__(self, item: tuple[int, ImageLike]) -> _Floats:
        return self.describe([item])[0]

    def describe(self, items: Sequence[tuple[int, ImageLike]]) -> list[_Floats]:
        """Return one set for each numbered image."""
        inputs = [
            [crop for view in self._views(read_rgb(image, n)) for _, crop in self._crops(view)]
            for n, image in items
        ]
        grids = iter(self._run([crop for crops in inputs for crop in crops]))
        sets = [[next(grids) for _ in crops] for crops in inputs]
        return [
            np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in parts])
            if parts
            else np.empty((0, self._width), np.float32)
            for parts in sets
        ]

    def centers(self, image: ImageLike) -> NDArray[np.float64]:
        """Return each descriptor's (x, y). One input a view is run, for the shape of its grid."""
        rgb = read_rgb(image)
        points = [np.empty((0, 2))]
        for view in self._views(rgb):
            corners, crops = zip(*self._crops(view), strict=True)
            rows, columns, _ = self._run(crops[:1])[0].shape
            height, width, _ = crops[0].shape
            cells = grid_points(self._along(width, columns), self._along(height, rows))
            shares = np.concatenate([cells + corner for corner in corners]) / view.shape[1::-1]
            if self._uses_processor:
                shares = self._before_processing(shares, rgb.size)
            points.append(shares * rgb.size - 0.5)
        return np.concatenate(points)

    @property
    def _uses_processor(self) -> bool:
        return self.network.processor is not None and not (self.sizes or self.keep_aspect)

    @cached_property
    def _width(self) -> int:
        side = self.region or min(self.sizes or self.network.sizes)
        return self._run([np.zeros((side, side, 3), np.uint8)])[0].shape[2]

    def _views(self, image: Image.Image) -> list[_Pixels]:
        """Return the image at each size."""
        if min(image.size) < self.network.patch:
            return []
        if self._uses_processor:
            return [self._processed(image)]
        stretch = [
            min(side / min(image.size), _MAX_KEPT_ASPECT) if self.keep_aspect else 1
            for side in image.size
        ]
        shapes = [
            (round(size * stretch[0]), round(size * stretch[1]))
            for size in self.sizes or self.network.sizes
        ]
        return [np.asarray(image.resize(shape, self.network.resample)) for shape in shapes]

    def _processed(self, image: Image.Image) -> _Pixels:
        x, y = (max(0, side - _MAX_PROCESSED_ASPECT * min(image.size)) // 2 for side in image.size)
        middle = image.crop((x, y, image.width - x, image.height - y))
        output = self.network.processor(middle, do_rescale=False, do_normalize=False)
        return np.moveaxis(output["pixel_values"][0], 0, -1)

    def _before_processing(
        self, shares: NDArray[np.float64], size: tuple[int, int]
    ) -> NDArray[np.float64]:
        """Undo the processor's crop, found by showing it an image whose colours are positions."""
        x, y = (np.rint((np.arange(side) + 0.5) / side * 255).astype(np.uint8) for side in size)
        seen = self._processed(Image.fromarray(np.dstack(np.broadcast_arrays(x, y[:, None], x))))
        ramps = seen[len(seen) // 2, :, 0], seen[:, seen.shape[1] // 2, 1]
        lines = [np.polyfit((np.arange(len(r)) + 0.5) / len(r), r / 255, 1) for r in ramps]
        slopes, offsets = np.transpose(lines)
        return shares * slopes + offsets

    def _along(self, pixels: int, cells: int) -> NDArray[np.float64]:
        """Return how far the middle of each cell is from the input's edge."""
        side, stride = self.network.window or (pixels / cells, pixels / cells)
        return np.arange(cells, dtype=np.float64) * stride + side / 2

    def _crops(self, view: _Pixels) -> Iterator[tuple[tuple[int, int], _Pixels]]:
        """Yield each input of the network with its top left corner."""
        height, width = (self.region, self.region) if self.region else view.shape[:2]
        for y in range(0, view.shape[0] - height + 1, self.stride):
            for x in range(0, view.shape[1] - width + 1, self.stride):
                yield (x, y), view[y : y + height, x : x + width]

    def _run(self, inputs: Sequence[_Pixels]) -> list[_Floats]:
        """Return each input's (rows, columns, d). Inputs of one shape share batches."""
        mean = np.asarray(self.mean or self.network.mean, np.float32)
        std = np.asarray(self.std or self.network.std, np.float32)
        by_shape = defaultdict(list)
        for i, pixels in enumerate(inputs):
            by_shape[pixels.shape].append(i)
        grids: dict[int, _Floats] = {}
        for group in by_shape.values():
            for start in range(0, len(group), self.batch_size):
                chosen = group[start : start + self.batch_size]
                batch = np.array([inputs[i] for i in chosen], np.float32, order="C")
                batch /= 255
                batch -= mean
                batch /= std
                grids.update(zip(chosen, self.network(batch), strict=True))
        return [grids[i] for i in range(len(inputs))]
