"""Made-up sets that keep a model of very few files from learning those files away.

Encoders and centring both describe how a set differs from the others. Learned from two files, they
make those opposites, even if one is a copy of the other.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ..sets import DescriptorSet, LazySets
from ..sets.lazy import PlainLoader

_LEAST_SETS = 16
_MOST_ROWS = 1024
_SIDE, _DISCS, _LEAST_RADIUS = 224, 400, 6


def with_fillers(sets: LazySets, features: Any) -> LazySets:
    """Return the sets, followed by fillers if they are too few."""
    generators = [np.random.default_rng(number) for number in range(len(sets), _LEAST_SETS)]
    if not generators:
        return sets
    if features is None:
        first = sets[0]
        fillers = [_noise_like(first, generator) for generator in generators]
    else:
        fillers = list(features.transform(list(map(_dead_leaves, generators))))
    return LazySets(range(_LEAST_SETS), PlainLoader(partial(_set_or_filler, sets, fillers)))


def _set_or_filler(sets: LazySets, fillers: list[Any], number: int) -> Any:
    return sets[number] if number < len(sets) else fillers[number - len(sets)]


def _dead_leaves(generator: np.random.Generator) -> Image.Image:
    """Overlapping discs of all sizes, whose edges and flat areas are like a photograph's."""
    image = Image.new("RGB", (_SIDE, _SIDE), "gray")
    draw = ImageDraw.Draw(image)
    for _ in range(_DISCS):
        middle = generator.uniform(0, _SIDE, 2)
        radius = _LEAST_RADIUS / np.sqrt(generator.uniform(1 / _DISCS, 1))
        draw.ellipse(
            [*middle - radius, *middle + radius], tuple(generator.integers(0, 256, 3).tolist())
        )
    return image


def _noise_like(model: Any, generator: np.random.Generator) -> Any:
    rows = np.asarray(model[:_MOST_ROWS], float)
    noise = generator.normal(0, np.sqrt(np.mean(rows**2)) or 1, rows.shape).astype(np.float32)
    places = getattr(model, "positions", None)
    return DescriptorSet(noise, positions=None if places is None else places[:_MOST_ROWS])
