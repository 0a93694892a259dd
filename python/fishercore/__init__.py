"""Fast, exact Fisher vectors and their relatives, from sets of local descriptors."""

import importlib
from typing import Any

from . import _core, encoders
from .encoders import Accumulator, dual_matching_pursuit, gmm_posteriors, matching_pursuit
from .errors import InputError, SetError, UnreadableFileError, UnreadableImageError
from .models import (
    GMM,
    Codebook,
    Dictionary,
    FitReport,
    HybridDictionary,
    Subspace,
    SupervisedCoder,
)
from .sets import CachedSets, DescriptorSet, LazySets, read_sets

__version__ = _core.__version__

globals().update(encoders.FUNCTIONS)

# These are imported at their first use: scikit-learn alone takes longer to import than NumPy.
_LAZY_NAMES = {
    "estimators": [
        *(method.estimator for method in encoders.METHODS.values()),
        "AppendPositions", "ClassToken", "DescriptorPCA", "LinearSVM", "SetClassifier",
        "SetRegressor", "SpatialPyramid", "VectorPCA",
    ],
    "features": ["DeepFeatures", "DenseSIFT"],
    "jobs": ["encode_files", "evaluate", "fit_files", "make_model", "predict_files"],
    "learning": [
        "fit_codebook", "fit_dictionary", "fit_gmm", "fit_hybrid_dictionary", "fit_subspace",
        "fit_supervised_coder",
    ],
    "search": ["Index"],
    "storage": ["load", "save"],
}  # fmt: skip
_HOMES = {name: module for module, names in _LAZY_NAMES.items() for name in names}
_LAZY_MODULES = ("datasets", "nn", "plots", "reference")

__all__ = [
    "GMM", "Accumulator", "CachedSets", "Codebook", "DescriptorSet", "Dictionary", "FitReport",
    "HybridDictionary", "InputError", "LazySets", "SetError", "Subspace", "SupervisedCoder",
    "UnreadableFileError", "UnreadableImageError", "dual_matching_pursuit", "gmm_posteriors",
    "info", "matching_pursuit", "read_sets", *encoders.FUNCTIONS, *_HOMES,
]  # fmt: skip


def info() -> dict[str, Any]:
    """Describe this build and what it will use.

    Returns
    -------
    dict
        ``version``; ``isa``, the instruction set in use; ``available_isas``; ``threads``, the
        default number of threads; and ``openmp``, whether the build has threads at all.
    """
    return {
        "version": __version__,
        "isa": _core.active_isa(),
        "available_isas": _core.available_isas(),
        "threads": _core.thread_count(0),
        "openmp": _core.has_openmp(),
    }


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_LAZY_MODULES, "__version__"])
