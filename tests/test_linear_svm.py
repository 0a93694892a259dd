import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import fishercore as fc

solvers = pytest.mark.parametrize("solver", ["gram", "direct"])


def vectors(n=60, width=1100, n_classes=3):
    rng = np.random.default_rng(0)
    y = np.arange(n) % n_classes
    X = rng.normal(size=(n, width)) + 0.5 * rng.normal(size=(n_classes, width))[y] + 0.3
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y


@solvers
@pytest.mark.parametrize("C", [0.1, 10])
@pytest.mark.parametrize("shape", [(60, 1100, 3), (40, 300, 2), (530, 12, 4)])
def test_both_solvers_find_the_classifier_of_linearsvc(solver, C, shape):
    X, y = vectors(*shape)
    X[:3], X[4] = 0, X[5]  # empty sets and a duplicate, whose labels disagree
    expected = LinearSVC(C=C, tol=1e-9, max_iter=10**6, random_state=0).fit(X, y)
    svm = fc.LinearSVM(C, solver=solver).fit(X, y)
    np.testing.assert_allclose(svm.coef_, expected.coef_, atol=1e-3)
    np.testing.assert_allclose(svm.intercept_, expected.intercept_, atol=1e-3)
    np.testing.assert_array_equal(svm.predict(X[6:]), expected.predict(X[6:]))


@solvers
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_multi_label_columns_are_independent_and_may_be_constant(solver, form):
    X, y = vectors()
    Y = np.column_stack([y == 0, y < 2, y < 0, y >= 0]).astype(int)
    svm = fc.LinearSVM(solver=solver).fit(X, form(Y))
    np.testing.assert_array_equal(svm.predict(X), Y)
    alone = fc.LinearSVM(solver=solver).fit(X, Y[:, 1])
    np.testing.assert_allclose(
        svm.decision_function(X)[:, 1], alone.decision_function(X), atol=1e-5
    )


@solvers
def test_thread_count_does_not_change_the_bits(solver, eight_cores):
    X, y = vectors(150)
    fits = []
    for threads in (1, 5):
        with threadpool_limits(threads):
            fits.append(fc.LinearSVM(solver=solver, n_threads=threads).fit(X, y))
    np.testing.assert_array_equal(fits[0].coef_, fits[1].coef_)
    np.testing.assert_array_equal(fits[0].intercept_, fits[1].intercept_)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_wide_vectors_are_never_copied_whole(dtype):
    X, y = vectors(200, 30_000)
    X = X.astype(dtype)
    svm = fc.LinearSVM()
    tracemalloc.start()
    predicted = svm.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    np.testing.assert_array_equal(predicted, y)


@pytest.mark.filterwarnings("ignore:the SVM had not converged")
@pytest.mark.parametrize("scale", [1e2, 1e6])
def test_long_vectors_with_a_contradiction_still_give_a_classifier(scale):
    X, y = vectors()
    X[0] = X[1]
    svm = fc.LinearSVM().fit(scale * X, y)
    np.testing.assert_array_equal(svm.predict(scale * X[2:]), y[2:])


@solvers
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(solver):
    # They ask for seven digits, as LinearSVC cannot give either; the test below checks three.
    weighted = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(
        fc.LinearSVM(solver=solver), expected_failed_checks=dict.fromkeys(weighted, "float32")
    )


@solvers
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 2: 0.5}])
def test_weights_count_as_repeats(solver, class_weight):
    X, y = vectors(40, 12)
    repeats = np.arange(40) % 4
    weighted = fc.LinearSVM(solver=solver, class_weight=class_weight).fit(X, y, repeats)
    X, y = X.repeat(repeats, axis=0), y.repeat(repeats)
    expected = LinearSVC(C=10, tol=1e-9, max_iter=10**6).fit(
        X, y, compute_sample_weight(class_weight, y)
    )
    np.testing.assert_allclose(weighted.coef_, expected.coef_, atol=2e-3)


@solvers
@pytest.mark.parametrize("width", [2, 300])
@pytest.mark.parametrize("offset", [100, 1e5])
def test_far_from_the_origin(solver, width, offset):
    y = np.arange(80) % 2
    X = np.random.default_rng(0).normal(size=(80, width)) + 6 * y[:, None] + offset
    assert fc.LinearSVM(solver=solver).fit(X[:40], y[:40]).score(X[40:], y[40:]) == 1


def test_a_mapped_float16_file_of_more_vectors_than_columns(tmp_path):
    X, y = vectors(6000, 600)
    np.save(tmp_path / "X.npy", X.astype(np.float16))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    accuracy = fc.LinearSVM().fit(mapped, y).score(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy == 1 and peak < mapped.nbytes / 2


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"C": 0}, [0, 1], "C must be"),
        ({"solver": "fast"}, [0, 1], "solver must be"),
        ({}, ["cat", "cat"], "one class: cat"),
        ({}, [0, 1, 1], "inconsistent numbers"),
        ({}, [[-1, 2], [2, -1]], "zeros and ones"),
    ],
)
def test_mistakes_are_named(options, labels, message):
    with pytest.raises(ValueError, match=message):
        fc.LinearSVM(**options).fit(np.eye(2), labels)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("count", "rank"), [(12, 2), (150, 300)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_long_vectors_reach_the_minimum(count, rank, seed):
    rng, y = np.random.default_rng(seed), np.arange(count) % 3
    X = rng.normal(size=(count, rank)) @ rng.normal(size=(rank, 300))
    X *= 30 / np.linalg.norm(X, axis=1).mean()
    signs = np.where(y[:, None] == np.arange(3), 1, -1)

    def objective(svm):
        losses = np.maximum(0, 1 - signs * svm.fit(X, y).decision_function(X)) ** 2
        return (np.sum(svm.coef_**2) + np.sum(svm.intercept_**2)) / 2 + 10 * losses.sum()

    assert objective(fc.LinearSVM()) < 1.02 * objective(LinearSVC(C=10, dual=False, tol=1e-7))
