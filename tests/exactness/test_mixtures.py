"""Posteriors, Fisher vectors and codebooks, on the inputs that have broken other libraries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import fishercore as fc
from fishercore import reference

from . import cases
from .cases import ALL_PARTS, RAW, Case, assert_near, both, normal, seeded, seeds, sizes


def check(X, gmm):
    assert_allclose(fc.gmm_posteriors(X, gmm), reference.gmm_posteriors(X, gmm), atol=1e-4)
    for options in ({}, {"top_k": 2}, {"parts": ALL_PARTS, **RAW}):
        assert_near(fc.fisher_encode(X, gmm, **options), reference.fisher_encode(X, gmm, **options))


def sample(rng, gmm, count):
    k = rng.integers(len(gmm.means), size=count)
    return gmm.means[k] + np.sqrt(gmm.variances[k]) * normal(rng, count, gmm.means.shape[1])


@both
def test_the_check_value_from_vlfeat(module):
    gmm = fc.GMM([0.25, 0.75], [[0, 0], [2, 1]], [[1, 4], [0.25, 1]])
    expected = [0.267651, 0.336349, 0.281145, 0.144068, -0.443642, -0.531597, 1.334822, -0.001236]
    assert_allclose(module.fisher_encode([[0, 1], [1, 0], [3, 2]], gmm, **RAW), expected, atol=1e-6)


@seeded
@given(sizes, sizes, sizes, st.sampled_from([1, 2, 5, 20, 200]), seeds)
def test_posteriors(rows, count, width, top_k, seed):
    case = Case("sfv", count, width, seed, top_k=top_k)
    X, gmm = case.untied(case.draw(rows)), case.model
    assert_allclose(fc.gmm_posteriors(X, gmm), reference.gmm_posteriors(X, gmm), atol=2e-5)
    fast, plain = (module.gmm_posteriors(X, gmm, top_k=top_k) for module in (fc, reference))
    assert_allclose(fast.toarray(), plain.toarray(), atol=2e-5)
    assert np.all(np.diff(fast.indptr) <= top_k)


@pytest.mark.parametrize("top_k", [13, 14, 1000])
def test_top_k_of_every_component_is_the_full_vector(top_k):
    case = Case("fv", count=13)
    X = case.draw(200)
    assert_array_equal(case.fast(X, top_k=top_k), case.fast(X))


@both
@pytest.mark.parametrize("count", [3, 8, 17, 70])
def test_ties_go_to_the_lower_index(module, count):
    X = normal(np.random.default_rng(0), 20, 5)
    gmm = fc.GMM(np.full(count, 1 / count), np.ones((count, 5)), np.ones((count, 5)))
    first_two = 0.5 * (np.arange(count) < 2)
    assert_allclose(module.gmm_posteriors(X, gmm, top_k=2).toarray(), np.tile(first_two, (20, 1)))
    assert_allclose(module.bow_encode(X, fc.Codebook(gmm.means), top_k=2, **RAW), first_two)
    assert not module.vlad_encode(X, fc.Codebook(gmm.means))[5:].any()


@pytest.mark.parametrize("count", [3, 40])
def test_a_descriptor_1000_deviations_from_every_mean(count):
    case = Case("fv", count)
    X = case.draw(30)
    X[4] = 1000 * np.sign(X[4])
    check(X, case.model)
    check(X[4:5], case.model)


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize(
    ("offset", "apart", "deviation"),
    [(1e4, 0, 1), (0, 3000, 1), (100, 0, 1e-3), (0, 100, 1e-3), (0, 0, 1e-10), (0, 0, 1e10)],
)
def test_narrow_components_far_from_the_origin_or_each_other(count, offset, apart, deviation):
    rng = np.random.default_rng(0)
    base = cases.gmm(rng, count, 16)
    means = deviation * base.means + offset + apart * (np.arange(count) % 2)[:, None]
    gmm = fc.GMM(base.weights, means, deviation**2 * base.variances)
    X, codebook = sample(rng, gmm, 300), fc.Codebook(means)
    check(X, gmm)
    assert_near(fc.vlad_encode(X, codebook), reference.vlad_encode(X, codebook))
    assert_near(fc.bow_encode(X, codebook, top_k=3), reference.bow_encode(X, codebook, top_k=3))


@seeded
@given(st.sampled_from([20, 70, 300]), sizes, st.sampled_from([0, 0.3, 2]), seeds)
def test_the_screen_misses_nothing_in_lopsided_mixtures(count, width, decades, seed):
    rng = np.random.default_rng(seed)
    units, sharpness = (10 ** rng.uniform(-decades, decades, n) for n in (width, (count, 1)))
    base, weights = cases.gmm(rng, count, width), 10 ** rng.uniform(-8, 0, count)
    variances = base.variances * (units * sharpness) ** 2
    gmm = fc.GMM(weights / weights.sum(), base.means * units, variances)
    X = sample(rng, gmm, 60)
    X[::3] += units * rng.standard_t(2, (20, width))
    expected = reference.gmm_posteriors(X, gmm)
    # A float32 score, and so a posterior, is only as precise as the squared distance is small.
    squares = np.sum((X[:, None] - np.asarray(gmm.means, float)) ** 2 / gmm.variances, axis=2)
    rounding = 1e-4 + 1e-6 * np.sum(expected * squares, axis=1, keepdims=True)
    assert np.all(np.abs(fc.gmm_posteriors(X, gmm) - expected) <= rounding * expected + 1e-9)
    best = fc.gmm_posteriors(X, gmm, top_k=1).indices
    assert np.all(expected[np.arange(60), best] >= expected.max(1) * (1 - rounding[:, 0]))

    distances = np.sum((X[:, None] - np.asarray(gmm.means, float)) ** 2, axis=2)
    nearest = fc.bow_encode(X[:, None], fc.Codebook(gmm.means)).argmax(axis=1)
    assert np.all(distances[np.arange(60), nearest] <= distances.min(1) * (1 + 1e-5))


def test_one_collapsed_component_among_broad_ones():
    rng = np.random.default_rng(0)
    base = cases.gmm(rng, 40, 16)
    gmm = fc.GMM(base.weights, base.means + 5, base.variances * np.r_[1e-8, np.ones(39)][:, None])
    check(sample(rng, gmm, 500), gmm)


@pytest.mark.parametrize("count", [4, 70])
def test_width_1536_where_densities_underflow(count):
    rng = np.random.default_rng(0)
    gmm = cases.gmm(rng, count, 1536)
    check(sample(rng, gmm, 40), gmm)


@both
@pytest.mark.parametrize("options", [{}, {"top_k": 2}, {"intra": True}, {"pooling": "gmp"}])
def test_a_component_of_zero_weight_has_zero_blocks(module, options):
    rng = np.random.default_rng(0)
    means, variances, X = normal(rng, 3, 4), np.ones((3, 4)), normal(rng, 50, 4)
    X[0] = means[1]
    gmm, without = (
        fc.GMM([0.5, 0, 0.5], means, variances),
        fc.GMM([0.5, 0.5], means[::2], variances[::2]),
    )
    vector = module.fisher_encode(X, gmm, parts=ALL_PARTS, **options)
    dead = np.r_[False, True, False, np.tile(np.repeat([False, True, False], 4), 2)]
    assert not vector[dead].any()
    assert_near(vector[~dead], reference.fisher_encode(X, without, parts=ALL_PARTS, **options))


@both
@pytest.mark.parametrize(
    ("posterior", "plain", "intra"), [(1e-7, False, False), (1e-4, True, False), (1e-2, True, True)]
)
def test_faint_components_are_not_blown_up(module, posterior, plain, intra):
    gmm = fc.GMM([1 - posterior, posterior], [[-1.0], [1.0]], [[1.0], [1.0]])
    assert (module.fisher_encode([[0.0]], gmm)[1] != 0) == plain
    assert (module.fisher_encode([[0.0]], gmm, intra=True)[1] != 0) == intra


@pytest.mark.parametrize("beta", [None, 0, 0.7, 1e6])
@pytest.mark.parametrize("top_k", [2, 13, 50])
def test_soft_assignment(top_k, beta):
    case = Case("bow", top_k=top_k, beta=beta, **RAW)
    case.check(case.untied(case.draw(100)))


@pytest.mark.parametrize("apart", [1, 1e-2, 1e-4])
@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize(("count", "width"), [(9, 43), (150, 27), (1100, 16), (40, 301)])
def test_the_nearest_of_centres_too_close_for_int16(count, width, offset, apart):
    rng = np.random.default_rng(count)
    X, pairs = normal(rng, 300, width) + offset, normal(rng, count, width) + offset
    centers = np.vstack([pairs, pairs + apart * normal(rng, count, width)]).astype(np.float32)
    X[::7] *= rng.random(width) < 0.1
    distances = cdist(X, centers, "sqeuclidean")
    chosen = fc.bow_encode(X[:, None], fc.Codebook(centers)).argmax(axis=1)
    assert np.all(distances[np.arange(len(X)), chosen] <= (1 + 1e-6) * distances.min(axis=1))
