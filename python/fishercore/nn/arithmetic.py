"""Normalisations and selections whose gradients are finite, and whose ties go as in the cores."""

import math

import torch
from torch import Tensor

_MOST_SCANS = 16  # For more of the best than this, sorting beats repeated arg-max.
_LEAST_EXPONENT = -60.0  # exp(-60) is negligible, yet far from the slow subnormal numbers.


def on_cpu(tensor: Tensor) -> bool:
    """There, NumPy's arg-max and sort are several times as fast as PyTorch's."""
    return tensor.is_cpu


def divide(numerators: Tensor, denominators: Tensor) -> Tensor:
    """The quotient. It is zero where the denominator is, and so is its gradient."""
    return numerators / denominators.masked_fill(denominators == 0, math.inf)


def lengths(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=-1, keepdim=True)


def unit(rows: Tensor) -> Tensor:
    return divide(rows, lengths(rows))


def signed_power(values: Tensor, power: float) -> Tensor:
    """sign(g) |g|^power. At zero, where a root's slope is infinite, the gradient is zero."""
    if power == 1:
        return values
    if values.requires_grad:
        return values.sign() * values.abs().masked_fill(values == 0, 1).pow(power)
    return values.abs().pow_(power).copysign_(values)


def argmax(scores: Tensor) -> Tensor:
    """Of each row. Ties go to the lower index."""
    scores = scores.detach()
    return torch.from_numpy(scores.numpy().argmax(1)) if on_cpu(scores) else scores.argmax(1)


def best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest scores of each row, and their columns. It may overwrite `scores`."""
    if count > _MOST_SCANS or not on_cpu(scores):
        columns = scores.detach().argsort(dim=1, descending=True, stable=True)[:, :count]
        return scores.gather(1, columns), columns
    left = scores.detach().clone() if scores.requires_grad else scores
    values, picks = [], []
    for _ in range(min(count, scores.shape[1])):
        picks.append(argmax(left)[:, None])
        values.append(left.gather(1, picks[-1]))
        left.scatter_(1, picks[-1], -math.inf)
    columns = torch.cat(picks, 1)
    return scores.gather(1, columns) if scores.requires_grad else torch.cat(values, 1), columns


def softmax(scores: Tensor, least: float = 0.0) -> Tensor:
    """Of each row, with shares up to `least` as zero. It may overwrite `scores`."""
    largest = scores.detach().amax(1, keepdim=True)
    if scores.requires_grad:
        shares = (scores - largest).clamp(min=_LEAST_EXPONENT).softmax(1)
    else:
        shares = scores.sub_(largest).clamp_(min=_LEAST_EXPONENT).softmax(1)
    least = max(least, 2 * math.exp(_LEAST_EXPONENT))
    return torch.nn.functional.threshold(shares, least, 0.0, inplace=not shares.requires_grad)
