"""Pictures of results. Each call returns a Matplotlib figure, or draws on the ``ax`` given."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels

from ._extras import require
from .estimators import descriptor_contributions
from .features.images import read_rgb

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COUNTED_CLASSES = 20  # beyond this, numbers do not fit in the confusion matrix's cells
_MOST_NAMED_CLASSES = 120
_MAP_SIDE = 512  # pixels along the longer side of a heat map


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
    ax = _axes(ax, 7, 4.5)
    points = zip(names, seconds, accuracies, strict=True)
    # A legend, because names written beside close points would cover each other.
    for i, (name, time, accuracy) in enumerate(sorted(points, key=lambda point: -point[2])):
        label = _literal(f"{name}: {100 * accuracy:.1f}%")
        ax.plot(time, 100 * accuracy, "osD^vPX*"[i % 8], markersize=8, label=label)
    ax.set(xlabel=_literal(time_label), ylabel=_literal(f"{metric}, %"))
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
    names = [_literal(name) for name in unique_labels(true, predicted)]
    side = float(np.clip(4 + 0.12 * len(names), 5, 16))
    ax = _axes(ax, side + 1, side)
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    norm = require("matplotlib.colors", "plot").PowerNorm(0.5, 0, 100)  # shows the rare errors
    picture = ax.imshow(shares, cmap="Blues", norm=norm, interpolation="nearest")
    ax.figure.colorbar(picture, ax=ax, label="share of the true class, %", shrink=0.6)
    ax.set(xlabel="predicted class", ylabel="true class", title=_literal(title or ""))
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


def plot_heat_map(pipeline: Any, image: Any, label: Any = None, *, ax: Any = None) -> "Figure":
    """Draw over an image how much each descriptor added to a class's score.

    Parameters
    ----------
    pipeline : fitted Pipeline
        ``DenseSIFT`` or ``DeepFeatures``, optionally ``DescriptorPCA``, an encoder that pools by
        summing, and a linear classifier.
    image : path, Pillow image or array
    label : optional
        One of the classifier's ``classes_``; by default the one with the highest score.
    """
    steps = [step for _, step in pipeline.steps if step not in (None, "passthrough")]
    if len(steps) < 3 or not hasattr(steps[0], "centers") or not hasattr(steps[-1], "coef_"):
        raise ValueError(
            "a heat map needs a fitted pipeline of image features, an encoder "
            "and a linear classifier"
        )
    ax = _axes(ax, 7, 5)
    *describers, encoder, classifier = steps
    sets = [image]
    for step in describers:
        sets = [step.transform(sets)[0]]
    if not len(sets[0]):
        raise ValueError("the image is smaller than one patch: it has no descriptors to draw")
    name, coef = _class_direction(classifier, encoder.transform(sets), label)
    shares = descriptor_contributions(encoder, sets[0], coef)

    photo = read_rgb(image).convert("L")
    extent = (-0.5, photo.width - 0.5, photo.height - 0.5, -0.5)
    heat = _spread(steps[0].centers(image), shares, photo.size)
    ax.imshow(np.asarray(photo), cmap="gray", vmin=0, vmax=255, extent=extent)
    opacity = 0.25 + 0.55 * np.abs(heat)
    picture = ax.imshow(heat, cmap="bwr", vmin=-1, vmax=1, alpha=opacity, extent=extent)
    bar = ax.figure.colorbar(picture, ax=ax, shrink=0.6)
    bar.set_ticks([-1, 0, 1], labels=["against", "0", "for"])
    ax.set(title=_literal(f"Evidence for {name}"), xticks=[], yticks=[])
    return ax.figure


def _class_direction(classifier: Any, vector: NDArray[Any], label: Any) -> tuple[Any, NDArray[Any]]:
    """The name and coefficients of ``label``, or of the class that scores highest."""
    classes = classifier.classes_.tolist()
    coef, scores = classifier.coef_, np.ravel(classifier.decision_function(vector))
    if len(coef) == 1:  # two classes share one row
        coef, scores = np.vstack([-coef, coef]), np.hstack([-scores, scores])
    if label is not None and label not in classes:
        raise ValueError(f"{label!r} is not one of the classifier's classes_")
    number = int(scores.argmax()) if label is None else classes.index(label)
    return getattr(classifier, "label_names_", classes)[number], coef[number]


def _spread(centers: NDArray[Any], shares: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """Blur the shares into a map of the image, scaled to at most 1 in magnitude."""
    zoom = _MAP_SIDE / max(size)
    columns, rows = (max(1, round(side * zoom)) for side in size)
    points = (centers + 0.5) * zoom
    heat = np.zeros((rows, columns))
    x, y = points.astype(int).clip(0, (columns - 1, rows - 1)).T
    np.add.at(heat, (y, x), shares)
    # Wide enough to hide the grid of a network's few descriptors; SIFT's many need a floor.
    distinct = np.unique(points, axis=0)
    gaps = KDTree(distinct).query(distinct, k=2)[0][:, 1]
    sigma = np.clip(0.6 * gaps.max(), _MAP_SIDE / 32, _MAP_SIDE / 8)
    heat = gaussian_filter(heat, sigma)
    # One descriptor alone in its component can outweigh the rest, and would set the scale.
    return np.clip(heat / (np.quantile(np.abs(heat), 0.995) or 1), -1, 1)


def _axes(ax: Any, width: float, height: float) -> Any:
    if ax is not None:
        return ax
    # Not through pyplot, which would need a backend and keep every figure alive.
    figure = require("matplotlib.figure", "plot").Figure((width, height), layout="compressed")
    return figure.add_subplot()


def _literal(text: Any) -> str:
    """Keep Matplotlib from reading a name with dollar signs as a formula."""
    return str(text).replace("$", r"\$")
