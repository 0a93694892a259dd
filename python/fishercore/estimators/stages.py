"""A model is a list of stages: images, sets, sets, vectors, vectors, predictions.

This fits and runs such lists in few passes. Each stage gets the calls that a scikit-learn
`Pipeline` would make, so both learn the same model.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline, make_pipeline

from .._running.threads import thread_count
from ..encoders import METHODS
from ..errors import InputError, UnreadableFileError
from ..sets import LazySets
from ..sets.sampling import SampledOnce
from .passes import Running, encode_all, encode_each, fit_encoder
from .pooled import ESTIMATORS

_BATCH = 64  # The most vectors that later stages take at once,
_BATCH_SECONDS = 0.5  # and the longest that one waits for the others.


@dataclass
class Stages:
    """A classifier of sets is both the `encoder` and the `predictor`."""

    features: Any = None
    set_steps: list[Any] = field(default_factory=list)
    encoder: Any = None
    vector_steps: list[Any] = field(default_factory=list)
    predictor: Any = None

    @classmethod
    def of(cls, model: Any) -> Stages:
        """Take apart a pipeline, an estimator, or a bare model, with its encoder's defaults."""
        steps, stages, flowing = _steps(model), cls(), None
        for step in steps:
            takes, gives = getattr(step, "takes", "vectors"), getattr(step, "gives", None)
            gives = gives or ("predictions" if hasattr(step, "predict") else "vectors")
            if flowing not in (None, takes):
                raise InputError(f"{type(step).__name__} takes {takes}, but would get {flowing}")
            flowing = gives
            if takes == "images":
                stages.features = step
            elif takes == gives:
                (stages.set_steps if takes == "sets" else stages.vector_steps).append(step)
            elif takes == "sets":
                stages.encoder = step
            if gives == "predictions":
                stages.predictor = step
        if stages.encoder is None:
            raise InputError(
                f"the model holds {', '.join(type(step).__name__ for step in steps)}, but no "
                "encoder; save a fitted estimator such as VLAD, or a pipeline with one"
            )
        return stages

    @property
    def steps(self) -> list[Any]:
        last = None if self.predictor is self.encoder else self.predictor
        steps = self.features, *self.set_steps, self.encoder, *self.vector_steps, last
        return [step for step in steps if step is not None]

    def pipeline(self) -> Pipeline:
        return make_pipeline(*self.steps)

    def check(self) -> None:
        """Refuse a bad parameter of any stage."""
        for step in self.steps:
            getattr(step, "check", lambda: None)()

    def prepared(self, sets: LazySets) -> LazySets:
        """Return the sets as the encoder takes them."""
        for step in self.set_steps:
            sets = step.transform(sets)
        return sets

    def finished(self, vectors: NDArray[Any]) -> NDArray[Any]:
        """Return the encoder's vectors as the predictor takes them."""
        for step in self.vector_steps:
            vectors = np.asarray(step.transform(vectors))
        return vectors


def _steps(obj: Any) -> list[Any]:
    if isinstance(obj, Pipeline):
        return [step for _, part in obj.steps for step in _steps(part)]
    for method in METHODS.values():
        if method.stands_for_model and type(obj) is method.model:
            encoder = ESTIMATORS[method.estimator]()
            encoder.model_ = obj
            return [encoder]
    return [] if obj is None or isinstance(obj, str) else [obj]


class Clock:
    """Wall seconds by stage, for all the models (under None) and for each."""

    def __init__(self) -> None:
        self.seconds: dict[str | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    @contextmanager
    def timing(self, stage: str, name: str | None = None) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name][stage] += time.perf_counter() - start

    def charge_encoding(self, names: Sequence[str], work: NDArray[Any], running: Running) -> None:
        """The encoders ran in turn within a shared pass: each gets its part of the cores' time."""
        cores = getattr(running.executor, "cores", None) or thread_count(running.n_threads)
        for name, seconds in zip(names, work / cores, strict=True):
            self.seconds[name]["encode"] += seconds
            self.seconds[None]["features"] = max(0.0, self.seconds[None]["features"] - seconds)


def fit_stages(
    models: Mapping[str, Stages],
    sets: LazySets,
    y: Any,
    groups: Any,
    running: Running,
    clock: Clock,
    calibrated: bool = False,
) -> dict[str, InputError]:
    """Fit everything after the features, and return the error of each model that cannot be.

    The models share their `set_steps`, their samples and one pass over the sets. If
    `calibrated`, an SVM also learns probabilities.
    """
    with clock.timing("pca"):
        for step in next(iter(models.values())).set_steps:
            sets = running.fit(step, sets, y).transform(sets)
    failures: dict[str, InputError] = {}

    @contextmanager
    def attempt(stage: str, name: str) -> Iterator[None]:
        try:
            with clock.timing(stage, name):
                yield
        except UnreadableFileError:
            raise
        except InputError as error:
            failures[name] = error

    sampled = SampledOnce(sets)
    fitted: dict[str, Any] = {}
    # Those with labels draw another sample, so they go together.
    for name in sorted(
        models, key=lambda name: models[name].encoder.__sklearn_tags__().target_tags.required
    ):
        with attempt("learn", name):
            if (encoder := models[name].encoder) is models[name].predictor:
                running.fit(encoder, sampled, y, groups=groups)
            else:
                fit_encoder(encoder, sampled, y, fitted.values(), running)
                fitted[name] = encoder
    sampled.samples.clear()

    waiting = [name for name in fitted if models[name].vector_steps or models[name].predictor]
    if waiting:
        with clock.timing("features"):
            matrices, work, _ = encode_all([fitted[name] for name in waiting], sets, running)
        clock.charge_encoding(waiting, work, running)
    for name in waiting:
        with attempt("classify", name):
            vectors, predictor = matrices.pop(0), models[name].predictor
            for step in models[name].vector_steps:
                vectors = running.fit(step, vectors, y).transform(vectors)
            if predictor is not None:
                running.fit(predictor, vectors, y)
                if calibrated and hasattr(predictor, "calibrate"):
                    predictor.calibrate(vectors, y, groups)
    return failures


class Outcome(NamedTuple):
    """What became of one set: an error, or else an output from each model."""

    outputs: list[NDArray[Any]]
    error: UnreadableFileError | None = None
    is_empty: bool = False


def run_stages(
    models: Mapping[str, Stages],
    sets: LazySets,
    running: Running,
    predict: bool,
    clock: Clock | None = None,
) -> Iterator[Outcome]:
    """Yield each set's last vector or, to `predict`, its scores. The sets follow the features."""
    stages, clock = list(models.values()), clock or Clock()
    stream = encode_each(
        [own.encoder for own in stages], stages[0].prepared(sets), running, tolerant=True
    )
    while True:
        batch, start = [], time.perf_counter()
        with clock.timing("features"):
            for encoded in islice(stream, _BATCH):
                batch.append(encoded)
                if time.perf_counter() - start > _BATCH_SECONDS:
                    break
        if not batch:
            return
        good = [each for each in batch if not isinstance(each, UnreadableFileError)]
        outputs = []
        for number, (name, own) in enumerate(models.items() if good else ()):
            with clock.timing("classify", name):
                vectors = own.finished(np.array([each.vectors[number] for each in good]))
                outputs.append(iter(scores_of(own.predictor, vectors) if predict else vectors))
        clock.charge_encoding(
            list(models),
            sum((np.array(each.work) for each in good), np.zeros(len(stages))),
            running,
        )
        for each in batch:
            if isinstance(each, UnreadableFileError):
                yield Outcome([], each)
            else:
                yield Outcome([next(rows) for rows in outputs], None, each.is_empty)


def scores_of(predictor: Any, vectors: NDArray[Any]) -> NDArray[Any]:
    if not hasattr(predictor, "scores"):
        raise InputError(f"{type(predictor).__name__} is not one of fishercore's classifiers")
    return predictor.scores(vectors)
