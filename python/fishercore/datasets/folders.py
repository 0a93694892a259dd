"""Lists the images, or the files of descriptors, under folders. Each comes once."""

from __future__ import annotations

import os
import warnings
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError
from ..features.suffixes import IMAGE_SUFFIXES
from ..sets.stored import OPENERS

# What network drives, archivers and systems leave behind, full of thumbnails and deleted files.
_CLUTTER = frozenset(
    {"@eadir", "@__thumb", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "__macosx"}
    | {"$recycle.bin", "system volume information", "lost+found", "__pycache__"}
)
_SPLITS = frozenset(
    {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"}
)


def suffix_of(path: Path | str) -> str:
    return os.path.splitext(path)[1].lower()


def holds_descriptors(path: Path | str) -> bool:
    """Tell a file of descriptors from an image."""
    return suffix_of(path) in OPENERS


def is_input(path: Path | str) -> bool:
    return suffix_of(path) in IMAGE_SUFFIXES or holds_descriptors(path)


def _visible(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = (
            e for e in entries if not e.name.startswith(".") and e.name.lower() not in _CLUTTER
        )
        return sorted((e for e in shown if not e.name.endswith(".lrdata")), key=lambda e: e.name)


def walk(folder: Path, outside: Iterable[str] = ()) -> dict[str, Path]:
    """Return the inputs at any depth by their real paths, in order of name.

    Links are followed last, so a file keeps its own name. The real folders `outside` are skipped.
    """
    found: dict[str, Path] = {}
    seen, links = set(outside), deque([os.fspath(folder)])

    def visit(path: str, real: str) -> None:
        if real not in seen:
            seen.add(real)
            for entry in _visible(path):
                if entry.is_symlink():
                    links.append(entry.path)
                elif entry.is_dir():
                    visit(entry.path, os.path.join(real, entry.name))
                elif is_input(entry.name):
                    found.setdefault(os.path.join(real, entry.name), Path(entry.path))

    while links:
        path = links.popleft()
        if os.path.isdir(path):
            visit(path, os.path.realpath(path))
        elif is_input(path):
            found.setdefault(os.path.realpath(path), Path(path))
    return dict(sorted(found.items(), key=lambda item: item[1].parts))


def wanted_suffixes(files: Iterable[Path]) -> set[str]:
    """Beside images or ``.npy`` files, an archive is a model or a result, and not a set."""
    suffixes = set(map(suffix_of, files))
    if plain := suffixes & {*IMAGE_SUFFIXES, ".npy"}:
        return plain
    if len(suffixes) > 1:
        raise InputError(
            f"there are {' and '.join(sorted(suffixes))} files together, perhaps of the same sets; "
            "give a folder with one kind, or a table of paths"
        )
    return suffixes


def inputs_under(folder: Path) -> dict[str, Path]:
    found = walk(folder)
    wanted = wanted_suffixes(found.values())
    return {real: file for real, file in found.items() if suffix_of(file) in wanted}


def class_folders(root: Path) -> list[tuple[str, Path, str]]:
    """Return the real path, the path and the class of every file in a subfolder."""
    entries = _visible(root)
    rows = [
        (real, file, entry.name)
        for entry in entries
        if entry.is_dir()
        for real, file in walk(root / entry.name, [os.path.realpath(root)]).items()
    ]
    wanted = wanted_suffixes(file for _, file, _ in rows)
    rows = [row for row in rows if suffix_of(row[1]) in wanted]
    names = {name for _, _, name in rows}
    splits = sorted(name for name in names if name.lower() in _SPLITS)
    if len(splits) > 1 and (
        len(splits) == len(names)
        or all(file.parent != root / name for _, file, name in rows if name in splits)
    ):
        raise InputError(
            f"{' and '.join(splits)} in {root} are splits, not classes: give the training split "
            "itself, and another one with --test"
        )
    loose = [entry.path for entry in entries if entry.is_file() and suffix_of(entry.name) in wanted]
    if loose:
        message = f"left out {len(loose)} file(s) that are in no class folder, such as {loose[0]}"
        warnings.warn(message, stacklevel=3)
    return rows
