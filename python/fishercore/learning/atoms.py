"""The loop that learns the atoms of plain and hybrid dictionaries.

Mini-batches of codes update decaying sums U'X and U'U, and block coordinate descent solves for the
atoms (Mairal, Bach, Ponce and Sapiro, "Online Learning for Matrix Factorization and Sparse
Coding").
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from .. import _core
from .._progress import progress_bar
from ..models import Dictionary, HybridDictionary
from .arithmetic import floats, product, squared_lengths, unit_rows
from .training import Statistics, TrainingData

Model = TypeVar("Model", Dictionary, HybridDictionary)

BATCH_ROWS = 1024
MOST_STEPS, LEAST_STEPS = 400, 100  # By default; between them, PASSES over the sample.
PASSES = 20
FORGETTING = 30  # At step t the sums remember about t / FORGETTING batches.
RESEED_EVERY = 10
RESEED_UNTIL = 0.75  # Of the steps: new atoms need time to settle.
DUPLICATE_COSINE = 0.99
FULL_PASSES = 5  # After the mini-batches, when max_descriptors is None.


def default_steps(steps: int, total: int, width: int) -> int:
    """``steps`` of a default ``total``, lowered in proportion to about a third of the width."""
    return min(steps, max(1, round(steps * width / (3 * total))))


def candidate_atoms(data: TrainingData, n_atoms: int) -> np.ndarray:
    """Distinct descriptors in random order, to start and to replace atoms."""
    return data.distinct_rows(max(1024, 4 * n_atoms), n_atoms, "atoms", nonzero=True)[0]


def residuals(model: Model, atoms: np.ndarray, rows: np.ndarray, threads: int) -> np.ndarray:
    from scipy.sparse import csr_array

    codes = csr_array(_core.sparse_codes(model._packed, rows, threads), (len(rows), len(atoms)))
    return rows - codes @ atoms


def learn_atoms(
    data: TrainingData,
    build: Callable[[np.ndarray], Model],
    atoms: np.ndarray,
    candidates: np.ndarray,
    n_steps: int | None,
    split: int = 0,
) -> Model:
    """Improve ``atoms``, which ``build`` makes a model of. Residual atoms start at ``split``."""
    model = _checked(build(atoms))
    n_steps = n_steps or min(max(PASSES * len(data.rows) // BATCH_ROWS, LEAST_STEPS), MOST_STEPS)
    moments = np.zeros((len(atoms), data.width + len(atoms)))
    # Only the pull to the supervised code gives an atom's length a meaning.
    free = split if isinstance(model, HybridDictionary) and model.lam else 0
    passes = 0 if data.all_sets is None else FULL_PASSES
    with progress_bar(data.progress, n_steps + passes, "Dictionary") as bar:
        for step in range(1, n_steps + 1):
            moments *= (1 - 1 / step) ** FORGETTING
            moments += _moments(data.on_sample(model, data.pick(BATCH_ROWS)), atoms)
            atoms = _stretch(solve_atoms(atoms, moments), moments, free)
            if step % RESEED_EVERY == 0 and step <= RESEED_UNTIL * n_steps:
                wasted = _wasted(atoms, moments, split)
                if len(wasted):
                    left = squared_lengths(residuals(build(atoms), atoms, candidates, data.threads))
                    worst = np.argsort(-left, kind="stable")[: len(wasted)]
                    atoms[wasted] = unit_rows(candidates[worst])
                    moments[wasted] = moments[:, data.width + wasted] = 0
            model = build(atoms)
            bar.update(1)
        for _ in range(passes):
            moments = _moments(data.on_everything(model), atoms)
            atoms = _stretch(solve_atoms(atoms, moments, sweeps=3), moments, free)
            model = build(atoms)
            bar.update(1)
    if not moments.any():
        raise ValueError("every code is zero, so no atom can be learned: lower the l1 penalty")
    return _checked(model)


def solve_atoms(atoms: np.ndarray, moments: np.ndarray, sweeps: int = 1) -> np.ndarray:
    """Descend on ``|X - U B|^2`` with atoms at most 1 long, given the rows ``[U'X, U'U]``."""
    # The solution does not depend on the unit of the sums, but float32's range does.
    scaled = floats(moments / (_usage(atoms, moments).max() or 1))
    for _ in range(sweeps):
        atoms = _core.update_atoms(atoms, scaled)
    return atoms


def _stretch(atoms: np.ndarray, moments: np.ndarray, first: int) -> np.ndarray:
    """Atoms from ``first`` on at unit length, with the codes in ``moments`` shrunk to match.

    Pursuit ignores an atom's length, so the updates alone would let it drift to zero.
    """
    lengths = np.sqrt(squared_lengths(atoms))
    lengths[:first] = lengths[lengths == 0] = 1
    moments *= lengths[:, None]
    moments[:, atoms.shape[1] :] *= lengths
    return floats(atoms / lengths[:, None])


def _moments(statistics: Statistics, atoms: np.ndarray) -> np.ndarray:
    return statistics.terms[:, : sum(atoms.shape)]


def _usage(atoms: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return moments.diagonal(atoms.shape[1])


def _wasted(atoms: np.ndarray, moments: np.ndarray, split: int) -> np.ndarray:
    """The atoms that are hardly used, or that repeat an earlier one of the same dictionary."""
    directions = unit_rows(atoms)
    cosines = np.tril(np.abs(product(directions, directions)), -1)
    cosines[split:, :split] = 0
    usage = _usage(atoms, moments) * squared_lengths(atoms)
    unused = [part <= 1e-2 * np.median(part) for part in np.split(usage, [split]) if len(part)]
    return np.flatnonzero(np.concatenate(unused) | (cosines.max(axis=1) > DUPLICATE_COSINE))


def _checked(model: Model) -> Model:
    """Making an encoder refuses a model whose steps leave no residual."""
    pooling = (0.5, True, True, 0.0)
    if isinstance(model, Dictionary):
        _core.scfvc_encoder(model._packed, pooling)
    else:
        _core.hscfvc_encoder(model._packed, True, True, pooling)
    return model
