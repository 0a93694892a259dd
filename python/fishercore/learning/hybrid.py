"""The two dictionaries of HSCFVC."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _core
from .._options import Option, checked, instance_of, non_negative, or_else, positive, whole_number
from ..encoders.encoder import Growth
from ..errors import InputError
from ..models import HybridDictionary, SupervisedCoder
from .arithmetic import product, rms_length, unit_rows
from .atoms import N_STEPS, candidate_atoms, default_steps, learn_atoms, residuals
from .coder import TRAINING_OPTIONS, learn_coder
from .learner import Learner, size_option
from .training import TrainingData

DEFAULT_K1, DEFAULT_K2 = 10, 5  # Cross-validated with lam and code_scale: see docs/accuracy.md.
REGRESSION_ROWS = 8192


def _learn(
    data: TrainingData,
    targets: Any,
    n_discriminative: int,
    n_residual: int,
    k1: int | None,
    k2: int | None,
    coder: SupervisedCoder | None,
    coder_options: Mapping[str, Any] | None,
    code_scale: float,
    n_steps: int | None,
    **settings: Any,
) -> HybridDictionary:
    split, n_atoms = n_discriminative, n_discriminative + n_residual
    if settings["l1_discriminative"] and not settings["l1_residual"] and n_residual >= data.width:
        raise InputError(
            f"{n_residual} atoms without a penalty leave no residual on descriptors of width "
            f"{data.width}, so every vector would be zero: set l1_residual too"
        )
    total = DEFAULT_K1 + DEFAULT_K2
    settings["k1"] = default_steps(DEFAULT_K1, total, data) if k1 is None else k1
    settings["k2"] = default_steps(DEFAULT_K2, total, data) if k2 is None else k2
    candidates = candidate_atoms(data, n_atoms)

    if coder is None:
        coder = learn_coder(data, targets, split, **checked(TRAINING_OPTIONS, coder_options or {}))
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


def _check_together(options: Mapping[str, Any]) -> None:
    if options["k1"] == options["k2"] == 0:
        raise InputError("k1 and k2 are both 0, so no atom would be used")
    if options["focus"] > 4:
        raise InputError(f"focus must be from 0 to 4, not {options['focus']}")
    checked(TRAINING_OPTIONS, options["coder_options"] or {})
    coder, n_codes = options["coder"], options["n_discriminative"]
    if coder is not None and n_codes not in ("auto", len(coder.bias)):
        raise InputError(
            f"the coder has {len(coder.bias)} codes, but n_discriminative is {n_codes}: "
            "each discriminative atom needs one code"
        )


def _setting(name: str, help: str) -> Option:
    return Option(name, getattr(HybridDictionary, name), non_negative, "float", help)


_HALF_THE_ATOMS = Growth(per_set=0.25, least=1, full=100)

fit_hybrid_dictionary = Learner(
    "HybridDictionary",
    _learn,
    sizes={"n_discriminative": _HALF_THE_ATOMS, "n_residual": _HALF_THE_ATOMS},
    options=(
        size_option(
            "n_discriminative", "The size of the first dictionary, and the coder's length."
        ),
        size_option("n_residual", "The size of the second."),
        Option(
            "k1",
            None,
            or_else(whole_number, None),
            "int",
            'Steps on the first. By default 10, or fewer for narrow descriptors and small "auto" '
            "sizes.",
        ),
        Option(
            "k2",
            None,
            or_else(whole_number, None),
            "int",
            "Steps on the second. By default half as many.",
        ),
        _setting(
            "lam", "How strongly the first code is pulled to the supervised one."
        ).with_default(32.0),
        Option(
            "coder",
            None,
            or_else(instance_of(SupervisedCoder), None),
            "SupervisedCoder",
            "Used, rescaled, in place of training one. The labels may then be None.",
        ),
        Option(
            "coder_options",
            None,
            or_else(instance_of(Mapping), None),
            "dict",
            "n_steps, learning_rate and weight_decay, as in fit_supervised_coder.",
        ),
        Option(
            "code_scale",
            0.05,
            positive,
            "float",
            "The RMS length of the supervised codes, over that of the descriptors.",
        ),
        _setting("residual_weight", "Multiplies the residual blocks before the overall length."),
        _setting("l1_discriminative", "Positive L1 penalties replace the pursuit by the lasso."),
        _setting("l1_residual", "The same for the second dictionary."),
        _setting("focus", "A descriptor x with the supervised code c counts (|c| / |x|) ** focus."),
        N_STEPS,
    ),
    needs_labels=lambda options: options["coder"] is None,
    check_together=_check_together,
).function(
    "fit_hybrid_dictionary",
    "Learn a supervised coder, then a discriminative and a residual dictionary together.",
    "Returns\n-------\nHybridDictionary",
)


def _regress(
    data: TrainingData, coder: SupervisedCoder, code_scale: float
) -> tuple[SupervisedCoder, np.ndarray]:
    """The coder at its scale, and the directions of the regression of descriptors on codes."""
    if coder.weights.shape[1] != data.width:
        raise InputError(
            f"the coder has width {coder.weights.shape[1]}, but the descriptors have {data.width}"
        )
    rows = data.rows[data.pick(REGRESSION_ROWS)]
    codes = np.maximum(product(rows, coder.weights, data.threads) + coder.bias, 0)
    row_length, code_length = rms_length(rows), rms_length(codes)
    if not (row_length and code_length):
        raise InputError("the coder's codes, or the descriptors, are zero on nearly every row")
    gain = np.float64(code_scale * row_length / code_length)
    scaled = SupervisedCoder(gain * coder.weights.astype(float), gain * coder.bias.astype(float))

    # Shrinking the descriptors keeps the bound on the atoms' length out of the regression.
    codes /= code_length
    both = np.hstack([rows / row_length * 1e-4, codes])
    moments = product(codes.T, both.T, data.threads).astype(np.float64)
    start = np.zeros(coder.weights.shape, np.float32)
    return scaled, unit_rows(_core.update_atoms(start, moments, sweeps=30, first_free=len(start)))
