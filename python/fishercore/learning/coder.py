"""The supervised coder, trained together with a logistic regression on its pooled codes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from .. import _core
from .._options import Option, non_negative, positive, positive_int
from .._running.progress import progress_bar
from ..encoders.encoder import Growth
from ..errors import InputError
from ..models import SupervisedCoder
from .arithmetic import floats, product, rms_length
from .learner import Learner, size_option
from .training import TrainingData

BATCH_SETS = 64
ROW_FRACTION = 0.4  # A step sees this much of each set, which works against overfitting,
MAX_ROWS = 128  # and no more rows than this, so that its cost does not grow with the sets.
CLASSIFIER_RATE = 3e-2
LOGIT_GAIN = 4.0  # Unit vectors give logits too small for a confident softmax.
ROOT_OFFSET = 1e-4  # Bounds the slope of the square root.
_PLANNED_STEPS = 256  # Chosen ahead, so that workers can load sets while a step is computed.


TRAINING_OPTIONS = (
    Option("n_steps", 1200, positive_int, "int", "Steps of AdamW, each on 64 sets."),
    Option(
        "learning_rate",
        2e-3,
        positive,
        "float",
        "Of the coder, for descriptors centred and scaled to unit RMS length.",
    ),
    Option("weight_decay", 0.1, non_negative, "float", "On the same scale."),
)


def learn_coder(
    data: TrainingData,
    targets: np.ndarray,
    n_codes: int,
    n_steps: int,
    learning_rate: float,
    weight_decay: float,
) -> SupervisedCoder:
    network = _Network(data, n_codes, targets)
    rates = learning_rate, learning_rate, CLASSIFIER_RATE, CLASSIFIER_RATE
    optimizers = [_AdamW(rate, weight_decay) for rate in rates]
    with progress_bar(data.progress, n_steps, "Supervised coder") as bar:
        for step, batch in enumerate(_batches(data, np.flatnonzero(data.sizes), n_steps)):
            schedule = (1 + math.cos(math.pi * step / n_steps)) / 2
            for optimizer, parameter, gradient in zip(
                optimizers, network.parameters, network.gradients(*batch), strict=True
            ):
                optimizer.step(parameter, gradient, schedule)
            bar.update(1)
    return network.coder()


fit_supervised_coder = Learner(
    "SupervisedCoder",
    learn_coder,
    sizes={"n_codes": Growth(per_set=100, least=100, full=100)},
    options=(size_option("n_codes", "The length of a code.", 100), *TRAINING_OPTIONS),
    needs_labels=lambda options: True,
).function(
    "fit_supervised_coder",
    "Learn codes ``max(0, P x + b)`` whose sums over a set predict its label.",
    """Returns
-------
SupervisedCoder
    For descriptors as they were given: the centring and scaling are folded into it.""",
)


def _batches(
    data: TrainingData, candidates: np.ndarray, n_steps: int
) -> Iterator[tuple[np.ndarray, np.ndarray, list[np.ndarray]]]:
    """For each step: the numbers of its sets, an array of rows, and each set's picks from it."""
    size, sizes = min(BATCH_SETS, len(candidates)), data.sizes.tolist()

    def epochs() -> Iterator[np.ndarray]:
        while True:
            order = data.rng.permutation(candidates)
            yield from np.sort(order[len(order) % size :].reshape(-1, size))

    def cut(index: int) -> np.ndarray:
        count = min(MAX_ROWS, max(1, round(ROW_FRACTION * sizes[index])))
        return data.rng.choice(sizes[index], count, replace=False, shuffle=False)

    batches = islice(epochs(), n_steps)
    if data.all_sets is None:
        for chosen in batches:
            yield chosen, data.rows, [data.sample.starts[i] + cut(i) for i in chosen]
        return
    while planned := list(islice(batches, _PLANNED_STEPS)):
        indices = np.concatenate(planned)
        stream = data.fetch(indices, map(cut, indices))
        for chosen in planned:
            pieces = list(islice(stream, size))
            ends = np.cumsum([len(piece) for piece in pieces])
            yield chosen, np.concatenate(pieces), np.split(np.arange(ends[-1]), ends[:-1])


def _sums_of_runs(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    from scipy.sparse import csr_array

    starts = np.concatenate([[0], counts.cumsum()])
    return csr_array((np.ones(len(rows), np.float32), np.arange(len(rows)), starts)) @ rows


class _Network:
    """Coder, mean, square root, unit length, logistic regression."""

    def __init__(self, data: TrainingData, n_codes: int, targets: np.ndarray) -> None:
        self.targets, self.threads = targets, data.threads
        rows = data.rows[data.pick(4096)]
        self.origin = rows.mean(axis=0, dtype=np.float64)
        self.scale = rms_length(rows - self.origin) or rms_length(rows) or 1.0
        if self.scale < 1e-15:
            raise InputError("the descriptors are too small for float32 arithmetic: scale them up")
        n_classes = targets.shape[1] if targets.ndim == 2 else targets.max() + 1
        self.parameters = (
            data.rng.normal(0, 0.1, (n_codes, data.width)),
            np.zeros(n_codes),
            np.zeros((n_classes, n_codes)),
            np.zeros(n_classes),
        )

    def coder(self) -> SupervisedCoder:
        weights = self.parameters[0] / self.scale
        bias = self.parameters[1] - (weights * self.origin).sum(axis=1)
        return SupervisedCoder(floats(weights), floats(bias))

    def gradients(
        self, chosen: np.ndarray, rows: np.ndarray, picks: list[np.ndarray]
    ) -> tuple[np.ndarray, ...]:
        """Of the batch's mean cross-entropy, in the order of the parameters."""
        from scipy.special import expit, softmax

        classifier, intercept = self.parameters[2:]
        counts = np.array([len(pick) for pick in picks])
        picked = np.concatenate(picks)
        codes = _core.supervised_codes(self.coder()._packed, rows, picked, self.threads)
        pooled = _sums_of_runs(codes, counts)
        roots = np.sqrt(pooled / counts[:, None] + ROOT_OFFSET)
        lengths = np.sqrt((roots * roots).sum(axis=1, keepdims=True))
        vectors = roots / lengths
        logits = LOGIT_GAIN * (product(vectors, classifier) + intercept)

        if self.targets.ndim == 2:
            errors = expit(logits) - self.targets[chosen]
        else:
            errors = softmax(logits, axis=1)
            errors[np.arange(len(chosen)), self.targets[chosen]] -= 1
        errors *= LOGIT_GAIN / len(chosen)
        slopes = product(errors, classifier.T)
        tangents = slopes - vectors * (slopes * vectors).sum(axis=1, keepdims=True)
        upstream = floats(tangents / (2 * lengths * roots * counts[:, None]))
        set_of = np.repeat(np.arange(len(picks)), counts)
        sums = _core.coder_gradient(codes, rows, picked, set_of, upstream, self.threads)
        in_bias = sums.mass
        in_weights = (sums.terms - in_bias[:, None] * self.origin) / self.scale
        return in_weights, in_bias, product(errors.T, vectors.T), errors.sum(axis=0)


class _AdamW:
    """Loshchilov and Hutter, "Decoupled Weight Decay Regularization", for one array."""

    def __init__(self, rate: float, decay: float) -> None:
        self.rate, self.decay, self.steps = rate, decay, 0
        self.mean: Any = 0.0
        self.square: Any = 0.0

    def step(self, parameter: np.ndarray, gradient: np.ndarray, schedule: float) -> None:
        self.steps += 1
        gradient = floats(gradient)
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.001 * (gradient * gradient - self.square)
        spread = np.sqrt(self.square / (1 - 0.999**self.steps)) + 1e-8
        rate = self.rate * schedule
        parameter *= 1 - rate * self.decay
        parameter -= rate / (1 - 0.9**self.steps) * self.mean / spread
