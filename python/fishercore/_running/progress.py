"""Progress bars."""

import sys
from collections.abc import Generator
from contextlib import closing
from typing import Any

_DELAY_SECONDS = 2.0


class _Silent:
    def __enter__(self) -> "_Silent":
        return self

    def __exit__(self, *exception: object) -> None:
        return None

    def update(self, n: int = 1) -> None:
        return None


def in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


def progress_bar(progress: bool | None, total: int | None, description: str) -> Any:
    """Return a context manager with ``update(n)``. None shows long work to a watching user."""
    if progress is None:
        shown = sys.stderr is not None and (sys.stderr.isatty() or in_notebook())
    if not (shown if progress is None else progress):
        return _Silent()
    from tqdm import tqdm

    delay = 0 if progress else _DELAY_SECONDS
    return tqdm(total=total, desc=description, delay=delay, leave=bool(progress))


def with_progress(
    results: Generator[Any, None, None], progress: bool | None, total: int | None, description: str
) -> Generator[Any, None, None]:
    """Yield the results under a bar, and close their source when the reader leaves."""
    with closing(results), progress_bar(progress, total, description) as bar:
        for result in results:
            yield result
            bar.update(1)
