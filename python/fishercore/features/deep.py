"""Local descriptors from a neural network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._checks import flag, positive_int
from ..lazy import CachedSets, LazySets, SerialSets
from .base import ImageTransformer
from .extraction import Extractor
from .images import ImageLike, numbered_images


class DeepFeatures(ImageTransformer):
    """Convolutional activations or patch tokens: images in, one ``(n, d)`` float32 set each out.

    Needs the ``deep`` extra. Class and register tokens are left out.

    Parameters
    ----------
    model : str, Path or torch.nn.Module
        A Hugging Face name, a folder in that format, or a module, which is copied.
    layer : str, optional
        A name from the network's ``named_modules()``; by default its last hidden state. A VGG has
        ``"conv1_1"`` and so on, and ``"fc6"``, all after ReLU; by default its last convolution.
    sizes : int or sequence of int, optional
        Resize the whole image to each of these sides, and join the descriptors. By default a
        transformers model resizes and crops in its own way, a VGG takes (224, 448), or (512, 614)
        for ``"fc6"``, and a module takes 224.
    keep_aspect : bool, default=False
        Give the shorter side that size and keep the aspect ratio, up to 4:1.
    region : int, optional
        Cut each resized image into squares of this side, and show the network one at a time.
    stride : int, default=32
        Pixels between those squares.
    mean, std : sequence of 3 float, optional
        Standardise RGB values of 0 to 1. By default the model's own, or ImageNet's for a module.
    batch_size : int, default=8
        The most inputs that the network sees at once.
    device : str, default="cpu"
        A PyTorch device, such as ``"cuda"``.
    revision : str, optional
        A branch, tag or commit of the Hugging Face model.

    Attributes
    ----------
    revision_ : str or None
        The commit that `fit` found, which later calls keep to. None for a folder or a module.

    Examples
    --------
    >>> import numpy as np, torch, fishercore as fc
    >>> features = fc.DeepFeatures(torch.nn.Conv2d(3, 8, 16, stride=16), sizes=(32, 64))
    >>> features.transform([np.zeros((50, 70, 3), np.uint8)])[0].shape
    (20, 8)
    """

    def __init__(
        self,
        model: Any,
        *,
        layer: str | None = None,
        sizes: int | Sequence[int] | None = None,
        keep_aspect: bool = False,
        region: int | None = None,
        stride: int = 32,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        batch_size: int = 8,
        device: str = "cpu",
        revision: str | None = None,
    ) -> None:
        self.model = model
        self.layer = layer
        self.sizes = sizes
        self.keep_aspect = keep_aspect
        self.region = region
        self.stride = stride
        self.mean = mean
        self.std = std
        self.batch_size = batch_size
        self.device = device
        self.revision = revision

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the network and note its revision. No image is read."""
        extractor = self._loaded(self.revision)
        self.revision_ = extractor.network.revision
        self._extractor = replace(extractor, revision=self.revision_)
        vars(self._extractor)["network"] = extractor.network  # the same weights: load them once
        return self

    def transform(self, X: Any) -> LazySets:
        """Return a lazy sequence with one set for each image. Every read runs the network."""
        return _BatchedSets(numbered_images(X), self._pinned())

    def fit_transform(self, X: Any, y: Any = None) -> CachedSets:
        """Like `transform`, but the sets wait on disk for the later steps, which read twice."""
        return CachedSets(self.fit().transform(X))

    def centers(self, image: ImageLike) -> NDArray[np.float64]:
        """Return each descriptor's (x, y) in the upright image, whose first pixel is at (0, 0)."""
        return self._pinned().centers(image)

    def _pinned(self) -> Extractor:
        return self._loaded(getattr(self, "revision_", self.revision))

    def _loaded(self, revision: str | None) -> Extractor:
        """Check the parameters, and load the network unless they are as they were."""
        extractor = Extractor(
            self.model,
            self.layer,
            revision,
            self.device,
            _sizes(self.sizes),
            flag(self.keep_aspect, "keep_aspect"),
            None if self.region is None else positive_int(self.region, "region"),
            positive_int(self.stride, "stride"),
            _colors(self.mean, "mean", above=-np.inf),
            _colors(self.std, "std", above=0),
            positive_int(self.batch_size, "batch_size"),
        )
        if extractor != getattr(self, "_extractor", None):
            self._extractor = extractor
        self._extractor.network  # noqa: B018  (fail here, not when the first set is read)
        return self._extractor


class _BatchedSets(SerialSets):
    load: Extractor

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        for start in range(0, len(self), self.load.batch_size):
            yield from self.load.describe(self.items[start : start + self.load.batch_size])


def _sizes(sizes: Any) -> tuple[int, ...] | None:
    if sizes is None:
        return None
    if np.size(sizes) == 0:
        raise ValueError("sizes must hold at least one size")
    return tuple(positive_int(size, "each of sizes") for size in np.ravel(sizes).tolist())


def _colors(values: Any, name: str, above: float) -> tuple[float, ...] | None:
    if values is None:
        return None
    colors = np.asarray(values, float)
    if colors.shape != (3,) or not np.all(np.isfinite(colors) & (colors > above)):
        raise ValueError(f"{name} must be three finite numbers above {above}, not {values!r}")
    return tuple(colors.tolist())
