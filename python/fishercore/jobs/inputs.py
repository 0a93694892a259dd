"""Turns files into sets of descriptors, and finds those that cannot be used."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..datasets import holds_descriptors
from ..errors import InputError, UnreadableFileError
from ..estimators.passes import Running
from ..features import DeepFeatures
from ..features.images import check_image
from ..sets import CachedSets, LazySets, read_sets
from ..sets.lazy import the_set


@dataclass(frozen=True)
class Reading:
    """How a job reads its files. Without `features`, they hold descriptors under `key`."""

    features: Any
    key: str | None = None
    skip_unreadable: bool = False

    def check_kinds(self, files: Sequence[Any]) -> None:
        """Refuse images where descriptors are expected, and the reverse."""
        for file in files:
            if holds_descriptors(file) != (self.features is None):
                wanted = "files of descriptors" if self.features is None else "images"
                raise InputError(
                    f"{file} does not belong here: these features or model take {wanted}"
                )

    def check_present(self, files: Sequence[Any]) -> None:
        """Stop now, and not after hours, at a file that is not there."""
        for file in files:
            if not self.skip_unreadable and not os.path.exists(file):
                self.leave_out(UnreadableFileError(file, "No such file or directory"))

    def sets(self, files: Sequence[Any]) -> LazySets:
        paths = _absolute(files)
        return (
            read_sets(paths, self.key) if self.features is None else self.features.transform(paths)
        )

    def sets_to_reread(self, files: Sequence[Path], running: Running) -> tuple[LazySets, Running]:
        """Return sets for several passes, and how to run those. A network sees each image once."""
        sets = self.sets(files)
        if not isinstance(self.features, DeepFeatures):
            return sets, running
        cached = CachedSets(sets)
        if running.executor is not None:  # Workers on other machines cannot reach the cache.
            for index, descriptors in enumerate(running.map(the_set, sets, "Describing")):
                cached.keep(index, descriptors)
        return cached, replace(running, executor=None)

    def leave_out(self, error: UnreadableFileError) -> None:
        """Warn of a file, or stop at it."""
        if not self.skip_unreadable:
            error.add_note("--skip-unreadable leaves such files out")
            raise error
        warnings.warn(f"left out: {error}", stacklevel=2)

    def usable(self, files: Sequence[Path], running: Running) -> list[int]:
        """Try every file before the long work starts. Return the positions of those with rows."""
        if self.features is None:
            found = running.map(_shape, self.sets(files), "Checking", tolerant=True)
        else:
            sizes = LazySets(_absolute(files), partial(check_image, page=self.features.page))
            found = running.map(the_set, sizes, "Checking", tolerant=True)
        kept, empty = [], []
        widths: dict[int, Path] = {}
        for position, shape in enumerate(found):
            if isinstance(shape, UnreadableFileError):
                self.leave_out(shape)
            elif not (shape[0] if self.features is None else self.features.describes(shape)):
                empty.append(files[position])
            else:
                kept.append(position)
                widths.setdefault(0 if self.features else shape[1], files[position])
            if len(widths) > 1:
                examples = " and ".join(f"{width} in {file}" for width, file in widths.items())
                raise InputError(f"the descriptors differ in width: {examples}")
        if not kept:
            raise InputError("none of the files could be read, or has any descriptors")
        if empty:
            named = ", ".join(map(str, empty[:10]))
            warnings.warn(
                f"left out {len(empty)} file(s) without descriptors: {named}", stacklevel=2
            )
        return kept


def _absolute(files: Sequence[Any]) -> list[str]:
    """A cluster's workers have working directories of their own."""
    here = os.getcwd()
    return [os.path.join(here, file) for file in files]


def _shape(index: int, raw: Any, threads: int) -> tuple[int, ...]:
    return raw.shape
