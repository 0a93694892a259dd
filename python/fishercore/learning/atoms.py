"""The loop that learns the atoms of plain and hybrid dictionaries.

Mini-batches of codes update decaying sums U'X and U'U, and block coordinate descent solves for the
atoms (Mairal, Bach, Ponce and Sapiro, "Online Learning for Matrix Factorization and Sparse
Coding").
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from .. import _core
from .._options import Option, or_else, positive_int
from .._running.progress import progress_bar
from ..encoders import METHODS, Encoder
from ..errors import InputError
from ..models import Dictionary, HybridDictionary
from .arithmetic import product, squared_lengths, unit_rows
from .training import TrainingData, gives_only_zeros

AnyDictionary = TypeVar("AnyDictionary", Dictionary, HybridDictionary)

BATCH_ROWS = 1024
MOST_STEPS, LEAST_STEPS = 400, 100  # By default; between them, PASSES over the sample.
PASSES = 20
FORGETTING = 30  # At step t the sums remember about t / FORGETTING batches.
RESEED_EVERY = 10
RESEED_UNTIL = 0.75  # Of the steps: new atoms need time to settle.
DUPLICATE_COSINE = 0.99
FULL_PASSES, FULL_SWEEPS = 5, 3  # After the mini-batches, when max_descriptors is None.
FULL_STEPS_SETS = 80


N_STEPS = Option(
    "n_steps",
    None,
    or_else(positive_int, None),
    "int",
    "Mini-batches, each of 1,024 descriptors. By default 20 passes, in 100 to 400 of them. With "
    "max_descriptors=None, five passes over all the sets follow.",
)


def default_steps(steps: int, total: int, data: TrainingData) -> int:
    """``steps`` of a default ``total``, lowered in proportion for narrow rows and for few sets.

    With few sets, long codes rebuild the training rows far better than new ones.
    """
    share = min(
        1, data.width / (3 * total), data.sample.n_sets / FULL_STEPS_SETS if data.automatic else 1
    )
    return max(1, round(steps * share))


def candidate_atoms(data: TrainingData, n_atoms: int) -> np.ndarray:
    """Distinct descriptors in random order, to start and to replace atoms."""
    return data.distinct_rows(max(1024, 4 * n_atoms), n_atoms, "atoms", nonzero=True)[0]


def residuals(
    model: AnyDictionary, atoms: np.ndarray, rows: np.ndarray, threads: int
) -> np.ndarray:
    from scipy.sparse import csr_array

    codes = csr_array(_core.sparse_codes(model._packed, rows, threads), (len(rows), len(atoms)))
    return rows - codes @ atoms


def learn_atoms(
    data: TrainingData,
    build: Callable[[np.ndarray], AnyDictionary],
    atoms: np.ndarray,
    candidates: np.ndarray,
    n_steps: int | None,
    split: int = 0,
) -> AnyDictionary:
    """Improve ``atoms``, which ``build`` makes a model of. Residual atoms start at ``split``."""
    model = build(atoms)
    _encoder_of(model)
    n_steps = n_steps or min(max(PASSES * len(data.rows) // BATCH_ROWS, LEAST_STEPS), MOST_STEPS)
    moments = np.zeros((len(atoms), data.width + len(atoms)))
    # Only the pull to the supervised code gives an atom's length a meaning. Without it the
    # updates would let the length drift to zero, so it is put back to one.
    free = split if isinstance(model, HybridDictionary) and model.lam else 0
    passes = 0 if data.all_sets is None else FULL_PASSES
    with progress_bar(data.progress, n_steps + passes, "Dictionary") as bar:
        for step in range(1, n_steps + 1):
            moments *= (1 - 1 / step) ** FORGETTING
            moments += data.on_sample(model, data.pick(BATCH_ROWS)).terms
            atoms = _core.update_atoms(atoms, moments, 1, free)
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
            moments = data.on_everything(model).terms
            atoms = _core.update_atoms(atoms, moments, FULL_SWEEPS, free)
            model = build(atoms)
            bar.update(1)
    if not moments.any():
        raise InputError("every code is zero, so no atom can be learned: lower the l1 penalty")
    if gives_only_zeros(_encoder_of(model), data):
        raise InputError(
            "these atoms leave no residual on the descriptors, so every vector would be zero: use "
            "fewer atoms or steps, give each dictionary an l1 penalty, or try VLAD or a bag of "
            "words"
        )
    return model


def _wasted(atoms: np.ndarray, moments: np.ndarray, split: int) -> np.ndarray:
    """The atoms that are hardly used, or that repeat an earlier one of the same dictionary."""
    directions = unit_rows(atoms)
    cosines = np.tril(np.abs(product(directions, directions)), -1)
    cosines[split:, :split] = 0
    usage = moments.diagonal(atoms.shape[1]) * squared_lengths(atoms)
    unused = [part <= 1e-2 * np.median(part) for part in np.split(usage, [split]) if len(part)]
    return np.flatnonzero(np.concatenate(unused) | (cosines.max(axis=1) > DUPLICATE_COSINE))


def _encoder_of(model: Dictionary | HybridDictionary) -> _core.Encoder:
    """Making one refuses a model whose steps leave no residual on any descriptors."""
    method = METHODS["scfvc" if isinstance(model, Dictionary) else "hscfvc"]
    return Encoder.of(method, model, {}).core
