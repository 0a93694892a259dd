"""A decoded image. One of more than 8 bits keeps its own levels until a feature needs them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Window: TypeAlias = tuple[float, float]  # The levels that stand for black and for white.

_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Picture:
    """Upright, opaque pixels: an 8-bit `image` in mode L or RGB, or else deep `levels`."""

    size: tuple[int, int]  # In full, even if a JPEG was decoded smaller.
    image: Image.Image | None = None
    levels: NDArray[Any] | None = None  # (height, width, 1 or 3)
    white: float | None = None  # Of the levels' type; a signed one has none.

    def gray(self) -> Image.Image:
        """Return the luma in mode F. Deep levels are stretched to run from 0 to 255."""
        if (image := self.exact_image()) is not None:
            return image.convert("F")
        assert self.levels is not None
        luma = self.levels @ _LUMA if self.levels.shape[2] == 3 else self.levels[..., 0]
        return _plane(luma, (float(luma.min()), float(luma.max())))

    def planes(self, window: Window | None) -> list[Image.Image]:
        """Return one 8-bit image, or each channel in mode F with `window` at 0 and 255."""
        image = self.exact_image() if window is None or self.levels is None else None
        if image is not None:
            return [image.convert("RGB")]
        assert self.levels is not None
        if window is None:
            own = float(self.levels.min()), float(self.levels.max())
            window = (0.0, 1.0) if self.white == 1 else window_for(own, self.white)
        return [_plane(plane, window) for plane in np.moveaxis(self.levels, 2, 0)]

    def rgb(self, window: Window | None = None) -> Image.Image:
        """Return 8-bit RGB."""
        planes = self.planes(window)
        if planes[0].mode == "RGB":
            return planes[0]
        pixels = (
            np.rint(np.dstack([np.asarray(plane) for plane in planes]))
            .clip(0, 255)
            .astype(np.uint8)
        )
        return from_bytes(pixels).convert("RGB")

    def exact_image(self) -> Image.Image | None:
        """Return the 8-bit image that this is, or that was only widened to make it."""
        if self.levels is None or self.white is None:
            return self.image
        floats = self.levels.dtype.kind == "f"
        slack = max(np.finfo(self.levels.dtype).eps, 2.0**-23) if floats else 0.0
        for levels in (self.levels[::16], self.levels):  # Most deep images show it at once.
            scaled = levels / np.float64(self.white / 255)
            rounded = np.rint(scaled).clip(0, 255)
            if (np.abs(scaled - rounded) > slack * rounded).any():
                return None
        return from_bytes(rounded.astype(np.uint8))


def window_for(extremes: Window, white: float | None) -> Window:
    """Return the range of the type if the levels use most of it, and else their own."""
    fills = white is not None and extremes[1] - extremes[0] > 0.6 * white
    return (0.0, float(white)) if white is not None and fills else extremes


def from_bytes(pixels: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _plane(levels: NDArray[Any], window: Window) -> Image.Image:
    black, white = window
    scaled = (levels.astype(np.float64) - black) * (255 / ((white - black) or 1))
    # Levels a little outside a window still tell something; far outside they would swamp it.
    return Image.fromarray(scaled.clip(-128, 383).astype(np.float32))
