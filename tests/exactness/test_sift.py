"""Dense SIFT against its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fishercore import _core, reference

from .cases import seeded, seeds, sizes


def describe(image, step=4, bin_size=8, root=False, threads=1):
    rows, columns = (_core.sift_patches(side, step, bin_size) for side in image.shape)
    out = np.full((rows * columns, 128), np.nan, np.float32)
    _core.dense_sift(np.float32(image), step, bin_size, root, out, threads)
    return out


@seeded
@given(sizes, sizes, st.integers(1, 9), st.integers(1, 9), st.booleans(), seeds)
def test_awkward_sizes(rows, columns, step, bin_size, root, seed):
    shape = 3 * bin_size + rows // 2, 3 * bin_size + columns
    image = np.random.default_rng(seed).integers(0, 256, shape)
    expected = reference.dense_sift(image, step=step, bin_size=bin_size, root=root)
    # Squaring undoes RootSIFT's square root, which magnifies the rounding of empty bins.
    assert_allclose(
        describe(image, step, bin_size, root) ** (1 + root), expected ** (1 + root), atol=1e-5
    )


@pytest.mark.parametrize("level", [0, 255])
def test_flat_patches_are_zero_and_stay(level):
    image = np.full((40, 120), float(level))
    image[:, 90:] = np.random.default_rng(0).integers(0, 256, (40, 30))
    found = describe(image)
    assert not found[0].any() and found[-1].any()
    assert_allclose(found, reference.dense_sift(image), atol=1e-5)


def test_same_bits_at_any_thread_count(eight_cores):
    image = np.random.default_rng(0).integers(0, 256, (375, 500))
    for threads in (2, 3, 5, 8):
        assert_array_equal(describe(image, threads=threads), describe(image))
