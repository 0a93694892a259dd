"""What fishercore raises for bad input. Any other exception from it is a bug of its own."""

from __future__ import annotations

import os
from typing import Any


class InputError(ValueError):
    """A file, an array or an option cannot be used. The message says why."""


class InputTypeError(InputError, TypeError):
    """An argument is of the wrong kind."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the command."""


class SetError(InputError):
    """One set cannot be used.

    Attributes
    ----------
    problem : str
        Such as "holds NaN".
    set : int
        Its position among the sets.
    row : int or None
    file : str or None
        Where it came from, if that is known.
    """

    def __init__(self, problem: str, set: int = 0, row: int | None = None) -> None:
        super().__init__(problem, set, row)
        self.problem, self.set, self.row = problem, set, row
        self.file: str | None = None

    @property
    def without_number(self) -> str:
        """The message for a reader who is told the file instead."""
        return f"{'the set' if self.row is None else f'row {self.row}'} {self.problem}"

    def __str__(self) -> str:
        row = "" if self.row is None else f", row {self.row}"
        file = "" if self.file is None else f" (from {self.file})"
        return f"set {self.set}{row} {self.problem}{file}"


class SetTypeError(SetError, InputTypeError):
    """A set does not hold real numbers."""


class UnreadableFileError(InputError):
    """A file is missing, damaged, or not what it should be.

    Attributes
    ----------
    file : str
    cause : str
    """

    def __init__(self, file: Any, cause: str) -> None:
        self.file, self.cause = os.fspath(file), cause
        super().__init__(self.file, cause)

    def __str__(self) -> str:
        return f"cannot read {self.file}: {self.cause}"


class UnreadableImageError(UnreadableFileError):
    """An image is missing, damaged, too large or of an unknown kind. The message names it."""


def cause_of(error: Exception) -> str:
    """Return what went wrong, for a message that already names the file."""
    if isinstance(error, SetError):
        return error.without_number
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
