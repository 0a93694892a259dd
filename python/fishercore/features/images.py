"""Files, Pillow images and arrays, turned into upright 8-bit pixels."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

ImageLike: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any]

# HEIF needs a Pillow plugin. It is listed so that such photographs are reported, not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp"}
    | {".avif", ".heic", ".heif", ".pbm", ".pgm", ".ppm", ".pnm"}
)
MAX_PIXELS = 80_000_000

# ImageOps.exif_transpose also rewrites the metadata, and fails on tags that some cameras write.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImageError(ValueError):
    """An image is missing, damaged, too large or of an unknown kind. The message names it."""


def read_image(image: ImageLike, number: int | None = None) -> Image.Image:
    """Return the upright, opaque image in mode L or RGB. ``number`` names it in errors."""
    with _naming(image, number):
        if isinstance(image, str | os.PathLike):
            with Image.open(image) as opened:
                return _decode(opened)
        return _decode(image if isinstance(image, Image.Image) else _from_array(np.asarray(image)))


def read_rgb(image: ImageLike, number: int | None = None) -> Image.Image:
    """Return the upright 8-bit RGB image, with anything transparent laid over white."""
    return read_image(image, number).convert("RGB")


def check_image(path: str | os.PathLike[str]) -> None:
    """Raise `UnreadableImageError` unless the whole file decodes."""
    with _naming(path, None), Image.open(path) as opened:
        _check_size(*opened.size)
        opened.draft(None, (1, 1))  # a JPEG is still read to its end, at an eighth of the size
        _decode(opened)


def numbered_images(images: Any) -> list[tuple[int, ImageLike]]:
    """List the images with their positions, opening no file. A lone image is a list of one."""
    if isinstance(images, str | os.PathLike | Image.Image):
        images = [images]
    elif hasattr(images, "shape"):
        images = np.asarray(images)
        if images.dtype.kind in "OU":
            images = images[:, 0] if images.shape[1:] == (1,) else images
        elif _is_image_shape(images.shape):
            images = [images]
    numbered = list(enumerate(images))
    for number, image in numbered:
        if isinstance(image, Image.Image):
            # Pillow decodes on first use, which is unsafe from worker threads.
            with _naming(image, number):
                _check_size(*image.size)
                image.load()
    return numbered


@contextmanager
def _naming(image: ImageLike, number: int | None) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # decoders raise many types on damaged files
        name = image if isinstance(image, str | os.PathLike) else getattr(image, "filename", "")
        name = name or ("the image" if number is None else f"image {number}")
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, UnidentifiedImageError):
            cause = "it is not in an image format that Pillow knows"
        elif isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
            cause = f"it is over the limit of {MAX_PIXELS:,} pixels"
        raise UnreadableImageError(f"cannot read {name}: {cause}") from error


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"at {width} x {height} it is over the limit of {MAX_PIXELS:,} pixels")


def _decode(image: Image.Image) -> Image.Image:
    _check_size(*image.size)
    image.load()
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if image.mode == "F" or image.mode.startswith("I"):
        image = _from_deep_gray(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    if turn is not None:
        image = image.transpose(turn)
        image.info = {}  # or a second reading would turn it again
    return image


def _from_deep_gray(image: Image.Image) -> Image.Image:
    """Scale to 8 bits, where Pillow's own conversion would clip."""
    levels = np.asarray(image)
    if image.mode == "I":  # how Pillow opens some 16-bit files
        if levels.min() < 0 or levels.max() > 65535:
            raise ValueError("its integer pixels lie outside 0 to 65535")
        levels = levels.astype(np.uint16)
    if "transparency" in image.info:
        levels = np.where(levels == image.info["transparency"], 65535, levels)
    return _from_array(levels)


def _is_image_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and 1 <= shape[2] <= 4)


def _from_array(pixels: NDArray[Any]) -> Image.Image:
    if not _is_image_shape(pixels.shape):
        raise ValueError(
            "expected a path, a Pillow image, or an array of shape (height, width) or "
            f"(height, width, 1 to 4 channels), but the shape is {pixels.shape}"
        )
    _check_size(pixels.shape[1], pixels.shape[0])
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    return Image.fromarray(pixels if pixels.dtype == np.uint8 else _to_bytes(pixels))


def _to_bytes(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    if pixels.dtype.kind not in "ufb":
        raise ValueError(
            f"{pixels.dtype} has no agreed white: use an unsigned type such as uint8, "
            "or floats from 0 to 1"
        )
    # Filters overshoot a little; levels of 0 to 255 and standardised pixels go much further.
    if pixels.dtype.kind == "f" and not np.all((pixels >= -0.5) & (pixels <= 1.5)):
        raise ValueError(
            f"float pixels must run from 0 to 1, but these run from {pixels.min():g} to "
            f"{pixels.max():g}; divide gray levels by 255"
        )
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    levels = pixels.astype(np.float32) * np.float32(255 / white)
    return np.rint(levels).clip(0, 255).astype(np.uint8)
