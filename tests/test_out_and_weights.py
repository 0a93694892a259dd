import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toy_models import ENCODERS, WIDTH, fisher, random_set, refilled

SETS = [random_set(seed) for seed in range(4)]
WEIGHTS = [np.abs(x[:, 0]) for x in SETS]
SIZE = 10 * WIDTH


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f2", ">f4"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("form", [list, iter])
def test_out_is_filled_and_returned(dtype, order, form):
    out = np.full((5, SIZE), np.nan, dtype, order)
    assert fisher(form([*SETS, None]), out=out) is out
    assert_array_equal(out, fisher([*SETS, None]).astype(dtype))
    row = out[4]
    assert fisher(SETS[0], out=row) is row
    assert_array_equal(out[4], out[0])


def test_out_may_be_a_memmap(tmp_path):
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, (4, SIZE))
    fisher(SETS, out=out).flush()
    assert_array_equal(np.load(tmp_path / "out.npy"), fisher(SETS))


@pytest.mark.parametrize(
    ("out", "error"),
    [
        (np.zeros((4, SIZE), int), TypeError),
        ([[0.0] * SIZE] * 4, TypeError),
        (np.zeros((3, SIZE)), ValueError),
        (np.zeros((5, SIZE)), ValueError),
        (np.zeros((SIZE, 4)), ValueError),
        (np.zeros(4 * SIZE), ValueError),
        (np.broadcast_to(0.0, (4, SIZE)), ValueError),
    ],
)
@pytest.mark.parametrize("form", [list, iter])
def test_bad_out(out, error, form):
    with pytest.raises(error, match="out"):
        fisher(form(SETS), out=out)


@pytest.mark.parametrize("form", [np.asarray, list, iter])
def test_out_must_not_overlap_the_sets(form):
    sets = random_set(0, 40).reshape(4, 10, WIDTH)
    with pytest.raises(ValueError, match="overlaps"):
        fisher(form(sets), out=sets.reshape(4, SIZE))
    assert_array_equal(sets.reshape(40, WIDTH), random_set(0, 40))


def test_out_must_not_overlap_weights_or_tensors():
    out = np.ones((4, SIZE), np.float32)
    with pytest.raises(ValueError, match="overlaps"):
        fisher(SETS, weights=out[:, :50], out=out)
    tensor = pytest.importorskip("torch").from_numpy(out).reshape(4, 10, WIDTH)
    with pytest.raises(ValueError, match="overlaps"):
        fisher(tensor, out=out)


def test_out_may_lie_between_the_sets():
    table = random_set(0, 4, 2 * SIZE)
    sets = table[:, :SIZE].reshape(4, 10, WIDTH)
    assert_array_equal(fisher(sets, out=table[:, SIZE:]), fisher(sets))


def test_overflow_of_float16_is_an_error():
    out = np.zeros((2, SIZE), np.float16)
    with pytest.raises(ValueError, match="set 1 overflows the float16"):
        fisher([SETS[0], SETS[1] * 1e4], power=1, l2=False, out=out)
    assert np.isfinite(out).all()


@pytest.mark.parametrize("name", ENCODERS)
def test_weights_mask_repeat_and_have_no_unit(name):
    encode, model = ENCODERS[name]
    x, counts = SETS[0], np.arange(50) % 3
    raw = {"power": 1, "l2": False}
    assert_allclose(
        encode(x, model, weights=counts > 0, **raw), encode(x[counts > 0], model, **raw), atol=1e-4
    )
    assert_allclose(
        encode(x, model, weights=counts), encode(np.repeat(x, counts, axis=0), model), atol=1e-5
    )
    for unit in (1e-200, 1e200):
        assert_allclose(
            encode(x, model, weights=counts * unit, **raw),
            encode(x, model, weights=counts, **raw),
            atol=1e-4,
        )
    assert not encode(x, model, weights=np.zeros(50)).any()


@pytest.mark.parametrize("form", [list, iter])
@pytest.mark.parametrize("weights_form", [list, np.stack, refilled])
def test_each_set_gets_its_own_weights(form, weights_form):
    expected = [fisher(x, weights=w) for x, w in zip(SETS, WEIGHTS, strict=True)]
    assert_array_equal(fisher(form(SETS), weights=weights_form(WEIGHTS)), expected)


def test_sets_without_weights_and_without_descriptors():
    sets = [SETS[0], None, None]
    assert_array_equal(fisher(sets, weights=[None, [], None]), fisher(sets))


@pytest.mark.parametrize(
    "bad",
    [
        -WEIGHTS[1],
        WEIGHTS[1] * np.nan,
        WEIGHTS[1] * np.inf,
        WEIGHTS[1][1:],
        [],
        SETS[1],
        1.0,
        ["a"] * 50,
        np.ma.masked_less(WEIGHTS[1], 1),
    ],
)
def test_bad_weights_name_their_set(bad):
    with pytest.raises((TypeError, ValueError), match=r"weight.*set 1|set 1.*weight"):
        fisher(SETS[:2], weights=[WEIGHTS[0], bad])


@pytest.mark.parametrize("form", [list, iter])
@pytest.mark.parametrize("weights_form", [list, iter])
@pytest.mark.parametrize("count", [2, 4])
def test_weights_and_sets_must_end_together(form, weights_form, count):
    with pytest.raises(ValueError, match="weights"):
        fisher(form(SETS[:3]), weights=weights_form(WEIGHTS[:count]))
