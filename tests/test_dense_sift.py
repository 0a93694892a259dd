"""The scales, size cap and centres that DenseSIFT adds to the kernel."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone

import fishercore as fc
from fishercore import reference

RGB = np.random.default_rng(0).integers(0, 256, (110, 150, 3), np.uint8)


def resized(gray, size):
    return Image.fromarray(np.float32(gray)).resize(size, Image.Resampling.BILINEAR)


@pytest.mark.parametrize("options", [{}, {"root": True}, {"step": 3, "bin_size": 5}])
def test_five_scales_of_unrounded_luma_match_the_reference(options):
    luma = RGB @ [0.299, 0.587, 0.114]
    sizes = [(150, 110), (106, 78), (75, 55), (53, 39), (38, 28)]
    expected = np.vstack([reference.dense_sift(resized(luma, size), **options) for size in sizes])
    assert_allclose(fc.DenseSIFT(**options).transform([RGB])[0], expected, atol=1e-4)


def test_a_large_image_is_shrunk_first():
    gray = np.tile(RGB[..., 0], (1, 9))[:100, :1280]
    (found,) = fc.DenseSIFT(scales=1).transform([gray])
    assert_allclose(found, reference.dense_sift(resized(gray, (640, 50))), atol=1e-4)
    assert len(fc.DenseSIFT(scales=1, max_size=None).transform([gray])[0]) == 19 * 314


def test_images_smaller_than_a_patch_are_empty_and_flat_ones_zero():
    shapes = [(1, 1), (5, 4000), (4000, 5), (24, 99), (25, 25), (90, 90)]
    images = [np.full(shape, 77, np.uint8) for shape in shapes]
    sets = list(fc.DenseSIFT().transform(images))
    assert [found.shape for found in sets[:5]] == [(0, 128)] * 4 + [(1, 128)]
    assert not sets[5].any()
    assert [len(fc.DenseSIFT().centers(image)) for image in images] == [len(s) for s in sets]


@pytest.mark.parametrize(
    "options", [{"scales": 1}, {"scales": [0.5]}, {"max_size": 240, "scales": [1, 0.5]}]
)
def test_the_patches_that_see_a_dot_are_centred_on_it(options):
    image = np.zeros((400, 480), np.uint8)
    image[180:184, 288:292] = 255  # symmetric on the grid of every scale used here
    sift = fc.DenseSIFT(step=1, bin_size=4, **options)
    lit = sift.transform([image])[0].any(axis=1)
    assert_allclose(sift.centers(image)[lit].mean(axis=0), (289.5, 181.5))


def test_sets_are_lazy_picklable_and_keep_their_settings():
    sift = clone(fc.DenseSIFT(scales=1))
    sets = sift.fit_transform([RGB, "not there.jpg"])
    sift.set_params(step=9)
    assert_array_equal(pickle.loads(pickle.dumps(sets))[0], sets[0])
    assert_array_equal(sets[0], fc.DenseSIFT(scales=1, n_threads=2).transform([RGB])[0])
    with pytest.raises(ValueError, match="not there"):
        sets[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [("step", 0), ("bin_size", 2.5), ("max_size", -1), ("root", "no")]
    + [("scales", value) for value in (0, 0.5, [], [1, 0], [np.nan], [224], "1")],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        fc.DenseSIFT(**{name: value}).fit()


@pytest.mark.parametrize("source", ["generated", "caltech101"])
def test_one_scale_matches_vlfeat(request, monkeypatch, source):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks" / "speed")
    vlfeat = pytest.importorskip("vlfeat")
    if source == "generated":
        images = [Image.fromarray(RGB).resize((500, 375), Image.Resampling.BICUBIC)]
    else:
        paths = sorted((request.getfixturevalue("data") / source).glob("train/*/*"))[::300]
        images = [Image.open(path) for path in paths]
    found = np.vstack(list(fc.DenseSIFT(scales=1, max_size=None).transform(images)))
    expected = np.vstack([vlfeat.dsift(np.asarray(image.convert("F"))) for image in images])
    textured = found.any(axis=1)
    found, expected = found[textured], expected[textured]
    assert np.median((found * expected).sum(axis=1) / np.linalg.norm(expected, axis=1)) >= 0.999


def test_recycled_memory_never_belongs_to_a_live_result():
    images = np.random.default_rng(0).random((8, 120, 120))
    sets = fc.DenseSIFT(scales=1).transform(images)
    copies = [descriptors.copy() for descriptors in sets]
    views = [descriptors[5:] for descriptors in sets]
    for _ in sets:
        pass
    for view, copy in zip(views, copies, strict=True):
        np.testing.assert_array_equal(view, copy[5:])
