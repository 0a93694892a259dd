"""Compares models on held-out files."""

from __future__ import annotations

import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_regressor

from ..datasets import Dataset, read_dataset
from ..errors import InputError
from ..estimators.folds import (
    fold_numbers,
    group_numbers,
    held_out,
    strata_of_classes,
    strata_of_values,
)
from ..estimators.passes import Running
from ..estimators.stages import Clock, Stages, fit_stages, run_stages
from ..sets import LazySets
from .findings import Evaluation
from .inputs import Reading
from .metrics import Answers, measure
from .training import targets_for

_Split = tuple[NDArray[np.intp], NDArray[np.intp]]


def evaluate(
    models: Any,
    train: Any,
    test: Any = None,
    *,
    test_fraction: float = 0.3,
    folds: int | None = None,
    seed: int = 0,
    key: str | None = None,
    skip_unreadable: bool = False,
    **running: Any,
) -> Evaluation:
    """Fit copies of the models, and score them on files that they have not seen.

    Parameters
    ----------
    models : Pipeline, or a dict of them by name
        Such as `make_model` gives. The stages before their encoders are shared, and must agree.
    train, test : Dataset or path
        Without `test`, a part of `train` is held out, by whole groups if it has any.
    test_fraction : float
        The share of each class to hold out.
    folds : int, optional
        Cross-validate instead, so that every file is held out once.
    seed : int
    key, skip_unreadable, progress, n_threads, executor
        As in `fit_files`.
    """
    start, clock, how = time.perf_counter(), Clock(), Running(**running)
    unfitted = _sharing(models if isinstance(models, Mapping) else {"model": models})
    first = next(iter(unfitted.values()))
    train, test = (
        each if each is None or isinstance(each, Dataset) else read_dataset(each)
        for each in (train, test)
    )
    regression = is_regressor(first.predictor)
    targets_for(first, train)
    if test is not None and folds:
        raise InputError("give a test set or folds, not both")
    data = train if test is None else _joined(train, test, regression)
    reading = Reading(first.features and clone(first.features), key, skip_unreadable)
    reading.check_kinds(data.paths)
    if reading.features is not None:
        reading.features.fit(train.paths)
    with clock.timing("check"):
        kept = np.array(reading.usable(data.paths, how))
    listed, data = data.paths, data.select(kept)
    y = targets_for(first, data)
    if test is None:
        splits = _splits(data, y if regression else None, test_fraction, folds, seed)
    else:
        splits = [
            (np.flatnonzero(kept < len(train.paths)), np.flatnonzero(kept >= len(train.paths)))
        ]
    if not all(len(side) for split in splits for side in split):
        raise InputError("the training or the test set has no file that can be used")

    with clock.timing("features"):
        sets, how = reading.sets_to_reread(data.paths, how)
    trials = _Trials(unfitted, data, y, sets, how, clock)
    for split in splits:
        trials.run(*split)
    tested = np.sort(np.concatenate([held for _, held in splits]))
    answers = {
        name: own.of(tested) for name, own in trials.answers.items() if name not in trials.failures
    }
    if not answers:
        raise next(iter(trials.failures.values()))
    results = [
        {
            "encoder": name,
            **measure(own, [np.isin(tested, held) for _, held in splits]),
            **trials.facts[name],
            "seconds": {
                stage: clock.seconds[name][stage] for stage in ("learn", "encode", "classify")
            },
        }
        for name, own in answers.items()
    ]
    # Samples are drawn by the stages that learn from them, and are timed with those.
    shared = {stage: clock.seconds[None][stage] for stage in ("check", "sample", "pca", "features")}
    report = {
        "results": results,
        "failed": {name: str(error) for name, error in trials.failures.items()},
        "metric": next(iter(answers.values())).metric,
        "features": first.features and str(getattr(first.features, "model", "sift")),
        "seed": seed,
        "classes": [] if regression else data.classes,
        "split": "given" if test is not None else "group" if data.groups else "file",
        "folds": folds,
        "ignored_columns": list(train.ignored_columns),
        "train_files": len(splits[0][0]),
        "test_files": len(tested),
        "skipped": [str(listed[i]) for i in np.setdiff1d(np.arange(len(listed)), kept)],
        "seconds": {**shared, "total": time.perf_counter() - start},
    }
    return Evaluation(report, data.select(tested), answers)


class _Trials:
    """Fits and scores the models on one split after another."""

    def __init__(
        self,
        unfitted: Mapping[str, Stages],
        data: Dataset,
        y: Any,
        sets: LazySets,
        running: Running,
        clock: Clock,
    ) -> None:
        self.unfitted, self.y, self.sets, self.running, self.clock = (
            unfitted,
            y,
            sets,
            running,
            clock,
        )
        self.groups = None if data.groups is None else np.array(data.groups)
        names = None if is_regressor(next(iter(unfitted.values())).predictor) else data.classes
        self.answers = {name: Answers.blank(y, names) for name in unfitted}
        self.failures: dict[str, InputError] = {}
        self.facts: dict[str, dict[str, Any]] = {}

    def run(self, learned: NDArray[np.intp], held: NDArray[np.intp]) -> None:
        shared = [clone(step) for step in next(iter(self.unfitted.values())).set_steps]
        models = {
            name: Stages.of(clone(own.pipeline()))
            for name, own in self.unfitted.items()
            if name not in self.failures
        }
        for own in models.values():
            own.set_steps = shared
        if models:
            groups = None if self.groups is None else self.groups[learned]
            self.failures |= fit_stages(
                models, self.sets[learned], self.y[learned], groups, self.running, self.clock
            )
        if not (models := {name: own for name, own in models.items() if name not in self.failures}):
            return
        outputs = []
        for outcome in run_stages(models, self.sets[held], self.running, True, self.clock):
            if outcome.error is not None:
                raise outcome.error
            outputs.append(outcome.outputs)
        for (name, own), scores in zip(models.items(), zip(*outputs, strict=True), strict=True):
            self.answers[name].fill(held, np.array(scores), own.predictor)
            self.facts[name] = {"length": own.predictor.coef_.shape[-1]}
            if hasattr(own.predictor, "choice_"):
                self.facts[name]["choice"] = own.predictor.choice_


def _sharing(models: Mapping[str, Any]) -> dict[str, Stages]:
    stages = {
        name: model if isinstance(model, Stages) else Stages.of(model)
        for name, model in models.items()
    }
    fronts = [
        [(type(step), step.get_params()) for step in (own.features, *own.set_steps) if step]
        for own in stages.values()
    ]
    if not fronts or any(front != fronts[0] for front in fronts):
        raise InputError("give models that have the same stages before their encoders")
    for name, own in stages.items():
        own.check()
        if own.predictor is None:
            raise InputError(f"the model {name!r} has no classifier to score")
    return stages


def _joined(train: Dataset, test: Dataset, regression: bool) -> Dataset:
    if not regression and (unseen := sorted(set(test.classes) - set(train.classes))):
        more = f" and {len(unseen) - 5} more" if len(unseen) > 5 else ""
        listed = ", ".join(map(repr, unseen[:5]))
        raise InputError(f"the test set has classes that the training set lacks: {listed}{more}")
    learned = {file.resolve() for file in train.paths}
    if shared := [file for file in test.paths if file.resolve() in learned]:
        warnings.warn(
            f"{len(shared)} test file(s) are training files too, such as {shared[0]}", stacklevel=3
        )
    if both := sorted(set(train.groups or ()) & set(test.groups or ())):
        warnings.warn(f"{len(both)} group(s) are in both sets, such as {both[0]!r}", stacklevel=3)
    groups = train.groups and train.groups + (test.groups or [""] * len(test.paths))
    return Dataset(train.paths + test.paths, train.names + test.names, groups)


def _splits(
    data: Dataset, values: Any, fraction: float, folds: int | None, seed: int
) -> list[_Split]:
    strata = (
        strata_of_classes(data.indicator(data.classes).T > 0)
        if values is None
        else strata_of_values(values)
    )
    groups = group_numbers(data.groups, len(strata))
    if values is not None and data.groups:
        strata = 0 * strata  # Runs of values may hold a single group each.
    unit = "group" if data.groups else "file"
    if folds is None:
        sides = [held_out(strata, groups, fraction, seed)]
        if not sides[0].any():
            raise InputError(
                f"no class has a second {unit} to hold out; give a test set with --test"
            )
    elif not 2 <= folds <= groups.max() + 1:
        raise InputError(
            f"folds must be from 2 to the number of {unit}s, {groups.max() + 1}, not {folds}"
        )
    else:
        numbers = fold_numbers(strata, groups, folds, seed)
        sides = [numbers == fold for fold in range(folds)]
    return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in sides]
