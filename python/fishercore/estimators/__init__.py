"""scikit-learn estimators over the functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .contributions import descriptor_contributions
from .pca import DescriptorPCA
from .pooled import HSCFVC, SCFVC, VLAD, BagOfWords, FisherVector, MeanPooling, SupC
from .svm import LinearSVM

# The command line's names for the encoders
ENCODERS: dict[str, Callable[..., Any]] = {
    "fv": FisherVector,
    "sfv": partial(FisherVector, top_k=5),
    "vlad": VLAD,
    "bow": BagOfWords,
    "scfvc": SCFVC,
    "hscfvc": HSCFVC,
    "supc": SupC,
    "mean": MeanPooling,
}

__all__ = [
    "ENCODERS",
    "HSCFVC",
    "SCFVC",
    "VLAD",
    "BagOfWords",
    "DescriptorPCA",
    "FisherVector",
    "LinearSVM",
    "MeanPooling",
    "SupC",
    "descriptor_contributions",
]
