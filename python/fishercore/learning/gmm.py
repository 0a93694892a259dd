"""EM for a Gaussian mixture with diagonal covariances."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .. import _core
from .._options import REQUIRED, Option, instance_of, non_negative, or_else
from .._running.progress import progress_bar
from ..encoders.encoder import Growth
from ..models import GMM, FitReport
from .arithmetic import floats
from .codebook import MAX_ITER, Seeds, lloyd
from .learner import Learner, size_option
from .training import TrainingData

KMEANS_ITERATIONS = 20
VARIANCE_FLOOR = 1e-3  # Of a dimension's pooled within-cluster variance.
EMPTY_MASS = 1e-3
WILD_SHARE, WILD_RATIO = 0.01, 1e3  # At most so many rows, with squares so far above the rest.
PRIOR_SETS = 4
_GROWTH = Growth(per_set=0.3, least=2, full=256)
_EPSILON = float(np.finfo(np.float32).eps)


def _learn(
    data: TrainingData, n_components: int, max_iter: int, tol: float, init: GMM | None
) -> GMM:
    seeds = Seeds(data, n_components, "components")
    update = _Update(seeds)
    if init is None:
        gmm = _spheres(data, seeds)
        gmm = update(gmm, data.on_sample(gmm, top_k=1))
    else:
        seeds.given(init.means)
        gmm = init

    n_iter, objective, converged = 0, -math.inf, False
    with progress_bar(data.progress, max_iter, "EM") as bar:
        while n_iter < max_iter and not converged:
            total = data.on_everything(gmm)
            gmm = update(gmm, total)
            previous, objective = objective, total.objective / total.count
            converged = bool(abs(objective - previous) < tol and total.mass.min() >= EMPTY_MASS)
            n_iter += 1
            bar.update(1)
    if data.automatic and n_components < _GROWTH.full:
        # A few sets understate how far new ones will stray, most where they hardly vary.
        typical = np.median(gmm.variances.mean(axis=1, dtype=float))
        gmm = replace(gmm, variances=gmm.variances + PRIOR_SETS / data.sample.n_sets * typical)
    return replace(gmm, report=FitReport(n_iter, objective, converged))


fit_gmm = Learner(
    "GMM",
    _learn,
    sizes={"n_components": _GROWTH},
    options=(
        size_option("n_components", "The size of the mixture.", REQUIRED),
        MAX_ITER,
        Option(
            "tol",
            1e-3,
            non_negative,
            "float",
            "Stop when the mean log-likelihood changes by less than this. 0 never stops early.",
        ),
        Option(
            "init",
            None,
            or_else(instance_of(GMM), None),
            "GMM",
            "Where to start, in place of k-means.",
        ),
    ),
).function(
    "fit_gmm",
    "Learn a Gaussian mixture with diagonal covariances by EM.",
    """Returns
-------
GMM
    Its ``report.objective`` is the mean log-likelihood, as the last iteration measured it
    before its update.

Examples
--------
>>> descriptors = np.random.default_rng(0).normal(size=(1000, 8))
>>> fc.fit_gmm(descriptors, 4).means.shape
(4, 8)""",
)


def _spheres(data: TrainingData, seeds: Seeds) -> GMM:
    """Equal spheres at the k-means centres: a descriptor's best component is its nearest centre."""
    codebook = lloyd(data.on_sample, seeds.spread(seeds.count), seeds, KMEANS_ITERATIONS, tol=1e-3)
    assert codebook.report is not None
    means = codebook.centers
    variance = codebook.report.objective / data.width or _spread(means)
    return GMM(np.full(len(means), 1 / len(means)), means, np.full(means.shape, variance))


def _spread(means: np.ndarray) -> float:
    """A variance on the data's scale, for when every cluster is a single point."""
    between = means.var(axis=0, dtype=np.float64).mean()
    return VARIANCE_FLOOR * float(between or np.square(means, dtype=np.float64).mean() or 1)


class _Update:
    """The M step. Its first call fixes the floors of the variances."""

    def __init__(self, seeds: Seeds) -> None:
        self.seeds = seeds
        self.pooled = self.floors = np.empty(0)

    def __call__(self, gmm: GMM, total: _core.Statistics) -> GMM:
        count, width = gmm.means.shape
        empty = total.mass < EMPTY_MASS
        mass = np.where(empty, 1, total.mass)
        # Moments of z are about the current means, so the subtraction below does not cancel.
        moments = total.terms.reshape(count, 2, width) / mass[:, None, None]
        old = gmm.variances.astype(np.float64)
        means = gmm.means + np.sqrt(old) * moments[:, 0]
        variances = old * np.maximum(moments[:, 1] - moments[:, 0] ** 2, 0)
        if not len(self.floors):
            self._set_floors(mass[~empty], means[~empty], variances[~empty])
        if empty.any():
            means[empty] = self.seeds.spread(empty.sum(), means[~empty])
            variances[empty] = self.pooled
        return GMM(floats(mass / mass.sum()), floats(means), np.maximum(variances, self.floors))

    def _set_floors(self, mass: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        # A few wild rows, such as fill values, must not set the scale of all the others.
        sizes = (means**2 + variances).sum(axis=1)
        order = np.argsort(sizes)
        usual = sizes[order[np.searchsorted(mass[order].cumsum(), (1 - WILD_SHARE) * mass.sum())]]
        tame = sizes <= WILD_RATIO * (usual or np.inf)
        mass, means, variances = mass[tame], means[tame], variances[tame]
        pooled = np.average(variances, axis=0, weights=mass)
        # Rounding comes from a dimension's own size, and from any rotation that mixed in the rest.
        size = np.average(means**2, axis=0, weights=mass) + pooled.sum()
        alive = pooled > _EPSILON**2 * size
        typical = pooled[alive].mean() if alive.any() else _spread(means)
        self.pooled = np.where(alive, pooled, typical)
        self.floors = np.where(alive, VARIANCE_FLOOR * pooled, typical)
