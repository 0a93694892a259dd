"""One row of a table: an encoder with its options, and how to learn and apply it."""

import inspect
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

import fishercore as fc

CALLS = {
    "mean": (None, None),
    "supc": (fc.fit_supervised_coder, fc.supc_encode),
    "bow": (fc.fit_codebook, fc.bow_encode),
    "vlad": (fc.fit_codebook, fc.vlad_encode),
    "fv": (fc.fit_gmm, fc.fisher_encode),
    "scfvc": (fc.fit_dictionary, fc.scfvc_encode),
    "hscfvc": (fc.fit_hybrid_dictionary, fc.hscfvc_encode),
}


# Liu et al.'s settings. They leave the scale of the code open; this one is moderate.
PAPER = {
    "scfvc": {"k": 20},
    "hscfvc": {"k1": 20, "k2": 10, "lam": 0.5, "code_scale": 0.3, "focus": 0.0},
}
# Their sizes too. The library's own follow the number of images, and would vary with the split.
SIZES = {
    "supc": {"n_codes": 100},
    "scfvc": {"n_atoms": 200},
    "hscfvc": {"n_discriminative": 100, "n_residual": 100},
}


@dataclass(frozen=True)
class Method:
    """``fit``, ``encode`` and ``coder`` hold keywords of the library's calls."""

    encoder: str
    fit: dict[str, Any] = field(default_factory=dict)
    encode: dict[str, Any] = field(default_factory=dict)
    coder: dict[str, Any] = field(default_factory=dict)
    features: str | None = None  # in place of the run's
    rows: int | None = None  # keep only the first descriptors of each set
    width: int | None = None  # centre and rotate by PCA, and keep this many dimensions
    power_last: bool = False  # take the square root after the blocks' normalisation
    svm_half: int | None = None  # the model sees the even images, the SVM the even (0) or odd (1)

    def sized_fit(self) -> dict[str, Any]:
        return SIZES.get(self.encoder, {}) | self.fit

    def fit_options(self) -> dict[str, Any]:
        """All of them, so that a changed default never meets a stale result in the cache."""
        options = _with_defaults(CALLS[self.encoder][0], self.sized_fit())
        if self.encoder == "hscfvc":
            options["coder"] = self.guide().fit_options()
        return options

    def encode_options(self) -> dict[str, Any]:
        return _with_defaults(CALLS[self.encoder][1], self.encode)

    def guide(self) -> "Method":
        """The supervised coder of an HSCFVC, which its other settings share."""
        fit = {"n_codes": self.sized_fit()["n_discriminative"], **self.coder}
        return Method("supc", fit, features=self.features, rows=self.rows, width=self.width)

    def vectors(self, sets: Any, model: Any) -> np.ndarray:
        if self.encoder == "mean":
            return fc.MeanPooling().fit_transform(sets)
        encode = CALLS[self.encoder][1]
        if not self.power_last:
            return encode(sets, model, **self.encode)
        vectors = encode(sets, model, power=1, **self.encode)
        return normalize(np.copysign(np.sqrt(np.abs(vectors)), vectors), copy=False)


# The best SCFVC by cross-validation, and so HSCFVC's fair rival.
TUNED_SCFVC = Method("scfvc", {"k": 5}, {"intra": False})


def as_in_paper(encoder: str, **fit: Any) -> Method:
    """SCFVC or HSCFVC at the paper's settings, but for the given ones."""
    return Method(encoder, PAPER[encoder] | fit)


def fv(n_components: int, width: int | None = None, **encode: Any) -> Method:
    return Method("fv", {"n_components": n_components}, encode, width=width)


def means_only(n_components: int, width: int) -> Method:
    """The Fisher vector that is as long as SCFVC's with as many atoms as components."""
    return fv(n_components, width, parts=("means",))


def _with_defaults(function: Any, options: dict[str, Any]) -> dict[str, Any]:
    if function is None:
        return {}
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty} | options
