"""Places to write to, JSON reports, and CSV cells that a spreadsheet takes as text."""

import json
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._extras import require
from ..storage import atomic_write

_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)[=+\-@\t\r]")  # a signed number is harmless


def prepare_file(path: Path | None, inputs: Iterable[Path | None] = ()) -> None:
    """Find out now, and not after the work, that `path` cannot or must not be written."""
    if path is None:
        return
    if path.is_dir():
        raise ValueError(f"{path} is a folder; give the name of a file")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is one of the inputs; choose another name for the output")
    _prepare_folder(path.parent)


def prepare_pictures(folder: Path | None) -> None:
    """Check that pictures can be drawn and written to `folder`."""
    if folder is not None:
        require("matplotlib", "plot")
        _prepare_folder(folder)


def _prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"cannot write in the folder {folder}: {error.strerror}") from error


def write_json(path: Path | None, report: dict[str, Any]) -> None:
    """Write `report`, if a file was asked for."""
    if path is not None:
        with atomic_write(path) as file:
            file.write(json.dumps(report, indent=2).encode() + b"\n")


def csv_cells(path: Path, label: Any) -> tuple[str, str]:
    """Return a path and a label that no spreadsheet runs. The path still names its file."""
    file, name = str(path), str(label)
    return "./" * bool(_FORMULA.match(file)) + file, "'" * bool(_FORMULA.match(name)) + name
