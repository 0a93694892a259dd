"""Reads images from files, Pillow images and arrays, and names the one that fails."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from ..errors import InputError, UnreadableImageError, cause_of
from .decoding import (
    MAX_PIXELS,
    check_size,
    decode,
    from_array,
    is_deep,
    is_image_shape,
    turn_to_page,
)
from .pictures import Picture, Window, window_for

ImageLike: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any]

_WINDOW_IMAGES = 200
_WINDOW_TAIL = 1e-4  # Hot and dead pixels do not set the window.


def read_picture(
    image: ImageLike, number: int | None = None, page: int | None = None, least_side: int = 0
) -> Picture:
    """Decode an image; see `decode`. ``number`` names it in errors."""
    with _naming(image, number), ExitStack() as files:
        if isinstance(image, str | os.PathLike):

            def opened() -> Image.Image:
                return files.enter_context(_opened(image, page))

            return decode(opened(), opened, least_side)
        return decode(image) if isinstance(image, Image.Image) else from_array(np.asarray(image))


def read_rgb(image: ImageLike, page: int | None = None) -> Image.Image:
    """Return the upright 8-bit RGB image, with anything transparent laid over white."""
    return read_picture(image, page=page).rgb()


def check_image(path: str | os.PathLike[str], page: int | None = None) -> tuple[int, int]:
    """Return an image's size, or raise `UnreadableImageError` unless the whole file decodes."""
    return read_picture(path, page=page, least_side=1).size  # A JPEG is still read to its end.


def numbered_images(images: Any) -> list[tuple[int, ImageLike]]:
    """List the images with their positions, opening no file. A lone image is a list of one."""
    if isinstance(images, str | os.PathLike | Image.Image):
        images = [images]
    elif hasattr(images, "shape") and not isinstance(images, Sequence):
        images = np.asarray(images)
        if images.dtype.kind in "OU":
            images = images[:, 0] if images.shape[1:] == (1,) else images
        elif is_image_shape(images.shape):
            images = [images]
        elif images.ndim == 3 and len(images) in (3, 4):
            raise InputError(
                f"an array of shape {images.shape} may be one image with its channels first, or "
                f"{len(images)} gray ones: pass np.moveaxis(x, 0, -1) or list(x)"
            )
    numbered = list(enumerate(images))
    for number, image in numbered:
        if isinstance(image, Image.Image):
            # Pillow decodes on first use, which is unsafe from worker threads.
            with _naming(image, number):
                check_size(*image.size)
                image.load()
    return numbered


def learn_window(images: Sequence[tuple[int, ImageLike]], page: int | None) -> Window | None:
    """Return one window for the deep images among a spread of these, or None if there are none."""
    lows, highs, whites = [], [], set()
    for number, image in images[:: 1 + len(images) // _WINDOW_IMAGES]:
        with suppress(UnreadableImageError):  # It is reported when its turn comes.
            if isinstance(image, str | os.PathLike):
                with _naming(image, number), _opened(image, page) as opened:
                    if not is_deep(opened):
                        continue
            picture = read_picture(image, number, page)
            if picture.levels is not None and picture.exact_image() is None:
                levels = picture.levels.ravel()[:: 1 + picture.levels.size // 1_000_000]
                low, high = np.quantile(levels.astype(float), [_WINDOW_TAIL, 1 - _WINDOW_TAIL])
                lows.append(low)
                highs.append(high)
                whites.add(picture.white)
    if not lows or min(lows) == max(highs):
        return None
    return window_for(
        (float(min(lows)), float(max(highs))), whites.pop() if len(whites) == 1 else None
    )


@contextmanager
def _opened(path: str | os.PathLike[str], page: int | None) -> Iterator[Image.Image]:
    # Not by name: Pillow 11.0 to 13.0 would map a rotated TIFF into memory, and scramble it.
    with open(path, "rb") as file, Image.open(file) as image:
        turn_to_page(image, page)
        yield image


@contextmanager
def _naming(image: ImageLike, number: int | None) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # decoders raise many types on damaged files
        name = image if isinstance(image, str | os.PathLike) else getattr(image, "filename", "")
        name = name or ("the image" if number is None else f"image {number}")
        cause = cause_of(error)
        if isinstance(error, UnidentifiedImageError):
            cause = "it is not in an image format that Pillow knows"
        elif isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
            cause = f"it is over the limit of {MAX_PIXELS:,} pixels"
        raise UnreadableImageError(name, cause) from error
