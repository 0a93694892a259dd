"""Products, normalisations with finite gradients, and selections that break ties by index."""

import math

import torch
from torch import Tensor

from ..features.arithmetic import has_onednn

_HAS_ONEDNN = has_onednn("cpu")
_LEAST_ONEDNN_WORK = 1 << 21  # Multiplications. A smaller product would not repay the call.
_MOST_SCANS = 16  # For more of the best than this, sorting beats repeated arg-max.
_SHORT_ROW = 16  # PyTorch's softmax is slow on rows that do not fill a register.
_LEAST_EXPONENT = -60.0  # exp(-60) is negligible, yet far from the slow subnormal numbers.


def on_cpu(tensor: Tensor) -> bool:
    """There, NumPy's arg-max and sort are several times as fast as PyTorch's."""
    return tensor.is_cpu


def linear(rows: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """``rows @ matrix.T + bias``. On AMD, oneDNN takes half the time of PyTorch's own choice."""
    if (
        _HAS_ONEDNN
        and rows.numel() * matrix.shape[0] >= _LEAST_ONEDNN_WORK
        and on_cpu(rows)
        and rows.dtype == torch.float32
        and not any(each is not None and each.requires_grad for each in (rows, matrix, bias))
    ):
        arrays = rows.contiguous(), matrix.contiguous(), bias
        return torch.ops.mkldnn._linear_pointwise(*arrays, "none", [], "")
    return torch.nn.functional.linear(rows, matrix, bias)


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
    exponents = (scores - largest) if scores.requires_grad else scores.sub_(largest)
    exponents.clamp_(min=_LEAST_EXPONENT)
    if scores.shape[1] < _SHORT_ROW:
        powers = exponents.exp_()
        shares = powers / powers.sum(1, keepdim=True)
    else:
        shares = exponents.softmax(1)
    least = max(least, 2 * math.exp(_LEAST_EXPONENT))
    return torch.nn.functional.threshold(shares, least, 0.0, inplace=not shares.requires_grad)
