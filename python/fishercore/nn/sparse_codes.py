"""Sparse codes. The atoms are chosen without a gradient, and their amounts then have the exact one.

A code is a pair of (n, k) tensors: the amounts, and the atoms that they belong to.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .arithmetic import argmax, divide, signed_power

_LEAST_STEP = 1e-6  # Of the descriptor's length: the root of the least gain.


class Pursuit:
    """Matching pursuit in Gram form, in units of each atom's curvature, so no step divides."""

    def __init__(self, atoms: Tensor, n_steps: int, lam: float = 0.0) -> None:
        gram = gram_matrix(atoms, lam)
        self.scales = divide(atoms.new_ones(len(atoms)), signed_power(gram.diagonal(), 0.5))
        self.gram, self.n_steps = gram * self.scales * self.scales[:, None], n_steps

    def __call__(self, slopes: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`slopes` are those at a code of zero. `lengths` is the root of the objective there."""
        slopes = slopes * self.scales
        if not self.n_steps:
            return slopes[:, :0], slopes.new_zeros((len(slopes), 0), dtype=torch.int64)
        if slopes.requires_grad:
            _, picks = self._steps(slopes.detach().clone())
            # A step is its atom's first slope less the earlier steps' share: a triangular system.
            overlaps = _submatrices(self.gram, picks)
            steps = torch.linalg.solve_triangular(
                overlaps, slopes.gather(1, picks)[..., None], upper=False, unitriangular=True
            )[..., 0]
        else:
            steps, picks = self._steps(slopes)
        negligible = steps.abs() <= _LEAST_STEP * lengths
        return (steps * self.scales.take(picks)).masked_fill_(negligible, 0), picks

    def _steps(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        gram, scratch = self.gram.detach(), torch.empty_like(slopes)
        steps: list[Tensor] = []
        picks: list[Tensor] = []
        for number in range(self.n_steps):
            if number:
                overlaps = torch.index_select(gram, 0, picks[-1], out=scratch)
                slopes.addcmul_(overlaps, steps[-1], value=-1)
            picks.append(argmax(torch.abs(slopes, out=scratch)))
            steps.append(slopes.gather(1, picks[-1][:, None]))
        return torch.cat(steps, 1), torch.stack(picks, 1)


def lasso(solved: Any, slopes: Tensor, gram: Tensor, penalties: Tensor) -> tuple[Tensor, Tensor]:
    """Give a gradient to `solved`, the core's sparse matrix of codes.

    While its atoms and signs stay, a lasso solves ``gram u = slopes - penalties sign(u) / 2`` on
    them. A Newton step on that system leaves a solution where it is, and carries its derivative.
    """
    codes = torch.as_tensor(solved.toarray()).to(slopes)
    most = max(1, np.diff(solved.indptr).max(initial=0))
    picks = codes.abs().topk(most).indices
    amounts = codes.gather(1, picks)
    used = amounts != 0
    errors = (slopes - codes @ gram - penalties * codes.sign() / 2).gather(1, picks) * used
    system = _submatrices(gram, picks) * (used[:, :, None] & used[:, None, :])
    # The small shift is for atoms that repeat each other, and the ones for unused places.
    shift = 100 * torch.finfo(gram.dtype).eps * system.detach().diagonal(dim1=1, dim2=2) + ~used
    return amounts + torch.linalg.solve(system + shift.diag_embed(), errors), picks


def gram_matrix(atoms: Tensor, lam: Tensor | float = 0.0) -> Tensor:
    return atoms @ atoms.T + (lam * atoms.new_ones(len(atoms))).diag()


def _submatrices(gram: Tensor, picks: Tensor) -> Tensor:
    return gram[picks[:, :, None], picks[:, None, :]]
