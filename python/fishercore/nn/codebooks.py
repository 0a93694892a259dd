"""VLAD and the bag of words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..models import Codebook
from .arithmetic import argmax, best, divide, linear, softmax
from .coding import Coding, Prepared, array, parameter
from .pooling import Terms


class _CodebookCoding(Coding):
    def __init__(self, codebook: Codebook, options: Mapping[str, Any]) -> None:
        super().__init__(options, *codebook.centers.shape)
        self.centers = parameter(codebook.centers)

    def to_model(self) -> Codebook:
        return Codebook(array(self.centers))

    def prepare(self, dtype: torch.dtype) -> Prepared:
        centers = self.centers.to(dtype)
        origin = centers.detach().mean(0)  # Small scores round less, at no cost.
        offsets = centers - origin
        bias = -(offsets * (origin + 0.5 * offsets)).sum(1)
        return Prepared(centers=centers, scoring=offsets, bias=bias)

    def _scores(self, rows: Tensor, model: Prepared) -> Tensor:
        """Minus half the squared distances, but for a constant in each row."""
        return linear(rows, model.scoring, model.bias)


class VladCoding(_CodebookCoding):
    def terms(self, rows: Tensor, model: Prepared) -> Terms:
        nearest = argmax(self._scores(rows, model))
        # Subtracting from the sums instead would leave rounding noise for `intra` to scale up.
        negated = model.centers.index_select(0, nearest).sub_(rows)
        return Terms(rows.new_full((len(rows), 1), -1), nearest[:, None], negated)


class BagOfWordsCoding(_CodebookCoding):
    def prepare(self, dtype: torch.dtype) -> Prepared:
        model = super().prepare(dtype)
        model.beta = self.options["beta"]
        if model.beta is None and self.options["top_k"] != 1:
            model.beta = self._natural_beta(model)
        return model

    def _natural_beta(self, model: Prepared) -> Tensor:
        """One over the mean squared distance from a centre to the nearest other one."""
        scores = self._scores(model.centers, model).detach().fill_diagonal_(-math.inf)
        spacing = (model.centers - model.centers[argmax(scores)]).square().sum(1).mean()
        return 1 / spacing.masked_fill(spacing == 0, 1)

    def terms(self, rows: Tensor, model: Prepared) -> Terms:
        scores, nearest = self._scores(rows, model), None
        ones, top_k = rows.new_ones(len(rows), 1), self.options["top_k"]
        if top_k == 1:
            nearest = argmax(scores)[:, None]
            # A hard vote has no slope, but must not detach the vector or hide a NaN.
            return Terms(ones.add(scores[:, :1], alpha=0), nearest, ones)
        if top_k is not None:
            scores, nearest = best(scores, top_k)
        return Terms(softmax(scores * (2 * model.beta)), nearest, ones)

    def from_sums(self, sums: Tensor, counts: Tensor, model: Prepared) -> Tensor:
        return self.normalised(divide(sums, counts))
