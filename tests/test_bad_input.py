"""Bad sets and options get errors that name the place and the cause."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from toy_models import CODEBOOK, DICTIONARY, ENCODERS, GMM, HYBRID, WIDTH, fisher, random_set

import fishercore as fc

X = random_set(0)


def spoiled(value, dtype):
    x = X.astype(dtype)
    x[17, 5] = value
    return x


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize(
    ("value", "dtype", "cause"),
    [
        (np.nan, "f4", "NaN"),
        (np.nan, "f2", "NaN"),
        (-np.inf, "f8", "infinit"),
        (1e30, "f4", "overflow"),
        (1e300, ">f8", "overflow"),
    ],
)
def test_bad_values(name, value, dtype, cause):
    encode, model = ENCODERS[name]
    sets = [X, None, X, spoiled(value, dtype), X]
    for form in (sets, iter(sets), fc.LazySets(range(5), sets.__getitem__)):
        with pytest.raises(ValueError, match=f"set 3, row 17.*{cause}"):
            encode(form, model)


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (X[:, 1:], ValueError, "width 23.*24"),
        (X.T, ValueError, "transpose"),
        (X[:, :0], ValueError, "width 0"),
        (X[0], ValueError, "2-D"),
        (X[None], ValueError, "2-D"),
        (3.0, ValueError, "2-D"),
        (X.astype(complex), TypeError, "complex"),
        (X.astype(str), TypeError, "text"),
        (spoiled("1.5", object), TypeError, "row 17.*text"),
        (spoiled(None, object), TypeError, "row 17.*None"),
        (spoiled(10**400, object), ValueError, "overflows"),
        (np.zeros((2, WIDTH), "M8[s]"), TypeError, "datetime"),
        ("photo.jpg", TypeError, "photo.jpg.*DenseSIFT"),
        (csr_array(X), TypeError, "toarray"),
        ([[1.0] * WIDTH] * 2 + [[1.0]], ValueError, "row 2"),
        (np.ma.masked_equal(spoiled(9, "f4"), 9), ValueError, "row 17.*masked"),
        (list(np.ma.masked_equal(spoiled(9, "f4"), 9)), ValueError, "row 17.*masked"),
    ],
)
def test_bad_sets(bad, error, message):
    with pytest.raises(error, match=f"set 1.*{message}"):
        fisher([X, bad])


@pytest.mark.parametrize(
    "bad",
    [
        None,
        3,
        "photo.jpg",
        {"a": X},
        X[0],
        X[0].tolist(),
        X[None, None],
        np.float32(1),
        csr_array(X),
    ],
)
def test_things_that_are_not_sets(bad):
    with pytest.raises((TypeError, ValueError), match="set"):
        fisher(bad)


def test_a_masked_stack_is_not_unmasked():
    with pytest.raises(ValueError, match="set 1, row 17 has masked"):
        fisher(np.ma.masked_equal(np.stack([X, spoiled(9, "f4")]), 9))


@pytest.mark.parametrize(
    ("call", "model"),
    [
        (fc.gmm_posteriors, GMM),
        (fc.matching_pursuit, DICTIONARY),
        (fc.dual_matching_pursuit, HYBRID),
    ],
)
def test_per_descriptor_calls(call, model):
    with pytest.raises(ValueError, match=r"row 17.*NaN"):
        call(spoiled(np.nan, "f4"), model)
    with pytest.raises(ValueError, match="transpose"):
        call(X.T, model)
    with pytest.raises(TypeError, match="not Codebook"):
        call(X, CODEBOOK)


@pytest.mark.parametrize(
    "options",
    [
        {"power": -1},
        {"power": np.nan},
        {"power": "0.5"},
        {"l2": "false"},
        {"intra": None},
        {"top_k": 0},
        {"top_k": 2.5},
        {"parts": ()},
        {"parts": ("mean",)},
        {"parts": None},
        {"pooling": "max"},
        {"ridge": 0, "pooling": "gmp"},
        {"ridge": np.inf, "pooling": "gmp"},
        {"n_threads": 0},
        {"n_threads": 1.5},
        {"executor": 2},
    ],
    ids=str,
)
def test_bad_options(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fisher([X], **options)


@pytest.mark.parametrize("beta", [-1, np.nan, np.inf])
def test_bad_beta(beta):
    with pytest.raises(ValueError, match="beta"):
        fc.bow_encode(X, CODEBOOK, top_k=2, beta=beta)


def test_wrong_model_or_swapped_arguments():
    with pytest.raises(TypeError, match="HybridDictionary, not Dictionary"):
        fc.hscfvc_encode(X, DICTIONARY)
    with pytest.raises(TypeError, match="GMM, not ndarray"):
        fc.fisher_encode(GMM, X)


def test_steps_that_leave_no_residual():
    dictionary = fc.Dictionary(random_set(0, 200, 4))
    with pytest.raises(ValueError, match=r"(?i)lower"):
        fc.scfvc_encode(X[:, :4], dictionary)
    assert fc.matching_pursuit(X[:, :4], dictionary).nnz > 0


@pytest.mark.parametrize("name", ENCODERS)
def test_any_scale_is_refused_or_finite(name):
    encode, model = ENCODERS[name]
    refused = []
    for exponent in range(-48, 40, 3):
        for options in ({}, {"power": 1, "l2": False}):
            try:
                vector = encode(X.astype(float) * 10.0**exponent, model, **options)
            except ValueError:
                refused.append(exponent)
            else:
                assert np.isfinite(vector).all()
    assert all(abs(exponent) >= 15 for exponent in refused)
