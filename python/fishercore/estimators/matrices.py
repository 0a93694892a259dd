"""Checks a matrix of vectors without reading it, since it may be a very large file."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from ..errors import InputError
from ..sets import as_set


def as_matrix(estimator: Any, X: Any, fitting: bool = False, sparse: bool = False) -> Any:
    """Return `X` in the core's form. NaN is left for the first product to find."""
    try:
        X = validate_data(
            estimator,
            X,
            reset=fitting,
            accept_sparse=sparse and "csr",
            ensure_all_finite=False,
            dtype=[np.float32, np.float64, np.float16],
        )
    except ValueError as error:
        raise InputError(str(error)) from error
    return X if hasattr(X, "toarray") else as_set(X)
