"""The Fisher vector."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..models import GMM
from .arithmetic import best, divide, linear, signed_power, softmax
from .coding import Coding, Prepared, array, parameter
from .pooling import Terms, generalized_max

_LEAST_POSTERIOR = 1e-6
_LEAST_MASS = 1e-3  # Of a component, for `intra` to scale its blocks.
_NEVER = -1e30  # The score of a component of zero weight. Infinity would give NaN in a product.


class FisherCoding(Coding):
    """Weights and variances are the fitted ones times exp(a parameter), so they stay valid."""

    fitted_weights: Tensor
    fitted_variances: Tensor

    def __init__(self, gmm: GMM, options: Mapping[str, Any]) -> None:
        super().__init__(options, *gmm.means.shape)
        self.means = parameter(gmm.means)
        self.log_weight_factors = parameter(np.zeros(gmm.weights.shape))
        self.log_variance_factors = parameter(np.zeros(gmm.variances.shape))
        self.register_buffer("fitted_weights", torch.tensor(gmm.weights))
        self.register_buffer("fitted_variances", torch.tensor(gmm.variances))

    def to_model(self) -> GMM:
        weights, means, variances = map(array, self._mixture(torch.float32))
        return GMM(weights, means, variances)

    def _mixture(self, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        fitted = self.fitted_weights.to(dtype)
        weights = fitted * self.log_weight_factors.to(dtype).exp()
        variances = self.fitted_variances.to(dtype) * self.log_variance_factors.to(dtype).exp()
        return weights * (fitted.sum() / weights.sum()), self.means.to(dtype), variances

    def prepare(self, dtype: torch.dtype) -> Prepared:
        weights, means, variances = self._mixture(dtype)
        unused = weights == 0
        # Moments about a shared origin cancel most in a component that has collapsed onto a
        # repeated value, such as flat patches or a ReLU's zero. So its mean is the origin.
        tightest = (weights[:, None] / variances).argmax(0, keepdim=True)
        origin = means.detach().gather(0, tightest)[0]
        means = means - origin
        safe_weights = weights.masked_fill(unused, 1)
        bias = safe_weights.log() - 0.5 * (variances.log() + means**2 / variances).sum(1)
        scoring = [means / variances, -0.5 / variances, bias.masked_fill(unused, _NEVER)[:, None]]
        scales = safe_weights.rsqrt().masked_fill(unused, 0)[:, None]
        return Prepared(
            origin=origin,
            weights=weights[:, None],
            means=means,
            variances=variances,
            scoring=torch.cat(scoring, 1),
            weight_scales=scales,
            mean_scales=scales * variances.rsqrt(),
            variance_scales=scales / (math.sqrt(2) * variances),
        )

    def terms(self, rows: Tensor, model: Prepared) -> Terms:
        """The directions are (x, x^2, 1), so one product scores and another gathers the moments."""
        if rows.requires_grad:
            centred = rows - model.origin
            powers = torch.cat([centred, centred**2, rows.new_ones(len(rows), 1)], 1)
        else:
            powers = rows.new_empty(len(rows), 2 * self.width + 1)
            centred = torch.sub(rows, model.origin, out=powers[:, : self.width])
            torch.mul(centred, centred, out=powers[:, self.width : -1])
            powers[:, -1] = 1
        scores, components = linear(powers, model.scoring), None
        if (self.options["top_k"] or self.n_blocks) < self.n_blocks:
            scores, components = best(scores, self.options["top_k"])
        return Terms(softmax(scores, _LEAST_POSTERIOR), components, powers)

    def from_sums(self, sums: Tensor, counts: Tensor, model: Prepared) -> Tensor:
        first, second, mass = sums.split([self.width, self.width, 1], -1)
        parts, blocks = self.options["parts"], []
        about_means = first.addcmul(mass, model.means, value=-1)
        if "means" in parts:
            blocks.append(about_means * model.mean_scales)
        if "variances" in parts:
            squares = second.addcmul(first + about_means, model.means, value=-1)
            blocks.append(squares.addcmul_(mass, model.variances, value=-1) * model.variance_scales)
        excess = mass - counts * model.weights
        return self._vectors(blocks, mass, excess * model.weight_scales, counts)

    def from_generalized_max(self, terms: Terms, weights: Tensor, model: Prepared) -> Tensor:
        table, count = terms.table(self.n_blocks), weights.sum()
        parts = [part for part in ("means", "variances") if part in self.options["parts"]]

        def direction(component: int, rows: Tensor) -> Tensor:
            offsets = terms.directions[rows, : self.width] - model.means[component]
            both = {
                "means": offsets * model.mean_scales[component],
                "variances": (offsets**2 - model.variances[component])
                * model.variance_scales[component],
            }
            return divide(torch.cat([both[part] for part in parts], 1), count)

        solved, rho = generalized_max(table, direction, weights, self.options["ridge"])
        blocks = list(solved[None].split(self.width, -1))
        mass = (weights @ table)[None, :, None]
        excess = divide((mass - count * model.weights) * model.weight_scales, count * rho)
        return self._vectors(blocks, mass, excess, None)

    def _vectors(
        self, blocks: list[Tensor], mass: Tensor, excess: Tensor, counts: Tensor | None
    ) -> Tensor:
        """Lay out the weights' part and the blocks, all divided by `counts`."""
        if counts is not None and not self._ignores_scale():
            excess, *blocks = (divide(part, counts) for part in (excess, *blocks))
        if self.options["intra"]:
            blocks = [part.masked_fill(mass < _LEAST_MASS, 0) for part in blocks]
        parts = [self.normalised(part) for part in blocks]
        if "weights" in self.options["parts"]:
            parts.insert(0, signed_power(excess.flatten(1), self.options["power"]))
        return torch.cat(parts, 1)

    def _ignores_scale(self) -> bool:
        return self.options["l2"] and not self.options["intra"]
