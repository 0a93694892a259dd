"""From a few names to an unfitted model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from ..datasets import Dataset, holds_descriptors
from ..datasets.labels import look_measured
from ..errors import InputError
from ..estimators import (
    ENCODERS,
    ClassToken,
    DescriptorPCA,
    LinearSVM,
    SetClassifier,
    SetRegressor,
    SpatialPyramid,
)
from ..estimators.pooled import SetEncoder
from ..estimators.stages import Stages
from ..features import DeepFeatures, DenseSIFT

ENCODER_NAMES = ("auto", *ENCODERS, "cls")
_SIFT_WIDTH = 64
_NOT_SETTINGS = {
    "executor",
    "n_threads",
    "progress",
    "random_state",
    "model",
    "device",
    "encoders",
    "init",
    "coder",
    "coder_options",
}


def make_model(features: Any = "sift", encoder: str | None = None, **options: Any) -> Pipeline:
    """Return the unfitted pipeline that ``fishercore fit`` learns with these options.

    Parameters
    ----------
    features : str, estimator or None
        "sift", a network's Hugging Face name or folder, or None for sets of descriptors.
    encoder : str, optional
        "auto", "cls", or one of `fishercore.estimators.ENCODERS`. By default "auto", but "sfv"
        if `C` or an encoder's `settings` are given, or if there is no `task`.
    task : {"classification", "regression", None}, default="classification"
    pca : int, optional
        The width after a PCA, or 0 for none. By default 64 after "sift".
    pyramid : bool, default=False
        Pool in the cells of a `SpatialPyramid`.
    settings : dict, optional
        Parameters of the encoder and, as "features.NAME", of the features.
    C, max_descriptors, seed, device, page
        Go to the stages that have them.

    Examples
    --------
    >>> [name for name, _ in fc.make_model("sift", "vlad").steps]
    ['densesift', 'descriptorpca', 'vlad', 'linearsvm']
    """
    (stages,) = make_stages(features, [encoder] if encoder else [], **options).values()
    return stages.pipeline()


def models_for(
    data: Dataset,
    features: Any,
    encoders: Sequence[str],
    with_baseline: bool,
    task: str | None = None,
    **options: Any,
) -> dict[str, Stages]:
    """Like `make_stages`, with the features and the task that `data` calls for, unless given.

    "all" stands for every single encoder that the task allows. The baseline is a network's "cls".
    """
    features = features or (None if holds_descriptors(data.paths[0]) else "sift")
    task = task or _task_of(data)
    if list(encoders) == ["all"]:
        encoders = [
            name
            for name, make in ENCODERS.items()
            if task == "classification" or not _needs_labels(make())
        ]
    if with_baseline and features and features.lower() != "sift":
        encoders = [*(encoders or [_default_encoder(task, **options)]), "cls"]
    return make_stages(features, encoders, task=task, **options)


def _task_of(data: Dataset) -> str | None:
    if look_measured([name for names in data.names for name in names]):
        raise InputError(
            f"the labels look like measured values, such as {data.classes[0]}, and would make "
            f"{len(data.classes)} classes: add --task regression, or --task classification"
        )
    return "classification" if data.classes else None


def _default_encoder(
    task: str | None, settings: Any = None, C: Any = None, pyramid: bool = False, **others: Any
) -> str:
    tuned = C or pyramid or any(not name.startswith("features.") for name in settings or ())
    return "sfv" if tuned or task is None else "auto"


def _needs_labels(encoder: Any) -> bool:
    return encoder.__sklearn_tags__().target_tags.required


def make_stages(
    features: Any,
    encoders: Sequence[str],
    *,
    task: str | None = "classification",
    pca: int | None = None,
    pyramid: bool = False,
    settings: Mapping[str, Any] | None = None,
    C: float | None = None,
    max_descriptors: int | None = None,
    seed: int = 0,
    device: str | None = None,
    page: int | None = None,
) -> dict[str, Stages]:
    """Return a checked model for each encoder. They share the stages before it."""
    if task not in ("classification", "regression", None):
        raise InputError(f"task must be 'classification', 'regression' or None, not {task!r}")
    features, own = make_features(features, device, page), {}
    for name, value in (settings or {}).items():
        if name.startswith("features."):
            _apply({name.removeprefix("features."): value}, [features], "features.")
        else:
            own[name] = value
    shared = {"random_state": seed, "max_descriptors": max_descriptors or "auto"}
    width = _SIFT_WIDTH * isinstance(features, DenseSIFT) if pca is None else pca
    projections = [DescriptorPCA(width, **shared)] if width else []

    names = list(encoders) or [_default_encoder(task, settings, C, pyramid)]
    made = {name: _encoder(name, task, shared) for name in names}
    _apply(own, list(made.values()), "")
    if "cls" in names and features is not None and not isinstance(features, DeepFeatures):
        raise InputError("only a network has a class token; name one with --features")
    if C and (task != "classification" or names == ["auto"]):
        raise InputError("C is for the SVM after a named encoder; this model sets its own")
    if pyramid and not any(isinstance(encoder, SetEncoder) for encoder in made.values()):
        raise InputError("--pyramid is for a named encoder; auto tries one by itself")
    models = {}
    for name, encoder in made.items():
        if pyramid and isinstance(encoder, SetEncoder):
            encoder = SpatialPyramid(encoder)
        if task == "regression" and name != "auto":
            encoder = SetRegressor(encoders=[encoder], random_state=seed)
        predictor = encoder if encoder.gives == "predictions" else None
        if task and predictor is None:
            predictor = LinearSVM(**{"C": C} if C else {})
        models[name] = Stages(features, projections, encoder, [], predictor)
        models[name].check()
    return models


def make_features(features: Any, device: str | None = None, page: int | None = None) -> Any:
    """Return the stage that a name stands for. None stands for files of descriptors."""
    is_name = isinstance(features, str | Path)
    if is_name and str(features).lower() != "sift":
        # The saved model must find a local network from any working directory.
        model = str(Path(features).absolute()) if Path(features).is_dir() else str(features)
        return DeepFeatures(model, device=device or "cpu", page=page)
    if device:
        raise InputError("--device is for a network; name one with --features")
    return DenseSIFT(page=page) if is_name else features


def settable(step: Any) -> list[str]:
    """The parameters that `settings` may name."""
    return [name for name in (step.get_params() if step else ()) if name not in _NOT_SETTINGS]


def settable_by_name() -> dict[str, list[str]]:
    features = {"sift": DenseSIFT(), "networks": DeepFeatures("any")}
    encoders = {name: settable(make()) for name, make in ENCODERS.items()}
    return encoders | {
        name: [f"features.{each}" for each in settable(step)] for name, step in features.items()
    }


def _encoder(name: str, task: str | None, shared: Mapping[str, Any]) -> Any:
    if name not in ENCODER_NAMES:
        raise InputError(f"there is no encoder {name!r}; choose from {', '.join(ENCODER_NAMES)}")
    if name == "cls":
        return ClassToken(l2=True)
    if name == "auto":
        encoder = SetRegressor() if task == "regression" else SetClassifier()
    else:
        encoder = ENCODERS[name]()
    lacks_labels = task is None or (task == "regression" and name != "auto")
    if lacks_labels and _needs_labels(encoder):
        raise InputError(f"the encoder {name!r} learns from classes, and there are none")
    return encoder.set_params(**{key: shared[key] for key in shared.keys() & encoder.get_params()})


def _apply(settings: Mapping[str, Any], steps: Sequence[Any], prefix: str) -> None:
    """Give each setting to every step that has such a parameter."""
    for name, value in settings.items():
        takers = [step for step in steps if name in settable(step)]
        if not takers:
            known = sorted({prefix + each for step in steps for each in settable(step)})
            raise InputError(
                f"--set cannot set {prefix + name!r}; here it can set "
                f"{', '.join(known) or 'nothing'}"
            )
        for step in takers:
            step.set_params(**{name: value})
