"""k-means: Lloyd's iterations from a greedy k-means++ start."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from .. import _core
from .._options import REQUIRED, Option, instance_of, non_negative, or_else, positive_int
from .._running.progress import progress_bar
from ..encoders.encoder import Growth
from ..errors import InputError
from ..models import Codebook, FitReport
from .arithmetic import floats, projection, rms_length, squared_lengths
from .learner import Learner, size_option
from .training import TrainingData

# Moving a centre past its mean, by a factor under 2, still lowers the objective, and spares
# iterations in the long drift that follows the start.
OVERSHOOT = 1.6
_FAR = 1e12  # More than any squared distance between rows of unit RMS length.


MAX_ITER = Option("max_iter", 100, positive_int, "int", "The most iterations to run.")


def _learn(
    data: TrainingData, n_centers: int, max_iter: int, tol: float, init: Codebook | None
) -> Codebook:
    seeds = Seeds(data, n_centers, "centres")
    if init is None:
        return lloyd(data.on_everything, seeds.spread(n_centers), seeds, max_iter, tol, OVERSHOOT)
    return lloyd(data.on_everything, seeds.given(init.centers), seeds, max_iter, tol)


fit_codebook = Learner(
    "Codebook",
    _learn,
    sizes={"n_centers": Growth(per_set=0.4, least=2, full=64)},
    options=(
        size_option("n_centers", "The size of the codebook.", REQUIRED),
        MAX_ITER,
        Option(
            "tol",
            1e-4,
            non_negative,
            "float",
            "Stop when an iteration lowers the objective by less than this fraction.",
        ),
        Option(
            "init",
            None,
            or_else(instance_of(Codebook), None),
            "Codebook",
            "Where to start, in place of k-means++. The iterations are then plain Lloyd's.",
        ),
    ),
).function(
    "fit_codebook",
    "Learn centres by k-means.",
    """Returns
-------
Codebook
    Its ``report.objective`` is the mean squared distance to the nearest centre, as the last
    iteration measured it before moving the centres.""",
)


class Seeds:
    """A few distinct descriptors, from which centres start and empty ones start again."""

    def __init__(self, data: TrainingData, count: int, what: str) -> None:
        self.data, self.count, self.what = data, count, what

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        return self.data.distinct_rows(max(4096, 8 * self.count), self.count, self.what)

    def given(self, centers: np.ndarray) -> np.ndarray:
        """The caller's own start, if it fits."""
        if centers.shape != (self.count, self.data.width):
            raise InputError(
                f"init has {len(centers)} {self.what} of width {centers.shape[1]}, but the fit "
                f"needs {self.count} of width {self.data.width}"
            )
        self.data.distinct_rows(2 * self.count, self.count, self.what)  # Refuses too few.
        return centers

    def spread(self, count: int, taken: np.ndarray | None = None) -> np.ndarray:
        """New centres, away from those ``taken``, by Arthur and Vassilvitskii's greedy k-means++.

        scikit-learn's version cannot go on from given centres, and its bits depend on BLAS.
        """
        rows, repeats = self._sample[0], floats(self._sample[1])
        centred = rows - floats(rows.mean(axis=0, dtype=np.float64))
        unit = rms_length(centred) or 1
        centred /= unit
        # With two more columns, a product of two rows is their squared distance.
        lengths, ones = (
            floats(squared_lengths(centred))[:, None],
            np.ones((len(rows), 1), np.float32),
        )
        points = np.hstack([centred, lengths, ones])
        distance = projection(np.hstack([-2 * centred, ones, lengths]))
        nearest = np.full(len(points), _FAR, np.float32)
        if taken is not None:
            _, owners, _ = _core.nearest_centers(Codebook(taken)._packed, rows, self.data.threads)
            nearest = floats(np.minimum(nearest, squared_lengths(rows - taken[owners]) / unit**2))
        trials = 2 + int(math.log(self.count))
        together = min(max(self.count // 128, 1), 8)  # Centres that share one pass over the rows.
        chosen: list[int] = []
        while len(chosen) < count:
            # The rows are distinct, so whatever rounding says, only the chosen are at distance 0.
            nearest = np.maximum(nearest, np.float32(1e-12))
            nearest[chosen] = 0
            chances = np.cumsum(repeats * nearest, dtype=np.float64)
            draws = self.data.rng.random((min(together, count - len(chosen)), trials))
            groups = np.searchsorted(chances, (1 - draws) * chances[-1])
            # Later groups were drawn by stale distances; rejection sampling corrects for that.
            rejections = np.zeros_like(draws)
            rejections[1:] = self.data.rng.random(rejections[1:].shape) * nearest[groups[1:]]
            products = distance.apply(points[groups.ravel()], 0, self.data.threads)
            tables = products.reshape(*groups.shape, -1)
            for tried, rejection, distances in zip(groups, rejections, tables, strict=True):
                np.minimum(distances, nearest, out=distances)
                costs = np.einsum("ij,j->i", distances, repeats)
                costs[nearest[tried] <= rejection] = np.inf
                if costs[best := costs.argmin()] < np.inf:
                    chosen.append(tried[best])
                    nearest = distances[best]
                    nearest[chosen[-1]] = 0
        return rows[chosen]


def lloyd(
    measure: Callable[[Codebook], _core.Statistics],
    centers: np.ndarray,
    seeds: Seeds,
    max_iter: int,
    tol: float,
    overshoot: float = 1.0,
) -> Codebook:
    """Move each centre to the mean of its descriptors, until that no longer helps."""
    n_iter, objective, converged = 0, math.inf, False
    with progress_bar(seeds.data.progress, max_iter, "k-means") as bar:
        while n_iter < max_iter and not converged:
            total = measure(Codebook(centers))
            empty = total.mass == 0
            previous, objective = objective, abs(2 * total.objective / total.count)
            converged = bool(tol and not empty.any() and previous - objective <= tol * objective)
            n_iter += 1
            shifts = total.terms / np.maximum(total.mass, 1)[:, None]
            drifting = 1 < n_iter < max_iter and not converged
            centers = floats(centers + (overshoot if drifting else 1) * shifts)
            if empty.any():
                centers[empty] = seeds.spread(empty.sum(), centers[~empty])
            bar.update(1)
    return Codebook(centers, report=FitReport(n_iter, objective, converged))
