"""The vectors of queries that an index does not already hold."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..errors import UnreadableFileError
from ..estimators.passes import Running
from ..estimators.stages import Stages, run_stages
from ..features.images import read_picture
from ..jobs.inputs import Reading
from ..sets import LazySets
from ..sets.lazy import Loader
from ..sets.stored import read_set
from .codes import to_codes, to_directions

# Pictures on their sides resemble each other for that alone, so a turned query's scores count less.
_TURNED_WEIGHT = np.float32(0.8)
_DECODED_SIDE = 1024  # A JPEG need be decoded no larger than this for any features.


def is_path(query: Any) -> bool:
    return isinstance(query, str | os.PathLike)


def describe_queries(
    stages: Stages, reading: Reading, queries: Sequence[Any], upright: bool, how: Running
) -> list[NDArray[np.float32] | None]:
    """Return a row for each view of each query, or None for one that is left out."""
    reading.check_kinds([query for query in queries if is_path(query)])
    whole = [os.path.abspath(query) if is_path(query) else query for query in queries]
    if stages.features is None:
        sets, turns = LazySets(whole, _SetOrFile(reading.key)), 1
    else:
        source, turns = stages.features.transform(whole), 1 if upright else 3
        items = [(turn, *item) for item in source.items for turn in (0, 1, -1)[:turns]]
        sets = LazySets(items, _Turning(source.load, stages.features.page))
    outcomes, found = list(run_stages({"": stages}, sets, how, predict=False)), []
    for number, query in enumerate(queries):
        own, views = outcomes[number * turns : (number + 1) * turns], None
        if errors := [each.error for each in own if isinstance(each.error, UnreadableFileError)]:
            reading.leave_out(errors[0])
        elif own[0].is_empty:
            name = query if is_path(query) else f"query {number}"
            warnings.warn(f"left out {name}: it has no descriptors", stacklevel=2)
        else:
            views = to_directions(to_codes(np.array([each.outputs[0] for each in own])))
            views[1:] *= _TURNED_WEIGHT
        found.append(views)
    return found


class _SetOrFile(Loader):
    def __init__(self, key: str | None) -> None:
        self._key = key

    def many(self, items: Sequence[Any]) -> Sequence[Any]:
        return [read_set(item, self._key) if is_path(item) else item for item in items]


class _Turning(Loader):
    """Shows the features an image after quarter turns. An item is (turns, number, image)."""

    def __init__(self, source: Loader, page: int | None) -> None:
        self._source, self._page, self.batch_size = source, page, source.batch_size

    def most_threads(self) -> int:
        return self._source.most_threads()

    def many(self, items: Sequence[Any]) -> Sequence[Any]:
        return self._source.many([(item[1], self._turned(*item)) for item in items])

    def _turned(self, turns: int, number: int, image: Any) -> Any:
        if not turns:
            return image
        picture = read_picture(image, number, self._page, _DECODED_SIDE)
        if picture.image is None:
            return np.rot90(np.asarray(picture.levels), turns)
        way = Image.Transpose.ROTATE_90 if turns > 0 else Image.Transpose.ROTATE_270
        return picture.image.transpose(way)
