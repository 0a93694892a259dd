"""Labels as the linear models take them."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import column_or_1d

from ..errors import InputError


class Classes(NamedTuple):
    names: NDArray[Any]  # For several labels, the numbers of the columns.
    members: NDArray[np.bool_]  # (classes, samples)
    multilabel: bool


def read_classes(y: Any, count: int) -> Classes:
    """Read class labels or a multi-label indicator matrix, for `count` samples."""
    if y is None:
        raise InputError("a classifier requires y to be passed, but the target y is None")
    y = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if y.shape[:1] != (count,):
        raise InputError(
            f"there are inconsistent numbers of samples, {count}, and labels, {y.shape}"
        )
    if is_multilabel(y):
        if not np.isin(y, (0, 1)).all():
            raise InputError("a matrix of labels must hold only zeros and ones, a column per class")
        return Classes(np.arange(y.shape[1]), y.T == 1, True)
    try:
        y = column_or_1d(y, warn=True)
        with warnings.catch_warnings():  # Few samples a class are what this library is for.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(y)
        names, numbers = np.unique(y, return_inverse=True)
    except (ValueError, TypeError) as error:
        raise InputError(f"the labels are not classes: {error}") from error
    if len(names) < 2:
        raise InputError(f"a classifier needs two classes or more, got one class: {names[0]}")
    return Classes(names, np.arange(len(names))[:, None] == numbers, False)


def balanced_weights(classes: Classes, weights: Any = 1.0) -> NDArray[np.float64]:
    """Weights under which each class, or each side of each label, counts equally."""
    members, weights = classes.members, np.broadcast_to(weights, classes.members.shape[1])
    total, sizes = weights.sum(), (members * weights).sum(axis=1, keepdims=True)
    if classes.multilabel:
        return total / 2 / np.maximum(np.where(members, sizes, total - sizes), 1e-300)
    return total / np.count_nonzero(sizes) / np.maximum((members * sizes).sum(axis=0), 1e-300)
