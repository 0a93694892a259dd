"""The models: frozen, validated, and packed for the kernels once. Rows are components or atoms."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._options import core_int, real_number
from .errors import InputError, InputTypeError
from .sets.numbers import real_array

_Floats = NDArray[np.float32]
_M = TypeVar("_M")


@dataclass(frozen=True)
class FitReport:
    """How a fit ended.

    Attributes
    ----------
    n_iter : int
        The iterations that were run.
    objective : float
        The final value of the fit's objective.
    converged : bool
        Whether the fit stopped because the objective had settled.
    """

    n_iter: int
    objective: float
    converged: bool


class Model:
    """What the models share: they compare and pickle by value."""

    _packed: Any
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def _set(self, name: str, value: _M) -> _M:
        object.__setattr__(self, name, value)
        return value

    def _array(self, name: str, ndim: int) -> _Floats:
        array = real_array(getattr(self, name), name)
        if array.ndim != ndim or array.size == 0:
            raise InputError(f"{name} must be {ndim}-D and not empty, but has shape {array.shape}")
        with np.errstate(over="ignore"):  # The core refuses the infinity.
            data = array.astype(np.float32, copy=False).tobytes()
        # An array over bytes cannot be made writable again.
        return self._set(name, np.frombuffer(data, np.float32).reshape(array.shape))

    def _steps(self, name: str, minimum: int) -> int:
        return self._set(name, core_int(getattr(self, name), name, minimum))

    def _number(self, name: str) -> float:
        return self._set(name, real_number(getattr(self, name), name))

    def _values(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.compare}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, f.name) for f in fields(self))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return all(np.array_equal(v, getattr(other, name)) for name, v in self._values().items())

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        shown = (
            f"{name}=<{' x '.join(map(str, v.shape))}>"
            if isinstance(v, np.ndarray)
            else f"{name}={v}"
            for name, v in self._values().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def check_model(model: Any, kind: type[_M]) -> _M:
    """Return `model` if it is a `kind`."""
    if not isinstance(model, kind):
        hint = "; see GMM.from_sklearn" if hasattr(model, "covariances_") else ""
        raise InputTypeError(
            f"the model must be a fishercore.{kind.__name__}, not {type(model).__name__}{hint}"
        )
    return model


@dataclass(frozen=True, eq=False, repr=False)
class GMM(Model):
    """A Gaussian mixture with diagonal covariances.

    Parameters
    ----------
    weights : array of shape (n_components,)
        Not negative, and summing to one.
    means, variances : arrays of shape (n_components, d)
        The variances are positive.
    report : FitReport, optional
        Set by `fit_gmm`.
    """

    weights: _Floats
    means: _Floats
    variances: _Floats
    report: FitReport | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if real_array(self.variances, "variances").ndim == 3:
            raise InputError(
                "variances holds full covariances, but only diagonal ones are supported"
            )
        arrays = self._array("weights", 1), self._array("means", 2), self._array("variances", 2)
        self._set("_packed", _core.Gmm(*arrays))

    @classmethod
    def from_sklearn(cls, mixture: Any) -> GMM:
        """Convert a fitted scikit-learn mixture whose covariances are "diag" or "spherical"."""
        if not hasattr(mixture, "covariances_"):
            raise InputError(f"expected a fitted GaussianMixture, but got {mixture!r:.80}")
        if mixture.covariance_type not in ("diag", "spherical"):
            raise InputError(
                f"the mixture has {mixture.covariance_type} covariances; "
                'fit it with covariance_type="diag" or "spherical"'
            )
        variances = mixture.covariances_.reshape(len(mixture.means_), -1)
        variances = np.broadcast_to(variances, mixture.means_.shape)
        return cls(mixture.weights_, mixture.means_, variances)


@dataclass(frozen=True, eq=False, repr=False)
class Codebook(Model):
    """The centres of VLAD and the bag of words.

    Parameters
    ----------
    centers : array of shape (n_centers, d)
    report : FitReport, optional
        Set by `fit_codebook`.
    """

    centers: _Floats
    report: FitReport | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        self._set("_packed", _core.Codebook(self._array("centers", 2)))


@dataclass(frozen=True, eq=False, repr=False)
class Dictionary(Model):
    """The atoms of SCFVC.

    Parameters
    ----------
    atoms : array of shape (n_atoms, d)
        They need not have unit length.
    k : int
        Steps of matching pursuit for each descriptor.
    l1 : float
        If positive, codes minimise ``|x - u atoms|^2 + l1 |u|_1`` instead, and `k` is unused.
    """

    atoms: _Floats
    k: int = 20
    l1: float = 0.0

    def __post_init__(self) -> None:
        packed = _core.Dictionary(self._array("atoms", 2), self._steps("k", 1), self._number("l1"))
        self._set("_packed", packed)


@dataclass(frozen=True, eq=False, repr=False)
class SupervisedCoder(Model):
    """The code ``max(0, weights @ x + bias)``.

    Parameters
    ----------
    weights : array of shape (n_codes, d)
    bias : array of shape (n_codes,)
    """

    weights: _Floats
    bias: _Floats

    def __post_init__(self) -> None:
        packed = _core.SupervisedCoder(self._array("weights", 2), self._array("bias", 1))
        self._set("_packed", packed)


@dataclass(frozen=True, eq=False, repr=False)
class HybridDictionary(Model):
    """The two dictionaries of HSCFVC, and the coder that guides the first.

    Parameters
    ----------
    discriminative : array of shape (n_discriminative, d)
    residual : array of shape (n_residual, d)
    coder : SupervisedCoder
        It has one code for each discriminative atom.
    k1, k2 : int
        Steps of matching pursuit on the discriminative atoms, and then on the residual ones.
    lam : float
        How strongly the discriminative code is pulled to the supervised one.
    residual_weight : float
        Multiplies the residual blocks after `power` and `intra`, and before `l2`.
    l1_discriminative, l1_residual : float
        Positive L1 penalties replace the pursuit by the lasso.
    focus : float
        A descriptor x with the supervised code c counts ``min(1, |c| / |x|) ** focus``.
    """

    discriminative: _Floats
    residual: _Floats
    coder: SupervisedCoder
    k1: int = 20
    k2: int = 10
    lam: float = 0.5
    residual_weight: float = 1.0
    l1_discriminative: float = 0.0
    l1_residual: float = 0.0
    focus: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.coder, SupervisedCoder):
            raise InputTypeError(
                f"coder must be a SupervisedCoder, not {type(self.coder).__name__}"
            )
        settings = "lam", "residual_weight", "l1_discriminative", "l1_residual", "focus"
        packed = _core.HybridDictionary(
            self._array("discriminative", 2),
            self._array("residual", 2),
            self.coder._packed,
            self._steps("k1", 0),
            self._steps("k2", 0),
            **{name: self._number(name) for name in settings},
        )
        self._set("_packed", packed)


@dataclass(frozen=True, eq=False, repr=False)
class Subspace(Model):
    """The coordinates ``axes @ (x - origin)``, whose second moments `second_order_encode` takes.

    Parameters
    ----------
    axes : array of shape (n_components, d)
    origin : array of shape (d,)
    """

    axes: _Floats
    origin: _Floats

    def __post_init__(self) -> None:
        self._set("_packed", _core.Subspace(self._array("axes", 2), self._array("origin", 1)))
