"""Liu et al., "Compositional Model Based Fisher Vector Coding for Image Classification"."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

import fishercore as fc

from .experiment import Experiment
from .methods import TUNED_SCFVC, Method, as_in_paper, fv, means_only
from .report import Rows

SCFVC, HSCFVC = as_in_paper("scfvc"), as_in_paper("hscfvc")


def comparison(run: Experiment) -> Rows:
    """The encoders at equal length (Liu et al., Tables 1, 2 and 5)."""
    if run.features in ("vgg", "regions"):
        yield "CNN-Jitter", "fc6 of five views", run.test_scores(Method("mean", features="jitter"))
    yield "Mean pooling", "", run.test_scores(Method("mean"))
    yield "SupC", "100 codes", run.test_scores(Method("supc"))
    # A diagonal mixture needs decorrelated descriptors; the others do not.
    yield "FV", "K=100, after PCA", run.test_scores(fv(100, run.width))
    yield "FV", "K=200, means only, after PCA", run.test_scores(means_only(200, run.width))
    yield "VLAD", "K=200", run.test_scores(Method("vlad", {"n_centers": 200}))
    yield "SCFVC", "the paper's", run.test_scores(SCFVC)
    yield "SCFVC", "the defaults", run.test_scores(Method("scfvc"))
    yield "SCFVC", "k=5, no intra", run.test_scores(TUNED_SCFVC)
    yield "HSCFVC", "the paper's", run.test_scores(HSCFVC)
    yield "HSCFVC", "the defaults", run.test_scores(Method("hscfvc"))


def regions(run: Experiment) -> Rows:
    """The main encoders on fc6 of regions, as Liu et al. describe scenes and objects."""
    yield "Mean pooling", "", run.test_scores(Method("mean"))
    yield "SupC", "100 codes", run.test_scores(Method("supc"))
    yield "FV", "K=200, means only", run.test_scores(means_only(200, run.width))
    yield "VLAD", "K=200", run.test_scores(Method("vlad", {"n_centers": 200}))
    yield "SCFVC", "the paper's", run.test_scores(SCFVC)
    yield "SCFVC", "k=5, no intra", run.test_scores(TUNED_SCFVC)
    yield "HSCFVC", "the paper's", run.test_scores(HSCFVC)
    yield "HSCFVC", "the defaults", run.test_scores(Method("hscfvc"))


def error_by_width(run: Experiment) -> Rows:
    """Modelling error against descriptor width (Liu et al., Fig. 1a)."""
    for width in _widths(run):
        yield "GMM, K=100", width, _errors(run, fv(100, width))
        dictionary = replace(as_in_paper("scfvc", n_atoms=100), width=width)
        yield "100 atoms", width, _errors(run, dictionary)


def error_by_size(run: Experiment) -> Rows:
    """Modelling error against model size (Liu et al., Fig. 1b)."""
    for size in (100, 200, 400):
        yield "GMM", size, _errors(run, fv(size, run.width))
        dictionary = replace(as_in_paper("scfvc", n_atoms=size), width=run.width)
        yield "Dictionary", size, _errors(run, dictionary)


def accuracy_by_width(run: Experiment) -> Rows:
    """Accuracy against descriptor width (Liu et al., Fig. 3)."""
    for width in _widths(run):
        yield "FV, K=200, means only", width, run.test_scores(means_only(200, width))
        yield "SCFVC", width, run.test_scores(replace(SCFVC, width=width))


def equal_length(run: Experiment) -> Rows:
    """Width traded for components at equal length (Liu et al., Tables 6 and 7)."""
    yield "SCFVC", f"200 x {run.width}", run.test_scores(SCFVC)
    for width in reversed(_widths(run)):
        size = 200 * run.width // width
        yield "FV, means only", f"{size} x {width}", run.test_scores(means_only(size, width))


def atoms(run: Experiment) -> Rows:
    """The number of atoms (Liu et al., Table 8)."""
    for size in (200, 400, 600):
        halves = {"n_discriminative": size // 2, "n_residual": size // 2}
        yield "SCFVC", size, run.test_scores(as_in_paper("scfvc", n_atoms=size))
        yield "HSCFVC", size, run.test_scores(as_in_paper("hscfvc", **halves))


def guidance(run: Experiment) -> Rows:
    """The weight of the supervised code (Liu et al., Fig. 4)."""
    for lam in (0, 0.1, 0.5, 1, 2):
        yield "HSCFVC", lam, run.test_scores(as_in_paper("hscfvc", lam=lam))


def parts(run: Experiment) -> Rows:
    """Each part of HSCFVC alone (Liu et al., Fig. 5)."""
    for part in ("discriminative", "residual"):
        yield "HSCFVC", part, run.test_scores(replace(HSCFVC, encode={"parts": (part,)}))
    yield "HSCFVC", "both", run.test_scores(HSCFVC)


def lasso(run: Experiment) -> Rows:
    """Matching pursuit against the L1 models that it approximates (Liu et al., section 4.3)."""
    rows = _some_rows(run.sets(SCFVC, run.train))
    length = float(np.sqrt(np.mean(np.sum(rows * rows, axis=1))))
    yield "SCFVC", "pursuit", run.test_scores(SCFVC)
    yield "HSCFVC", "pursuit", run.test_scores(HSCFVC)
    for share in (0.03, 0.1):
        l1, setting = share * length, f"L1, {share} of the RMS length"
        both = {"l1_discriminative": l1, "l1_residual": l1}
        yield "SCFVC", setting, run.test_scores(as_in_paper("scfvc", l1=l1))
        yield "HSCFVC", setting, run.test_scores(as_in_paper("hscfvc", **both))


def _widths(run: Experiment) -> list[int]:
    return [run.width // divisor for divisor in (8, 4, 2, 1)]


def _some_rows(sets: fc.LazySets) -> np.ndarray:
    """A thin slice through about a hundred sets."""
    return np.concatenate([s[::7] for s in sets[:: 1 + len(sets) // 100]], dtype=np.float32)


def _errors(run: Experiment, method: Method) -> list[float]:
    """The mean distance from a test descriptor to the nearest mean, or to its reconstruction."""
    rows = _some_rows(run.sets(method, run.test))
    errors = []
    for seed in range(run.seeds):
        model = run.model(method, seed)
        if method.encoder == "fv":
            nearest = model.means[pairwise_distances_argmin(rows, model.means)]
        else:
            nearest = fc.matching_pursuit(rows, model) @ model.atoms
        errors.append(float(np.linalg.norm(rows - nearest, axis=1).mean()))
    return errors
