"""Cutting images into a network's inputs, running them in batches, and placing the outputs."""

from __future__ import annotations

import copy
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .._running.extras import require
from ..errors import InputError, InputTypeError
from ..sets import DescriptorSet
from ..sets.lazy import Loader
from .base import grid_points
from .images import ImageLike, read_picture
from .networks import Colors, Network
from .pictures import Picture, Window
from .pretrained import load_pretrained

# Enlarging a thin strip by its shorter side would take gigabytes.
_MAX_KEPT_ASPECT = 4
_MAX_PROCESSED_ASPECT = 64
# A JPEG is decoded at least this much larger than it is needed, which leaves resizing its say.
_DECODING_MARGIN = 1.5

_loading = threading.Lock()


class _Input(NamedTuple):
    """What the network sees at once. Its pixel (x, y) is at ``origin + (x, y) * step``."""

    levels: NDArray[Any]
    origin: NDArray[np.float64]
    step: NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Extractor(Loader):
    """The checked settings of `DeepFeatures`. It pickles without the loaded network."""

    model: Any
    layers: tuple[str, ...]
    revision: str | None
    device: Any
    precision: str
    sizes: tuple[int, ...] | None
    crop: bool
    keep_aspect: bool
    region: int | None
    stride: int
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None
    page: int | None
    window: Window | None
    batch_size: int = 1

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def network(self) -> Network:
        if "_network" not in vars(self):
            with _loading:
                if "_network" not in vars(self):
                    self.adopt(self._load())
        return vars(self)["_network"]

    def adopt(self, network: Network) -> None:
        vars(self)["_network"] = network

    def most_threads(self) -> int:
        return require("torch", "deep").get_num_threads()

    def many(self, items: Sequence[tuple[int, ImageLike]]) -> list[DescriptorSet]:
        """Return one set for each numbered image."""
        sizes, inputs = [], []
        for number, image in items:
            picture = read_picture(image, number, self.page, self._least_side())
            sizes.append(picture.size)
            inputs.append([crop for view in self._views(picture) for crop in self._crops(view)])
        outputs = iter(self._run([each.levels for own in inputs for each in own]))
        return [
            self._assemble(own, [next(outputs) for _ in own], size)
            for own, size in zip(inputs, sizes, strict=True)
        ]

    def _load(self) -> Network:
        torch = require("torch", "deep")
        try:
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(f"cannot use the device {self.device!r}: {error}") from error
        if isinstance(self.model, torch.nn.Module):
            network = Network(copy.deepcopy(self.model), self.layers, Colors.standardising())
        elif isinstance(self.model, str | Path):
            network = load_pretrained(str(self.model), self.layers, self.revision)
        else:
            raise InputTypeError(
                "model must be a Hugging Face name, a folder or a torch.nn.Module, "
                f"not {type(self.model).__name__}"
            )
        shortest = min(self.sizes or network.sizes)
        if self.region and self.region > shortest:
            raise InputError(f"a region of {self.region} does not fit in a size of {shortest}")
        if network.field and (self.region or shortest) < network.field[0]:
            raise InputError(
                f"{self.layers[0]} needs sizes and regions of {network.field[0]} or more"
            )
        network.colors = network.colors.overridden(self.mean, self.std)
        network.prepare(self.device, self.precision, self.region or shortest)
        return network

    def _least_side(self) -> int:
        exact = self.precision == "float32"
        return 0 if exact else round(_DECODING_MARGIN * max(self.sizes or self.network.sizes))

    def _views(self, picture: Picture) -> list[_Input]:
        """Return the image at each size."""
        size, network = picture.size, self.network
        if min(size) < network.patch:
            return []
        if self.crop and network.processor is not None and not (self.sizes or self.keep_aspect):
            return [self._cropped_view(picture)]
        stretch = [
            min(side / min(size), _MAX_KEPT_ASPECT) if self.keep_aspect else 1 for side in size
        ]
        planes, views = picture.planes(self.window), []
        for side in self.sizes or network.sizes:
            shape = round(side * stretch[0]), round(side * stretch[1])
            levels = np.dstack(
                [np.asarray(plane.resize(shape, network.resample)) for plane in planes]
            )
            levels = np.broadcast_to(levels, (*levels.shape[:2], 3))
            views.append(_Input(levels, np.zeros(2), np.divide(size, shape)))
        return views

    def _cropped_view(self, picture: Picture) -> _Input:
        """The processor's view. Its crop is found with an image whose colours are positions."""
        image = picture.rgb(self.window)
        known = vars(self).setdefault("_crops_by_size", {})
        if image.size not in known:
            x, y = (np.rint((np.arange(n) + 0.5) / n * 255).astype(np.uint8) for n in image.size)
            seen = self._processed(
                Image.fromarray(np.dstack(np.broadcast_arrays(x, y[:, None], x)))
            )
            ramps = seen[len(seen) // 2, :, 0], seen[:, seen.shape[1] // 2, 1]
            lines = [np.polyfit(np.arange(len(ramp)) + 0.5, ramp / 255, 1) for ramp in ramps]
            known[image.size] = np.transpose(lines)
        step, origin = known[image.size] * picture.size
        return _Input(self._processed(image), origin, step)

    def _processed(self, image: Image.Image) -> NDArray[np.float32]:
        x, y = (max(0, side - _MAX_PROCESSED_ASPECT * min(image.size)) // 2 for side in image.size)
        middle = image.crop((x, y, image.width - x, image.height - y))
        pixels = np.moveaxis(self.network.processor(middle)["pixel_values"][0], 0, -1)
        return self.network.processor_colors.inverse().apply(pixels[None])[0]

    def _crops(self, view: _Input) -> Iterator[_Input]:
        full = view.levels.shape
        height, width = (self.region, self.region) if self.region else full[:2]
        for y in range(0, full[0] - height + 1, self.stride):
            for x in range(0, full[1] - width + 1, self.stride):
                levels = view.levels[y : y + height, x : x + width]
                yield _Input(levels, view.origin + view.step * (x, y), view.step)

    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[tuple[Any, Any]]:
        """Return each input's (rows, columns, d) and summary. Inputs of one shape share passes."""
        by_shape = defaultdict(list)
        for i, levels in enumerate(inputs):
            by_shape[levels.shape].append(i)
        outputs: dict[int, tuple[Any, Any]] = {}
        for (height, width, _), group in by_shape.items():
            count = max(1, min(self.batch_size, self.network.most_pixels // (height * width)))
            for start in range(0, len(group), count):
                chosen = group[start : start + count]
                described = self.network(np.stack([inputs[i] for i in chosen]))
                outputs.update(zip(chosen, zip(*described, strict=True), strict=True))
        return [outputs[i] for i in range(len(inputs))]

    def _assemble(
        self, inputs: list[_Input], outputs: list[tuple[Any, Any]], size: tuple[int, int]
    ) -> DescriptorSet:
        if not inputs:
            side = self.region or min(self.sizes or self.network.sizes)
            grid, summary = self._run([np.zeros((side, side, 3), np.uint8)])[0]
            rows, nowhere = np.empty((0, grid.shape[2]), np.float32), np.empty((0, 2))
            return DescriptorSet(rows, positions=nowhere, size=size, summary=0 * summary)
        grids, summaries = zip(*outputs, strict=True)
        positions = [
            each.origin
            + each.step * grid_points(*self._middles(each.levels.shape, grid.shape))
            - 0.5
            for each, grid in zip(inputs, grids, strict=True)
        ]
        return DescriptorSet(
            np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in grids]),
            positions=np.concatenate(positions),
            size=size,
            summary=np.mean(summaries, axis=0),
        )

    def _middles(
        self, pixels: tuple[int, ...], cells: tuple[int, ...]
    ) -> Iterator[NDArray[np.float64]]:
        """Yield how far the middle of each column, and then row, is from the input's edge."""
        for axis in (1, 0):
            side, stride = self.network.field or (pixels[axis] / cells[axis],) * 2
            yield np.arange(cells[axis], dtype=np.float64) * stride + side / 2
