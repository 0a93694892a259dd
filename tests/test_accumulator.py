import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toy_models import CODEBOOK, ENCODERS, GMM, fisher, make_gmm, random_set

import fishercore as fc

X = random_set(0, 3000)
CUTS = [1, 1, 700, 2000]
OPTIONS = {
    "fisher": {"top_k": 2, "parts": ("weights", "means"), "intra": True},
    "bow": {"top_k": 3, "beta": 0.1},
    "hscfvc": {"parts": "residual", "intra": False},
    "vlad": {"intra": False},
    "scfvc": {"intra": False},
}


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("plain", [True, False])
def test_pieces_give_the_whole(name, plain):
    encode, model = ENCODERS[name]
    options = {} if plain else {"power": 1, "l2": False, **OPTIONS.get(name, {})}
    # The weights grow along the set, so rescaling each piece by itself would show.
    weights = np.ones(3000) if plain else np.arange(3000.0) * (np.arange(3000) % 3)
    halves = [fc.Accumulator(encode, model, **options) for _ in range(2)]
    for i, (piece, w) in enumerate(zip(np.split(X, CUTS), np.split(weights, CUTS), strict=True)):
        halves[i % 2].add(piece, None if plain else w)
    merged = halves[0].merge(pickle.loads(pickle.dumps(halves[1])))
    whole = encode(X, model, weights=weights, **options)
    assert np.linalg.norm(merged.finish() - whole) <= 1e-5 * np.linalg.norm(whole)
    assert merged.n_descriptors == np.count_nonzero(weights)


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_the_unit_of_the_weights_does_not_matter(unit):
    total = fc.Accumulator(fc.fisher_encode, GMM).add(X, np.full(3000, unit))
    assert_allclose(total.finish(), fisher(X), atol=1e-5)


def test_finishing_and_refused_pieces_change_nothing():
    total = fc.Accumulator(fc.fisher_encode, GMM)
    assert not total.add(None).finish().any()
    before = total.add(X).finish()
    with pytest.raises(ValueError, match="set 2, row 3000"):
        total.add(np.vstack([X, X * np.nan]))
    assert_array_equal(total.finish(), before)
    assert_allclose(total.add(2 * X).finish(), fisher(np.vstack([X, 2 * X])), atol=1e-5)


def test_only_twins_merge():
    total = fc.Accumulator(fc.fisher_encode, GMM)
    for other in (
        fc.Accumulator(fc.fisher_encode, GMM, top_k=1),
        fc.Accumulator(fc.fisher_encode, fc.GMM(GMM.weights, GMM.means + 1, GMM.variances)),
        fc.Accumulator(fc.vlad_encode, CODEBOOK),
    ):
        with pytest.raises(ValueError, match="differ"):
            total.merge(other)
    total.merge(fc.Accumulator(fc.fisher_encode, make_gmm(), power=0.5, n_threads=1))


def test_bad_arguments():
    with pytest.raises(ValueError, match="gmp"):
        fc.Accumulator(fc.fisher_encode, GMM, pooling="gmp")
    with pytest.raises(TypeError, match="top_k is not an option"):
        fc.Accumulator(fc.vlad_encode, CODEBOOK, top_k=2)
    with pytest.raises(TypeError, match="like fisher_encode"):
        fc.Accumulator("fv", GMM)
