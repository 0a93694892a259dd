"""The two dictionaries of HSCFVC."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import positive_int
from ..models import HybridDictionary, SupervisedCoder
from .arithmetic import product, real_option, rms_length, unit_rows
from .atoms import candidate_atoms, default_steps, learn_atoms, residuals, solve_atoms
from .coder import fit_supervised_coder
from .labels import check_labels, read_labels
from .sampling import MaxDescriptors, Seed
from .training import TrainingData

DEFAULT_K1, DEFAULT_K2 = 10, 5  # Cross-validated with lam and code_scale: see docs/accuracy.md.
REGRESSION_ROWS = 8192


def fit_hybrid_dictionary(
    sets: Any,
    labels: Any,
    n_discriminative: int = 100,
    n_residual: int = 100,
    *,
    k1: int | None = None,
    k2: int | None = None,
    lam: float = 32.0,
    coder: SupervisedCoder | None = None,
    coder_options: Mapping[str, Any] | None = None,
    code_scale: float = 0.05,
    residual_weight: float = HybridDictionary.residual_weight,
    l1_discriminative: float = HybridDictionary.l1_discriminative,
    l1_residual: float = HybridDictionary.l1_residual,
    n_steps: int | None = None,
    max_descriptors: MaxDescriptors = "auto",
    random_state: Seed = 0,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> HybridDictionary:
    """Learn a supervised coder, then a discriminative and a residual dictionary together.

    Parameters
    ----------
    sets, labels
        As in `fit_supervised_coder`. With a ``coder``, the labels may be None.
    n_discriminative, n_residual : int
        The sizes of the dictionaries. The coder has ``n_discriminative`` codes.
    k1, k2 : int, optional
        Steps on each. By default 10 and 5, lowered to about d / 3 in all.
    lam, residual_weight, l1_discriminative, l1_residual : float
        As in `HybridDictionary`, whose own defaults are the paper's.
    coder : SupervisedCoder, optional
        Used in place of training one. The model holds a rescaled copy.
    coder_options : dict, optional
        ``n_steps``, ``learning_rate`` and ``weight_decay`` for `fit_supervised_coder`.
    code_scale : float
        The RMS length of the supervised codes, over that of the descriptors.
    n_steps : int, optional
        Mini-batches for the dictionaries, as in `fit_dictionary`.
    max_descriptors, random_state, progress, n_threads, executor
        As in `fit_supervised_coder` and `fit_dictionary`.

    Returns
    -------
    HybridDictionary
    """
    split = positive_int(n_discriminative, "n_discriminative")
    n_atoms = split + positive_int(n_residual, "n_residual")
    n_steps = None if n_steps is None else positive_int(n_steps, "n_steps")
    k1 = None if k1 is None else positive_int(k1, "k1", minimum=0)
    k2 = None if k2 is None else positive_int(k2, "k2", minimum=0)
    if k1 == k2 == 0:
        raise ValueError("k1 and k2 are both 0, so no atom would be used")
    code_scale = real_option(code_scale, "code_scale", positive=True)
    settings: dict[str, Any] = {
        "lam": real_option(lam, "lam"),
        "residual_weight": real_option(residual_weight, "residual_weight"),
        "l1_discriminative": real_option(l1_discriminative, "l1_discriminative"),
        "l1_residual": real_option(l1_residual, "l1_residual"),
    }
    _check_coder(coder, split)
    targets = None if coder is not None and labels is None else read_labels(labels)
    options = max_descriptors, random_state, progress, n_threads, executor
    data = TrainingData(sets, *options, model_size=n_atoms, every_set=targets is not None)
    if targets is not None:
        check_labels(targets, data.sizes > 0)
    total = DEFAULT_K1 + DEFAULT_K2
    settings["k1"] = default_steps(DEFAULT_K1, total, data.width) if k1 is None else k1
    settings["k2"] = default_steps(DEFAULT_K2, total, data.width) if k2 is None else k2
    candidates = candidate_atoms(data, n_atoms)

    if coder is None:
        coder = fit_supervised_coder(data, targets, split, progress=progress, **coder_options or {})
    scaled, regression = _regress(data, coder, code_scale)

    def build(atoms: np.ndarray) -> HybridDictionary:
        return HybridDictionary(atoms[:split], atoms[split:], scaled, **settings)

    # An atom with nothing to start from, such as that of a code which never fires, is a descriptor.
    atoms = unit_rows(candidates[:n_atoms])
    np.copyto(atoms[:split], regression, where=regression.any(axis=1, keepdims=True))
    first_stage = replace(build(atoms), k2=0) if settings["k1"] else build(atoms)
    left = unit_rows(residuals(first_stage, atoms, candidates[split:n_atoms], data.threads))
    np.copyto(atoms[split:], left, where=left.any(axis=1, keepdims=True))
    return learn_atoms(data, build, atoms, candidates, n_steps, split)


def _check_coder(coder: SupervisedCoder | None, n_codes: int) -> None:
    if coder is None:
        return
    if not isinstance(coder, SupervisedCoder):
        raise TypeError(f"coder must be a SupervisedCoder, not {type(coder).__name__}")
    if len(coder.bias) != n_codes:
        raise ValueError(
            f"the coder has {len(coder.bias)} codes, but n_discriminative is {n_codes}: "
            "each discriminative atom needs one code"
        )


def _regress(
    data: TrainingData, coder: SupervisedCoder, code_scale: float
) -> tuple[SupervisedCoder, np.ndarray]:
    """The coder at its scale, and the directions of the regression of descriptors on codes."""
    if coder.weights.shape[1] != data.width:
        raise ValueError(
            f"the coder has width {coder.weights.shape[1]}, but the descriptors have {data.width}"
        )
    rows = data.rows[data.pick(REGRESSION_ROWS)]
    codes = np.maximum(product(rows, coder.weights, data.threads) + coder.bias, 0)
    row_length, code_length = rms_length(rows), rms_length(codes)
    if not (row_length and code_length):
        raise ValueError("the coder's codes, or the descriptors, are zero on nearly every row")
    gain = np.float64(code_scale * row_length / code_length)
    scaled = SupervisedCoder(gain * coder.weights.astype(float), gain * coder.bias.astype(float))

    # Shrinking the descriptors keeps the bound on the atoms' length out of the regression.
    codes /= code_length
    both = np.hstack([rows / row_length * 1e-4, codes])
    moments = product(codes.T, both.T, data.threads)
    start = np.zeros(coder.weights.shape, np.float32)
    return scaled, unit_rows(solve_atoms(start, moments, sweeps=30))
