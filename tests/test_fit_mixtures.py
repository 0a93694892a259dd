"""k-means and EM, against scikit-learn and on the data that breaks careless versions."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

import fishercore as fc


def clusters(centers, sizes, spread=1.0, seed=0):
    means = np.repeat(centers, sizes, axis=0)
    return np.random.default_rng(seed).normal(means, spread).astype(np.float32)


@pytest.fixture
def blobs():
    return clusters(np.random.default_rng(1).normal(0, 1.5, (6, 7)), 500)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("limit", ["auto", None])
def test_em_follows_scikit_learn_from_the_same_start(blobs, limit):
    start = fc.GMM(np.full(6, 1 / 6), blobs[::500], np.ones((6, 7)))
    ours = fc.fit_gmm(np.split(blobs, 10), 6, init=start, max_iter=5, tol=0, max_descriptors=limit)
    theirs = GaussianMixture(
        6,
        covariance_type="diag",
        max_iter=5,
        tol=0,
        reg_covar=0,
        weights_init=np.full(6, 1 / 6),
        means_init=start.means,
        precisions_init=np.ones((6, 7)),
    ).fit(blobs.astype(float))
    np.testing.assert_allclose(ours.weights, theirs.weights_, atol=1e-5)
    np.testing.assert_allclose(ours.means, theirs.means_, atol=1e-4)
    np.testing.assert_allclose(ours.variances, theirs.covariances_, rtol=1e-4)
    assert (ours.report.n_iter, ours.report.converged) == (5, False)
    assert ours.report.objective == pytest.approx(theirs.lower_bound_, abs=1e-4)


@pytest.mark.parametrize("limit", ["auto", None])
def test_kmeans_follows_scikit_learn_from_the_same_start(blobs, limit):
    start = fc.Codebook(blobs[::500])
    ours = fc.fit_codebook(np.split(blobs, 10), 6, init=start, tol=1e-9, max_descriptors=limit)
    theirs = KMeans(6, init=start.centers, n_init=1, tol=0).fit(blobs.astype(float))
    np.testing.assert_allclose(ours.centers, theirs.cluster_centers_, atol=1e-4)
    assert ours.report.converged and ours.report.n_iter < 100
    assert ours.report.objective == pytest.approx(theirs.inertia_ / len(blobs), rel=1e-5)


def test_no_iteration_makes_the_objective_worse(blobs):
    for fit, sign in (fc.fit_gmm, 1), (fc.fit_codebook, -1):
        reports = [fit(blobs, 9, max_iter=n, tol=0).report for n in range(1, 9)]
        assert [report.n_iter for report in reports] == list(range(1, 9))
        assert (sign * np.diff([report.objective for report in reports]) > 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_start_finds_separate_clusters_of_unequal_size(seed):
    centers = np.random.default_rng(seed).normal(0, 50, (30, 8))
    found = fc.fit_codebook(clusters(centers, 50 + 30 * np.arange(30)), 30, random_state=seed)
    assert np.linalg.norm(centers[:, None] - found.centers, axis=2).min(axis=1).max() < 1


def test_unit_noise_at_a_large_offset():
    gmm = fc.fit_gmm(clusters([[1e4] * 8], 20_000), 1)
    np.testing.assert_allclose(gmm.variances, 1, rtol=0.05)
    np.testing.assert_allclose(gmm.means, 1e4, atol=0.05)


@pytest.mark.parametrize(
    ("first", "second", "spread"), [(0, 3000, 1), (1000, 1001, 0.01), (-1e4, 1e4, 0.1)]
)
def test_narrow_clusters_far_apart_or_far_from_the_origin(first, second, spread):
    gmm = fc.fit_gmm(clusters([[first] * 8, [second] * 8], 10_000, spread), 2)
    np.testing.assert_allclose(gmm.variances, spread**2, rtol=0.05)
    np.testing.assert_allclose(np.sort(gmm.means[:, 0]), [first, second], atol=0.05 * spread)
    assert gmm.report.converged


@pytest.mark.parametrize("seed", range(30))
def test_mostly_identical_rows_and_a_constant_column(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(2000, 6)).astype(np.float32)
    rows[200:] = rows[0]
    rows[:, 2] = rng.choice([0, 0.1, 7777.7])
    assert len(np.unique(fc.fit_codebook(rows, 8, random_state=seed).centers, axis=0)) == 8
    gmm = fc.fit_gmm(rows, 8, random_state=seed)
    assert gmm.weights.max() == pytest.approx(0.9, abs=0.002) and gmm.weights.min() > 0
    assert gmm.variances.min() > 1e-5 and gmm.variances[:, 2].min() > 1e-2
    assert np.linalg.norm(fc.fisher_encode(rows, gmm)) == pytest.approx(1)


@pytest.mark.parametrize("noise", [0, 1e-8])
def test_a_dead_channel_that_fires_later_does_not_dominate(blobs, noise):
    blobs[:, 0] *= noise
    gmm = fc.fit_gmm(blobs, 6)
    blobs[:, 0] = 1
    vector = fc.fisher_encode(blobs, gmm, l2=False, power=1)
    assert np.abs(vector).max() < 1


def test_columns_of_very_different_scales_keep_their_own_variances():
    scales = np.array([1e-3, 1, 1e3])
    gmm = fc.fit_gmm(clusters([[0, 0, 0]], 20_000, scales), 1)
    np.testing.assert_allclose(gmm.variances[0], scales**2, rtol=0.05)


def test_wide_clusters_of_unequal_size_get_unequal_weights():
    centers = np.random.default_rng(1).normal(size=(3, 1536))
    gmm = fc.fit_gmm(clusters(centers, [100, 300, 600]), 3)
    np.testing.assert_allclose(np.sort(gmm.weights), [0.1, 0.3, 0.6], atol=1e-4)


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_as_many_components_as_distinct_rows(count, scale):
    points = (np.random.default_rng(0).normal(size=(count, 3)) * scale).astype(np.float32)
    gmm = fc.fit_gmm(np.tile(points, (50, 1)), count)
    np.testing.assert_allclose(np.sort(gmm.means, axis=0), np.sort(points, axis=0), rtol=1e-6)
    assert (gmm.variances > 1e-6 * scale**2).all() and (gmm.variances < scale**2).all()


def test_rare_distinct_rows_are_found():
    rows = np.zeros((100_000, 4))
    rows[[5, 50_000, 99_999]] = np.eye(4)[:3]
    assert fc.fit_codebook(rows, 4).report.objective == 0


def test_empty_components_start_again():
    rows = clusters([[0, 0], [20, 0], [0, 20]], 500)
    start = np.array([[5, 5], [1e4, 1e4], [5, 5]])
    codebook = fc.fit_codebook(rows, 3, init=fc.Codebook(start))
    assert codebook.report.objective == pytest.approx(2, rel=0.1)
    gmm = fc.fit_gmm(rows, 3, init=fc.GMM([0.5, 0.5, 0], start, np.ones((3, 2))), tol=0)
    assert gmm.weights.min() > 0.01 and np.abs(gmm.means).max() < 25


def test_a_start_of_the_wrong_shape_is_refused(blobs):
    with pytest.raises(ValueError, match="init has 3 components of width 7, but the fit needs 4"):
        fc.fit_gmm(blobs, 4, init=fc.fit_gmm(blobs, 3))
    with pytest.raises(ValueError, match="width 2, but the fit needs 3 of width 7"):
        fc.fit_codebook(blobs, 3, init=fc.Codebook(blobs[:3, :2]))


MILLION_ROWS = """
import resource, numpy as np, fishercore as fc
rows = np.random.default_rng(0).random((1_000_000, 64), np.float32)
rows += np.arange(len(rows), dtype=np.float32)[:, None] % 256
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for limit in "auto", None:
    fc.fit_gmm(rows, 256, max_iter=1, max_descriptors=limit)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_a_million_rows_need_under_200_mb():
    kilobytes = int(subprocess.check_output([sys.executable, "-c", MILLION_ROWS]))
    assert kilobytes * 1024 < 200e6


@pytest.mark.parametrize("spread", [0, 1e-3])
def test_seeding_many_centres_at_a_time_gives_each_cluster_one(spread):
    rng = np.random.default_rng(0)
    clusters = rng.normal(size=(600, 16))
    rows = clusters.repeat(3, axis=0) + rng.normal(0, spread, (1800, 16))
    centers = fc.fit_codebook(rows, 600, max_iter=1).centers
    nearest = np.linalg.norm(centers[:, None] - clusters, axis=2).argmin(axis=1)
    assert len(set(nearest)) == 600


def test_a_given_start_still_needs_enough_distinct_rows():
    rows = np.repeat(np.random.default_rng(0).normal(size=(3, 4)), 20, axis=0)
    start = fc.GMM(np.full(5, 0.2), np.random.default_rng(3).normal(size=(5, 4)), np.ones((5, 4)))
    with pytest.raises(ValueError, match="at least 5 distinct"):
        fc.fit_gmm(rows, 5, init=start)
