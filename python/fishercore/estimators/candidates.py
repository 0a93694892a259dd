"""The encoders that are worth trying on a kind of descriptors. docs/accuracy.md has the reasons."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import InputError
from ..sets import LazySets, as_set
from .class_token import ClassToken
from .pooled import ENCODERS
from .positions import SpatialPyramid
from .tasks import Classification, Task

_NARROW = 128  # A mixture models descriptors well up to about this width.
_PYRAMID_SETS, _PYRAMID_ROWS = 100, 1000  # With fewer, the cells are too noisy.


def candidates_for(sets: LazySets, task: Task, **shared: Any) -> dict[str, Any]:
    """Judge by the first set that has rows, and by the number of sets."""
    first: Any = next((rows for i in range(len(sets)) if len(rows := as_set(sets[i], i))), None)
    if first is None:
        raise InputError("there are no descriptors to learn from: no set has any rows")
    classifies = isinstance(task, Classification)
    has_token = getattr(first, "summary", None) is not None
    # A measured value may lie in the very length of the mean.
    found = {"cls": ClassToken(l2=True)} if has_token else {}
    found |= {"mean": ENCODERS["mean"](l2=classifies), "cov": ENCODERS["cov"](**shared)}
    if first.shape[1] <= _NARROW and not has_token:
        found["sfv"] = ENCODERS["sfv"](**shared)
        placed = getattr(first, "image_size", None) is not None and first.positions is not None
        if placed and len(sets) >= _PYRAMID_SETS and len(first) >= _PYRAMID_ROWS:
            components = min(64, len(sets) // 16)
            return found | {"sfv pyramid": SpatialPyramid(ENCODERS["sfv"](components, **shared))}
    found["scfvc"] = ENCODERS["scfvc"](**shared)
    rectified = np.mean(first >= 0) > 0.999
    if classifies and first.shape[1] > _NARROW and (rectified or not has_token):
        steps = {"n_steps": int(np.clip(2 * len(sets), 100, 1200))}
        found["hscfvc"] = ENCODERS["hscfvc"](coder_options=steps, **shared)
    return found
