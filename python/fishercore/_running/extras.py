"""Optional dependencies."""

import importlib
from typing import Any

from ..errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}, which could not be imported ({error}). "
            f'In the fishercore checkout, run: pip install ".[{extra}]"'
        ) from error
