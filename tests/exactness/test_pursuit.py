"""Matching pursuit and the lasso, descriptor by descriptor."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.linear_model import Lasso

import fishercore as fc
from fishercore import reference

from . import cases
from .cases import assert_near, both, codes, normal, seeded, seeds, sizes
from .replay import assert_best_steps, objective, problem, stages, with_duplicate_and_zero


@seeded
@given(sizes, sizes, sizes, st.integers(1, 12), seeds)
def test_each_step_is_the_best_up_to_a_near_tie(rows, count, width, k, seed):
    rng = np.random.default_rng(seed)
    model = fc.Dictionary(with_duplicate_and_zero(cases.atoms(rng, count, width)), k=k)
    assert_best_steps(normal(rng, rows, width), model)


@seeded
@given(
    sizes,
    sizes,
    sizes,
    sizes,
    st.sampled_from([(0, 3), (4, 0), (1, 1), (7, 5)]),
    st.sampled_from([0, 0.5, 20]),
    seeds,
)
def test_each_dual_step_is_the_best_up_to_a_near_tie(rows, count, others, width, steps, lam, seed):
    rng = np.random.default_rng(seed)
    model = cases.hybrid(rng, count, width, *steps, others, lam=lam)
    spoiled = {
        name: with_duplicate_and_zero(getattr(model, name))
        for name in ("discriminative", "residual")
    }
    assert_best_steps(normal(rng, rows, width), replace(model, **spoiled))


def test_paths_that_leave_the_reference_met_a_near_tie():
    rng = np.random.default_rng(0)
    atoms = cases.atoms(rng, 20, 64)
    twins = atoms * (1 + 1e-7 * normal(rng, 20, 64))
    X, model = normal(rng, 300, 64), fc.Dictionary(np.vstack([atoms, twins]), k=8)
    assert not cases.same_codes(X, model).all()
    assert_best_steps(X, model)


@pytest.mark.parametrize("gap", [1, 3, 4, 8, 15, 16, 17, 64])
def test_exact_ties_go_to_the_lower_index(gap):
    rng = np.random.default_rng(gap)
    X, atoms = normal(rng, 50, 24), cases.atoms(rng, gap, 24)
    u = codes(fc, X, fc.Dictionary(np.vstack([atoms, -atoms, atoms]), k=6))
    assert u[:, :gap].any(axis=1).all()
    assert not u[:, gap:].any()


def test_the_arg_max_reads_the_last_bit():
    X = np.ones((40, 40), np.float32)
    np.fill_diagonal(X, np.nextafter(np.float32(1), np.float32(2)))
    assert_array_equal(codes(fc, X, fc.Dictionary(np.eye(40), k=1)) != 0, np.eye(40))


@pytest.mark.parametrize("make", [cases.dictionary, cases.hybrid])
def test_no_step_raises_the_objective(make):
    rng = np.random.default_rng(0)
    X, model = normal(rng, 50, 6), make(rng, 4, 6, 15)
    path = [0] + [codes(reference, X, shorter) for shorter, _ in stages(model)]
    values = [objective(X, u + 0 * path[1], *problem(X, model)) for u in path]
    assert np.diff(values, axis=0).max() <= 1e-12
    assert np.all(values[-1] < values[0])


@pytest.mark.parametrize(
    ("make", "encode"),
    [(cases.dictionary, reference.scfvc_encode), (cases.hybrid, reference.hscfvc_encode)],
)
def test_blocks_are_minus_half_the_gradient_in_the_atoms(make, encode):
    rng = np.random.default_rng(0)
    X, model = normal(rng, 20, 15), make(rng, 6, 15)
    u, (B, lam, c) = codes(reference, X, model), problem(X, model)
    gradient = [
        np.sum(objective(X, u, B + nudge, lam, c) - objective(X, u, B - nudge, lam, c)) / 2e-4
        for nudge in 1e-4 * np.eye(B.size).reshape(-1, *B.shape)
    ]
    assert_near(encode(X, model, power=1, intra=False, l2=False), -0.5 * np.array(gradient), 1e-8)


@both
def test_planted_atoms_are_recovered_and_their_rounding_noise_is_not_encoded(module):
    rng = np.random.default_rng(0)
    model = cases.dictionary(rng, 30, 400, k=30)
    planted = rng.permuted(np.tile([3.0, -2, 1] + [0] * 27, (40, 1)), axis=1)
    X = planted @ model.atoms
    assert_near(codes(module, X, model), planted)
    assert not module.scfvc_encode(X, model).any()


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_pursuit_is_free_of_scale(scale):
    case = cases.Case("scfvc")
    X = case.untied(case.draw(100))
    assert_near(case.fast(X * scale), case.plain(X))


@pytest.mark.parametrize("make", [cases.dictionary, cases.hybrid])
def test_codes_have_the_same_bits_in_any_company(make):
    rng = np.random.default_rng(0)
    X, model = normal(rng, 3000, 40), make(rng, 50, 40)
    X[::2] *= rng.random((1500, 40)) < 0.1
    X[2000:] *= rng.random((1000, 40)) < 0.1
    whole = codes(fc, X, model)
    for rows in (slice(0, 1), slice(5, 58), slice(1999, None), slice(2500, 2507)):
        assert_array_equal(codes(fc, X[rows], model), whole[rows])


@both
@pytest.mark.parametrize(("count", "width", "l1"), [(9, 30, 0.3), (50, 21, 1), (130, 65, 2)])
def test_lasso_matches_scikit_learn(module, count, width, l1):
    rng = np.random.default_rng(0)
    X, model = normal(rng, 10, width), cases.dictionary(rng, count, width, l1=l1)
    # scikit-learn divides the squared error by twice the number of equations.
    rival = Lasso(l1 / (2 * width), fit_intercept=False, tol=1e-12, max_iter=100_000)
    assert_near(
        codes(module, X, model),
        rival.fit(np.asarray(model.atoms, float).T, np.asarray(X, float).T).coef_,
        1e-3,
    )


def assert_optimal(X, u, model, l1):
    """Zero lies in the subgradient of the objective."""
    B, lam, c = problem(X, model)
    slope = 2 * ((X - u @ B) @ B.T + lam * (c - u))
    violation = np.where(u == 0, np.abs(slope) - l1, np.abs(slope - l1 * np.sign(u)))
    assert np.all(violation.max(axis=1) <= 1e-4 * np.sqrt(objective(X, 0 * u, B, lam, c)))


@seeded
@given(sizes, sizes, sizes, sizes, st.sampled_from([0.3, 1, 50]), st.sampled_from([0, 0.5]), seeds)
def test_lasso_is_optimal(rows, count, others, width, l1, lam, seed):
    rng = np.random.default_rng(seed)
    X = normal(rng, rows, width)
    model = fc.Dictionary(with_duplicate_and_zero(cases.atoms(rng, count, width)), l1=l1)
    assert_optimal(X, codes(fc, X, model), model, l1)
    model = cases.hybrid(
        rng, count, width, others=others, lam=lam, l1_discriminative=l1, l1_residual=0.7
    )
    assert_optimal(X, codes(fc, X, model), model, np.repeat([l1, 0.7], [count, others]))


@pytest.mark.parametrize("l1", [1e-9, 1e-6, 1e-4])
@pytest.mark.parametrize(("count", "width"), [(100, 32), (300, 8), (200, 70)])
def test_lasso_on_dependent_atoms_with_a_tiny_penalty(count, width, l1):
    rng = np.random.default_rng(0)
    atoms, X = np.abs(normal(rng, count, width)) + 1, normal(rng, 4, width)
    model = fc.Dictionary(atoms / np.linalg.norm(atoms, axis=1, keepdims=True), l1=l1)
    assert_near(codes(fc, X, model) @ model.atoms, X, 1e-2)


def test_lasso_vectors_match_the_optimal_reference():
    rng = np.random.default_rng(0)
    X, model = normal(rng, 200, 45), cases.dictionary(rng, 19, 45, l1=0.8)
    assert_near(fc.scfvc_encode(X, model, power=1), reference.scfvc_encode(X, model, power=1))
    model = cases.hybrid(rng, 19, 45, l1_discriminative=0.8, l1_residual=0.5)
    assert_optimal(X, codes(reference, X, model), model, np.repeat([0.8, 0.5], [19, 11]))
    assert_near(fc.hscfvc_encode(X, model, power=1), reference.hscfvc_encode(X, model, power=1))
