"""Reads a CSV that lists files. No row is lost without a word."""

from __future__ import annotations

import csv
import io
import os
import warnings
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .folders import is_input, walk

_SEPARATORS = ",;\t|"


class Table(NamedTuple):
    files: list[tuple[str, Path]]  # Each row's real path, and its path as given.
    cells: dict[str, list[str]]  # By role, such as "label".
    ignored: list[str]  # The names of the other columns.


def read_table(
    table: Path, needed: Mapping[str, str], optional: Mapping[str, str], root: Path | None
) -> Table:
    """Read the columns that play each role. "path" is one, and is relative to `root`."""
    try:
        lines = io.StringIO(table.read_text(encoding="utf-8-sig")).readlines()
        start, separator, header = _header(table, lines, [name.lower() for name in needed.values()])
        reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
        rows = [(start + 1 + reader.line_num, row) for row in reader]
    except UnicodeDecodeError:
        raise InputError(f"{table} is not UTF-8 text: save the table as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise InputError(
            f"{table} has a line that cannot be read ({error}); is a quote left open?"
        ) from None
    names = [name.lower() for name in header]
    columns = {
        role: names.index(name.lower())
        for role, name in {**optional, **needed}.items()
        if name.lower() in names
    }
    if any(names.count(names[column]) > 1 for column in columns.values()):
        raise InputError(f"{table}, line {start + 1}: a column is named twice")

    ignored = [name for i, name in enumerate(header) if name and i not in columns.values()]
    result, finder = (
        Table([], {role: [] for role in columns}, ignored),
        _Finder(root or table.parent),
    )
    hidden, last_line = [], start + 1
    for end, row in rows:
        where, last_line = f"{table}, line {last_line + 1}", end
        cells = [cell.strip() for cell in row] + [""] * len(header)
        if not any(cells) or [cell.lstrip("\ufeff") for cell in cells[: len(header)]] == header:
            continue
        if any(_holds_rows(cell, separator, len(header)) for cell in row):
            raise InputError(f"{where}: a quote is left open, and swallows the rows below it")
        if any(cells[len(header) :]):
            raise InputError(f"{where}: more cells than columns; quote text with {separator!r}")
        for role, column in columns.items():
            if not cells[column]:
                raise InputError(f"{where}: the {role} is empty")
            if "\n" in cells[column]:
                raise InputError(f"{where}: the {role} spans lines; is a quote left open?")
        file = finder.find(cells[columns["path"]], where)
        if file.name.startswith("."):
            hidden.append(file)
            continue
        result.files.append((finder.real_path(file), file))
        for role, column in columns.items():
            result.cells[role].append(cells[column])
    if hidden:
        message = f"{table}: left out {len(hidden)} row(s) of hidden files, such as {hidden[0]}"
        warnings.warn(message, stacklevel=3)
    return result


def _header(table: Path, lines: list[str], wanted: list[str]) -> tuple[int, str, list[str]]:
    """Find the first line that names every wanted column: its number, separator and cells."""
    for number, line in enumerate(lines):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            cells = [cell.strip() for cell in row]
            if set(wanted) <= {cell.lower() for cell in cells}:
                return number, separator, cells
    first = next((line.strip() for line in lines if line.strip()), "")
    raise InputError(
        f"{table} has no header line that names {' and '.join(map(repr, wanted))}; it begins with "
        f"{first[:80]!r}. --path-column and --label-column name other columns"
    )


def _holds_rows(cell: str, separator: str, columns: int) -> bool:
    """Whether a later line of a cell reads as a row, and not as more of a note."""
    for line in cell.splitlines()[1:]:
        parts = [part.strip(' "') for part in line.split(separator)]
        bare_ids = len(parts) >= max(2, columns) and f"{separator} " not in line
        if bare_ids or any(
            is_input(part) for part in parts[: len(parts) - (len(parts) < 2 <= columns)]
        ):
            return True
    return False


class _Finder:
    """Finds the file of a cell, which may be a bare identifier."""

    def __init__(self, root: Path) -> None:
        self._root, self._real_folder = root, cache(os.path.realpath)

    def find(self, cell: str, where: str) -> Path:
        file = self._root / cell.replace("\\", "/")
        if is_input(file) or file.is_file():
            return file
        # A slide's own name, such as a.svs, stands for its descriptors too.
        found = self._by_stem.get(file.name) or self._by_stem.get(file.stem, [])
        found = [each for each in found if each.parent == file.parent] or found
        if len(found) > 1:
            raise InputError(
                f"{where}: {cell!r} may be {found[0]} or {found[1]}; narrow it with --root"
            )
        return found[0] if found else file

    def real_path(self, file: Path) -> str:
        if file.is_symlink():
            return os.path.realpath(file)
        return os.path.join(self._real_folder(file.parent), file.name)

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for file in walk(self._root).values():
            index[file.stem].append(file)
        return index
