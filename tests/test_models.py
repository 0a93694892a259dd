import copy
import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.mixture import GaussianMixture
from toy_models import CODEBOOK, CODER, DICTIONARY, ENCODERS, GMM, HYBRID, MODELS, random_set

import fishercore as fc

X = random_set(0, 200)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_models_are_frozen(model):
    name = dataclasses.fields(model)[0].name
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(model, name, None)
    for twin in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin == model and hash(twin) == hash(model)
        with pytest.raises(ValueError, match="read-only"):
            getattr(twin, name)[0] = 0


@pytest.mark.parametrize("name", ENCODERS)
def test_a_used_model_pickles_to_the_same_bits(name):
    encode, model = ENCODERS[name]
    assert_array_equal(encode(X, model), encode(X, pickle.loads(pickle.dumps(model))))


def test_arrays_are_copied():
    centers = random_set(1, 3)
    codebook = fc.Codebook(centers)
    centers[:] = 0
    assert_array_equal(codebook.centers, random_set(1, 3))


def test_replace_packs_anew():
    before = fc.hscfvc_encode(X, HYBRID)
    changed = dataclasses.replace(HYBRID, k1=1)
    assert changed != HYBRID
    assert not np.array_equal(fc.hscfvc_encode(X, changed), before)
    assert_array_equal(fc.hscfvc_encode(X, dataclasses.replace(changed, k1=3)), before)


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (GMM, {"variances": 0 * GMM.variances}, "variance"),
        (GMM, {"variances": -GMM.variances}, "variance"),
        (GMM, {"variances": GMM.variances[:, 1:]}, "variance"),
        (GMM, {"variances": np.ones((5, 24, 24))}, "full covariances"),
        (GMM, {"weights": [1.2, -0.2, 0, 0, 0]}, "weight"),
        (GMM, {"weights": np.ones(5)}, "sum"),
        (GMM, {"weights": [0.5, 0.5]}, "weight"),
        (GMM, {"means": GMM.means * np.nan}, "means"),
        (CODEBOOK, {"centers": np.empty((0, 3))}, "centers"),
        (CODEBOOK, {"centers": [1, 2]}, "2-D"),
        (CODEBOOK, {"centers": [[1e300]]}, "cent"),
        (CODEBOOK, {"centers": [[1j]]}, "complex"),
        (CODEBOOK, {"centers": np.ma.masked_equal([[1, 2]], 2)}, "masked"),
        (DICTIONARY, {"atoms": DICTIONARY.atoms * np.nan}, "atoms"),
        (DICTIONARY, {"k": -1}, "k must"),
        (DICTIONARY, {"k": 2.0}, "k must"),
        (DICTIONARY, {"k": 2**40}, "k must"),
        (DICTIONARY, {"l1": -1}, "l1"),
        (CODER, {"bias": [0.0]}, "bias"),
        (HYBRID, {"residual": HYBRID.residual[:, 1:]}, "width"),
        (HYBRID, {"discriminative": HYBRID.discriminative[1:]}, "coder"),
        (HYBRID, {"coder": None}, "coder"),
        (HYBRID, {"k2": -1}, "k2"),
        (HYBRID, {"lam": -1}, "lam"),
        (HYBRID, {"lam": np.nan}, "lam"),
    ],
)
def test_bad_models(model, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dataclasses.replace(model, **change)


@pytest.mark.parametrize("kind", ["diag", "spherical"])
def test_from_sklearn(kind):
    mixture = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X.astype(float))
    posteriors = fc.gmm_posteriors(X, fc.GMM.from_sklearn(mixture))
    assert_allclose(posteriors, mixture.predict_proba(X), atol=1e-5)


def test_from_sklearn_refuses_other_mixtures():
    with pytest.raises(ValueError, match="fitted"):
        fc.GMM.from_sklearn(GaussianMixture())
    for kind in ("full", "tied"):
        with pytest.raises(ValueError, match=f"{kind} covariances"):
            fc.GMM.from_sklearn(GaussianMixture(covariance_type=kind, random_state=0).fit(X))
