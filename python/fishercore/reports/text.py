"""JSON reports, and CSV cells that a spreadsheet takes as text."""

import json
import os
import re
from typing import Any

from .._running.files import atomic_write

_FORMULA = re.compile(
    r"(?![-+]\d+(\.\d+)?([eE][-+]?\d+)?\Z)[=+\-@\t\r]"
)  # a signed number is harmless


def write_json(path: str | os.PathLike[str], report: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(report, indent=2).encode() + b"\n")


def path_cell(path: Any) -> str:
    """Return a path that no spreadsheet runs, and that still names its file."""
    return "./" * bool(_FORMULA.match(str(path))) + str(path)


def label_cell(label: Any) -> str:
    text = f"{label:.7g}" if isinstance(label, float) and label % 1 else str(label)
    return "'" * bool(_FORMULA.match(text)) + text
