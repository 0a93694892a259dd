"""Gives each file a label, as its turn comes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_regressor

from ..datasets import list_files
from ..errors import InputError
from ..estimators.passes import Running
from ..estimators.stages import Stages, run_stages
from .inputs import Reading
from .saved import open_model


@dataclass(frozen=True)
class Prediction:
    """One file's answer.

    Attributes
    ----------
    path : Path
    labels : list
        The best class, every label that applies, the `top` ones, or a regressor's value. It is
        empty if the model was too unsure, or if the file has no descriptors.
    probabilities : list of float
        One for each label, if the model has them.
    scores : ndarray or None
        One for each class; None for a file without descriptors.
    """

    path: Path
    labels: list[Any]
    probabilities: list[float]
    scores: NDArray[Any] | None


def class_names(predictor: Any) -> list[Any]:
    return (
        []
        if is_regressor(predictor)
        else getattr(predictor, "label_names_", predictor.classes_).tolist()
    )


def predict_files(
    model: Any,
    inputs: Iterable[Any],
    *,
    top: int | None = None,
    reject: float | None = None,
    key: str | None = None,
    skip_unreadable: bool = False,
    **running: Any,
) -> Iterator[Prediction]:
    """Return an iterator with a `Prediction` for each file that can be read.

    Parameters
    ----------
    model : fitted Pipeline, or its file
    inputs : paths
        Files, folders, and CSVs with a ``path`` column.
    top : int, optional
        Give this many labels, the likeliest first.
    reject : float, optional
        Give no label if the likeliest has a lower probability.
    key, skip_unreadable, progress, n_threads, executor
        As in `fit_files`.
    """
    stages, files = open_model(model), list_files(inputs)
    if not hasattr(stages.predictor, "coef_"):
        raise InputError("the model has no fitted classifier; 'fishercore fit' on labels makes one")
    if (top or reject) and not hasattr(stages.predictor, "predict_proba"):
        raise InputError(
            "--top and --reject need probabilities, which this model lacks; 'fishercore fit' "
            "learns them from classes of two files or more"
        )
    reading = Reading(stages.features, key, skip_unreadable)
    reading.check_kinds(files)
    reading.check_present(files)
    return _predictions(stages, files, reading, Running(**running), top, reject or 0.0)


def _predictions(
    stages: Stages,
    files: list[Path],
    reading: Reading,
    running: Running,
    top: int | None,
    reject: float,
) -> Iterator[Prediction]:
    predictor, names, any_read = stages.predictor, class_names(stages.predictor), False
    outcomes = run_stages({"": stages}, reading.sets(files), running, predict=True)
    for file, (outputs, error, is_empty) in zip(files, outcomes, strict=True):
        if error is not None:
            reading.leave_out(error)
            continue
        any_read, scores = True, outputs[0]
        if is_empty:
            warnings.warn(f"{file} has no descriptors, so it gets no label", stacklevel=2)
            yield Prediction(file, [], [], None)
        elif is_regressor(predictor):
            yield Prediction(file, scores.tolist(), [], scores)
        else:
            chosen = np.argsort(-scores, kind="stable")[: top or 1]
            if predictor.multilabel_ and not top:
                chosen = np.flatnonzero(scores > 0)
            chances = np.empty(0)
            if hasattr(predictor, "predict_proba"):
                chances = predictor.probabilities(scores[None])[0, chosen]
                sure = (
                    chances if predictor.multilabel_ else np.full(len(chosen), chances[0])
                ) >= reject
                chosen, chances = chosen[sure], chances[sure]
            yield Prediction(file, [names[i] for i in chosen], chances.tolist(), scores)
    if not any_read:
        raise InputError("none of the files could be read")
