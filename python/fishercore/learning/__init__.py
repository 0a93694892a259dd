"""The learning loops. Their heavy steps run in the C++ cores."""

from .codebook import fit_codebook
from .coder import fit_supervised_coder
from .dictionary import fit_dictionary
from .gmm import fit_gmm
from .hybrid import fit_hybrid_dictionary

__all__ = [
    "fit_codebook",
    "fit_dictionary",
    "fit_gmm",
    "fit_hybrid_dictionary",
    "fit_supervised_coder",
]
