"""From sets of descriptors to vectors: the table of methods, and the functions made from it."""

from . import table
from .accumulator import Accumulator
from .codes import dual_matching_pursuit, gmm_posteriors, matching_pursuit
from .encoder import METHODS, Encoder, Method
from .table import DEFAULT_RIDGE

FUNCTIONS = {m.function: getattr(table, m.function) for m in METHODS.values() if m.function}
globals().update(FUNCTIONS)

__all__ = [
    "DEFAULT_RIDGE", "METHODS", "Accumulator", "Encoder", "Method", "dual_matching_pursuit",
    "gmm_posteriors", "matching_pursuit", *FUNCTIONS,
]  # fmt: skip
