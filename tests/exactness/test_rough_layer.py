"""The int16 linear layer that networks use."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fishercore import _core

from .cases import normal


@pytest.mark.parametrize(
    ("rows", "width", "outputs"), [(1, 1, 1), (7, 33, 17), (97, 384, 130), (200, 1537, 48)]
)
def test_each_output_is_within_the_rounding_of_its_two_rows(rows, width, outputs, eight_cores):
    rng = np.random.default_rng(width)
    X, weights = (
        normal(rng, count, width) * 10 ** rng.uniform(-3, 3, (count, 1)).astype(np.float32)
        for count in (rows, outputs)
    )
    X[3::5] *= rng.random(width) < 0.1
    X[4::9] = weights[5::9] = 0
    layer, bias = _core.RoughLayer(weights), normal(rng, 1, outputs)[0]
    found = layer.apply(X, bias, 1)
    lengths = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(weights, axis=1))
    bound = lengths * (width**0.5 + 1) / 32_000 + 1e-7 * np.abs(bias)
    assert np.all(np.abs(found - (X.astype(float) @ weights.T + bias)) <= bound)
    assert_array_equal(layer.apply(X, bias, 3), found)
    assert_array_equal(layer.apply(X[-1:], bias, 1), found[-1:])


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_row_that_cannot_be_rounded_gives_nan(bad):
    X = np.ones((3, 40), np.float32)
    X[1, 7] = bad
    found = _core.RoughLayer(X[:1]).apply(X, np.zeros(1, np.float32), 1)
    assert np.isnan(found[:, 0]).tolist() == [False, True, False]
