"""Random models and descriptors, and the comparison with the reference."""

from functools import partial

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st

import fishercore as fc
from fishercore import reference

RAW = {"power": 1, "l2": False}
both = pytest.mark.parametrize("module", [fc, reference], ids=["fast", "reference"])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
seeds = st.integers(0, 2**32)
# On each side of the vector widths (4, 8, 16) and of the tiles built from them.
sizes = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 47, 49, 65, 97, 130])


def normal(rng, *shape):
    return rng.standard_normal(shape, dtype=np.float32)


def atoms(rng, count, width):
    return normal(rng, count, width) * rng.uniform(0.3, 1.5, (count, 1)) / np.sqrt(width)


def gmm(rng, count, width):
    """Components that overlap at any width, so that posteriors are neither 0 nor 1."""
    spread = 2 / np.sqrt(width)
    variances = np.exp(spread * rng.uniform(-1, 1, (count, width)))
    return fc.GMM(rng.dirichlet(np.full(count, 5)), spread * normal(rng, count, width), variances)


def codebook(rng, count, width):
    return fc.Codebook(2 * atoms(rng, count, width))


def dictionary(rng, count, width, k=5, **options):
    return fc.Dictionary(atoms(rng, count, width), k=k, **options)


def coder(rng, count, width):
    return fc.SupervisedCoder(atoms(rng, count, width), 0.3 * normal(rng, count))


def hybrid(rng, count, width, k1=3, k2=2, others=11, **options):
    arrays = atoms(rng, count, width), atoms(rng, others, width)
    return fc.HybridDictionary(*arrays, coder(rng, count, width), k1=k1, k2=k2, **options)


def subspace(rng, count, width):
    return fc.Subspace(atoms(rng, count, width), normal(rng, width))


ALL_PARTS = ("weights", "means", "variances")
ENCODERS = {
    "fv": ("fisher_encode", gmm, {"parts": ALL_PARTS}),
    "sfv": ("fisher_encode", gmm, {"top_k": 3}),
    "vlad": ("vlad_encode", codebook, {}),
    "scfvc": ("scfvc_encode", dictionary, {}),
    "hscfvc": ("hscfvc_encode", partial(hybrid, residual_weight=0.6), {}),
    "bow": ("bow_encode", codebook, {}),
    "soft bow": ("bow_encode", codebook, {"top_k": 3}),
    "hscfvc with focus": ("hscfvc_encode", partial(hybrid, focus=1), {}),
    "cov": ("second_order_encode", subspace, {}),
    "llc": ("llc_encode", codebook, {"top_k": 3}),
    "supc": ("supc_encode", coder, {}),
}
WITH_BLOCKS = ["fv", "sfv", "vlad", "scfvc", "hscfvc"]


class Case:
    """One encoder with a random model: `fast` is the product and `plain` the reference."""

    def __init__(self, name, count=13, width=21, seed=0, **options):
        function, make, defaults = ENCODERS[name]
        self.rng, self.width = np.random.default_rng(seed), width
        self.model = make(self.rng, count, width)
        self.function, self.options = function, defaults | options

    def fast(self, sets, **options):
        return getattr(fc, self.function)(sets, self.model, **self.options | options)

    def plain(self, sets, **options):
        return getattr(reference, self.function)(sets, self.model, **self.options | options)

    def draw(self, count):
        return normal(self.rng, count, self.width)

    def untied(self, X):
        """X less the rare rows where float32 may rightly choose otherwise."""
        if isinstance(self.model, fc.Dictionary | fc.HybridDictionary):
            # test_pursuit.py shows that such rows hold near-ties.
            keep = same_codes(X, self.model)
        elif isinstance(self.model, fc.Codebook):
            distances = np.transpose(
                [((X - c) ** 2).sum(1) for c in np.asarray(self.model.centers, float)]
            )
            keep = clear_cut(-np.log(distances), self.options.get("top_k", 1), 1e-6)
        elif "top_k" in self.options:
            scores = np.log(reference.gmm_posteriors(X, self.model) + 1e-300)
            keep = clear_cut(scores, self.options["top_k"], 1e-4)
        else:
            return X
        assert np.sum(~keep) <= 1 + 0.01 * len(X)
        return X[keep]

    def check(self, X, **options):
        assert_near(self.fast(X, **options), self.plain(X, **options))


def clear_cut(scores, top_k, margin):
    """The rows whose best `top_k` scores are `margin` above the rest."""
    ranked = -np.sort(-scores)
    return np.all(-np.diff(ranked[:, top_k - 1 : top_k + 1]) > margin, axis=1)


def codes(module, X, model):
    """Dense codes, the discriminative ones first."""
    if isinstance(model, fc.Dictionary):
        return module.matching_pursuit(X, model).toarray().astype(float)
    return np.hstack([u.toarray() for u in module.dual_matching_pursuit(X, model)]).astype(float)


def same_codes(X, model):
    fast, plain = codes(fc, X, model), codes(reference, X, model)
    return np.linalg.norm(fast - plain, axis=1) <= 1e-4 * np.linalg.norm(plain, axis=1)


def assert_near(actual, expected, tolerance=1e-4):
    """Within `tolerance` of the expected length: for unit vectors, their distance."""
    assert np.shape(actual) == np.shape(expected)
    error, length = np.linalg.norm(np.asarray(actual, float) - expected), np.linalg.norm(expected)
    assert error <= tolerance * length, f"off by {error:.3g} in a length of {length:.3g}"
