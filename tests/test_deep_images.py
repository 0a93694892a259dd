"""Images of more than 8 bits, several pages or doubtful tags."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import fishercore as fc

RGB = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
GRAY = RGB[..., 0]
LEVELS = {
    "10 bits": GRAY.astype("u2") * 4,
    "offset": GRAY.astype("u2") + 30_000,
    "CT": GRAY.astype("i2") * 2 - 160,
    "signed bytes": (GRAY.astype("i2") - 128).astype("i1"),
    "across 2**31": GRAY.astype("u4") + np.uint32(2**31 - 100),
    "int32": GRAY.astype("i4") - 100_000,
    "dim floats": GRAY.astype("f4") * 1e-5,
    "large floats": GRAY.astype("f4") * 40 - 999,
    "12-bit colours": RGB.astype("u2") * 16,
}


def sift(image, **options):
    return fc.DenseSIFT(scales=1, **options).transform([image])[0]


@pytest.mark.parametrize("name", LEVELS)
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">"}, {"compression": "zlib"}, {"compression": "zlib", "byteorder": ">"}],
    ids=str,
)
def test_any_part_of_any_range_keeps_its_precision(tmp_path, name, options):
    if name == "across 2**31" and "byteorder" in options:
        pytest.skip("Pillow refuses it")
    tifffile.imwrite(tmp_path / "a.tif", LEVELS[name], **options)
    for image in tmp_path / "a.tif", LEVELS[name]:
        assert_allclose(sift(image), sift(RGB if "colours" in name else GRAY), atol=1e-4)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_zero_may_be_white(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", (255 - GRAY).astype(dtype), photometric="miniswhite")
    assert_allclose(sift(tmp_path / "a.tif"), sift(GRAY), atol=1e-4)


@pytest.mark.parametrize("name", ["10 bits", "12-bit colours"])
def test_a_rotated_tiff(tmp_path, name):
    tifffile.imwrite(tmp_path / "a.tif", np.rot90(LEVELS[name]), extratags=[(274, "H", 1, 6)])
    assert_allclose(sift(tmp_path / "a.tif"), sift(LEVELS[name]), atol=1e-4)


def test_pages_are_chosen_but_previews_and_frames_need_not_be(tmp_path):
    first, second, small = (Image.fromarray(x) for x in (GRAY, 255 - GRAY, GRAY[::2, ::2]))
    for name, other in ("stack.tif", second), ("pyramid.tif", small), ("film.gif", second):
        first.save(tmp_path / name, save_all=True, append_images=[other])
    for page in None, 2:
        with pytest.raises(fc.UnreadableImageError, match="2 pages"):
            sift(tmp_path / "stack.tif", page=page)
    assert_array_equal(sift(tmp_path / "stack.tif", page=1), sift(255 - GRAY))
    for name in "pyramid.tif", "film.gif":
        assert_array_equal(sift(tmp_path / name), sift(GRAY))


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (
            np.moveaxis(LEVELS["12-bit colours"], 2, 0),
            {"photometric": "rgb", "planarconfig": "separate"},
        ),
        (np.moveaxis(RGB, 2, 0), {"photometric": "minisblack", "planarconfig": "separate"}),
    ],
)
def test_channels_that_pillow_would_lose_are_refused(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    with pytest.raises(fc.UnreadableImageError, match=r"a\.tif"):
        sift(tmp_path / "a.tif")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_bad_exif_does_not_cost_the_pixels(tmp_path, suffix):
    for name, exif in ("good", b""), ("bad", b"Exif\0\0garbage that is no directory"):
        Image.fromarray(RGB).save(tmp_path / f"{name}.{suffix}", exif=exif)
    assert_array_equal(sift(tmp_path / f"bad.{suffix}"), sift(tmp_path / f"good.{suffix}"))


def test_an_arrays_axes_are_not_guessed():
    with pytest.raises(fc.InputError, match="channels first"):
        fc.DenseSIFT().transform(np.moveaxis(RGB, 2, 0))


@pytest.mark.parametrize("name", ["10 bits", "CT", "dim floats", "12-bit colours"])
def test_a_network_learns_one_window_and_keeps_it(name):
    nn = pytest.importorskip("torch").nn
    bright = LEVELS[name]
    dark = np.minimum(bright, np.median(bright).astype(bright.dtype))
    plain = {"sizes": 40, "keep_aspect": True, "mean": [0] * 3, "std": [1] * 3}
    features = fc.DeepFeatures(nn.Identity(), **plain).fit([bright, dark])
    seen, seen_dark = features.transform([bright, dark])
    assert_allclose(seen[:, 0], GRAY.ravel() / 255, atol=2e-3)
    assert seen_dark.max() == pytest.approx(0.5, abs=0.03)
    assert features.fit([RGB]).window_ is None
