"""From a Pillow image or an array to a `Picture`, honouring the tags that Pillow leaves alone."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from ..errors import InputError
from .pictures import Picture, from_bytes

MAX_PIXELS = 80_000_000

_TAGS = ExifTags.Base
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


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"at {width} x {height} it is over the limit of {MAX_PIXELS:,} pixels")


def is_image_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and 1 <= shape[2] <= 4)


def is_deep(image: Image.Image) -> bool:
    """Tell from the header whether the pixels are other than unsigned bytes."""
    signed = _tag(image, _TAGS.SampleFormat) == 2
    return image.mode[0] in "IF" or signed or _has_deep_channels(image)


def turn_to_page(image: Any, page: int | None) -> None:
    """Go to `page` of a file. Without one, refuse a TIFF with a second page of full size."""
    if page is not None and getattr(image, "n_frames", 1) > 1:
        if page >= image.n_frames:
            raise InputError(f"it has {image.n_frames} pages, numbered from 0, so no page {page}")
        image.seek(page)
    elif image.format == "TIFF" and image.is_animated:
        first = image.size
        for other in range(1, image.n_frames):
            image.seek(other)
            if image.width * image.height >= first[0] * first[1]:
                raise InputError(
                    f"it has {image.n_frames} pages, such as channels or slices; "
                    "choose one with `page` (--page), counting from 0"
                )
        image.seek(0)


def decode(
    image: Image.Image, reopen: Callable[[], Any] | None = None, least_side: int = 0
) -> Picture:
    """Decode an image. A JPEG may come out smaller, but with no side under `least_side`."""
    check_size(*image.size)
    size = image.size
    if image.mode == "L" and (_tag(image, _TAGS.SamplesPerPixel) or 1) > 1:
        raise InputError("it has several channels that are not colours; save one to a page")
    if least_side:
        image.draft(None, (least_side, least_side))
    smaller, deep = image.size != size, is_deep(image)
    low_bytes = _low_bytes(reopen()) if reopen and _has_deep_channels(image) else None
    _mend_byte_order(image)
    image.load()
    turn = None
    with suppress(Exception):  # Sound pixels do not need sound metadata.
        turn = _UPRIGHT.get(image.getexif().get(_TAGS.Orientation, 1))
    upright = image if turn is None else image.transpose(turn)
    if low_bytes is not None:
        low_bytes = low_bytes if turn is None else low_bytes.transpose(turn)
        return from_array(np.asarray(upright).astype(np.uint16) << 8 | np.asarray(low_bytes))
    if deep and len(image.getbands()) == 1:
        return _deep_gray(np.asarray(upright), image)
    if upright.has_transparency_data:
        white = Image.new("RGBA", upright.size, "white")
        upright = Image.alpha_composite(white, upright.convert("RGBA"))
    if upright.mode not in ("L", "RGB"):
        upright = upright.convert("RGB")
    if turn is not None:
        upright.info = {}  # or a second reading would turn it again
    if smaller:
        return Picture(size if upright.size == image.size else size[::-1], upright)
    return Picture(upright.size, upright)


def from_array(pixels: NDArray[Any]) -> Picture:
    if not is_image_shape(pixels.shape) or pixels.dtype.kind not in "uifb":
        raise InputError(
            "expected a path, a Pillow image, or an array of shape (height, width) or "
            f"(height, width, 1 to 4 channels), but the shape is {pixels.shape}"
        )
    check_size(pixels.shape[1], pixels.shape[0])
    pixels, kind = np.atleast_3d(pixels), pixels.dtype.kind
    if kind == "b":
        pixels = pixels * np.uint8(255)
    if pixels.dtype == np.uint8 or not pixels.size:
        image = from_bytes(pixels.astype(np.uint8, copy=False))
        return Picture(image.size, image) if image.mode in ("L", "RGB") else decode(image)
    low, high = pixels.min(), pixels.max()
    if not np.isfinite([low, high]).all():
        raise InputError(f"its pixels must be finite, but run from {low:g} to {high:g}")
    # Filters overshoot a little; levels of 0 to 255 and standardised pixels go much further.
    white = np.iinfo(pixels.dtype).max if kind == "u" else None
    white = 1 if kind == "f" and low >= -0.5 and high <= 1.5 else white
    if white is None and pixels.shape[2] > 1:
        raise InputError(
            f"{pixels.dtype} colours from {low:g} to {high:g} have no agreed white: "
            "use an unsigned type such as uint8, or floats from 0 to 1"
        )
    if pixels.shape[2] in (2, 4):
        colours, opacity = pixels[..., :-1], pixels[..., -1:] / white
        pixels = colours if opacity.min() >= 1 else colours * opacity + white * (1 - opacity)
    return Picture((pixels.shape[1], pixels.shape[0]), levels=pixels, white=white)


def _tag(image: Image.Image, tag: int) -> Any:
    value = getattr(image, "tag_v2", {}).get(tag)
    return value[0] if isinstance(value, tuple) else value


def _deep_gray(levels: NDArray[Any], image: Image.Image) -> Picture:
    bits, sample_format = _tag(image, _TAGS.BitsPerSample), _tag(image, _TAGS.SampleFormat)
    if sample_format == 2 and bits == 8:
        levels = levels.view(np.int8)
    elif sample_format in (None, 1) and bits == 32:
        levels = levels.view(np.uint32)
    elif image.mode == "I" and not sample_format and 0 <= levels.min() <= levels.max() < 2**16:
        levels = levels.astype(np.uint16)  # How Pillow opens some 16-bit files.
    if _tag(image, _TAGS.PhotometricInterpretation) == 0 and bits > 8:  # Zero is white.
        levels = 1 - levels if levels.dtype.kind == "f" else ~levels
    if "transparency" in image.info:
        levels = np.where(levels == image.info["transparency"], np.uint16(65535), levels)
    return from_array(levels)


def _raw_mode(tile: Any) -> str:
    arguments = tile[3]
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _change_raw_modes(image: Any, change: Callable[[str], str]) -> None:
    def changed(tile: Any) -> Any:
        mode = change(_raw_mode(tile))
        fields = *tile[:3], (mode, *tile[3][1:]) if isinstance(tile[3], tuple) else mode
        return tile._make(fields) if hasattr(tile, "_make") else fields

    image.tile = [changed(tile) for tile in image.tile]


def _has_deep_channels(image: Any) -> bool:
    tiles = getattr(image, "tile", None)
    if not tiles or len(image.getbands()) == 1:
        return False
    in_png = image.format == "PNG" and ";16" in _raw_mode(tiles[0])
    return in_png or (_tag(image, _TAGS.BitsPerSample) or 8) > 8


def _low_bytes(image: Any) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colours. Told the other byte order, it keeps the low."""
    planar = _tag(image, _TAGS.PlanarConfiguration) == 2
    if planar or not re.fullmatch("RGB[AX]?;16[BLN]", _raw_mode(image.tile[0])):
        raise InputError("Pillow would lose the low bits of its channels; save it as RGB or gray")
    other = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    _change_raw_modes(image, lambda mode: mode[:-1] + other[mode[-1]])
    image.load()
    return image


def _mend_byte_order(image: Any) -> None:
    """libtiff gives native numbers, which Pillow swaps again if they are signed or floats."""
    if getattr(image, "tile", None) and image.tile[0][0] == "libtiff":
        _change_raw_modes(image, lambda mode: re.sub(r"^([IF];\d+)B(?=[SF]$)", r"\1N", mode))
