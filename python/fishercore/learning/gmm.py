"""EM for a Gaussian mixture with diagonal covariances."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import positive_int
from .._progress import progress_bar
from ..models import GMM, FitReport
from .arithmetic import real_option
from .codebook import Seeds, lloyd
from .sampling import MaxDescriptors, Seed
from .training import Statistics, TrainingData

KMEANS_ITERATIONS = 20
VARIANCE_FLOOR = 1e-3  # Of a dimension's pooled within-cluster variance.
EMPTY_MASS = 1e-3
_EPSILON = float(np.finfo(np.float32).eps)


def fit_gmm(
    sets: Any,
    n_components: int,
    *,
    max_iter: int = 100,
    tol: float = 1e-3,
    init: GMM | None = None,
    max_descriptors: MaxDescriptors = "auto",
    random_state: Seed = 0,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> GMM:
    """Learn a Gaussian mixture with diagonal covariances by EM.

    Parameters
    ----------
    sets : (n, d) array, or sequence or iterator of them
        The training descriptors.
    n_components : int
        The size of the mixture.
    max_iter : int
        The most iterations of EM to run.
    tol : float
        Stop when the mean log-likelihood changes by less than this. 0 never stops early.
    init : GMM, optional
        Where to start, in place of k-means.
    max_descriptors : int, "auto" or None
        The size of the sample, which is spread over the sets. "auto" is 250,000 rows or 1 GB,
        whichever is less. None takes all, in several passes that do not hold a lazy sequence.
    random_state : int, Generator or None
        The same integer gives the same model, whatever the threads or the executor.
    progress : bool, optional
        Whether to show progress bars. By default long work shows them on a terminal.
    n_threads : int, optional
        By default, OpenMP's limit.
    executor : concurrent.futures.Executor, optional
        Its workers load a lazy sequence and, with ``max_descriptors=None``, do the passes.

    Returns
    -------
    GMM
        Its ``report.objective`` is the mean log-likelihood, as the last iteration measured it
        before its update.

    Examples
    --------
    >>> descriptors = np.random.default_rng(0).normal(size=(1000, 8))
    >>> fit_gmm(descriptors, 4).means.shape
    (4, 8)
    """
    n_components = positive_int(n_components, "n_components")
    max_iter = positive_int(max_iter, "max_iter")
    tol = real_option(tol, "tol")
    if init is not None and not isinstance(init, GMM):
        raise TypeError(f"init must be a GMM or None, not {type(init).__name__}")
    options = max_descriptors, random_state, progress, n_threads, executor
    data = TrainingData(sets, *options, model_size=n_components)
    seeds = Seeds(data, n_components, "components")
    update = _Update(seeds)
    if init is None:
        gmm = _spheres(data, seeds)
        gmm = update(gmm, data.on_sample(gmm, top_k=1))
    else:
        seeds.given(init.means)
        gmm = init

    n_iter, objective, converged = 0, -math.inf, False
    with progress_bar(progress, max_iter, "EM") as bar:
        while n_iter < max_iter and not converged:
            total = data.on_everything(gmm)
            gmm = update(gmm, total)
            previous, objective = objective, total.objective / total.rows
            converged = bool(abs(objective - previous) < tol and total.mass.min() >= EMPTY_MASS)
            n_iter += 1
            bar.update(1)
    return replace(gmm, report=FitReport(n_iter, objective, converged))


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

    def __call__(self, gmm: GMM, total: Statistics) -> GMM:
        count, width = gmm.means.shape
        empty = total.mass < EMPTY_MASS
        mass = np.where(empty, 1, total.mass)
        # Moments of z are about the current means, so the subtraction below does not cancel.
        moments = total.terms.reshape(count, 2, -1)[..., :width] / mass[:, None, None]
        old = gmm.variances.astype(np.float64)
        means = gmm.means + np.sqrt(old) * moments[:, 0]
        variances = old * np.maximum(moments[:, 1] - moments[:, 0] ** 2, 0)
        if not len(self.floors):
            self._set_floors(mass[~empty], means[~empty], variances[~empty])
        if empty.any():
            means[empty] = self.seeds.spread(empty.sum(), means[~empty])
            variances[empty] = self.pooled
        return GMM(mass / mass.sum(), means, np.maximum(variances, self.floors))

    def _set_floors(self, mass: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        pooled = np.average(variances, axis=0, weights=mass)
        # Rounding comes from a dimension's own size, and from any rotation that mixed in the rest.
        size = np.average(means**2, axis=0, weights=mass) + pooled.sum()
        alive = pooled > _EPSILON**2 * size
        typical = pooled[alive].mean() if alive.any() else _spread(means)
        self.pooled = np.where(alive, pooled, typical)
        self.floors = np.where(alive, VARIANCE_FLOOR * pooled, typical)
