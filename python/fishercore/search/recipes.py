"""The layers and the encoder that serve each kind of features and of match.

docs/search.md gives the measurements behind the numbers.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone

from .._running.extras import require
from ..errors import InputError
from ..estimators import ENCODERS, DescriptorPCA
from ..estimators.retrieval import UnitDescriptors, WithClassToken
from ..estimators.stages import Stages
from ..features import DeepFeatures, DenseSIFT

_MOST_ATOMS = 64
_MOST_NUMBERS = 32_768  # Of a vector before it is shortened; the model holds 512 times as many.
_PURSUIT_STEPS = 5
_SIFT_WIDTH = 64
_TOKEN_WEIGHT = 0.5
_LEAST_ROWS = 4  # Smaller sets are compared by their means.
_SAMPLE = {"max_descriptors": 30_000}
_SIFT_SAMPLE = {"max_descriptors": 100_000}
_VALUES = re.compile(r".*\.(v_proj|value)")
_FINAL_NORMS = ("layernorm", "norm", "post_layernorm")


def fit_features(features: Any, match: str | None, files: Sequence[str]) -> bool:
    """Fit the features, and say whether they were set to read two layers.

    To tell this very thing, a transformer's last values do better than its output, which has
    become more abstract. Its class token is still read from the output.
    """
    if match == "same" and isinstance(features, DeepFeatures) and features.layer is None:
        with suppress(InputError):  # Not every network's values lie on a grid.
            if layers := _values_and_output(features):
                features.set_params(layer=layers).fit(files)
                features.transform([np.zeros((64, 64, 3), np.uint8)])[0]
                return True
        features.set_params(layer=None)
    if features is not None:
        features.fit(files)
    return False


def _values_and_output(features: DeepFeatures) -> list[str]:
    nn = require("torch", "deep").nn
    plain = clone(features).set_params(precision="float32", device="cpu")
    parts = dict(plain.transform([]).load.network.module.named_modules())
    values = [
        n for n, part in parts.items() if _VALUES.fullmatch(n) and isinstance(part, nn.Linear)
    ]
    for norm in _FINAL_NORMS if values else ():
        if getattr(parts.get(norm), "normalized_shape", None) == (parts[values[-1]].out_features,):
            return [values[-1], norm]
    return []


def recipes(
    features: Any, match: str | None, two_layers: bool, count: int, shapes: Sequence[Sequence[int]]
) -> Iterator[Stages]:
    """Yield the model for `count` sets of such `shapes`, and then one that any sets can fit."""
    # In a model that is large for its sets, each set's residuals sum to nothing.
    size = min(max(count // 2, 2), _MOST_ATOMS)
    rows, width = np.median(shapes, axis=0).astype(int).tolist()
    if isinstance(features, DenseSIFT):
        pooling = "gmp" if match == "same" else "sum"
        fisher = ENCODERS["sfv"](size, pooling=pooling, **_SIFT_SAMPLE)
        yield Stages(features, [DescriptorPCA(_SIFT_WIDTH, **_SIFT_SAMPLE)], fisher)
    elif match == "same" and rows >= _LEAST_ROWS:
        atoms = max(2, min(size, _MOST_NUMBERS * (1 + two_layers) // width))
        steps = max(1, min(_PURSUIT_STEPS, atoms // 4, width // 4))
        coder = ENCODERS["scfvc"](atoms, k=steps, power=1, **_SAMPLE)
        scaling = UnitDescriptors(two_layers=two_layers, **_SAMPLE)
        yield Stages(features, [scaling], _with_token(features, coder))
    yield Stages(features, [], _with_token(features, ENCODERS["mean"]()))


def _with_token(features: Any, encoder: Any) -> Any:
    return WithClassToken(encoder, _TOKEN_WEIGHT) if isinstance(features, DeepFeatures) else encoder
