"""Dense, wide rows and few steps, which a processor with AVX2 or VNNI scores in int16 first."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fishercore as fc
from fishercore import reference

from . import cases
from .cases import assert_near, codes, normal
from .replay import assert_best_steps, with_duplicate_and_zero

WIDTHS = [256, 271, 700, 1100, 2050]  # Four, two and one rows take turns.


def dictionary(rng, width):
    atoms = with_duplicate_and_zero(cases.atoms(rng, 131, width))
    return fc.Dictionary(atoms, k=6)


def hybrid(rng, width, lam=20, **options):
    model = cases.hybrid(rng, 117, width, k1=3, k2=2, others=83, lam=lam, **options)
    return replace(model, residual=with_duplicate_and_zero(model.residual))


def encode(module, X, model):
    plain = isinstance(model, fc.Dictionary)
    return (module.scfvc_encode if plain else module.hscfvc_encode)(X, model)


both_kinds = pytest.mark.parametrize("make", [dictionary, hybrid])


@both_kinds
@pytest.mark.parametrize("width", WIDTHS)
def test_each_step_is_the_best(make, width):
    rng = np.random.default_rng(width)
    assert_best_steps(normal(rng, 103, width), make(rng, width), near=1e-6)


@pytest.mark.parametrize("options", [{}, {"lam": 0}, {"lam": 0.5, "focus": 1}])
@pytest.mark.parametrize("width", [271, 1100])
def test_vectors_match_the_reference(width, options):
    rng = np.random.default_rng(0)
    X = normal(rng, 150, width)
    for model in dictionary(rng, width), hybrid(rng, width, **options):
        same = cases.same_codes(X, model)
        assert same.sum() >= len(X) - 1
        assert_near(encode(fc, X[same], model), encode(reference, X[same], model))


@pytest.mark.parametrize("apart", [1e-2, 1e-3, 1e-4])
def test_atoms_too_close_for_int16_are_told_apart(apart):
    rng = np.random.default_rng(0)
    atoms = cases.atoms(rng, 44, 384)
    triplets = np.vstack([atoms * (1 + apart * normal(rng, 44, 384)) for _ in range(3)])
    assert_best_steps(normal(rng, 200, 384), fc.Dictionary(triplets, k=6), near=2e-7)


def test_rounding_errors_that_all_point_one_way():
    """Every number of a flat row rounds alike, so the errors add up and do not cancel."""
    rng = np.random.default_rng(0)
    atoms = cases.atoms(rng, 132, 400)
    atoms[:40] = 1 + 1e-2 * normal(rng, 40, 400) * rng.random((40, 1))
    X = (1 + 1e-3 * normal(rng, 100, 400)) * rng.uniform(1, 2, (100, 1))
    assert_best_steps(X.astype(np.float32), fc.Dictionary(atoms, k=4), near=2e-6)


def test_exact_ties_go_to_the_lower_index():
    rng = np.random.default_rng(0)
    X, atoms = normal(rng, 50, 256), cases.atoms(rng, 45, 256)
    u = codes(fc, X, fc.Dictionary(np.vstack([atoms, -atoms, atoms]), k=6))
    assert u[:, :45].any(axis=1).all()
    assert not u[:, 45:].any()


@both_kinds
def test_codes_have_the_same_bits_among_sparse_and_zero_rows(make, eight_cores):
    rng = np.random.default_rng(0)
    X, model = normal(rng, 700, 300), make(rng, 300)
    X[rng.random(700) < 0.2] *= rng.random(300) < 0.1
    X[100:110] = 0
    whole = codes(fc, X, model)
    for rows in (slice(0, 1), slice(5, 58), slice(99, None), slice(250, 257)):
        assert_array_equal(codes(fc, X[rows], model), whole[rows])
    same = cases.same_codes(X, model)
    assert_near(encode(fc, X[same], model), encode(reference, X[same], model))


def test_planted_atoms_leave_nothing_to_encode():
    rng = np.random.default_rng(0)
    atoms = np.linalg.qr(normal(rng, 400, 132))[0].T
    planted = rng.permuted(np.tile([3.0, -2, 1] + [0] * 129, (40, 1)), axis=1)
    model = fc.Dictionary(atoms, k=8)
    assert_near(codes(fc, planted @ atoms, model), planted)
    assert not fc.scfvc_encode(planted @ atoms, model).any()


@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1e12])
def test_the_screen_is_free_of_scale(scale):
    rng = np.random.default_rng(0)
    X, model = normal(rng, 60, 256), dictionary(rng, 256)
    assert_near(fc.scfvc_encode(X * scale, model), reference.scfvc_encode(X, model))


@pytest.mark.parametrize("learned_with_them", [False, True])
@pytest.mark.parametrize("size", [100, 1000])
def test_with_massive_channels_each_difference_is_a_near_tie(size, learned_with_them):
    """Three channels of a transformer's tokens are `size` times the others."""
    rng = np.random.default_rng(0)
    tokens = normal(rng, 1500, 384) + normal(rng, 30, 384)[rng.integers(30, size=1500)]
    X = tokens.copy()
    X[:, [7, 100, 250]] += size * (1 + 0.1 * normal(rng, 1500, 3))
    atoms = (X if learned_with_them else tokens)[:132] + 0.1 * normal(rng, 132, 384)
    atoms[:3] = X[:3]
    model, X = fc.Dictionary(atoms, k=8), X[500:]
    # Each step is the best to two parts in a million of the token: a few roundings of float32.
    assert_best_steps(X, model, near=2e-6)
    fast, plain = codes(fc, X, model), codes(reference, X, model)
    same = np.abs(fast - plain).max(axis=1) < 1e-5 * np.abs(plain).max(axis=1)
    assert same.mean() > 0.9
    # The other tokens' terms are as exact as float32 can hold a residual beside such channels.
    assert_near(
        fc.scfvc_encode(X[same], model), reference.scfvc_encode(X[same], model), 1e-6 * size
    )
