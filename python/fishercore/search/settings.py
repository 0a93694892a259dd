"""What a user chose for an index. It is kept as JSON, to learn the model again later."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._options import one_of, or_else, whole_number
from ..datasets import holds_descriptors
from ..errors import InputError, InputTypeError
from ..features import DeepFeatures, DenseSIFT
from ..jobs.building import make_features
from ..storage import save

_FEATURES = {"DenseSIFT": DenseSIFT, "DeepFeatures": DeepFeatures}
_NOT_SETTINGS = ("device", "n_threads", "page")


class Settings(NamedTuple):
    """Among those that a call asks for, None leaves the choice to the index or the default."""

    features: dict[str, Any] | None = None  # The class, under "class", and its parameters.
    match: str | None = None
    model: str | None = None  # The digest of a model that the user fitted.
    key: str | None = None
    page: int | None = None

    @classmethod
    def asked(cls, features: Any, match: Any, model: Any, key: Any, page: Any) -> Settings:
        if model is not None and (features is not None or match is not None):
            raise InputError("a model brings its own features and encoder; give it alone")
        if isinstance(features, str | Path) and Path(features).is_file():
            raise InputError(f"{features} is a file, not a network; give a model with --model")
        page = getattr(features, "page", None) if page is None else page
        return cls(
            None if features is None else _described(features),
            or_else(one_of("same", "kind"), None)(match, "match"),
            None if model is None else _digest(model),
            key,
            or_else(whole_number, None)(page, "page"),
        )

    def completed(self, files: Sequence[Any]) -> Settings:
        """Fill in the defaults of a new index."""
        if self.model is not None:
            return self
        features = self.features or (None if holds_descriptors(files[0]) else _described("sift"))
        return self._replace(features=features, match=self.match or "same")

    def check_agree(self, kept: Settings, home: Path) -> None:
        for name, asked, own in zip(self._fields, self, kept, strict=True):
            if asked is not None and asked != own:
                raise InputError(
                    f"{home} was built with another --{name}; leave that option out, choose "
                    "another index, or add --overwrite to describe every file again"
                )

    def new_features(self, device: str | None) -> Any:
        """Return the unfitted features, or None for files of descriptors."""
        parameters = dict(self.features or {})
        kind = _FEATURES.get(parameters.pop("class", ""))
        if kind is DeepFeatures:
            parameters["device"] = device or "cpu"
        elif device:
            raise InputError("--device is for a network; name one with --features")
        return kind and kind(**parameters, page=self.page)


def _described(features: Any) -> dict[str, Any]:
    if isinstance(features, str | Path):
        features = (
            DenseSIFT(root=True) if str(features).lower() == "sift" else make_features(features)
        )
    if type(features) not in _FEATURES.values():
        raise InputTypeError(
            f"features must be a name, a DenseSIFT or a DeepFeatures, not {features!r:.80}"
        )
    features.check()
    parameters = {
        k: v for k, v in features.get_params(deep=False).items() if k not in _NOT_SETTINGS
    }
    if isinstance(features, DeepFeatures):
        if not isinstance(features.model, str | Path):
            raise InputTypeError("an index must load its network again: give a name or a folder")
        parameters["model"] = make_features(features.model).model
    parameters["class"] = type(features).__name__
    return json.loads(json.dumps(parameters, default=lambda numbers: numbers.tolist()))


def _digest(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        return hashlib.sha256(Path(model).read_bytes()).hexdigest()
    with tempfile.TemporaryDirectory() as folder:
        save(model, file := Path(folder, "model"))
        return _digest(file)
