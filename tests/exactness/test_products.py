"""The products behind the linear models and the PCA."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fishercore.learning.pca import principal_axes
from fishercore.learning.products import CentredMatrix

from .cases import assert_near, normal


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("count", "width", "outputs"), [(2, 1, 1), (193, 513, 17), (2100, 33, 100), (7, 1300, 3)]
)
def test_products_at_awkward_sizes(count, width, outputs, dtype, eight_cores):
    rng = np.random.default_rng(0)
    X = (normal(rng, count, width) + 30).astype(dtype)
    centred = X - X.mean(axis=0, dtype=float)
    W, G = normal(rng, outputs, width), normal(rng, outputs, count)
    one, five = (CentredMatrix(X, threads) for threads in (1, 5))
    for product, other, expected in [
        ("scores", W, W @ centred.T),
        ("combinations", G, G @ centred),
        ("gram", None, centred @ centred.T),
    ]:
        assert_near(getattr(one, product)(other), expected)
        assert_array_equal(getattr(five, product)(other), getattr(one, product)(other))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("count", "width"), [(5, 1), (70, 47), (3001, 49), (600, 145)])
def test_the_covariance_at_awkward_sizes(count, width, dtype, eight_cores):
    X = (normal(np.random.default_rng(0), count, width) + 30).astype(dtype)
    one, five = (principal_axes(X, None, False, threads) for threads in (1, 5))
    assert_near(one.axes.T * one.variances @ one.axes, np.atleast_2d(np.cov(X.T, dtype=float)))
    assert_near(one.mean, X.mean(axis=0, dtype=float), 1e-6)
    assert_array_equal(five.axes, one.axes)
