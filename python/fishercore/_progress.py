"""Progress bars."""

import sys
from typing import Any

_DELAY_SECONDS = 2.0


class _Silent:
    def __enter__(self) -> "_Silent":
        return self

    def __exit__(self, *exception: object) -> None:
        return None

    def update(self, n: int = 1) -> None:
        return None


def progress_bar(progress: bool | None, total: int | None, description: str) -> Any:
    """Return a context manager with ``update(n)``. None shows long work, on a terminal only."""
    shown = sys.stderr is not None and sys.stderr.isatty() if progress is None else progress
    if not shown:
        return _Silent()
    from tqdm import tqdm

    delay = 0 if progress else _DELAY_SECONDS
    return tqdm(total=total, desc=description, delay=delay, leave=bool(progress))
