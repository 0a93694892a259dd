"""Checks a pursuit step by step, in float64."""

from dataclasses import replace

import numpy as np

import fishercore as fc

from .cases import codes


def problem(X, model):
    """B, lam and c of the objective |x - u B|^2 + sum(lam (u - c)^2)."""
    if isinstance(model, fc.Dictionary):
        return np.asarray(model.atoms, float), np.zeros(len(model.atoms)), 0
    counts = len(model.discriminative), len(model.residual)
    c = np.maximum(np.asarray(X, float) @ model.coder.weights.T + model.coder.bias, 0)
    B = np.vstack([model.discriminative, model.residual]).astype(float)
    return B, np.repeat([model.lam, 0], counts), np.pad(c, [(0, 0), (0, counts[1])])


def objective(X, u, B, lam, c):
    return np.sum((X - u @ B) ** 2, axis=1) + np.sum(lam * (u - c) ** 2, axis=1)


def stages(model):
    """The model cut short after each step, and the atoms which that step may take."""
    if isinstance(model, fc.Dictionary):
        return [(replace(model, k=k + 1), slice(None)) for k in range(model.k)]
    m = len(model.discriminative)
    first = [(replace(model, k1=k + 1, k2=0), slice(m)) for k in range(model.k1)]
    return first + [(replace(model, k2=k + 1), slice(m, None)) for k in range(model.k2)]


def assert_best_steps(X, model, near=1e-5):
    """Replay the kernel in float64: wherever it leaves the reference's path, it met a near-tie.

    A model that is cut short must keep its bits, so all its lengths must be screened, or none.
    """
    B, lam, c = problem(X, model)
    root_curvature = np.sqrt(np.sum(B**2, axis=1) + lam)
    u = np.zeros((len(X), len(B)))
    rounding = near * np.sqrt(objective(X, u, B, lam, c))
    for shorter, allowed in stages(model):
        slope = (X - u @ B) @ B.T + lam * (c - u)
        # In these units a step's square is its gain, whichever atom it takes.
        offered = (slope / np.where(root_curvature, root_curvature, np.inf))[:, allowed]
        after = codes(fc, X, shorter)
        assert np.count_nonzero(after != u, axis=1).max() <= 1
        taken = ((after - u) * root_curvature)[:, allowed]
        assert np.all(np.abs(np.abs(taken).max(1) - np.abs(offered).max(1)) <= rounding)
        assert np.all(np.abs((taken - offered) * (taken != 0)).max(1) <= rounding)
        u = after
    assert not u[:, root_curvature == 0].any()


def with_duplicate_and_zero(atoms):
    atoms = atoms.copy()
    if len(atoms) > 2:
        atoms[-1], atoms[1] = atoms[0], 0
    return atoms
