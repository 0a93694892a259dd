"""Data sets on disk: a folder with one subfolder per class, or a CSV of paths and labels."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .folders import class_folders, holds_descriptors, inputs_under, suffix_of
from .labels import as_numbers, doubts, is_number, tidy
from .tables import read_table

__all__ = ["Dataset", "holds_descriptors", "list_files", "read_dataset"]

PathLike: TypeAlias = str | os.PathLike[str]
_MOST_DOUBTS = 10


@dataclass(frozen=True)
class Dataset:
    """Files with their class names.

    Attributes
    ----------
    paths : list of Path
        Images or files of descriptors, each listed once.
    names : list of tuple of str
        The class names of each file; none if the data set has no labels.
    groups : list of str or None
        Files of one group, such as a patient, stay on one side of every split.
    ignored_columns : tuple of str
    """

    paths: list[Path]
    names: list[tuple[str, ...]]
    groups: list[str] | None = None
    ignored_columns: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Dataset of {len(self.paths)} files in {len(self.classes)} classes>"

    @property
    def values(self) -> NDArray[np.float64]:
        """The labels as measured numbers."""
        for path, names in zip(self.paths, self.names, strict=True):
            if len(names) != 1:
                raise InputError(
                    f"regression needs one value for each file, but {path} has {len(names)}"
                )
            if not is_number(names[0]):
                raise InputError(f"regression needs numbers, but {path} has {names[0]!r}")
        return np.array(as_numbers([names[0] for names in self.names]))

    @property
    def classes(self) -> list[str]:
        """The sorted names of the classes that have a file."""
        return sorted({name for names in self.names for name in names})

    @property
    def multilabel(self) -> bool:
        """Whether any file has several labels."""
        return any(len(names) > 1 for names in self.names)

    @property
    def labels(self) -> NDArray[Any]:
        """One name per file or, if `multilabel`, an indicator matrix over `classes`."""
        if self.multilabel:
            return self.indicator(self.classes)
        return np.array([names[0] for names in self.names])

    def indicator(self, classes: Sequence[str]) -> NDArray[np.int8]:
        """Return a (files, classes) matrix that holds 1 where the file has the label."""
        return np.array([[name in names for name in classes] for names in self.names], np.int8)

    def select(self, indices: Iterable[int]) -> Dataset:
        """Return the data set of the files at `indices`."""
        kept = list(indices)
        paths, names = [self.paths[i] for i in kept], [self.names[i] for i in kept]
        return replace(
            self, paths=paths, names=names, groups=self.groups and [self.groups[i] for i in kept]
        )


def read_dataset(
    path: PathLike,
    *,
    path_column: str = "path",
    label_column: str | None = None,
    group_column: str | None = None,
    root: PathLike | None = None,
    needs_labels: bool = True,
) -> Dataset:
    """List the labelled images, or files of descriptors, of a folder or a CSV.

    Parameters
    ----------
    path : path
        A folder with one subfolder per class, or a UTF-8 CSV. A repeated path has several labels.
    path_column, label_column, group_column : str
        By default ``path``, ``label`` and, if there is one, ``group``. A cell of the first may be a
        bare identifier: the name, without its suffix, of one file under `root`.
    root : path, optional
        What the CSV's paths are relative to; by default its own folder.
    needs_labels : bool
        If false, a folder without subfolders or a CSV with only paths gives files without labels.

    Returns
    -------
    Dataset
        In the CSV's order, or sorted by name. Hidden files and empty classes are left out.
    """
    path, groups = Path(path), None
    ignored: list[str] = []
    if path.is_dir():
        if label_column or group_column:
            raise InputError(f"{path} is a folder, so it has no columns; give a CSV")
        rows = class_folders(path)
        if not rows and not needs_labels:
            rows = [(real, file, "") for real, file in inputs_under(path).items()]
    else:
        needed, optional = {"path": path_column}, dict[str, str]()
        (needed if label_column or needs_labels else optional)["label"] = label_column or "label"
        if group_column or "group" not in map(str.lower, (*needed.values(), *optional.values())):
            (needed if group_column else optional)["group"] = group_column or "group"
        files, cells, ignored = read_table(path, needed, optional, Path(root) if root else None)
        if "label" not in cells and ignored:
            raise InputError(
                f"{path} has no column 'label'; name one of {', '.join(ignored)} with "
                "--label-column, or give only paths to learn without labels"
            )
        rows = [
            (*file, label)
            for file, label in zip(files, cells.get("label", [""] * len(files)), strict=True)
        ]
        groups = cells.get("group")
    if not rows:
        raise InputError(
            f"{path} has no labelled images or files of descriptors: give a folder with one "
            "subfolder per class, or a CSV with a row per file"
        )
    data = replace(_gathered(rows, groups), ignored_columns=tuple(ignored))
    _warn_of_doubts(data)
    return data


def _gathered(rows: list[tuple[str, Path, str]], groups: list[str] | None) -> Dataset:
    """Join the rows of each file."""
    found: dict[str, tuple[Path, set[str], str]] = {}
    for (real, file, label), group in zip(rows, groups or [""] * len(rows), strict=True):
        _, names, first_group = found.setdefault(real, (file, set(), tidy(group)))
        names.update([tidy(label)] if label else [])
        if tidy(group) != first_group:
            raise InputError(f"{file} is in two groups, {first_group!r} and {group!r}")
    paths, labels, own_groups = zip(*found.values(), strict=True)
    return Dataset(
        list(paths), [tuple(sorted(names)) for names in labels], groups and list(own_groups)
    )


def _warn_of_doubts(data: Dataset) -> None:
    counts = Counter(name for names in data.names for name in names)
    messages = list(islice(doubts(counts), _MOST_DOUBTS))
    several = [
        f"{path} ({', '.join(names)})"
        for path, names in zip(data.paths, data.names, strict=True)
        if len(names) > 1
    ]
    if several:
        messages.append(
            f"the task is multi-label, as {len(several)} file(s) have several labels: "
            + ", ".join(several[:5])
            + ", ..." * (len(several) > 5)
        )
    for message in messages:
        warnings.warn(message, stacklevel=3)


def list_files(
    sources: Iterable[PathLike], *, path_column: str = "path", root: PathLike | None = None
) -> list[Path]:
    """List, once each, the files of folders, of CSVs with a column of paths, and named files."""
    files: dict[str, Path] = {}
    for source in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources):
        if source.is_dir():
            found = list(inputs_under(source).items())
        elif suffix_of(source) in (".csv", ".tsv", ".txt"):
            found = read_table(
                source, {"path": path_column}, {}, Path(root) if root else None
            ).files
        else:
            source.stat()
            found = [(os.path.realpath(source), source)]
        if not found:
            raise InputError(f"{source} has no images or files of descriptors")
        for real, file in found:
            files.setdefault(real, file)
    return list(files.values())
