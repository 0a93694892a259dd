"""What the image transformers share."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags


class ImageTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A stage that takes images, and needs no fitting to describe them."""

    takes, gives = "images", "sets"

    def set_output(self, *, transform: str | None = None) -> Self:
        """Change nothing, since sets are not tables; a pipeline asks this of every step."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = True
        return tags


def grid_points(xs: NDArray[np.float64], ys: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return every (x, y), row by row: the order of the descriptors."""
    points = np.empty((len(ys), len(xs), 2))
    points[..., 0], points[..., 1] = xs, ys[:, None]
    return points.reshape(-1, 2)
