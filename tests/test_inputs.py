"""Every form that a set may take gives the bits of its float32 twin."""

import tracemalloc
from collections import deque

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy_models import ENCODERS, GMM, WIDTH, fisher, make_gmm, random_set, refilled

import fishercore as fc

WHOLE = np.random.default_rng(0).integers(0, 128, (30, WIDTH)).astype(np.float32)
SETS = [random_set(seed) for seed in range(7)]


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


class Indexed:
    """A map-style data set, which never raises IndexError."""

    def __len__(self):
        return len(SETS)

    def __getitem__(self, i):
        return SETS[i % len(SETS)]


@pytest.mark.parametrize(
    "dtype", ["f2", "f8", "g", "u1", "i1", "u2", "i8", ">f2", ">f4", ">f8", ">i4", "O"]
)
def test_dtypes(dtype):
    assert_array_equal(fisher(WHOLE.astype(dtype)), fisher(WHOLE), strict=True)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=0)[::2],
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x[:, ::-1].copy()[:, ::-1],
        lambda x: np.hstack([x, x])[:, :WIDTH],
        unaligned,
        np.ma.array,
        list,
        np.ndarray.tolist,
        lambda x: tuple(map(tuple, x)),
    ],
)
def test_layouts_and_containers_of_one_set(form):
    assert_array_equal(fisher(form(WHOLE)), fisher(WHOLE), strict=True)
    assert_array_equal(fisher([form(WHOLE)]), [fisher(WHOLE)])


def test_broadcast_rows_and_a_single_column():
    repeated = np.broadcast_to(WHOLE[0], (9, WIDTH))
    assert_array_equal(fisher(repeated), fisher(repeated.copy()))
    gmm, column = make_gmm(width=1), SETS[0].T[:1].T
    assert_array_equal(fc.fisher_encode(column, gmm), fc.fisher_encode(column.tolist(), gmm))


def test_read_only_memmap(tmp_path):
    np.save(tmp_path / "sets.npy", SETS)
    assert_array_equal(fisher(np.load(tmp_path / "sets.npy", mmap_mode="r")), fisher(SETS))


def test_pandas():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(WHOLE).astype({0: "int64", 1: "Int32", 2: "Float64"})
    assert_array_equal(fisher(frame), fisher(WHOLE))
    assert_array_equal(fisher(pd.Series(SETS, index=range(7, 0, -1))), fisher(SETS))
    frame.iloc[4, 1] = pd.NA
    with pytest.raises((TypeError, ValueError), match="set 1, row 4"):
        fisher([WHOLE, frame])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_tensors(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(WHOLE, dtype=getattr(torch, dtype), requires_grad=True) * 1
    expected = fisher(WHOLE)
    assert_array_equal(fisher(tensor, weights=torch.ones(30, requires_grad=True)), expected)
    assert_array_equal(fisher(list(tensor)), expected, strict=True)
    assert_array_equal(fisher(torch.stack([tensor, tensor])), [expected, expected])
    with pytest.raises(TypeError, match=r"set 0 .*\.cpu\(\)"):
        fisher(tensor.to("meta"))


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        deque,
        iter,
        np.stack,
        refilled,
        lambda sets: [x.tolist() for x in sets],
        lambda sets: np.fromiter(sets, object),
        lambda sets: dict(enumerate(sets)).values(),
        lambda sets: Indexed(),
        lambda sets: fc.LazySets(range(len(sets)), sets.__getitem__),
        fc.CachedSets,
    ],
)
def test_containers_of_many_sets(form):
    assert_array_equal(fisher(form(SETS)), np.stack([fisher(x) for x in SETS]), strict=True)


def test_an_iterable_data_set_is_not_indexed():
    class Stream(pytest.importorskip("torch").utils.data.IterableDataset):
        def __len__(self):
            return len(SETS)

        def __iter__(self):
            return refilled(SETS)

    assert_array_equal(fisher(Stream()), fisher(SETS))


@pytest.mark.parametrize("name", ENCODERS)
def test_empty_sets_keep_their_rows(name):
    encode, model = ENCODERS[name]
    vector = encode(SETS[0], model)
    for first in (None, np.empty((0, WIDTH)), [], np.array([])):
        for form in (list, iter):
            rows = encode(form([first, SETS[0], None]), model)
            assert_array_equal(rows, [0 * vector, vector, 0 * vector])
    assert_array_equal(encode(np.empty((0, WIDTH)), model), 0 * vector, strict=True)
    assert encode([], model).shape == encode(iter([]), model).shape == (0, len(vector))


@pytest.mark.parametrize("name", ENCODERS)
def test_inputs_are_not_changed(name):
    encode, model = ENCODERS[name]
    x, weights = random_set(0), np.arange(50.0)
    encode(x, model, weights=weights)
    assert_array_equal(x, random_set(0))
    assert_array_equal(weights, np.arange(50.0))


def test_per_descriptor_calls_take_the_same_forms():
    assert_array_equal(fc.gmm_posteriors(WHOLE.tolist(), GMM), fc.gmm_posteriors(WHOLE, GMM))
    assert fc.gmm_posteriors(np.empty((0, WIDTH)), GMM, top_k=2).shape == (0, 5)
    u_d, u_r = fc.dual_matching_pursuit(WHOLE.astype("i2"), ENCODERS["hscfvc"][1])
    assert (u_d.shape, u_r.shape, u_d.format) == ((30, 4), (30, 6), "csr")


def test_float32_is_not_copied_and_streams_are_not_held():
    x = random_set(0, 20_000)
    tracemalloc.start()
    try:
        fisher(x), fisher([x, x]), fisher(x[None])
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 10
        fisher(x.copy() for _ in range(20))
        assert tracemalloc.get_traced_memory()[1] < 4 * x.nbytes
    finally:
        tracemalloc.stop()


def test_sets_keep_their_numbers_and_weights_across_chunks():
    sets = random_set(0, 2 * 2500).reshape(2500, 2, WIDTH)
    weights = np.abs(sets[:, :, 0])
    assert_array_equal(fisher(sets, weights=weights), fisher(iter(sets), weights=weights))
    sets[2400, 1, 5] = np.nan
    with pytest.raises(ValueError, match="set 2400, row 1"):
        fisher(sets)


def test_progress_is_silent_unless_asked_for(capsys):
    fisher(SETS)
    assert capsys.readouterr() == ("", "")
    fisher(SETS, progress=True)
    assert "7/7" in capsys.readouterr().err
