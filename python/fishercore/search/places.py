"""Where an index's files lie. Their names are relative, so that it can move with them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from ..errors import InputError
from .records import Records

_PROBED_FILES = 32


class Places:
    """Turns paths into names that start from the folder `base`, and back."""

    def __init__(self, base: str) -> None:
        self.base = base
        self._folder_name = cache(self._name_of_folder)

    @classmethod
    def of(cls, home: Path, records: Records) -> Places:
        """Find whether the files moved with the index at `home`, or stayed where they were."""
        notes = records.notes()
        moved = cls(os.path.normpath(home / notes["way_to_base"]))
        stayed = cls(notes["base"])
        if moved.base == stayed.base:
            return moved
        names = records.first_names(_PROBED_FILES)
        return max(moved, stayed, key=lambda own: sum(map(os.path.exists, map(own.path, names))))

    def keep(self, home: Path, records: Records) -> None:
        records.note(base=self.base, way_to_base=_relative(self.base, home))

    def name(self, file: str | os.PathLike[str]) -> str:
        """Every way to a folder gives the same name. A link to a file keeps its own."""
        folder, name = os.path.split(file)
        return self._folder_name(folder) + name

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.base, name))

    def roots(self, sources: Iterable[Path], names: Sequence[str]) -> set[str]:
        """Return the folders that must be there, or else a missing file may not be a deleted one.

        They are the folders among `sources`, the one that holds all the other files, and the
        disks that are mounted inside those. Each ends in a slash, as its files' names begin.
        """
        roots = {self._folder_name(source) for source in sources if source.is_dir()}
        folders = {self.path(name.rpartition("/")[0]) for name in names}
        outside = [own for own in folders if not any(self.holds(root, own) for root in roots)]
        for drive in {Path(folder).drive for folder in outside}:
            common = os.path.commonpath([own for own in outside if Path(own).drive == drive])
            roots.add(self._folder_name(common))
        above = {str(each) for folder in map(Path, folders) for each in (folder, *folder.parents)}
        mounts = [own for own in above if any(self.holds(root, own) for root in roots)]
        return roots | {self._folder_name(own) for own in mounts if os.path.ismount(own)}

    def holds(self, folder: str, path: str) -> bool:
        """Whether a path is, or lies under, the folder of this name."""
        return os.path.join(path, "").startswith(os.path.join(self.path(folder), ""))

    def check_deleted(self, missing: Sequence[str], roots: Iterable[str]) -> None:
        """Refuse to take the files of an unplugged disk for deleted. Its mount point may remain."""
        for root in sorted(roots) if missing else ():
            folder = self.path(root)
            if os.path.isdir(folder) and os.listdir(folder):
                continue
            if lost := sum(self.holds(root, self.path(name)) for name in missing):
                raise InputError(
                    f"{folder} is missing or empty, but the index has {lost} file(s) there. Is a "
                    "disk unplugged? If they are gone for good, name the inputs that remain and "
                    "add --prune"
                )

    def _name_of_folder(self, folder: str | Path) -> str:
        name = _relative(os.path.realpath(folder), self.base)
        return "" if name == "." else name.rstrip("/") + "/"


def _relative(path: str, start: str | Path) -> str:
    try:
        path = os.path.relpath(path, start)
    except ValueError:  # On Windows, no way leads from one drive to another.
        return Path(path).as_posix()
    return path.replace(os.sep, "/")
