"""Sets in the files that NumPy, HDF5, PyTorch and safetensors write. None can run code."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._running.extras import require
from ..errors import InputError, MissingExtraError, UnreadableFileError, cause_of
from .arrays import checked_set
from .descriptor_set import DescriptorSet
from .lazy import LazySets, PlainLoader
from .numbers import is_tensor

_POSITION_KEYS = ("coords", "positions")
_DESCRIPTOR_KEYS = ("features", "feats", "descriptors", "embeddings")


def read_sets(paths: Iterable[str | os.PathLike[str]], key: str | None = None) -> LazySets:
    """Return a lazy sequence with the set of each file.

    Parameters
    ----------
    paths : iterable of paths
        ``.npy``, ``.npz``, ``.h5``, ``.pt`` or ``.safetensors`` files, each with one set.
    key : str, optional
        The name of the descriptors in a file with several arrays. By default it is the only one
        that is named like "features", or else the only matrix. "coords" become the positions.

    Examples
    --------
    >>> np.savez("slide.npz", features=np.eye(3), coords=[(0, 0), (256, 0), (0, 256)])
    >>> fc.read_sets(["slide.npz"])[0]
    <DescriptorSet of 3 x 3, with positions>
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    return LazySets(paths, PlainLoader(partial(read_set, key=key), may_be_quick=True))


def read_set(path: str | os.PathLike[str], key: str | None = None) -> NDArray[Any]:
    """Read and check the set of one file."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in OPENERS:
        raise UnreadableFileError(path, f"descriptors are read from {', '.join(OPENERS)} files")
    try:
        with OPENERS[suffix](path) as content:
            if not isinstance(content, Mapping):
                return checked_set(_without_batch(content))
            rows = checked_set(_without_batch(content[_descriptor_key(content, key)][...]))
            for name in _POSITION_KEYS:
                if name in content and name != key and len(rows):
                    return DescriptorSet(rows, positions=_without_batch(content[name][...]))
            return rows
    except (MissingExtraError, MemoryError):
        raise
    except Exception as error:  # Each reader has its own errors for a damaged file.
        raise UnreadableFileError(path, cause_of(error).partition("\n")[0]) from error


def _without_batch(array: Any) -> Any:
    """Some extractors keep the batch axis of one slide."""
    return array[0] if len(array.shape) == 3 and len(array) == 1 else array


def _descriptor_key(content: Mapping[str, Any], key: str | None) -> str:
    if key is not None:
        if key not in content:
            raise InputError(f"it has no array {key!r}, only {', '.join(content)}")
        return key
    named = [name for name in content if name.lower() in _DESCRIPTOR_KEYS]
    others = (name for name in content if name not in _POSITION_KEYS)
    candidates = named or [name for name in others if len(content[name].shape) >= 2]
    if len(candidates) != 1:
        raise InputError(
            f"say with `key` (--key) which holds the descriptors: {', '.join(content)}"
        )
    return candidates[0]


@contextmanager
def _npy(path: Path) -> Iterator[Any]:
    with open(path, "rb", buffering=0) as file:
        yield np.lib.format.read_array(file, allow_pickle=False)


@contextmanager
def _npz(path: Path) -> Iterator[Any]:
    with open(path, "rb") as file:
        yield np.lib.npyio.NpzFile(file, allow_pickle=False)


@contextmanager
def _hdf5(path: Path) -> Iterator[Any]:
    h5py = require("h5py", "files")
    with open(path, "rb") as raw, h5py.File(raw, "r") as file:
        found: dict[str, Any] = {}
        file.visititems(found.__setitem__)
        yield {name: item for name, item in found.items() if isinstance(item, h5py.Dataset)}


@contextmanager
def _torch(path: Path) -> Iterator[Any]:
    content = require("torch", "deep").load(path, map_location="cpu", weights_only=True)
    if isinstance(content, Mapping):
        content = {str(name): item for name, item in content.items() if is_tensor(item)}
    elif not is_tensor(content):
        raise InputError(f"it holds a {type(content).__name__}, not a tensor or a dict of them")
    yield content


@contextmanager
def _safetensors(path: Path) -> Iterator[Any]:
    with require("safetensors", "files").safe_open(path, "np") as file:
        names = file.keys()
        in_numpy = all(file.get_slice(name).get_dtype() != "BF16" for name in names)
    yield require(
        *("safetensors.numpy", "files") if in_numpy else ("safetensors.torch", "deep")
    ).load_file(path)


OPENERS: dict[str, Callable[[Any], Any]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".pt": _torch,
    ".pth": _torch,
    ".safetensors": _safetensors,
}
