"""Draws where in an image, or on a slide, the evidence for a class lies."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from sklearn.base import is_regressor

from ..errors import InputError
from ..estimators import descriptor_contributions
from ..estimators.stages import Stages
from ..features.images import read_rgb
from ..sets import LazySets
from ..sets.many import itself
from .figures import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAP_SIDE = 512  # pixels along the longer side of a heat map
_MARGINS_TO_FULL_COLOR = 6  # Evidence is seldom spread evenly, so a spot may far exceed the score.


def plot_heat_map(
    pipeline: Any, image: Any, label: Any = None, *, limit: float | None = None, ax: Any = None
) -> "Figure":
    """Draw at each spot the class's score that the image would get if it were all like that spot.

    Parameters
    ----------
    pipeline : fitted Pipeline
        Its classifier must take the encoder's vectors directly, or be a `SetClassifier`.
    image : path, Pillow image, array or DescriptorSet
        A set with positions, if the pipeline starts from sets.
    label : optional
        One of the classifier's ``classes_``. By default the one with the highest score, or the
        rare one of a `SetClassifier`'s two, such as a defect.
    limit : float, optional
        The score of full colour. By default the same for every image of this model.
    """
    stages = Stages.of(pipeline)
    if stages.vector_steps or not hasattr(stages.predictor, "coef_"):
        raise InputError("a heat map needs a fitted linear classifier right after the encoder")
    if stages.features is None and getattr(image, "positions", None) is None:
        raise InputError("a heat map needs image features in the pipeline, or a set with positions")
    ax = axes_or_new(ax, 7, 5)
    sets = stages.features.transform([image]) if stages.features else LazySets([image], itself)
    descriptors = stages.prepared(sets)[0]
    if not len(descriptors):
        raise InputError("the image is smaller than one patch: it has no descriptors to draw")
    name, coef, intercept = _direction(
        stages.predictor, np.asarray(stages.encoder.transform([descriptors])), label
    )
    scores = (
        len(descriptors) * descriptor_contributions(stages.encoder, descriptors, coef) + intercept
    )
    limit = limit or _MARGINS_TO_FULL_COLOR * getattr(stages.predictor, "margin_", 1.0)

    corner, size = _frame(descriptors)
    extent = corner[0], corner[0] + size[0], corner[1] + size[1], corner[1]
    heat = _spread(descriptors.positions - corner, scores, size)
    photo = read_rgb(image, stages.features.page).convert("L") if stages.features else [[235]]
    ax.imshow(np.asarray(photo), cmap="gray", vmin=0, vmax=255, extent=extent)
    opacity = (
        0.25 + 0.55 * np.minimum(np.abs(heat) / limit, 1) if stages.features else 1.0 * (heat != 0)
    )
    picture = ax.imshow(heat, cmap="bwr", vmin=-limit, vmax=limit, alpha=opacity, extent=extent)
    ax.figure.colorbar(
        picture, ax=ax, shrink=0.6, extend="both", label="score, if all were like this spot"
    )
    ax.set(title=literal(f"Evidence for {name}"), xticks=[], yticks=[])
    return ax.figure


def _direction(predictor: Any, vector: NDArray[Any], label: Any) -> tuple[Any, NDArray[Any], float]:
    """The name, coefficients and intercept of `label`, or of the default class."""
    coef, intercept = predictor.coef_, np.ravel(predictor.intercept_)
    if is_regressor(predictor):
        raise InputError("a heat map shows the evidence for a class, and this model has none")
    names = np.asarray(getattr(predictor, "label_names_", predictor.classes_)).tolist()
    if len(coef) == 1:  # two classes share one row
        coef, intercept = np.vstack([-coef, coef]), np.hstack([-intercept, intercept])
    number = int((coef @ vector[0] + intercept).argmax())
    counts = getattr(predictor, "class_count_", ())
    if label is not None:
        known = names if label in names else predictor.classes_.tolist()
        if label not in known:
            raise InputError(f"{label!r} is not one of the classifier's classes_")
        number = known.index(label)
    elif len(counts) == 2 and not predictor.multilabel_ and 2 * min(counts) <= max(counts):
        number = int(np.argmin(counts))
    return names[number], coef[number], float(intercept[number])


def _frame(descriptors: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The top left corner and the size of the image, or else of a slide's positions."""
    if descriptors.image_size is not None:
        return np.full(2, -0.5), np.array(descriptors.image_size, float)
    extent = np.ptp(descriptors.positions, axis=0)
    border = 0.05 * extent.max() or 1
    return descriptors.positions.min(axis=0) - border, extent + 2 * border


def _spread(points: NDArray[Any], scores: NDArray[Any], size: NDArray[Any]) -> NDArray[Any]:
    """Average the scores around each pixel of a map. It is zero far from every descriptor."""
    zoom = _MAP_SIDE / size.max()
    columns, rows = np.maximum(1, np.rint(size * zoom)).astype(int)
    cells = (points * zoom).astype(int).clip(0, (columns - 1, rows - 1))
    sums, counts = np.zeros((2, rows, columns))
    np.add.at(sums, (cells[:, 1], cells[:, 0]), scores)
    np.add.at(counts, (cells[:, 1], cells[:, 0]), 1)
    # Wide enough to hide the grid of a network's few descriptors; SIFT's many need a floor.
    distinct = np.unique(cells, axis=0)
    gaps = KDTree(distinct).query(distinct, k=2)[0][:, 1]
    sigma = np.clip(0.6 * np.median(gaps), _MAP_SIDE / 32, _MAP_SIDE / 8)
    sums, counts = gaussian_filter(sums, sigma), gaussian_filter(counts, sigma)
    return sums / np.maximum(counts, 0.5 * np.median(counts[cells[:, 1], cells[:, 0]]))
