"""Charts of an evaluation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels

from .._running.extras import require
from .figures import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COUNTED_CLASSES = 20  # beyond this, numbers do not fit in the confusion matrix's cells
_MOST_NAMED_CLASSES = 120


def plot_accuracy_against_time(
    names: Sequence[str],
    seconds: Sequence[float],
    accuracies: Sequence[float],
    *,
    metric: str = "accuracy",
    time_label: str = "time, s",
    ax: Any = None,
) -> "Figure":
    """Draw one named point per encoder: its accuracy (0 to 1) against its time."""
    ax = axes_or_new(ax, 7, 4.5)
    points = zip(names, seconds, accuracies, strict=True)
    # A legend, because names written beside close points would cover each other.
    for i, (name, time, accuracy) in enumerate(sorted(points, key=lambda point: -point[2])):
        label = literal(f"{name}: {100 * accuracy:.1f}%")
        ax.plot(time, 100 * accuracy, "osD^vPX*"[i % 8], markersize=8, label=label)
    ax.set(xlabel=literal(time_label), ylabel=literal(f"{metric}, %"))
    ax.margins(0.08)
    ax.set_xlim(left=0)
    ax.grid(alpha=0.3)
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    return ax.figure


def plot_confusion_matrix(
    true: ArrayLike, predicted: ArrayLike, *, title: str | None = None, ax: Any = None
) -> "Figure":
    """Draw, for each true class, the share of its images that went to each predicted class."""
    counts = confusion_matrix(true, predicted)
    names = [literal(name) for name in unique_labels(true, predicted)]
    side = float(np.clip(4 + 0.12 * len(names), 5, 16))
    ax = axes_or_new(ax, side + 1, side)
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    norm = require("matplotlib.colors", "plot").PowerNorm(0.5, 0, 100)  # shows the rare errors
    picture = ax.imshow(shares, cmap="Blues", norm=norm, interpolation="nearest")
    ax.figure.colorbar(picture, ax=ax, label="share of the true class, %", shrink=0.6)
    ax.set(xlabel="predicted class", ylabel="true class", title=literal(title or ""))
    few = len(names) <= _MOST_COUNTED_CLASSES
    if len(names) <= _MOST_NAMED_CLASSES:
        size = 9 if few else 7
        ax.set_xticks(range(len(names)), names, fontsize=size, rotation=90)
        ax.set_yticks(range(len(names)), names, fontsize=size)
    if few:
        for row, column in np.argwhere(counts):
            color = "white" if shares[row, column] > 35 else "black"
            ax.text(column, row, counts[row, column], ha="center", va="center", c=color, size=8)
    return ax.figure
