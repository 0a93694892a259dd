"""The learning loops. Their heavy steps run in the C++ cores."""

from . import standard_normal  # noqa: F401  (it adds itself to LEARNERS)
from .codebook import fit_codebook
from .coder import fit_supervised_coder
from .dictionary import fit_dictionary
from .gmm import fit_gmm
from .hybrid import fit_hybrid_dictionary
from .learner import LEARNERS, Learner
from .pca import fit_subspace

__all__ = [
    "LEARNERS", "Learner", "fit_codebook", "fit_dictionary", "fit_gmm", "fit_hybrid_dictionary",
    "fit_subspace", "fit_supervised_coder",
]  # fmt: skip
