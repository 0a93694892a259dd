"""What every encoder promises: the reference's vector, and the same bits however it is run."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fishercore as fc

from .cases import ENCODERS, RAW, WITH_BLOCKS, Case, assert_near, seeded, seeds, sizes

every_encoder = pytest.mark.parametrize("name", ENCODERS)
# Small mixtures are scored directly, and large ones screened first.
few_and_many = pytest.mark.parametrize("count", [7, 37])
with_blocks = pytest.mark.parametrize("name", WITH_BLOCKS)


@every_encoder
@settings(seeded, max_examples=25)
@given(rows=sizes, count=sizes, width=sizes, seed=seeds, weighted=st.booleans())
def test_awkward_sizes(name, rows, count, width, seed, weighted):
    # The five steps of a pursuit must leave a residual.
    case = Case(name, count, width + 12 * ("scfvc" in name), seed, **RAW)
    X = case.untied(case.draw(rows))
    weights = case.rng.exponential(size=len(X)) if weighted else None
    case.check(X, weights=weights, **({"intra": False} if name in WITH_BLOCKS else {}))


@every_encoder
@pytest.mark.parametrize("l2", [False, True])
@pytest.mark.parametrize("power", [0.3, 0.5, 1, 2])
def test_normalisations(name, power, l2):
    case = Case(name, power=power, l2=l2)
    X = case.untied(case.draw(70))
    for options in [{"intra": False}, {"intra": True}] if name in WITH_BLOCKS else [{}]:
        case.check(X, **options)


@every_encoder
@few_and_many
def test_many_calls_on_different_inputs(name, count):
    # A compiler once broke an AVX-512 arg-max on every call but the first.
    case = Case(name, count, power=1)
    for rows in range(1, 60, 2):
        case.check(case.untied(case.draw(rows)))


@every_encoder
@pytest.mark.parametrize("width", [512, 2051])
@pytest.mark.parametrize("density", [0.1, 0.5, 1])
def test_wide_and_rectified_descriptors(name, width, density):
    case = Case(name, count=19, width=width, power=1)
    X = case.draw(60)
    if density < 1:
        X = np.abs(X) * (case.rng.random(X.shape) < density)
        X[7] = 0
    case.check(case.untied(X))


@every_encoder
def test_a_set_of_many_segments(name, eight_cores):
    case = Case(name, count=5, width=13)
    X = case.untied(case.draw(70_001))
    weights = case.rng.exponential(size=len(X))
    alone = case.fast(X, weights=weights, n_threads=1)
    assert_near(alone, case.plain(X, weights=weights))
    for threads in (2, 3, 5, 8):
        assert_array_equal(case.fast(X, weights=weights, n_threads=threads), alone)
    assert_array_equal(case.fast([X] * 3, weights=[weights] * 3, n_threads=2)[2], alone)


@pytest.mark.parametrize(
    ("name", "pooling"), [(name, None) for name in ENCODERS] + [(n, "gmp") for n in WITH_BLOCKS]
)
@few_and_many
def test_same_bits_at_any_thread_count_alone_or_in_a_batch(name, pooling, count, eight_cores):
    case = Case(name, count, width=35, **({"pooling": pooling} if pooling else {}))
    sets = [case.draw(rows) for rows in (1, 0, 49, 980, 3, 2500, 200, 17, 97, 600)]
    alone = [case.fast(X, n_threads=1) for X in sets]
    for threads in (1, 2, 3, 5, 8):
        assert_array_equal([case.fast(X, n_threads=threads) for X in sets], alone)
        assert_array_equal(case.fast(sets, n_threads=threads), alone)
        assert_array_equal(case.fast(sets[5:2:-1], n_threads=threads), alone[5:2:-1])


@every_encoder
def test_weights_mask_and_have_no_unit(name):
    case = Case(name, **RAW)
    X = case.untied(case.draw(150))
    mask = case.rng.random(len(X)) < 0.5
    assert_near(case.fast(X, weights=7.0 * mask), case.plain(X[mask]))
    weights = mask * case.rng.exponential(size=len(X))
    for unit in (1e-100, 1, 1e100):
        assert_near(case.fast(X, weights=unit * weights), case.plain(X, weights=weights))
    assert not case.fast(X, weights=0 * weights).any()


@every_encoder
@few_and_many
def test_degenerate_sets(name, count):
    case = Case(name, count)
    sets = [
        case.draw(1),
        np.zeros((9, case.width)),
        None,
        case.draw(0),
        case.draw(1).repeat(300, 0),
    ]
    for fast, plain in zip(case.fast(sets), case.plain(sets), strict=True):
        assert_near(fast, plain)


@every_encoder
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float64])
def test_types_whose_squares_overflow_or_round(name, dtype):
    case = Case(name, power=1)
    if isinstance(model := case.model, fc.GMM):
        case.model = fc.GMM(model.weights, 150 + 70 * model.means, 70**2 * model.variances)
    elif isinstance(model, fc.Codebook):
        case.model = fc.Codebook(150 + 70 * model.centers)
    largest = 255 if dtype == np.uint8 else 300
    X = case.untied(case.rng.uniform(0, largest, (50, case.width)).astype(dtype))
    assert_array_equal(case.fast(X), case.fast(X.astype(np.float32)))
    case.check(X)


@with_blocks
@pytest.mark.parametrize("rows", [1, 12, 700])  # Fewer and more rows to a block than columns.
@pytest.mark.parametrize("ridge", [0.01, 1, 100])
def test_generalized_max_pooling(name, rows, ridge):
    case = Case(name, pooling="gmp", ridge=ridge)
    X = case.untied(case.draw(rows))
    weights = case.rng.exponential(size=len(X)) * (np.arange(len(X)) % 5 != 4)
    case.check(X)
    case.check(X, weights=weights, intra=False, **RAW)


@with_blocks
def test_generalized_max_pooling_of_repeated_rows_and_long_sets(name):
    case = Case(name, count=5, width=13, pooling="gmp", ridge=1, power=1)
    case.check(case.untied(case.draw(3)).repeat(40, axis=0))
    case.check(case.untied(case.draw(20_000)))


@pytest.mark.parametrize("ridge", [1, 1000])  # The Gram matrix in double, and in float.
@pytest.mark.parametrize(("rows", "width"), [(70, 150), (150, 70), (50_000, 210)])
def test_generalized_max_pooling_in_strips(rows, width, ridge):
    """The last system is large enough for the threads to share it."""
    X = np.random.default_rng(0).standard_normal((rows, width), np.float32) + 0.1
    codebook = fc.Codebook(np.zeros((1, width)))
    options = {"pooling": "gmp", "ridge": ridge}
    vector = fc.vlad_encode(X, codebook, **options)
    assert_near(vector, fc.reference.vlad_encode(X, codebook, **options))
    assert_array_equal(vector, fc.vlad_encode(X, codebook, n_threads=1, **options))


@with_blocks
def test_a_large_ridge_tends_to_the_sum(name):
    case = Case(name, intra=False)
    X = case.draw(100)
    assert_near(case.fast(X, pooling="gmp", ridge=1e9), case.fast(X))


@pytest.mark.parametrize("pooling", ["sum", "gmp"])
@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("fv", ["weights", "means"]),
        ("fv", ["means"]),
        ("fv", ["variances"]),
        ("sfv", ["variances", "weights"]),
        ("hscfvc", ["discriminative"]),
        ("hscfvc", ["residual"]),
        ("hscfvc", ["residual", "discriminative"]),
    ],
)
def test_parts(name, parts, pooling):
    case = Case(name, parts=parts, pooling=pooling)
    X = case.untied(case.draw(80))
    case.check(X)
    case.check(X, intra=False, **RAW)
