"""A model file, taken apart into the stages that ``encode`` and ``predict`` run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from ..estimators import HSCFVC, SCFVC, DescriptorPCA, FisherVector, LinearSVM, SupC
from ..features import DeepFeatures, DenseSIFT
from ..models import GMM, Dictionary, HybridDictionary, SupervisedCoder
from ..storage import load
from .vectors import Vectorizer

# A bare Codebook is not here: nothing tells whether it is for VLAD or for a bag of words.
_ENCODER_OF = {
    GMM: FisherVector,
    Dictionary: SCFVC,
    HybridDictionary: HSCFVC,
    SupervisedCoder: SupC,
}


@dataclass(frozen=True)
class SavedModel:
    """The stages of a file; `features` and `svm` are None where it has none."""

    features: Any
    vectorizer: Vectorizer
    svm: Any
    pipeline: Pipeline


def load_model(path: Path, device: str | None) -> SavedModel:
    """Load a pipeline, a fitted encoder, or a bare model, which gets its encoder's defaults."""
    steps = _steps(load(path))
    pipeline = Pipeline([(str(number), step) for number, step in enumerate(steps)])
    features = steps.pop(0) if steps and isinstance(steps[0], DenseSIFT | DeepFeatures) else None
    svm = steps.pop() if steps and isinstance(steps[-1], LinearSVM) else None
    if not (
        steps
        and hasattr(steps[-1], "model_")
        and all(isinstance(step, DescriptorPCA) for step in steps[:-1])
    ):
        found = ", ".join(type(step).__name__ for _, step in pipeline.steps)
        raise ValueError(
            f"{path} holds {found}, but no fitted encoder in its place; "
            "save a fitted estimator such as VLAD, or a pipeline with one"
        )
    for step in [features, *steps]:
        # The command's own options rule, not those of the process that saved the file.
        own = {"n_threads": 1 if step is features else None, "progress": False}
        if step is not None:
            step.set_params(**{name: own[name] for name in own.keys() & step.get_params()})
    if isinstance(features, DeepFeatures):
        features.set_params(device=device or "cpu").transform([])  # loads the network
    elif device:
        raise ValueError(f"--device is for a network, and {path} has none")
    return SavedModel(features, Vectorizer(steps[:-1], steps[-1:]), svm, pipeline)


def _steps(obj: Any) -> list[Any]:
    if isinstance(obj, Pipeline):
        return [step for _, part in obj.steps for step in _steps(part)]
    if type(obj) in _ENCODER_OF:
        encoder = _ENCODER_OF[type(obj)]()
        encoder.model_ = obj
        return [encoder]
    return [] if obj in (None, "passthrough") else [obj]
