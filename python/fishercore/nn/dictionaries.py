"""SCFVC, HSCFVC and SupC."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import hstack
from torch import Tensor
from torch.nn.functional import embedding_bag

from ..encoders import dual_matching_pursuit, matching_pursuit
from ..models import Dictionary, HybridDictionary, SupervisedCoder
from .arithmetic import divide, lengths, linear, signed_power
from .coding import Coding, Prepared, array, parameter
from .pooling import Terms
from .sparse_codes import Pursuit, gram_matrix, lasso

_LEAST_RESIDUAL = 1e-5  # Of the descriptor's length. A shorter one is rounding noise.


class SupcCoding(Coding):
    def __init__(self, coder: SupervisedCoder, options: Mapping[str, Any]) -> None:
        super().__init__(options, *coder.weights.shape)
        self.weights, self.bias = parameter(coder.weights), parameter(coder.bias)

    def to_model(self) -> SupervisedCoder:
        return SupervisedCoder(array(self.weights), array(self.bias))

    def prepare(self, dtype: torch.dtype) -> Prepared:
        return Prepared(weights=self.weights.to(dtype), bias=self.bias.to(dtype))

    def terms(self, rows: Tensor, model: Prepared) -> Terms:
        codes = linear(rows, model.weights, model.bias).relu_()
        return Terms(codes, None, rows.new_ones(len(rows), 1))


class ScfvcCoding(Coding):
    def __init__(self, dictionary: Dictionary, options: Mapping[str, Any]) -> None:
        super().__init__(options, *dictionary.atoms.shape)
        self.fitted, self.atoms = dictionary, parameter(dictionary.atoms)

    def to_model(self) -> Dictionary:
        return replace(self.fitted, atoms=array(self.atoms))

    def prepare(self, dtype: torch.dtype) -> Prepared:
        atoms = self.atoms.to(dtype)
        model = Prepared(atoms=atoms)
        if self.fitted.l1:
            model.for_core, model.gram = self.to_model(), gram_matrix(atoms)
        else:
            model.pursuit = Pursuit(atoms, self.fitted.k)
        return model

    def terms(self, rows: Tensor, model: Prepared) -> Terms:
        slopes, row_lengths = linear(rows, model.atoms), lengths(rows.detach())
        if self.fitted.l1:
            solved = matching_pursuit(array(rows), model.for_core)
            amounts, picks = lasso(solved, slopes, model.gram, rows.new_tensor(self.fitted.l1))
        else:
            amounts, picks = model.pursuit(slopes, row_lengths)
        return _residual_terms(rows, row_lengths, amounts, picks, model.atoms)


class HscfvcCoding(Coding):
    def __init__(self, hybrid: HybridDictionary, options: Mapping[str, Any]) -> None:
        split, width = hybrid.discriminative.shape
        first = 0 if "discriminative" in options["parts"] else split
        end = split + len(hybrid.residual) * ("residual" in options["parts"])
        super().__init__(options, end - first, width)
        self.fitted, self.split, self.first_kept = hybrid, split, first
        self.has_penalty = bool(hybrid.l1_discriminative or hybrid.l1_residual)
        self.discriminative = parameter(hybrid.discriminative)
        self.residual = parameter(hybrid.residual)
        self.coder = SupcCoding(hybrid.coder, {})

    def to_model(self) -> HybridDictionary:
        return replace(
            self.fitted,
            discriminative=array(self.discriminative),
            residual=array(self.residual),
            coder=self.coder.to_model(),
        )

    def prepare(self, dtype: torch.dtype) -> Prepared:
        first, second, hybrid = self.discriminative.to(dtype), self.residual.to(dtype), self.fitted
        atoms = torch.cat([first, second])
        scoring = torch.cat([self.coder.weights.to(dtype), atoms])
        model = Prepared(atoms=atoms, scoring=scoring, bias=self.coder.bias.to(dtype))
        if self.has_penalty:
            model.for_core = self.to_model()
            model.gram = gram_matrix(atoms, self._by_part(hybrid.lam, 0, atoms))
            model.penalties = self._by_part(hybrid.l1_discriminative, hybrid.l1_residual, atoms)
        else:
            model.first = Pursuit(first, hybrid.k1, hybrid.lam)
            model.second, model.overlaps = Pursuit(second, hybrid.k2), first @ second.T
        return model

    def terms(self, rows: Tensor, model: Prepared) -> Terms:
        hybrid, row_lengths = self.fitted, lengths(rows)
        scores = linear(rows, model.scoring)
        guide, first, second = scores.tensor_split([self.split, 2 * self.split], 1)
        guide = (guide + model.bias).relu_()
        first, guide_lengths = first.add(guide, alpha=hybrid.lam), lengths(guide)
        if self.has_penalty:
            solved = hstack(dual_matching_pursuit(array(rows), model.for_core), "csr")
            slopes = torch.cat([first, second], 1)
            amounts, picks = lasso(solved, slopes, model.gram, model.penalties)
        else:
            amounts, picks = model.first(first, row_lengths.hypot(hybrid.lam**0.5 * guide_lengths))
            if hybrid.k1:
                second = second - _combined(amounts, picks, model.overlaps)
            more, more_picks = model.second(second, row_lengths)
            amounts = torch.cat([amounts, more], 1)
            picks = torch.cat([picks, more_picks + self.split], 1)
        amounts, _, directions = _residual_terms(rows, row_lengths, amounts, picks, model.atoms)
        if hybrid.focus:
            ratios = divide(guide_lengths, row_lengths).clamp(max=1)
            amounts = amounts * signed_power(ratios, hybrid.focus)
        if self.n_blocks < len(model.atoms):
            wanted = picks - self.first_kept
            picks = wanted.clamp(0, self.n_blocks - 1)
            amounts = amounts * (picks == wanted)
        return Terms(amounts, picks, directions)

    def normalised(self, blocks: Tensor) -> Tensor:
        vectors = super().normalised(blocks)
        if self.fitted.residual_weight == 1:
            return vectors
        factors = self._by_part(1, self.fitted.residual_weight, vectors)
        kept = factors[self.first_kept : self.first_kept + self.n_blocks]
        return vectors * kept.repeat_interleave(self.width)

    def _by_part(self, discriminative: float, residual: float, like: Tensor) -> Tensor:
        """One of the two values for each atom."""
        counts = self.split, len(self.residual)
        return like.new_tensor(np.repeat([discriminative, residual], counts))


def _combined(amounts: Tensor, picks: Tensor, rows: Tensor) -> Tensor:
    """The product of sparse codes and a matrix."""
    return embedding_bag(picks, rows, mode="sum", per_sample_weights=amounts)


def _residual_terms(
    rows: Tensor, row_lengths: Tensor, amounts: Tensor, picks: Tensor, atoms: Tensor
) -> Terms:
    negated = _combined(amounts, picks, atoms).sub_(rows)  # In place, to spare a large array.
    noise = lengths(negated.detach()) < _LEAST_RESIDUAL * row_lengths
    return Terms(amounts.neg().masked_fill_(noise, 0), picks, negated)
