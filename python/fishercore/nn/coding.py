"""What the layer of each method provides, and the steps that they share."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ..models import Model
from .arithmetic import signed_power, unit
from .pooling import Terms, generalized_max

Prepared: TypeAlias = SimpleNamespace  # The tensors that depend on the model alone.


class Coding(torch.nn.Module):
    """A method's model as parameters, with its formulas. Constructors take (model, options)."""

    def __init__(self, options: Mapping[str, Any], n_blocks: int, width: int) -> None:
        super().__init__()
        self.options, self.n_blocks, self.width = dict(options), n_blocks, width

    def to_model(self) -> Model:
        raise NotImplementedError

    def prepare(self, dtype: torch.dtype) -> Prepared:
        raise NotImplementedError

    def terms(self, rows: Tensor, model: Prepared) -> Terms:
        raise NotImplementedError

    def from_sums(self, sums: Tensor, counts: Tensor, model: Prepared) -> Tensor:
        """The vectors before `l2`, from (sets, blocks, width) and the (sets, 1, 1) sizes."""
        return self.normalised(sums)

    def from_generalized_max(self, terms: Terms, weights: Tensor, model: Prepared) -> Tensor:
        """The vector of one set before `l2`, as a row."""
        blocks, _ = generalized_max(
            terms.table(self.n_blocks),
            lambda block, rows: terms.directions[rows],
            weights,
            self.options["ridge"],
        )
        return self.normalised(blocks[None])

    def normalised(self, blocks: Tensor) -> Tensor:
        blocks = signed_power(blocks, self.options["power"])
        return (unit(blocks) if self.options.get("intra") else blocks).flatten(1)


def parameter(values: Any) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.tensor(values, dtype=torch.float32))


def array(values: Tensor) -> np.ndarray:
    return values.detach().float().numpy(force=True)
