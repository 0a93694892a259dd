"""Learns a model from files."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from ..datasets import Dataset, read_dataset
from ..errors import InputError
from ..estimators.passes import Running
from ..estimators.stages import Clock, Stages, fit_stages
from .inputs import Reading


def fit_files(
    model: Any, data: Any, *, key: str | None = None, skip_unreadable: bool = False, **running: Any
) -> Pipeline:
    """Fit a pipeline on a data set, after trying every file, and with its vectors on disk.

    Parameters
    ----------
    model : Pipeline
        Such as `make_model` gives. Its steps are fitted in place, as by its own ``fit``.
    data : Dataset or path
        See `fishercore.datasets.read_dataset`.
    key : str, optional
        See `read_sets`.
    skip_unreadable : bool
        Warn of a file that cannot be read, and go on without it.
    progress, n_threads, executor
        As in `fit_gmm`.
    """
    stages, how = Stages.of(model), Running(**running)
    stages.check()
    if not isinstance(data, Dataset):
        data = read_dataset(data, needs_labels=stages.predictor is not None)
    reading = Reading(stages.features, key, skip_unreadable)
    reading.check_kinds(data.paths)
    targets_for(stages, data)
    if stages.features is not None:
        stages.features.fit(data.paths)
    data = data.select(reading.usable(data.paths, how))
    sets, how = reading.sets_to_reread(data.paths, how)
    y = targets_for(stages, data)
    for error in fit_stages(
        {"": stages}, sets, y, data.groups, how, Clock(), calibrated=True
    ).values():
        raise error
    if data.multilabel and stages.predictor is not None:
        stages.predictor.label_names_ = np.array(data.classes)
    return stages.pipeline()


def targets_for(stages: Stages, data: Dataset) -> Any:
    """Return the labels as the model takes them, or None if there are none."""
    if stages.predictor is None:
        return data.labels if data.classes else None
    if is_regressor(stages.predictor):
        return data.values
    if len(data.classes) < 2:
        found = f"all are {data.classes[0]!r}" if data.classes else "there are no labels"
        raise InputError(f"two classes or more are needed, but {found}")
    return data.labels
