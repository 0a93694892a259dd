"""Small seeded models and sets. Worker processes import this module too."""

import numpy as np

import fishercore as fc

WIDTH = 24


def random_set(seed, rows=50, width=WIDTH):
    return np.random.default_rng(seed).standard_normal((rows, width), np.float32)


def make_gmm(size=5, width=WIDTH):
    variances = 1 + random_set(101, size, width) ** 2
    return fc.GMM(np.full(size, 1 / size), random_set(100, size, width), variances)


GMM = make_gmm()
CODEBOOK = fc.Codebook(GMM.means)
DICTIONARY = fc.Dictionary(random_set(102, 9), k=3)
CODER = fc.SupervisedCoder(random_set(103, 4) / 10, np.full(4, 0.1))
HYBRID = fc.HybridDictionary(random_set(104, 4), random_set(105, 6), CODER, k1=3, k2=2)
MODELS = [GMM, CODEBOOK, DICTIONARY, CODER, HYBRID]
ENCODERS = {
    "fisher": (fc.fisher_encode, GMM),
    "vlad": (fc.vlad_encode, CODEBOOK),
    "bow": (fc.bow_encode, CODEBOOK),
    "scfvc": (fc.scfvc_encode, DICTIONARY),
    "hscfvc": (fc.hscfvc_encode, HYBRID),
    "supc": (fc.supc_encode, CODER),
}


def fisher(sets, **options):
    return fc.fisher_encode(sets, GMM, **options)


def refilled(sets):
    """Yield every set in one buffer, as a video reader does."""
    buffer = np.empty_like(sets[0])
    for values in sets:
        buffer[:] = values
        yield buffer
