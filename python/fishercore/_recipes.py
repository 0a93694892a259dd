"""Turns a model and the options of an encode function into one of the core's encoders."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _core
from ._checks import flag, real_number, top_k_option
from .models import GMM, Codebook, Dictionary, HybridDictionary, Model, SupervisedCoder, check_model

Pooling = tuple[float, bool, bool, float]


class Recipe(NamedTuple):
    """An encoder in a form that pickles and compares."""

    factory: str
    model: Model
    arguments: tuple[Any, ...]

    def encoder(self) -> _core.Encoder:
        # Making an encoder can cost more than a small set, so a model remembers its last one.
        key = self.factory, self.arguments
        last = self.model.__dict__.get("_last_encoder")
        if last is None or last[0] != key:
            encoder = getattr(_core, self.factory)(self.model._packed, *self.arguments)
            last = self.model._set("_last_encoder", (key, encoder))
        return last[1]


def pooling_options(power: float, l2: bool, intra: bool, pooling: str, ridge: float) -> Pooling:
    if pooling not in ("sum", "gmp"):
        raise ValueError(f'pooling must be "sum" or "gmp", not {pooling!r}')
    if not real_number(ridge, "ridge") > 0:
        raise ValueError(f"ridge must be positive, not {ridge}")
    ridge = float(ridge) if pooling == "gmp" else 0.0
    return real_number(power, "power"), flag(intra, "intra"), flag(l2, "l2"), ridge


def _parts(parts: Any, known: tuple[str, ...]) -> list[bool]:
    chosen = (parts,) if isinstance(parts, str) or not isinstance(parts, Iterable) else tuple(parts)
    if not chosen or any(part not in known for part in chosen):
        raise ValueError(f"parts must name one or more of {known}, not {parts!r}")
    return [part in chosen for part in known]


def fisher(gmm: GMM, pooling: Pooling, top_k: int | None, parts: Any) -> Recipe:
    arguments = top_k_option(top_k), *_parts(parts, ("weights", "means", "variances")), pooling
    return Recipe("fisher_encoder", check_model(gmm, GMM), arguments)


def vlad(codebook: Codebook, pooling: Pooling) -> Recipe:
    return Recipe("vlad_encoder", check_model(codebook, Codebook), (pooling,))


def bow(codebook: Codebook, pooling: Pooling, top_k: int | None, beta: float | None) -> Recipe:
    if beta is not None and not real_number(beta, "beta") >= 0:
        raise ValueError(f"beta must be None or a number that is not negative, not {beta}")
    arguments = top_k_option(top_k), -1.0 if beta is None else float(beta), pooling
    return Recipe("bow_encoder", check_model(codebook, Codebook), arguments)


def scfvc(dictionary: Dictionary, pooling: Pooling) -> Recipe:
    return Recipe("scfvc_encoder", check_model(dictionary, Dictionary), (pooling,))


def hscfvc(hybrid: HybridDictionary, pooling: Pooling, parts: Any) -> Recipe:
    arguments = *_parts(parts, ("discriminative", "residual")), pooling
    return Recipe("hscfvc_encoder", check_model(hybrid, HybridDictionary), arguments)


def supc(coder: SupervisedCoder, pooling: Pooling) -> Recipe:
    return Recipe("supc_encoder", check_model(coder, SupervisedCoder), (pooling,))
