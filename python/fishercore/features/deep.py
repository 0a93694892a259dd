"""Local descriptors from a neural network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._options import flag, one_of, or_else, positive_int, whole_number
from ..errors import InputError
from ..sets import CachedSets, LazySets
from .base import ImageTransformer
from .extraction import Extractor
from .images import ImageLike, learn_window, numbered_images

_PRECISION = one_of("auto", "float32", "bfloat16", "int16", "int8")


class DeepFeatures(ImageTransformer):
    """Convolutional activations or patch tokens: images in, one `DescriptorSet` each out.

    Needs the ``deep`` extra. A set's rows are the patches, with their positions. Its summary is the
    class token or, for a network without one, the pooled output.

    Parameters
    ----------
    model : str, Path or torch.nn.Module
        A Hugging Face name, a folder in that format, or a module, which is copied.
    layer : str or list of str, optional
        A name from the network's ``named_modules()``; by default its last hidden state. A VGG has
        ``"conv1_1"`` and so on, and ``"fc6"``, all after ReLU; by default its last convolution.
        Several layers are read in one pass, and their channels joined on the finest grid.
    sizes : int or sequence of int, optional
        Resize the whole image to each of these sides, and join the descriptors. By default a
        transformers model takes its own side, a VGG (224, 448), or (512, 614) for ``"fc6"``, and
        a module 224.
    crop : bool, default=False
        Let a transformers model resize and crop in its own way, unless `sizes` or `keep_aspect`
        is given.
    precision : {"auto", "float32", "bfloat16", "int16", "int8"}, default="auto"
        "auto" is the quickest that the processor has, if it stays close to "float32" on a probe.
        "float32" is exact, and also decodes large JPEG files in full.
    keep_aspect : bool, default=False
        Give the shorter side that size and keep the aspect ratio, up to 4:1.
    region : int, optional
        Cut each resized image into squares of this side, and show the network one at a time.
    stride : int, default=32
        Pixels between those squares.
    mean, std : sequence of 3 float, optional
        Standardise RGB values of 0 to 1. By default the model's own, or ImageNet's for a module.
    page : int, optional
        Which page to read of a file with several, from 0.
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
    window_ : (float, float) or None
        The levels of black and white that `fit` found for images of more than 8 bits.

    Examples
    --------
    >>> import torch
    >>> features = fc.DeepFeatures(torch.nn.Conv2d(3, 8, 16, stride=16), sizes=(32, 64))
    >>> features.transform([np.zeros((50, 70, 3), np.uint8)])[0].shape
    (20, 8)
    """

    def __init__(
        self,
        model: Any,
        *,
        layer: str | Sequence[str] | None = None,
        sizes: int | Sequence[int] | None = None,
        crop: bool = False,
        precision: str = "auto",
        keep_aspect: bool = False,
        region: int | None = None,
        stride: int = 32,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        page: int | None = None,
        batch_size: int = 8,
        device: str = "cpu",
        revision: str | None = None,
    ) -> None:
        self.model = model
        self.layer = layer
        self.sizes = sizes
        self.crop = crop
        self.precision = precision
        self.page = page
        self.keep_aspect = keep_aspect
        self.region = region
        self.stride = stride
        self.mean = mean
        self.std = std
        self.batch_size = batch_size
        self.device = device
        self.revision = revision

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the network anew, and learn a window for the deep images among `X`."""
        extractor = self._extractor_for(self.revision, None)
        network = extractor.network
        self.revision_ = network.revision
        self.window_ = None if X is None else learn_window(numbered_images(X), extractor.page)
        self._extractor = replace(extractor, revision=self.revision_, window=self.window_)
        self._extractor.adopt(network)
        return self

    def check(self) -> None:
        self._extractor_for(self.revision, None)

    def transform(self, X: Any) -> LazySets:
        """Return a lazy sequence with one set for each image. Every read runs the network."""
        return LazySets(numbered_images(X), self._loaded())

    def fit_transform(self, X: Any, y: Any = None) -> CachedSets:
        """Like `transform`, but the sets wait on disk for the later steps, which read twice."""
        images = [image for _, image in numbered_images(X)]
        return CachedSets(self.fit(images).transform(images))

    def centers(self, image: ImageLike) -> NDArray[np.float64]:
        """Return each descriptor's (x, y) in the upright image, whose first pixel is at (0, 0)."""
        return self.transform([image])[0].positions

    def describes(self, size: tuple[int, int]) -> bool:
        """Tell whether an image of this (width, height) has any descriptors."""
        return min(size) >= self._loaded().network.patch

    def _loaded(self) -> Extractor:
        """Load the network, unless the parameters are as they were."""
        fitted = getattr(self, "revision_", self.revision), getattr(self, "window_", None)
        if (extractor := self._extractor_for(*fitted)) != getattr(self, "_extractor", None):
            self._extractor = extractor
        self._extractor.network  # noqa: B018  (fail here, not when the first set is read)
        return self._extractor

    def _extractor_for(self, revision: str | None, window: Any) -> Extractor:
        layers = [self.layer] if isinstance(self.layer, str | int) else self.layer or ()
        return Extractor(
            model=self.model,
            layers=tuple(map(str, layers)),
            revision=revision,
            device=self.device,
            precision=_PRECISION(self.precision, "precision"),
            sizes=_sizes(self.sizes),
            crop=flag(self.crop, "crop"),
            keep_aspect=flag(self.keep_aspect, "keep_aspect"),
            region=or_else(positive_int, None)(self.region, "region"),
            stride=positive_int(self.stride, "stride"),
            mean=_colors(self.mean, "mean", above=-np.inf),
            std=_colors(self.std, "std", above=0),
            page=or_else(whole_number, None)(self.page, "page"),
            window=window,
            batch_size=positive_int(self.batch_size, "batch_size"),
        )


def _sizes(sizes: Any) -> tuple[int, ...] | None:
    if sizes is None:
        return None
    if np.size(sizes) == 0:
        raise InputError("sizes must hold at least one size")
    return tuple(positive_int(size, "each of sizes") for size in np.ravel(sizes).tolist())


def _colors(values: Any, name: str, above: float) -> tuple[float, ...] | None:
    if values is None:
        return None
    colors = np.asarray(values, float)
    if colors.shape != (3,) or not np.all(np.isfinite(colors) & (colors > above)):
        raise InputError(f"{name} must be three finite numbers above {above}, not {values!r}")
    return tuple(colors.tolist())
