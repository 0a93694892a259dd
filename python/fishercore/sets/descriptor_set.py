"""A set of descriptors with what travels beside it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .numbers import real_array


class DescriptorSet(np.ndarray):
    """An ``(n, d)`` array of descriptors that also knows where they lie and what they count for.

    It is accepted wherever a set is, and works as an array. Copies and pickles keep what travels
    with it; slices and arithmetic give plain arrays, since their rows may be others.

    Parameters
    ----------
    descriptors : array of shape (n, d)
    positions : array of shape (n, 2), optional
        Each row's (x, y), with the image's first pixel at (0, 0).
    size : (width, height), optional
        Of the image.
    weights : array of shape (n,), optional
        Encoders multiply each row's term by its weight. Fits leave out the rows of weight zero.
    summary : 1-D array, optional
        One vector for the whole set, such as a class token.

    Examples
    --------
    >>> patches = fc.DescriptorSet(np.eye(2), positions=[(5, 5), (15, 5)], size=(20, 10))
    >>> patches.positions[1], patches.sum()
    (array([15.,  5.]), np.float64(2.0))
    """

    positions: NDArray[np.float64] | None = None
    weights: NDArray[np.float64] | None = None
    summary: NDArray[np.float32] | None = None
    # `size` is taken: an array's is its number of elements.
    image_size: tuple[float, float] | None = None

    def __new__(
        cls,
        descriptors: Any,
        *,
        positions: Any = None,
        size: Any = None,
        weights: Any = None,
        summary: Any = None,
    ) -> DescriptorSet:
        rows = real_array(descriptors, "descriptors")
        if rows.ndim != 2:
            raise InputError(f"descriptors must be 2-D, with one in each row, not {rows.shape}")
        self = rows.view(cls)
        self.positions = _finite(positions, "positions", (len(rows), 2), np.float64)
        self.weights = _finite(weights, "weights", (len(rows),), np.float64)
        self.summary = _finite(summary, "summary", (None,), np.float32)
        if size is not None:
            width, height = _finite(size, "size", (2,), None).tolist()
            if min(width, height) <= 0:
                raise InputError(f"size must be a positive (width, height), not {size!r}")
            self.image_size = width, height
        return self

    @property
    def descriptors(self) -> NDArray[Any]:
        """The rows as a plain array."""
        return self.view(np.ndarray)

    def places(self) -> NDArray[np.float64] | None:
        """Return the positions from 0 to 1 across the image, or else across their own extent."""
        if self.positions is None or not len(self):
            return self.positions
        if self.image_size is not None:
            return (self.positions + 0.5) / self.image_size
        low, extent = self.positions.min(axis=0), np.ptp(self.positions, axis=0)
        return np.where(extent > 0, (self.positions - low) / np.where(extent > 0, extent, 1), 0.5)

    def copy(self, *arguments: Any, **options: Any) -> Any:
        return with_rows(self, self.descriptors.copy(*arguments, **options))

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return with_rows(self, self.descriptors.astype(*arguments, **options))

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __getitem__(self, index: Any) -> Any:
        return self.descriptors[index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array if array is self else array.view(np.ndarray)[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _restored, (self.descriptors, vars(self))

    def __repr__(self) -> str:
        if self.ndim != 2:
            return repr(self.descriptors)
        held = ", ".join(name for name, value in vars(self).items() if value is not None)
        return f"<DescriptorSet of {len(self)} x {self.shape[1]}{held and ', with '}{held}>"

    def __str__(self) -> str:
        return str(self.descriptors)


def with_rows(source: Any, rows: NDArray[Any]) -> NDArray[Any]:
    """Return `rows`, which stand for those of `source` one for one, with all that it carries."""
    return _restored(rows, vars(source)) if isinstance(source, DescriptorSet) else rows


def _restored(rows: NDArray[Any], extras: dict[str, Any]) -> DescriptorSet:
    result = rows.view(DescriptorSet)
    vars(result).update(extras)
    return result


def _finite(values: Any, name: str, shape: tuple[int | None, ...], dtype: Any) -> Any:
    if values is None:
        return None
    array = np.asarray(real_array(values, name), dtype)
    if array.ndim != len(shape) or any(
        n not in (None, m) for n, m in zip(shape, array.shape, strict=True)
    ):
        raise InputError(
            f"{name} must have shape {str(shape).replace('None', 'm')}, not {array.shape}"
        )
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite")
    return array
