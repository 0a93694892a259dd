"""What the image transformers share."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags


class ImageTransformer(TransformerMixin, BaseEstimator):
    """A step that takes images and learns nothing from them."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = True
        return tags


def grid_points(xs: ArrayLike, ys: ArrayLike) -> NDArray[np.float64]:
    """Return every (x, y), row by row: the order of the descriptors."""
    return np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
