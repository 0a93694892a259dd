"""The dictionary of SCFVC."""

from __future__ import annotations

from functools import partial

from .._options import Option, non_negative, or_else, positive_int
from ..encoders.encoder import Growth
from ..models import Dictionary
from .arithmetic import unit_rows
from .atoms import N_STEPS, candidate_atoms, default_steps, learn_atoms
from .learner import Learner, size_option
from .training import TrainingData

DEFAULT_K = 10  # Cross-validated: see docs/accuracy.md.


def _learn(
    data: TrainingData, n_atoms: int, k: int | None, l1: float, n_steps: int | None
) -> Dictionary:
    build = partial(Dictionary, k=k or default_steps(DEFAULT_K, DEFAULT_K, data), l1=l1)
    candidates = candidate_atoms(data, n_atoms)
    return learn_atoms(data, build, unit_rows(candidates[:n_atoms]), candidates, n_steps)


fit_dictionary = Learner(
    "Dictionary",
    _learn,
    sizes={"n_atoms": Growth(per_set=0.5, least=2, full=200)},
    options=(
        size_option("n_atoms", "The size of the dictionary."),
        Option(
            "k",
            None,
            or_else(positive_int, None),
            "int",
            "Steps of matching pursuit. By default 10, or fewer for narrow descriptors and for a "
            'small "auto" size.',
        ),
        Option(
            "l1",
            Dictionary.l1,
            non_negative,
            "float",
            "If positive, the penalty of a lasso that replaces the pursuit, in the descriptors' "
            "unit.",
        ),
        N_STEPS,
    ),
).function(
    "fit_dictionary",
    "Learn atoms of unit length that reconstruct the descriptors from sparse codes.",
    "Returns\n-------\nDictionary",
)
