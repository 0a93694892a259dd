"""Opens a fitted model for a job."""

from __future__ import annotations

import os
from typing import Any

from sklearn.exceptions import NotFittedError

from ..errors import InputError
from ..estimators.stages import Stages
from ..features import DeepFeatures
from ..storage import load


def open_model(model: Any, device: str | None = None, page: int | None = None) -> Stages:
    """Return the stages of a fitted model, or of its file. A network is loaded now."""
    from_file = isinstance(model, str | os.PathLike)
    stages = Stages.of(load(model) if from_file else model)
    try:
        stages.encoder.vector_size()
    except NotFittedError as error:
        raise InputError(f"the model has no fitted encoder: {error}") from error
    if from_file:  # The job's own options rule, not those of the process that saved the file.
        for step in stages.steps:
            step.set_params(**dict.fromkeys({"n_threads"} & step.get_params().keys()))
    features = stages.features
    if features is not None and page is not None:
        features.set_params(page=page)
    if isinstance(features, DeepFeatures):
        features.set_params(device=device or ("cpu" if from_file else features.device)).transform(
            []
        )
    elif device:
        raise InputError("--device is for a network, and this model has none")
    return stages
