"""Lu et al., "Efficient Image Categorization with Sparse Fisher Vector"."""

from time import perf_counter

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from .experiment import Experiment
from .methods import Method, fv
from .report import Rows

SIZES = (32, 64, 128, 256)


def _encoders(size: int) -> dict[str, Method]:
    bow = Method("bow", {"n_centers": size})
    return {"FV": fv(size), "SFV": fv(size, top_k=5), "Bag of words": bow}


def headline(run: Experiment) -> Rows:
    """The full and the sparse Fisher vector at K=256 (Lu et al., Table 2)."""
    for name in ("FV", "SFV"):
        yield name, "K=256", run.test_scores(_encoders(256)[name])


def accuracy(run: Experiment) -> Rows:
    """Accuracy against the number of components (Lu et al., Tables 1 and 2)."""
    for size in SIZES:
        for name, method in _encoders(size).items():
            yield name, size, run.test_scores(method)


def encoding_time(run: Experiment) -> Rows:
    """Encoding time against the number of components (Lu et al., Fig. 1)."""
    some = run.sets(fv(256), run.test)[:: 1 + len(run.test.paths) // 50]
    sets = [np.array(rows, np.float32) for rows in some]
    for size in SIZES:
        for name, method in _encoders(size).items():
            model, times = run.model(method), []
            for _ in range(5):
                start = perf_counter()
                method.vectors(sets, model)
                times.append(1000 * (perf_counter() - start) / len(sets))
            yield name, size, [min(times)]


def similarity(run: Experiment) -> Rows:
    """The cosines of 200 descriptors against those of their codes (Lu et al., Fig. 2)."""
    sets, pairs = run.sets(fv(256), run.test), np.triu_indices(200, 1)
    methods = {"FV": fv(256), "SFV": fv(256, top_k=5), "SFV, top 1": fv(256, top_k=1)}
    for name, method in methods.items():
        correlations = []
        for seed in range(run.seeds):
            rng = np.random.default_rng(seed)
            rows = np.array([rng.choice(sets[i]) for i in rng.integers(len(sets), size=200)], float)
            codes = method.vectors(rows[:, None], run.model(method, seed))
            cosines = cosine_similarity(rows)[pairs], cosine_similarity(codes)[pairs]
            correlations.append(float(np.corrcoef(*cosines)[0, 1]))
        yield name, "K=256", correlations


def max_pooling(run: Experiment) -> Rows:
    """The sparse Fisher vector with generalized max pooling, Lu et al.'s future work."""
    yield "SFV, K=64", "sum", run.test_scores(fv(64, top_k=5))
    yield "SFV, K=64", "GMP", run.test_scores(fv(64, top_k=5, pooling="gmp"))
