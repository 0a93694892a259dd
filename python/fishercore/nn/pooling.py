"""What descriptors add to blocks, and the two ways to pool that over a set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from . import arithmetic

# Sorting a term by its block costs about as much as this many products of a dense table.
_SORTING_COST = 600


class Terms(NamedTuple):
    """Row i adds ``amounts[i, j] * directions[i]`` to block ``blocks[i, j]``."""

    amounts: Tensor  # (n, k)
    blocks: Tensor | None  # (n, k), or None if column j is block j
    directions: Tensor  # (n, width)

    def table(self, n_blocks: int) -> Tensor:
        """The amounts, with a column for every block."""
        if self.blocks is None:
            return self.amounts
        zeros = self.amounts.new_zeros(len(self.amounts), n_blocks)
        return zeros.scatter_add_(1, self.blocks, self.amounts)


def sums(terms: Terms, sizes: Sequence[int], n_blocks: int) -> Tensor:
    """Return (sets, blocks, width), for sets of these sizes that lie one after another."""
    width, ragged = terms.directions.shape[1], min(sizes) != max(sizes)
    if terms.blocks is not None and terms.blocks.numel():
        dense_cost = len(terms.blocks) * n_blocks * (width + 8)
        if ragged or dense_cost > _SORTING_COST * terms.blocks.numel():
            return _sparse_sums(terms.amounts, terms.blocks, terms.directions, sizes, n_blocks)
    table = terms.table(n_blocks)
    if len(sizes) == 1:
        return (table.T @ terms.directions)[None]
    if ragged:
        pairs = zip(table.T.split(list(sizes), 1), terms.directions.split(list(sizes)), strict=True)
        return torch.stack([amounts @ directions for amounts, directions in pairs])
    shape = len(sizes), sizes[0]
    return table.unflatten(0, shape).mT @ terms.directions.unflatten(0, shape)


def _sparse_sums(
    amounts: Tensor, blocks: Tensor, directions: Tensor, sizes: Sequence[int], n_blocks: int
) -> Tensor:
    """Each block of each set is a bag of rows."""
    n_bags = len(sizes) * n_blocks
    if len(sizes) > 1:
        firsts = np.repeat(np.arange(0, n_bags, n_blocks), sizes)
        blocks = blocks + torch.as_tensor(firsts, device=blocks.device)[:, None]
    bags = blocks.flatten()
    if arithmetic.on_cpu(bags):  # NumPy sorts short integers by radix.
        short = bags.numpy().astype(np.min_scalar_type(n_bags))
        order = torch.from_numpy(short.argsort(kind="stable"))
    else:
        order = bags.argsort(stable=True)
    counts = bags.bincount(minlength=n_bags)
    pooled = embedding_bag(
        order // blocks.shape[1],
        directions,
        counts.cumsum(0) - counts,
        mode="sum",
        per_sample_weights=amounts.take(order),
    )
    return pooled.unflatten(0, (len(sizes), n_blocks))


def generalized_max(
    table: Tensor, direction: Callable[[int, Tensor], Tensor], weights: Tensor, ridge: float
) -> tuple[Tensor, Tensor]:
    """One set's blocks, and their ridge. Row i gives block j ``table[i, j] * direction(j, i)``."""
    roots = arithmetic.signed_power(weights, 0.5)
    problems = []
    for block, amounts in enumerate(table.T):
        rows = amounts.nonzero()[:, 0]
        problems.append(((roots * amounts)[rows, None] * direction(block, rows), roots[rows]))
    energy = torch.stack([phi.square().sum() for phi, _ in problems]).sum()
    rho = (ridge * arithmetic.divide(energy, weights.sum())).masked_fill(energy == 0, 1)
    return torch.stack([_ridge_regression(*problem, rho) for problem in problems]), rho


def _ridge_regression(phi: Tensor, targets: Tensor, rho: Tensor) -> Tensor:
    """Through the smaller of the two Gram matrices."""
    shift = rho * torch.eye(min(phi.shape), dtype=phi.dtype, device=phi.device)
    if len(phi) < phi.shape[1]:
        return torch.linalg.solve(phi @ phi.T + shift, targets) @ phi
    return torch.linalg.solve(phi.T @ phi + shift, targets @ phi)
