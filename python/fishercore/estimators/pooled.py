"""Estimators from sets to vectors. Each pairs a ``fit_*`` function with an encoding function.

The dataclass fields are the constructors' parameters. They take their defaults from the functions,
and go to whichever function has a parameter of that name.
"""

# ruff: noqa: RUF009  (`default` returns immutable values)

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from .._recipes import pooling_options
from .._sets import as_set, as_sets
from ..encoders import (
    DEFAULT_RIDGE,
    bow_encode,
    fisher_encode,
    hscfvc_encode,
    scfvc_encode,
    supc_encode,
    vlad_encode,
)
from ..learning import (
    fit_codebook,
    fit_dictionary,
    fit_gmm,
    fit_hybrid_dictionary,
    fit_supervised_coder,
)
from ..learning.sampling import MaxDescriptors, Seed
from ..models import GMM, Codebook, SupervisedCoder
from .base import SetTransformer, default


@cache
def _shared_names(estimator: type, function: Callable[..., Any]) -> tuple[str, ...]:
    accepted = inspect.signature(function).parameters
    return tuple(name for name in inspect.signature(estimator).parameters if name in accepted)


class _SetEncoder(SetTransformer):
    _learn: ClassVar[Any]
    _encode: ClassVar[Any]
    _supervised: ClassVar[bool] = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn ``model_`` from the sets ``X``. Only the supervised encoders use the labels."""
        if self._supervised and y is None:
            raise ValueError(f"{type(self).__name__} learns from labels: call fit(sets, labels)")
        data = (X, y) if self._supervised else (X,)
        self.model_ = self._learn(*data, **self._options(self._learn))
        return self

    def transform(self, X: Any, weights: Any = None) -> NDArray[Any]:
        """Return one float32 row per set. ``weights`` are those of the encoding function."""
        model = self._fitted("model_")
        vectors = self._encode(X, model, weights=weights, **self._options(self._encode))
        return vectors if vectors.ndim == 2 else vectors[None]

    def _unnormalised(self, sets: Any) -> NDArray[Any]:
        options = self._options(self._encode)
        plain = {"power": 1, "intra": False, "l2": False, "progress": False, "executor": None}
        return self._encode(sets, self.model_, **{k: plain.get(k, v) for k, v in options.items()})

    def _options(self, function: Callable[..., Any]) -> dict[str, Any]:
        kind: type = type(self)
        return {name: getattr(self, name) for name in _shared_names(kind, function)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._supervised
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class _LearnedEncoder(_SetEncoder):
    max_descriptors: MaxDescriptors = default(fit_gmm, "max_descriptors")
    random_state: Seed = default(fit_gmm, "random_state")


@dataclass(eq=False, repr=False, kw_only=True)
class _BlockEncoder(_LearnedEncoder):
    pooling: str = default(fisher_encode, "pooling")
    ridge: float = DEFAULT_RIDGE  # The number, not None, so that a saved file keeps its own.

    def fit(self, X: Any, y: Any = None) -> Self:
        pooling_options(**self._options(pooling_options))  # A typo should not cost a whole fit.
        return super().fit(X, y)


@dataclass(eq=False, repr=False)
class FisherVector(_BlockEncoder):
    """Fisher vectors, or with ``top_k`` sparse ones. ``model_`` is a `GMM`.

    The parameters are those of `fit_gmm` and `fisher_encode`.
    """

    _learn, _encode = staticmethod(fit_gmm), staticmethod(fisher_encode)

    n_components: int = 256
    _: KW_ONLY
    max_iter: int = default(_learn, "max_iter")
    tol: float = default(_learn, "tol")
    init: GMM | None = default(_learn, "init")
    top_k: int | None = default(_encode, "top_k")
    parts: Sequence[str] = default(_encode, "parts")
    power: float = default(_encode, "power")
    intra: bool = default(_encode, "intra")
    l2: bool = default(_encode, "l2")


@dataclass(eq=False, repr=False)
class VLAD(_BlockEncoder):
    """Sums of residuals from the nearest centres. ``model_`` is a `Codebook`.

    The parameters are those of `fit_codebook` and `vlad_encode`.
    """

    _learn, _encode = staticmethod(fit_codebook), staticmethod(vlad_encode)

    n_centers: int = 64
    _: KW_ONLY
    max_iter: int = default(_learn, "max_iter")
    tol: float = default(_learn, "tol")
    init: Codebook | None = default(_learn, "init")
    power: float = default(_encode, "power")
    intra: bool = default(_encode, "intra")
    l2: bool = default(_encode, "l2")


@dataclass(eq=False, repr=False)
class BagOfWords(_LearnedEncoder):
    """Histograms of the nearest centres. ``model_`` is a `Codebook`.

    The parameters are those of `fit_codebook` and `bow_encode`.
    """

    _learn, _encode = staticmethod(fit_codebook), staticmethod(bow_encode)

    n_centers: int = 1024
    _: KW_ONLY
    max_iter: int = default(_learn, "max_iter")
    tol: float = default(_learn, "tol")
    init: Codebook | None = default(_learn, "init")
    top_k: int | None = default(_encode, "top_k")
    beta: float | None = default(_encode, "beta")
    power: float = default(_encode, "power")
    l2: bool = default(_encode, "l2")


@dataclass(eq=False, repr=False)
class SCFVC(_BlockEncoder):
    """Sparse-coding Fisher vectors. ``model_`` is a `Dictionary`.

    The parameters are those of `fit_dictionary` and `scfvc_encode`.
    """

    _learn, _encode = staticmethod(fit_dictionary), staticmethod(scfvc_encode)

    n_atoms: int = default(_learn, "n_atoms")
    _: KW_ONLY
    k: int | None = default(_learn, "k")
    l1: float = default(_learn, "l1")
    n_steps: int | None = default(_learn, "n_steps")
    power: float = default(_encode, "power")
    intra: bool = default(_encode, "intra")
    l2: bool = default(_encode, "l2")


@dataclass(eq=False, repr=False)
class HSCFVC(_BlockEncoder):
    """Hybrid sparse-coding Fisher vectors, learned with labels. ``model_`` is a `HybridDictionary`.

    The parameters are those of `fit_hybrid_dictionary` and `hscfvc_encode`.
    """

    _learn, _encode = staticmethod(fit_hybrid_dictionary), staticmethod(hscfvc_encode)
    _supervised = True

    n_discriminative: int = default(_learn, "n_discriminative")
    n_residual: int = default(_learn, "n_residual")
    _: KW_ONLY
    k1: int | None = default(_learn, "k1")
    k2: int | None = default(_learn, "k2")
    lam: float = default(_learn, "lam")
    coder: SupervisedCoder | None = default(_learn, "coder")
    coder_options: Mapping[str, Any] | None = default(_learn, "coder_options")
    code_scale: float = default(_learn, "code_scale")
    residual_weight: float = default(_learn, "residual_weight")
    l1_discriminative: float = default(_learn, "l1_discriminative")
    l1_residual: float = default(_learn, "l1_residual")
    n_steps: int | None = default(_learn, "n_steps")
    parts: Sequence[str] = default(_encode, "parts")
    power: float = default(_encode, "power")
    intra: bool = default(_encode, "intra")
    l2: bool = default(_encode, "l2")


@dataclass(eq=False, repr=False)
class SupC(_LearnedEncoder):
    """Sums of codes learned with labels. ``model_`` is a `SupervisedCoder`.

    The parameters are those of `fit_supervised_coder` and `supc_encode`.
    """

    _learn, _encode = staticmethod(fit_supervised_coder), staticmethod(supc_encode)
    _supervised = True

    n_codes: int = default(_learn, "n_codes")
    _: KW_ONLY
    n_steps: int = default(_learn, "n_steps")
    learning_rate: float = default(_learn, "learning_rate")
    weight_decay: float = default(_learn, "weight_decay")
    power: float = default(_encode, "power")
    l2: bool = default(_encode, "l2")


@dataclass(eq=False, repr=False, kw_only=True)
class MeanPooling(_SetEncoder):
    """Each set's mean descriptor, raised to the signed ``power`` and of unit length if ``l2``.

    ``model_`` is one standard normal component, whose Fisher vector's means part is that mean.
    """

    _encode = staticmethod(fisher_encode)

    power: float = 1.0
    l2: bool = True

    @staticmethod
    def _learn(sets: Any) -> GMM:
        for number, raw in enumerate(as_sets(sets)[1]):
            count, width = as_set(raw, number).shape
            if count:
                ones = np.ones((1, width), np.float32)
                return GMM(np.ones(1, np.float32), np.zeros_like(ones), ones)
        raise ValueError("there are no descriptors to learn the width from: no set has any rows")

    def _options(self, function: Callable[..., Any]) -> dict[str, Any]:
        fixed = {"parts": ("means",), "intra": False} if function is fisher_encode else {}
        return super()._options(function) | fixed
