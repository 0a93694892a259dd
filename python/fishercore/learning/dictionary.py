"""The dictionary of SCFVC."""

from __future__ import annotations

from concurrent.futures import Executor
from functools import partial
from typing import Any

from .._checks import positive_int
from ..models import Dictionary
from .arithmetic import real_option, unit_rows
from .atoms import candidate_atoms, default_steps, learn_atoms
from .sampling import MaxDescriptors, Seed
from .training import TrainingData

DEFAULT_K = 10  # Cross-validated: see docs/accuracy.md.


def fit_dictionary(
    sets: Any,
    n_atoms: int = 200,
    *,
    k: int | None = None,
    l1: float = Dictionary.l1,
    n_steps: int | None = None,
    max_descriptors: MaxDescriptors = "auto",
    random_state: Seed = 0,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> Dictionary:
    """Learn atoms of unit length that reconstruct the descriptors from sparse codes.

    Parameters
    ----------
    sets : (n, d) array, or sequence or iterator of them
        The training descriptors.
    n_atoms : int
        The size of the dictionary.
    k : int, optional
        Steps of matching pursuit. By default 10, lowered to about d / 3 for narrow descriptors.
    l1 : float
        If positive, the penalty of a lasso that replaces the pursuit, in the descriptors' unit.
    n_steps : int, optional
        Mini-batches, each of 1,024 descriptors. By default 20 passes, in 100 to 400 of them.
    max_descriptors, random_state, progress, n_threads, executor
        As in `fit_gmm`. With ``max_descriptors=None``, five passes over all the sets follow the
        mini-batches.

    Returns
    -------
    Dictionary
    """
    n_atoms = positive_int(n_atoms, "n_atoms")
    n_steps = None if n_steps is None else positive_int(n_steps, "n_steps")
    k = None if k is None else positive_int(k, "k")
    l1 = real_option(l1, "l1")
    options = max_descriptors, random_state, progress, n_threads, executor
    data = TrainingData(sets, *options, model_size=n_atoms)
    build = partial(Dictionary, k=k or default_steps(DEFAULT_K, DEFAULT_K, data.width), l1=l1)
    candidates = candidate_atoms(data, n_atoms)
    return learn_atoms(data, build, unit_rows(candidates[:n_atoms]), candidates, n_steps)
