"""From held-out scores to probabilities under which every class counts equally."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, softmax

from .targets import Classes, balanced_weights

_Array = NDArray[Any]
_LEAST_SLOPE = (
    0.05  # Of scores with unit deviation, which keeps their order when they tell nothing.
)
_PRIOR = 0.1  # The pull of an offset to zero, in nats, which only matters when few are held out.


class Calibration(NamedTuple):
    """Logits are ``slope * scores + offsets``."""

    slope: float
    offsets: _Array
    loss: float  # The balanced log loss, summed over the held-out samples.


def probabilities(logits: _Array, multilabel: bool) -> _Array:
    """`logits` has a row for each sample."""
    return expit(logits) if multilabel else softmax(logits, axis=1)


def calibrate(scores: _Array, classes: Classes, sizes: _Array | None = None) -> Calibration:
    """Fit (classes, samples) `scores`. As in Platt's scaling, no sample is taken as certain.

    A model favours the classes that it saw more of, however they were weighted. So given their
    `sizes`, the offsets follow the logarithm of those. Each of several labels has its own.
    """
    members, count = classes.members, scores.shape[1]
    unit = float(scores.std()) or 1.0
    scores = (scores / unit).astype(np.float32)
    weights = balanced_weights(classes).astype(np.float32)
    if classes.multilabel:
        weights /= len(scores)
        targets = np.where(members, count + 1, 1) / np.float32(count + 2)
    else:
        targets = (members * (count + 1) + 1 / len(members)).astype(np.float32) / (count + 2)
    # The offsets are a combination of these columns.
    if sizes is None:
        basis = np.empty((len(scores), 0))
    elif classes.multilabel:
        basis = np.eye(len(scores))
    else:
        basis = (np.log(sizes) - np.log(sizes).mean())[:, None]

    def objective(x: _Array) -> tuple[float, _Array]:
        logits = np.float32(x[0]) * scores + (basis * x[1:]).sum(axis=1, keepdims=True).astype(
            np.float32
        )
        if classes.multilabel:
            logs, chances = (
                log_expit(logits) * targets + log_expit(-logits) * (1 - targets),
                expit(logits),
            )
        else:
            logs = log_softmax(logits, axis=0)
            logs, chances = logs * targets, np.exp(np.maximum(logs, -30))
        errors = weights * (chances - targets)
        prior = _PRIOR * x[1:] / (len(scores) if classes.multilabel else 1)
        in_offsets = (errors.sum(axis=1, dtype=float)[:, None] * basis).sum(axis=0) + prior
        value = prior @ x[1:] / 2 - (weights * logs).sum(dtype=float)
        return value / count, np.append((errors * scores).sum(dtype=float), in_offsets) / count

    bounds = [(_LEAST_SLOPE, None)] + [(None, None)] * basis.shape[1]
    start = np.append(2.0, np.zeros(basis.shape[1]))
    found = minimize(
        objective,
        start,
        jac=True,
        bounds=bounds,
        method="L-BFGS-B",
        options={"ftol": 1e-6, "gtol": 1e-4},
    )
    return Calibration(float(found.x[0]) / unit, basis @ found.x[1:], float(found.fun) * count)
