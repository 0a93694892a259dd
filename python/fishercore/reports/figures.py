"""Matplotlib figures that need no backend, and show themselves in a notebook."""

import io
from functools import cache
from typing import Any

from .._running.extras import require


@cache
def _figure_class(base: type) -> type:
    class Figure(base):
        def _repr_png_(self) -> bytes:
            # IPython knows how to show a figure only once pyplot has been imported.
            self.savefig(picture := io.BytesIO(), format="png")
            return picture.getvalue()

        def __reduce__(self) -> tuple[Any, ...]:
            return object.__new__, (base,), self.__getstate__()

    return Figure


def axes_or_new(ax: Any, width: float, height: float) -> Any:
    if ax is not None:
        return ax
    # Not through pyplot, which would need a backend and keep every figure alive.
    kind = _figure_class(require("matplotlib.figure", "plot").Figure)
    return kind((width, height), layout="compressed").add_subplot()


def literal(text: Any) -> str:
    """Keep Matplotlib from reading a name with dollar signs as a formula."""
    return str(text).replace("$", r"\$")
