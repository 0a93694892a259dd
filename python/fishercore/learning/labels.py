"""Labels for the supervised fits."""

from typing import Any

import numpy as np

from ..errors import InputError


def read_labels(labels: Any) -> np.ndarray:
    """Class numbers ``(n,)`` from class labels, or a boolean ``(n, classes)`` indicator matrix."""
    from scipy.sparse import issparse

    if labels is None:
        raise InputError("this fit is supervised: it needs labels, one for each set")
    try:
        values = labels.toarray() if issparse(labels) else np.asarray(labels)
    except ValueError as error:
        raise InputError(
            "labels have rows of different lengths: turn lists of labels into an indicator matrix "
            "with sklearn.preprocessing.MultiLabelBinarizer"
        ) from error
    if values.ndim == 2 and values.shape[1] > 1:
        if not np.isin(values, (0, 1)).all():
            raise InputError("a matrix of labels must be an indicator matrix, of zeros and ones")
        return values.astype(bool)
    if values.shape[1:] not in ((), (1,)) or values.ndim == 0:
        raise InputError(
            "labels must be a sequence with one class for each set, or an indicator matrix, "
            f"not of shape {values.shape}"
        )
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == values.round())).all():
        raise InputError(
            "labels must be classes, but these hold NaN, infinite or continuous values"
        )
    try:
        if (values != values).any():  # NaN among objects, which would each become a class.
            raise TypeError
        return np.unique(values.ravel(), return_inverse=True)[1]
    except TypeError as error:
        raise InputError("labels hold missing values, or mix text with numbers") from error


def check_labels(targets: np.ndarray, used: np.ndarray) -> None:
    """Refuse labels that do not match the sets, or that the ``used`` sets all share."""
    if len(targets) != len(used):
        raise InputError(
            f"there are {len(targets)} labels for {len(used)} sets: give one for each set, "
            "empty ones included"
        )
    if (targets[used] == targets[used][0]).all():
        raise InputError(
            "all the non-empty sets are of one class: the fit needs two classes or more"
        )
