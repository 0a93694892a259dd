"""The stages that shorten vectors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import fishercore as fc
from fishercore.estimators.retrieval import ShortVectors
from fishercore.learning import pca


def decaying(count, width, rank=30):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(count, rank)) * 0.8 ** np.arange(rank)
    return (factors @ rng.normal(size=(rank, width)) + 3).astype(np.float32)


@pytest.mark.parametrize(
    ("shape", "largest_table"), [((40, 100_000), 4096), ((300, 50), 4096), ((300, 900), 100)]
)
def test_every_solver_agrees_with_scikit_learn(monkeypatch, shape, largest_table):
    monkeypatch.setattr(pca, "_LARGEST_TABLE", largest_table)
    rows = decaying(*shape)
    ours, theirs = fc.VectorPCA(8).fit(rows), PCA(8, svd_solver="full").fit(rows.astype(float))
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-3)
    expected = np.abs(theirs.transform(rows))
    assert_allclose(np.abs(ours.transform(rows)), expected, atol=2e-3 * expected.max())


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("width", [40, 5000])
def test_whitening_drops_the_axes_that_copies_leave_empty(width, dtype):
    rows = np.random.default_rng(0).normal(size=(6, width)).repeat(3, axis=0).astype(dtype)
    short = fc.VectorPCA(12, whiten=True).fit_transform(rows)
    assert_allclose(short.std(axis=0, ddof=1), [1] * 5 + [0] * 7, atol=1e-3)


def test_half_whitening_survives_saving():
    rows = decaying(50, 600)
    fc.save(fitted := fc.VectorPCA(5, whiten=0.5).fit(rows), "pca.npz")
    short = fc.load("pca.npz").transform(rows)
    assert_allclose(short.var(axis=0, ddof=1), fitted.explained_variance_**0.5, rtol=1e-3)


def test_equal_rows_give_zeros():
    assert not fc.VectorPCA(2, whiten=True).fit_transform(np.ones((4, 5000))).any()


@pytest.mark.parametrize("rows", [np.ones((1, 9)), np.ones((9, 2)), np.full((9, 5000), np.nan)])
def test_bad_rows_are_refused(rows):
    with pytest.raises(fc.InputError):
        fc.VectorPCA(3).fit(rows)


def test_short_vectors_keep_apart_what_the_axes_have_not_seen():
    seen, unseen = np.split(np.random.default_rng(0).normal(size=(60, 4000)), [40])
    short = ShortVectors(512, whiten=True).fit(seen).transform(unseen)
    short /= np.linalg.norm(short, axis=1, keepdims=True)
    assert short.shape == (20, 512) and np.abs(short @ short.T - np.eye(20)).max() < 0.25


@pytest.mark.parametrize(
    ("offset", "scale", "dtype"), [(1e9, 1, np.float64), (0, 1e16, np.float32)]
)
def test_vectors_beyond_float32_arithmetic(offset, scale, dtype):
    X = np.random.default_rng(0).normal(size=(3000, 4)) * [4, 3, 2, 1]
    found = fc.VectorPCA(3).fit((X * scale + offset).astype(dtype)).explained_variance_
    np.testing.assert_allclose(found / scale**2, fc.VectorPCA(3).fit(X).explained_variance_, 1e-4)


@pytest.mark.parametrize("row", [0, 7])
def test_nan_in_any_row_gets_one_message(row):
    X = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)
    X[row] = np.nan
    with pytest.raises(fc.InputError, match="the rows hold NaN"):
        fc.VectorPCA(3).fit(X)
