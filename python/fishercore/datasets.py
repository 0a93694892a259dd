"""Data sets on disk: a folder with one subfolder per class, or a CSV of paths and labels."""

import csv
import io
import os
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .features.images import IMAGE_SUFFIXES

_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Dataset:
    """Files with their class names.

    Attributes
    ----------
    paths : list of Path
        Images or ``.npy`` descriptor files, each listed once.
    names : list of tuple of str
        The class names of each file.
    """

    paths: list[Path]
    names: list[tuple[str, ...]]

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

    def select(self, indices: Iterable[int]) -> "Dataset":
        """Return the data set of the files at `indices`."""
        kept = list(indices)
        return Dataset([self.paths[i] for i in kept], [self.names[i] for i in kept])


def read_dataset(path: str | os.PathLike[str]) -> Dataset:
    """List the labelled images, or ``.npy`` descriptor files, of a folder or a CSV.

    Parameters
    ----------
    path : path
        A folder with one subfolder per class, or a UTF-8 CSV with the columns ``path`` and
        ``label``. Its paths are relative to the CSV; a repeated path has several labels.

    Returns
    -------
    Dataset
        In the CSV's order, or sorted by name. Hidden files and empty classes are left out.
    """
    path = Path(path)
    pairs = _class_folders(path) if path.is_dir() else _table(path, ("path", "label"))
    found: dict[Path, set[str]] = {}
    for file, label in pairs:
        # macOS spells accents in folder names with combining characters, keyboards do not.
        found.setdefault(file, set()).add(unicodedata.normalize("NFC", label))
    if not found:
        raise ValueError(
            f"{path} has no labelled images or .npy files: give a folder with one subfolder "
            "per class, or a CSV with a row per file"
        )
    return Dataset(list(found), [tuple(sorted(names)) for names in found.values()])


def list_files(sources: Iterable[Path]) -> list[Path]:
    """List, once each, the files of folders, of CSVs with a ``path`` column, and named files."""
    files: list[Path] = []
    for source in sources:
        if source.is_dir():
            found = list(_walk(source))
        elif source.suffix.lower() in (".csv", ".tsv", ".txt"):
            found = [file for file, _ in _table(source, ("path",))]
        else:
            source.stat()
            found = [source]
        if not found:
            raise ValueError(f"{source} has no images or .npy files")
        files += found
    return list(dict.fromkeys(files))


def holds_descriptors(path: Path) -> bool:
    """Tell a file of descriptors from an image."""
    return path.suffix.lower() == ".npy"


def _is_input(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES or holds_descriptors(path)


def _visible(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link back to a folder that is being listed
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _walk(entry, (*above, real))
        elif _is_input(entry):
            yield entry


def _class_folders(root: Path) -> list[tuple[Path, str]]:
    entries = _visible(root)
    folders = [entry for entry in entries if entry.is_dir()]
    pairs = [(file, each.name) for each in folders for file in _walk(each, (root.resolve(),))]
    loose = [entry for entry in entries if entry.is_file() and _is_input(entry)]
    if pairs and loose:
        warnings.warn(
            f"left out {len(loose)} file(s) that are in no class folder, such as {loose[0]}",
            stacklevel=3,
        )
    return pairs


def _header(table: Path, lines: list[str], wanted: tuple[str, ...]) -> tuple[int, str, list[str]]:
    """Find the first line that names every wanted column: its number, separator and cells."""
    for number, line in enumerate(lines):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            cells = [cell.strip().lower() for cell in row]
            if all(name in cells for name in wanted):
                if any(cells.count(name) > 1 for name in wanted):
                    raise ValueError(f"{table}, line {number + 1}: a column is named twice")
                return number, separator, cells
    raise ValueError(f"{table} has no header line that names {' and '.join(map(repr, wanted))}")


def _table(table: Path, wanted: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
    """Yield each row's file and its last wanted cell."""
    try:
        lines = io.StringIO(table.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError:
        raise ValueError(f"{table} is not UTF-8 text: save the table as 'CSV UTF-8'") from None
    start, separator, header = _header(table, lines, wanted)
    rows = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    for row in rows:
        cells = [cell.strip() for cell in row] + [""] * len(header)
        if not any(cells):
            continue
        where = f"{table}, line {start + 1 + rows.line_num}"
        if any(cells[len(header) :]):
            raise ValueError(f"{where}: more cells than columns; quote text with {separator!r}")
        values = [cells[header.index(name)] for name in wanted]
        for name, value in zip(wanted, values, strict=True):
            if not value:
                raise ValueError(f"{where}: the {name} is empty")
            if "\n" in value:
                raise ValueError(f"{where}: the {name} spans lines; is a quote left open above?")
        file = table.parent / values[0].replace("\\", "/")
        if not file.name.startswith("."):
            yield file, values[-1]
