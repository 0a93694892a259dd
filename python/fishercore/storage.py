"""Models, estimators and pipelines in one ``.npz`` file: a JSON header and plain arrays.

The header holds only data. It names classes from a fixed list, and ``load`` rebuilds them through
their constructors, so a file can neither import nor run anything.
"""

import dataclasses
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._running.files import atomic_write
from .encoders import METHODS
from .errors import InputError, InputTypeError

FORMAT_VERSION = 2

_HEADER = "fishercore"
_MODULES = {
    "fishercore.models": ["FitReport", *(method.model.__name__ for method in METHODS.values())],
    "fishercore.estimators": [
        *(method.estimator for method in METHODS.values()),
        "AppendPositions", "ClassToken", "DescriptorPCA", "LinearSVM", "SetClassifier",
        "SetRegressor", "SpatialPyramid", "VectorPCA",
    ],
    "fishercore.estimators.retrieval": ["ShortVectors", "UnitDescriptors", "WithClassToken"],
    "fishercore.features": ["DenseSIFT", "DeepFeatures"],
    "sklearn.pipeline": ["Pipeline"],
}  # fmt: skip
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}
# What files of format 1 did, where a newer parameter has another default.
_FORMAT_1: dict[str, dict[str, Any]] = {
    "DeepFeatures": {"crop": True, "precision": "float32", "page": 0},
    "DenseSIFT": {"page": 0},
    "HSCFVC": {"focus": 0.0},
}
# These belong to the running process; a pipeline's `memory` is also a folder of pickles.
_NOT_STORED = ("executor", "memory")


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, an estimator or a pipeline of them to ``path``, atomically.

    Every parameter is stored, so later changes of default do not alter a saved model. An
    ``executor`` and a pipeline's ``memory`` are left out, and come back as ``None``.

    Raises
    ------
    TypeError
        If ``obj`` holds anything that :func:`load` could not bring back. Nothing is written.
    """
    if not _is_storable(obj):
        raise InputTypeError(
            "save(obj, path) takes a fishercore model, an estimator or a Pipeline of them, "
            f"not a {type(obj).__name__}"
        )
    arrays: dict[str, Any] = {}
    content = _describe(obj, arrays, type(obj).__name__)
    header = {"format": FORMAT_VERSION, "version": _core.__version__, "content": content}
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what :func:`save` wrote, without running any code from the file.

    Raises
    ------
    ValueError
        If the file is damaged, is not a fishercore file, or has a newer format.
    """
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise InputError(f"{path} is not a fishercore model file")
        with _reported_as_damage(path):
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
        if _HEADER not in arrays.files:
            raise InputError(f"{path} is an archive, but not a fishercore model file")
        with _reported_as_damage(path):
            header = json.loads(arrays[_HEADER].tobytes())
            if header["format"] <= FORMAT_VERSION:
                content = (
                    _upgraded(header["content"]) if header["format"] == 1 else header["content"]
                )
                return _build_object(content, arrays)
    raise InputError(
        f"{path} was written by a newer fishercore ({header.get('version')}, format "
        f"{header['format']}); this one reads formats up to {FORMAT_VERSION}: upgrade fishercore"
    )


def _upgraded(node: Any) -> Any:
    """Turn the header of format 1 into today's."""
    if isinstance(node, list):
        return [_upgraded(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _upgraded(item) for key, item in node.items()}
    if "parameters" in node and node.get("class") in _FORMAT_1:
        node["parameters"] |= _FORMAT_1[node["class"]]
    return node


@contextmanager
def _reported_as_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is truncated or damaged: copy or save it again") from error
    except Exception as error:  # zipfile, NumPy, json and the constructors all have their own
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error})") from error


def _class_named(name: str) -> Any:
    if name not in _MODULE_OF:
        raise InputError(f"unknown class {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def _is_storable(obj: Any) -> bool:
    """Exact classes only: a subclass would come back without its own behaviour."""
    name = type(obj).__name__
    return name in _MODULE_OF and type(obj) is _class_named(name)


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _describe(value: Any, arrays: dict[str, Any], where: str) -> Any:
    """Turn ``value`` into JSON, moving its arrays to ``arrays``; ``where`` names it in errors."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # Its state has moved on since the fit, so it would not repeat that anyway.
    if isinstance(value, PurePath):
        return str(value)
    if type(value) in (list, tuple, set, frozenset):
        items = sorted(value) if isinstance(value, set | frozenset) else value
        described = [_describe(item, arrays, f"{where}[{i}]") for i, item in enumerate(items)]
        return described if isinstance(value, list) else {"tuple": described}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": _describe_all(value, arrays, where)}
    if type(value) is dict:
        return {"pairs": _describe(list(value.items()), arrays, where)}
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:  # labels from pandas, which NumPy would pickle
            return {"objects": _describe(value.tolist(), arrays, where)}
        key = f"array{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if not _is_storable(value):
        raise InputTypeError(
            f"cannot save {where}, a {type(value).__name__}: load could not bring it back. "
            "A file holds fishercore's own classes, numbers, text and arrays; "
            "give a network by its name or folder"
        )
    if hasattr(value, "get_params"):
        names = [name for name in value.get_params(deep=False) if name not in _NOT_STORED]
    else:
        names = [field.name for field in dataclasses.fields(value) if field.init]
    fitted = {name: item for name, item in vars(value).items() if _is_fitted_name(name)}
    return {
        "class": type(value).__name__,
        "parameters": _describe_all({name: getattr(value, name) for name in names}, arrays, where),
        "fitted": _describe_all(fitted, arrays, where),
    }


def _describe_all(values: Mapping[str, Any], arrays: dict[str, Any], where: str) -> dict[str, Any]:
    return {name: _describe(item, arrays, f"{where}.{name}") for name, item in values.items()}


def _build(node: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    match node:
        case list():
            return [_build(item, arrays) for item in node]
        case {"tuple": items}:
            return tuple(_build(items, arrays))
        case {"dict": items}:
            return {name: _build(item, arrays) for name, item in items.items()}
        case {"pairs": items}:
            return dict(_build(items, arrays))
        case {"objects": items}:
            return np.array(_build(items, arrays), dtype=object)
        case {"array": key}:
            return arrays[key]
        case dict():
            return _build_object(node, arrays)
    return node


def _build_object(node: dict[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Any:
    parameters, fitted = node["parameters"], node["fitted"]
    if set(parameters) & set(_NOT_STORED) or not all(map(_is_fitted_name, fitted)):
        raise InputError(f"unexpected fields in {node['class']}")
    obj = _class_named(node["class"])(**{k: _build(v, arrays) for k, v in parameters.items()})
    for name, value in fitted.items():
        setattr(obj, name, _build(value, arrays))
    return obj
