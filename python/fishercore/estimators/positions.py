"""Two ways to let a vector know where its descriptors lay."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._options import REQUIRED, Option, instance_of, positive, positive_int
from ..encoders import Encoder
from ..encoders.batch import encode_sets, vector_of
from ..encoders.encoder import Grids
from ..errors import InputError, SetError
from ..sets import DescriptorSet, as_set, as_sets
from ..sets.descriptor_set import with_rows
from ..sets.sampling import SAMPLING, draw_sample
from .base import SetToSets, SetToVector, with_options
from .pooled import SetEncoder


def _grids(value: Any, name: str) -> Grids:
    given = value if isinstance(value, list | tuple | np.ndarray) else [value]
    grids = [(grid, grid) if np.ndim(grid) == 0 else tuple(grid) for grid in given]
    if not grids or any(len(grid) != 2 for grid in grids):
        raise InputError(f"{name} must hold (rows, columns) pairs or sides, not {value!r}")
    return tuple((positive_int(rows, name), positive_int(columns, name)) for rows, columns in grids)


@with_options(
    Option(
        "encoder",
        REQUIRED,
        instance_of(SetEncoder),
        "estimator",
        "Such as FisherVector().",
        positional=True,
    ),
    Option(
        "grids",
        ((1, 1), (2, 2), (3, 1)),
        _grids,
        "sequence of (rows, columns) or of int",
        "Each cuts the image into equal cells.",
        positional=True,
    ),
)
class SpatialPyramid(SetToVector):
    """Joins an encoder's vectors of the cells of several grids. Each descriptor is coded once.

    The sets need positions, as `DenseSIFT` and `DeepFeatures` give. Each cell is normalised alone.

    <parameters>

    Attributes
    ----------
    encoder_ : estimator
        The fitted copy of `encoder`.

    Examples
    --------
    >>> sets = fc.DenseSIFT().transform(np.random.default_rng(0).random((2, 60, 60)))
    >>> fc.SpatialPyramid(fc.BagOfWords(5), grids=(1, 2)).fit_transform(sets).shape
    (2, 25)
    """

    encoder: SetEncoder
    grids: Any

    def check(self) -> dict[str, Any]:
        options = super().check()
        self.encoder.check()
        return options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of the encoder on the whole sets."""
        self.check()
        if hasattr(X, "__len__") and len(X):
            places_of(as_sets(X)[1][0], 0)
        self.encoder_ = clone(self.encoder).fit(X, y)
        return self

    def transform(self, X: Any, weights: Any = None) -> NDArray[Any]:
        """Return one float32 row per set."""
        inner = self._fitted("encoder_")
        running = inner.progress, inner.n_threads, inner.executor
        return self._as_output(encode_sets(self.in_cells(), X, weights, None, *running), X)

    def in_cells(self, **changes: Any) -> Encoder:
        """Return the fitted encoder as one value; see `SetEncoder.encoder`."""
        return self._fitted("encoder_").encoder(grids=_grids(self.grids, "grids"), **changes)

    def vector_function(self) -> Any:
        return partial(vector_of, self.in_cells())

    def vector_size(self) -> int:
        return self.in_cells().size


@with_options(
    Option(
        "weight",
        1.0,
        positive,
        "float",
        "The width of the image, over the RMS length of a centred descriptor.",
        positional=True,
    ),
    *SAMPLING,
)
class AppendPositions(SetToSets):
    """Gives each descriptor two more columns: its x and y, from the middle of the image.

    <parameters>

    Examples
    --------
    >>> sets = fc.DenseSIFT().transform(np.random.default_rng(0).random((2, 60, 60)))
    >>> fc.AppendPositions().fit_transform(sets)[0].shape[1]
    130
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the scale of the descriptors."""
        options = self.check()
        weight = options.pop("weight")
        rows = draw_sample(X, **options).rows
        self.scale_ = weight * (
            float(np.sqrt(rows[:: 1 + len(rows) // 20_000].var(axis=0, dtype=float).sum())) or 1
        )
        return self

    def set_function(self) -> Any:
        return partial(_with_places, self._fitted("scale_"))


def places_of(raw: Any, number: int) -> NDArray[np.float64]:
    places = raw.places() if isinstance(raw, DescriptorSet) else None
    if places is None and len(as_set(raw, number)):
        raise SetError(
            "has no positions; give a DescriptorSet with them, or a file with coords", number
        )
    return np.empty((0, 2)) if places is None else places


def _with_places(scale: float, raw: Any, number: int) -> NDArray[np.float32]:
    rows = as_set(raw, number)
    wider = np.empty((len(rows), rows.shape[1] + 2), np.float32)
    wider[:, :-2], wider[:, -2:] = rows, scale * (places_of(rows, number) - 0.5)
    return with_rows(rows, wider)
