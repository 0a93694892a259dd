"""Turning files into sets of descriptors, and finding those that cannot be read."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..datasets import Dataset, holds_descriptors
from ..features.images import UnreadableImageError, check_image
from ..lazy import LazySets
from ..learning.sampling import read_set
from .running import Runner

SKIP_HINT = "--skip-unreadable leaves such files out"


class UnreadableSetError(ValueError):
    """A ``.npy`` file is missing, damaged, or not a finite matrix. The message names it."""


UNREADABLE = (UnreadableImageError, UnreadableSetError)


def load_descriptors(path: Path) -> NDArray[Any]:
    """Read one set from a ``.npy`` file, without pickle."""
    try:
        with open(path, "rb") as file:
            return read_set(0, np.lib.format.read_array(file, allow_pickle=False), 1)
    except (OSError, ValueError, TypeError) as error:
        raise UnreadableSetError(f"cannot read {path}: {cause(error)}") from error


def cause(error: Exception) -> str:
    """Return an error's text without the number of its set, for which a file's name stands."""
    text = getattr(error, "strerror", None) or str(error)
    return text.replace("set 0, ", "").replace("set 0", "the set")


def as_lazy_sets(features: Any, files: Sequence[Path]) -> LazySets:
    """Return the files' descriptors; without `features`, the files hold them already."""
    # A cluster's workers have working directories of their own.
    paths = [file.absolute() for file in files]
    return LazySets(paths, load_descriptors) if features is None else features.transform(paths)


def check_kind(features: Any, files: Sequence[Path]) -> None:
    """Refuse images where descriptors are expected, and the reverse."""
    for file in files:
        if holds_descriptors(file) != (features is None):
            wanted = ".npy descriptors" if features is None else "images"
            raise ValueError(f"{file} does not belong here: these features or model take {wanted}")


def _inspect(index: int, path: str, threads: int) -> ValueError | int:
    """Return a file's error, or else the width of its descriptors (0 if that is unknown)."""
    try:
        if not holds_descriptors(Path(path)):
            check_image(path)
            return 0
        count, width = load_descriptors(Path(path)).shape
    except UNREADABLE as error:
        return error
    return width if count else 0


def readable(files: Sequence[Path], runner: Runner, skip: bool) -> list[int]:
    """Try every file before the long work starts, and return the positions of the good ones."""
    paths = LazySets([file.absolute() for file in files], os.fspath)
    kept = []
    widths: dict[int, Path] = {}
    for position, found in enumerate(runner.map(_inspect, paths, "Checking")):
        if isinstance(found, ValueError):
            if not skip:
                found.add_note(SKIP_HINT)
                raise found
            print(f"fishercore: left out: {found}", file=sys.stderr)
            continue
        kept.append(position)
        if found:
            widths.setdefault(found, files[position])
        if len(widths) > 1:
            examples = " and ".join(f"{width} in {file}" for width, file in widths.items())
            raise ValueError(f"the descriptors differ in width: {examples}")
    return kept


def readable_part(data: Dataset, runner: Runner, skip: bool) -> Dataset:
    """Return the data set without its unreadable files."""
    kept = readable(data.paths, runner, skip)
    if not kept:
        raise ValueError("none of the files could be read")
    return data.select(kept)


def left_out(before: Sequence[Path], after: Sequence[Path]) -> list[str]:
    """List the files that were skipped."""
    kept = set(after)
    return [str(file) for file in before if file not in kept]
