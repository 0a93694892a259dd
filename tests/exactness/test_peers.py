"""The same numbers as VLFeat and scikit-image, on generated descriptors and on real ones."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

import fishercore as fc
from fishercore import reference

from .cases import ALL_PARTS, RAW, Case, assert_near, clear_cut


@pytest.fixture
def vlfeat(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks" / "speed")
    return pytest.importorskip("vlfeat")


@pytest.fixture(scope="module", params=["generated", "sift"])
def mixture(request):
    """A set and a mixture that describes it."""
    if request.param == "generated":
        case = Case("fv", count=24, width=16)
        return case.draw(500), case.model
    arrays = np.load(request.getfixturevalue("data") / "descriptors" / "caltech-sift64.npz")
    return np.float32(arrays["sets"][0]), fc.fit_gmm(arrays["train"], 256, max_iter=10)


def test_fisher_vectors_match_the_reference_and_vlfeat(mixture, vlfeat):
    X, gmm = mixture
    vector = fc.fisher_encode(X, gmm)
    assert_near(vector, reference.fisher_encode(X, gmm))
    assert_near(vector, vlfeat.fisher(X, gmm.weights, gmm.means, gmm.variances))


def test_top_1_is_the_fast_mode_of_vlfeat_up_to_near_ties(mixture, vlfeat):
    X, gmm = mixture
    clear = clear_cut(reference.gmm_posteriors(X, gmm), 1, 1e-4)
    assert clear.mean() > 0.99
    expected = vlfeat.fisher(X[clear], gmm.weights, gmm.means, gmm.variances, fast=True)
    assert_near(fc.fisher_encode(X[clear], gmm, top_k=1), expected)


@pytest.mark.parametrize("square_root", [False, True])
def test_vlad_matches_vlfeat(vlfeat, square_root):
    case = Case("vlad", power=0.5 if square_root else 1)
    X = case.untied(case.draw(500))
    assert_near(case.fast(X), vlfeat.vlad(X, case.model.centers, square_root=square_root))


def test_unnormalised_fisher_vectors_match_scikit_image(mixture):
    feature = pytest.importorskip("skimage.feature")
    X, gmm = mixture
    rival = GaussianMixture(len(gmm.weights), covariance_type="diag")
    rival.weights_, rival.means_ = np.asarray(gmm.weights, float), np.asarray(gmm.means, float)
    rival.covariances_ = np.asarray(gmm.variances, float)
    rival.precisions_cholesky_ = rival.covariances_**-0.5
    vector = fc.fisher_encode(X, fc.GMM.from_sklearn(rival), parts=ALL_PARTS, **RAW)
    vector[-gmm.means.size :] *= -1
    assert_near(vector, feature.fisher_vector(np.asarray(X, float), rival))


def test_pursuit_encoders_match_the_reference_on_vgg_descriptors(data):
    sets = np.load(data / "descriptors" / "birds-vgg16-two-scales.npz")["sets"]
    for name, model in [
        ("scfvc_encode", fc.fit_dictionary(sets)),
        ("hscfvc_encode", fc.fit_hybrid_dictionary(sets, np.arange(len(sets)) % 4)),
    ]:
        errors = getattr(fc, name)(sets, model) - getattr(reference, name)(sets, model)
        assert np.median(np.linalg.norm(errors, axis=1)) <= 1e-4
