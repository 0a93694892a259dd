"""Files and arrays as people have them give what their 8-bit RGB twin gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import fishercore as fc
from fishercore.features.images import UnreadableImageError, check_image, read_rgb

RGB = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
GRAY = RGB[..., 0]
GRAY_TWIN = np.dstack([GRAY] * 3)
HOLES = GRAY % 2 == 1
PALETTE = Image.fromarray(RGB).quantize(64)
DEEP = GRAY.astype(np.uint16) * 257


def with_holes(pixels):
    return Image.fromarray(np.dstack([pixels, np.where(HOLES, 0, 255).astype(np.uint8)]))


def whitened(pixels, where):
    return np.where(where[..., None], np.uint8(255), pixels)


def assert_twins(image, twin):
    assert_array_equal(read_rgb(image), twin)
    first, second = fc.DenseSIFT().transform([image, np.asarray(twin)])
    assert len(first) > 0
    assert_array_equal(first, second)


FILES = {
    "gray.png": (Image.fromarray(GRAY), {}, GRAY_TWIN),
    "bilevel.png": (Image.fromarray(HOLES), {}, whitened(RGB * 0, HOLES)),
    "palette.gif": (PALETTE, {}, PALETTE.convert("RGB")),
    "keyed palette.png": (
        PALETTE,
        {"transparency": 3},
        whitened(PALETTE.convert("RGB"), np.asarray(PALETTE) == 3),
    ),
    "opaque.png": (Image.fromarray(RGB).convert("RGBA"), {}, RGB),
    "alpha.png": (with_holes(RGB), {}, whitened(RGB, HOLES)),
    "gray alpha.png": (with_holes(GRAY), {}, whitened(GRAY_TWIN, HOLES)),
    "cmyk.tif": (Image.fromarray(RGB).convert("CMYK"), {}, RGB),
    "16.png": (Image.fromarray(DEEP), {}, GRAY_TWIN),
    "16.pgm": (Image.fromarray(DEEP.astype(np.int32)), {}, GRAY_TWIN),
    "16 big-endian.tif": (Image.fromarray(DEEP.astype(">u2")), {}, GRAY_TWIN),
    "keyed 16.png": (Image.fromarray(DEEP), {"transparency": 0}, whitened(GRAY_TWIN, GRAY == 0)),
    "float.tif": (Image.fromarray(GRAY / np.float32(255)), {}, GRAY_TWIN),
    "Été à Nîmes.PNG": (Image.fromarray(RGB), {}, RGB),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_what_its_twin_gives(tmp_path, name):
    image, options, twin = FILES[name]
    image.save(tmp_path / name, **options)
    check_image(tmp_path / name)
    assert_twins(str(tmp_path / name), twin)


def test_a_cmyk_jpeg_is_not_inverted(tmp_path):
    Image.fromarray(RGB).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    assert np.abs(np.asarray(read_rgb(tmp_path / "a.jpg"), int) - RGB).max() <= 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with Image.open(path) as opened:
        twin = np.asarray(ImageOps.exif_transpose(opened))
    assert twin.shape[0] == (56 if orientation > 4 else 40)
    with Image.open(path) as opened:
        for image in (path, opened, opened, read_rgb(path)):
            assert_twins(image, twin)


@pytest.mark.parametrize("pixels", [RGB, GRAY, GRAY[..., None]])
@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "u4", "f2", "f4", "f8"])
def test_arrays_span_their_range(pixels, dtype):
    white = np.iinfo(dtype).max if "u" in dtype else 1
    array = np.asfortranarray(pixels * (white / 255), dtype)
    assert_twins(array, RGB if pixels is RGB else GRAY_TWIN)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (RGB.astype(float), "0 to 1"),
        (np.full((30, 30), np.nan), "nan"),
        (RGB.astype(int), "uint8"),
        (RGB.transpose(2, 0, 1), r"\(3, 40, 56\)"),
        (None, "expected a path"),
    ],
)
def test_a_bad_array_is_named(array, cause):
    with pytest.raises(ValueError, match=f"image 1: .*{cause}"):
        list(fc.DenseSIFT().transform([RGB, array]))


@pytest.mark.parametrize("read", [read_rgb, check_image])
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("damage", ["half", "empty", "text", "missing"])
def test_a_damaged_file_is_named(tmp_path, read, progressive, damage):
    path = tmp_path / "broken.jpg"
    Image.fromarray(RGB).save(path, quality=95, progressive=progressive)
    whole = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes({"half": whole[: len(whole) // 2], "empty": b"", "text": b"hello"}[damage])
    with pytest.raises(UnreadableImageError, match=r"broken\.jpg"):
        read(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("read", [read_rgb, check_image])
@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, read, side):
    (tmp_path / "huge.pgm").write_text(f"P5 {side} {side} 255 ")
    with pytest.raises(UnreadableImageError, match=r"huge\.pgm.*80,000,000 pixels"):
        read(tmp_path / "huge.pgm")


def test_ways_to_pass_images(tmp_path):
    path = str(tmp_path / "a.png")
    Image.fromarray(GRAY).save(path)
    sift, paths = fc.DenseSIFT(), [path, path]
    expected = sift.transform([GRAY])[0]
    for lone in (path, GRAY, GRAY_TWIN, Image.fromarray(GRAY)):
        assert_array_equal(list(sift.transform(lone)), [expected])
    columns = pd.Series(paths, index=[7, 3]), pd.DataFrame({"path": paths}), np.array(paths)
    for many in (*columns, iter(paths), np.stack([GRAY] * 2), np.stack([GRAY_TWIN] * 2)):
        assert_array_equal(list(sift.transform(many)), [expected] * 2)
