"""The one table of encoders. docs/methods.md defines each.

A row gives its ``*_encode`` function, its estimator, its place in saved files and its name on the
command line.
"""

from __future__ import annotations

from typing import Any

from .. import _core
from .._options import (
    LARGEST_INT,
    Option,
    flag,
    non_negative,
    one_of,
    or_else,
    positive,
    positive_int,
    some_of,
)
from ..errors import InputError
from ..models import GMM, Codebook, Dictionary, HybridDictionary, Subspace, SupervisedCoder
from .encoder import METHODS, Growth, Method
from .functions import EncodeFunction, encode_function

DEFAULT_RIDGE = 10.0  # Cross-validated: see docs/accuracy.md.

_FISHER_PARTS = ("weights", "means", "variances")
_HYBRID_PARTS = ("discriminative", "residual")


def _add(method: Method) -> EncodeFunction:
    METHODS[method.name] = method
    return encode_function(method)


def _normalisation(defaults: str) -> tuple[Option, ...]:
    own = _core.DEFAULTS[defaults]
    return (
        Option(
            "power",
            own.power,
            positive,
            "float",
            "The exponent of the signed power, which comes first.",
        ),
        Option("l2", own.l2, flag, "bool", "Scale the vector to unit length, last."),
    )


def _block_pooling(defaults: str) -> tuple[Option, ...]:
    def ridge(value: Any, name: str) -> float:
        return DEFAULT_RIDGE if value is None else positive(value, name)

    power, l2 = _normalisation(defaults)
    return (
        power,
        Option(
            "intra",
            _core.DEFAULTS[defaults].intra,
            flag,
            "bool",
            "Scale each block to unit length, after `power`.",
        ),
        l2,
        Option(
            "pooling",
            "sum",
            one_of("sum", "gmp"),
            '{"sum", "gmp"}',
            "Add up the descriptors' terms, or use generalized max pooling.",
        ),
        Option(
            "ridge",
            DEFAULT_RIDGE,
            ridge,
            "float",
            'The regularisation of "gmp", relative to the mean squared length of a code.',
        ),
    )


def _top_k(default: int | None, help: str) -> Option:
    return Option("top_k", default, or_else(positive_int, None), "int or None", help)


def _parts(known: tuple[str, ...], default: tuple[str, ...]) -> Option:
    help = f"Which of {', '.join(known)} to keep. They are always laid out in this order."
    return Option("parts", default, some_of(*known), "sequence of str", help)


def _all_is_zero(top_k: int | None) -> int:
    return min(top_k or 0, LARGEST_INT)


def _fisher(gmm: Any, pooling: Any, top_k: int | None, parts: tuple[str, ...]) -> _core.Encoder:
    kept = {part: part in parts for part in _FISHER_PARTS}
    return _core.encoders.fisher(gmm, top_k=_all_is_zero(top_k), pooling=pooling, **kept)


def _bow(codebook: Any, pooling: Any, top_k: int | None, beta: float | None) -> _core.Encoder:
    beta = -1.0 if beta is None else beta
    return _core.encoders.bow(codebook, top_k=_all_is_zero(top_k), beta=beta, pooling=pooling)


def _hscfvc(hybrid: Any, pooling: Any, parts: tuple[str, ...]) -> _core.Encoder:
    kept = {part: part in parts for part in _HYBRID_PARTS}
    return _core.encoders.hscfvc(hybrid, pooling=pooling, **kept)


def _neighbours(value: Any, name: str) -> int:
    if positive_int(value, name) > 32:
        raise InputError(f"{name} must be at most 32, not {value}")
    return int(value)


fisher_encode = _add(
    Method(
        name="fv",
        presets={"sfv": {"top_k": 5}},
        estimator="FisherVector",
        function="fisher_encode",
        summary="Fisher vectors",
        length="2 * n_components * d",
        model=GMM,
        argument="gmm",
        stands_for_model=True,
        options=(
            _top_k(
                None,
                "Keep each descriptor's largest posteriors. Five gives the sparse Fisher vector.",
            ),
            _parts(_FISHER_PARTS, ("means", "variances")),
            *_block_pooling("fisher"),
        ),
        factory=_fisher,
    )
)
vlad_encode = _add(
    Method(
        name="vlad",
        estimator="VLAD",
        function="vlad_encode",
        summary="sums of residuals from the nearest centres",
        length="n_centers * d",
        model=Codebook,
        argument="codebook",
        options=_block_pooling("vlad"),
        factory=_core.encoders.vlad,
    )
)
bow_encode = _add(
    Method(
        name="bow",
        estimator="BagOfWords",
        function="bow_encode",
        summary="histograms of the nearest centres",
        length="n_centers",
        model=Codebook,
        argument="codebook",
        sizes={"n_centers": Growth(per_set=8, least=32, full=1024)},
        options=(
            _top_k(1, "Each descriptor votes for this many nearest centres, or with None for all."),
            Option(
                "beta",
                None,
                or_else(non_negative, None),
                "float",
                "Votes are shared as softmax(-beta * distance**2). None suits the centres.",
            ),
            *_normalisation("histogram"),
        ),
        factory=_bow,
    )
)
scfvc_encode = _add(
    Method(
        name="scfvc",
        estimator="SCFVC",
        function="scfvc_encode",
        summary="sparse-coding Fisher vectors",
        length="n_atoms * d",
        model=Dictionary,
        argument="dictionary",
        stands_for_model=True,
        options=_block_pooling("sparse_coding"),
        factory=_core.encoders.scfvc,
    )
)
hscfvc_encode = _add(
    Method(
        name="hscfvc",
        estimator="HSCFVC",
        function="hscfvc_encode",
        summary="hybrid sparse-coding Fisher vectors",
        length="(n_discriminative + n_residual) * d",
        model=HybridDictionary,
        argument="hybrid",
        stands_for_model=True,
        options=(_parts(_HYBRID_PARTS, _HYBRID_PARTS), *_block_pooling("sparse_coding")),
        factory=_hscfvc,
    )
)
supc_encode = _add(
    Method(
        name="supc",
        estimator="SupC",
        function="supc_encode",
        summary="sums of supervised codes",
        length="n_codes",
        model=SupervisedCoder,
        argument="coder",
        stands_for_model=True,
        options=_normalisation("histogram"),
        factory=_core.encoders.supc,
    )
)
# Its model is the one standard normal component whose Fisher vector has the mean as its means part.
_add(
    Method(
        name="mean",
        estimator="MeanPooling",
        summary="their mean descriptor",
        length="d",
        model=GMM,
        learner="standard normal",
        options=_normalisation("unit_length"),
        factory=_core.encoders.mean,
    )
)
second_order_encode = _add(
    Method(
        name="cov",
        estimator="SecondOrder",
        function="second_order_encode",
        summary="the square root of their second moments",
        length="n_components * (n_components + 1) / 2",
        model=Subspace,
        argument="subspace",
        additive=False,
        stands_for_model=True,
        options=_normalisation("unit_length"),
        factory=_core.encoders.second_order,
    )
)
llc_encode = _add(
    Method(
        name="llc",
        estimator="LLC",
        function="llc_encode",
        summary="max-pooled locality-constrained linear codes",
        length="n_centers",
        model=Codebook,
        argument="codebook",
        additive=False,
        sizes={"n_centers": Growth(per_set=16, least=128, full=2048)},
        options=(
            Option(
                "top_k", 5, _neighbours, "int", "The nearest centres that rebuild a descriptor."
            ),
            *_normalisation("unit_length"),
        ),
        factory=_core.encoders.llc,
    )
)
