"""Fast, exact Fisher vectors and their relatives, from sets of local descriptors."""

import importlib
from typing import TYPE_CHECKING, Any

from . import _core
from .accumulator import Accumulator
from .codes import dual_matching_pursuit, gmm_posteriors, matching_pursuit
from .encoders import (
    bow_encode,
    fisher_encode,
    hscfvc_encode,
    scfvc_encode,
    supc_encode,
    vlad_encode,
)
from .lazy import CachedSets, LazySets
from .models import GMM, Codebook, Dictionary, FitReport, HybridDictionary, SupervisedCoder

if TYPE_CHECKING:
    from .estimators import (
        HSCFVC,
        SCFVC,
        VLAD,
        BagOfWords,
        DescriptorPCA,
        FisherVector,
        LinearSVM,
        MeanPooling,
        SupC,
    )
    from .features import DeepFeatures, DenseSIFT, UnreadableImageError
    from .learning import (
        fit_codebook,
        fit_dictionary,
        fit_gmm,
        fit_hybrid_dictionary,
        fit_supervised_coder,
    )
    from .storage import load, save

__version__ = _core.__version__

# These are imported at their first use: scikit-learn alone takes longer to import than NumPy.
_LAZY_NAMES = {
    "estimators": "BagOfWords FisherVector HSCFVC MeanPooling SCFVC SupC VLAD "
                  "DescriptorPCA LinearSVM",
    "features": "DeepFeatures DenseSIFT UnreadableImageError",
    "learning": "fit_codebook fit_dictionary fit_gmm fit_hybrid_dictionary fit_supervised_coder",
    "storage": "load save",
}  # fmt: skip
_HOMES = {name: module for module, names in _LAZY_NAMES.items() for name in names.split()}
_LAZY_MODULES = ("datasets", "plots", "reference")

__all__ = [
    "GMM", "HSCFVC", "SCFVC", "VLAD", "Accumulator", "BagOfWords", "CachedSets", "Codebook",
    "DeepFeatures", "DenseSIFT", "DescriptorPCA", "Dictionary", "FisherVector", "FitReport",
    "HybridDictionary", "LazySets", "LinearSVM", "MeanPooling", "SupC", "SupervisedCoder",
    "UnreadableImageError", "bow_encode", "dual_matching_pursuit", "fisher_encode", "fit_codebook",
    "fit_dictionary", "fit_gmm", "fit_hybrid_dictionary", "fit_supervised_coder", "gmm_posteriors",
    "hscfvc_encode", "info", "load", "matching_pursuit", "save", "scfvc_encode", "supc_encode",
    "vlad_encode",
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
