"""Which descriptors a fit sees."""

import tracemalloc

import numpy as np
import pytest

import fishercore as fc
from fishercore import LazySets
from fishercore.sets import sampling
from fishercore.sets.sampling import draw_sample


def numbered(index, size=50):
    """A set whose rows say where they come from."""
    return np.column_stack([np.full(size, index), np.arange(size)]).astype(np.float32)


@pytest.mark.parametrize("limit", [1, 7, 100, 1000, 10**6, "auto", None])
def test_a_list_an_iterator_and_a_lazy_sequence_give_the_same_sample(limit):
    sizes = np.random.default_rng(0).integers(0, 200, 60)
    sets = [None, *(numbered(i + 1, size) for i, size in enumerate(sizes))]
    sample = draw_sample(sets, max_descriptors=limit)
    assert len(sample.rows) == min(limit if isinstance(limit, int) else np.inf, sizes.sum())
    assert len(np.unique(sample.rows, axis=0)) == len(sample.rows)
    for index, rows in zip(sample.indices, sample.sets(), strict=True):
        assert (rows[:, 0] == index).all()
    for other in iter(sets), LazySets(range(len(sets)), sets.__getitem__):
        twin = draw_sample(other, max_descriptors=limit)
        np.testing.assert_array_equal(twin.rows, sample.rows)
        np.testing.assert_array_equal(twin.starts, sample.starts)


def test_sets_share_the_sample_equally_and_small_ones_are_kept_whole():
    sets = [numbered(0, 5), numbered(1, 1000), np.empty((0, 2)), numbered(3, 100_000)]
    sample = draw_sample(sets, max_descriptors=205)
    assert np.diff(sample.starts).tolist() == [5, 100, 0, 100]
    assert sample.sets()[3][:, 1].mean() == pytest.approx(50_000, rel=0.2)


def test_the_seed_chooses_the_rows():
    def rows(seed):
        return draw_sample(numbered(0, 1000), max_descriptors=20, random_state=seed).rows

    assert np.array_equal(rows(1), rows(1)) and not np.array_equal(rows(1), rows(2))
    assert np.array_equal(rows(np.random.RandomState(1)), rows(np.random.RandomState(1)))


def test_an_iterator_may_reuse_its_buffer():
    def stream():
        buffer = np.empty((50, 2), np.float32)
        for index in range(20):
            buffer[:] = numbered(index)
            yield buffer

    expected = np.concatenate([numbered(index) for index in range(20)])
    np.testing.assert_array_equal(draw_sample(stream()).rows, expected)


def test_one_array_within_the_limit_is_not_copied():
    rows = numbered(0, 1000)
    assert np.shares_memory(draw_sample(rows).rows, rows)


def test_the_automatic_limits(monkeypatch):
    monkeypatch.setattr(sampling, "AUTO_ROWS", 100)
    monkeypatch.setattr(sampling, "AUTO_BYTES", 4000)
    assert len(draw_sample(numbered(0, 1000)).rows) == 100
    assert len(draw_sample(numbered(0, 1000), every_set=True).rows) == 500
    assert len(draw_sample(np.ones((1000, 100))).rows) == 10


def test_a_long_lazy_sequence_is_read_only_in_part(monkeypatch):
    monkeypatch.setattr(sampling, "AUTO_SETS", 20)
    loaded = []
    sets = LazySets(range(300), lambda index: loaded.append(index) or numbered(index))
    sample = draw_sample(sets, max_descriptors=600)
    assert sorted(loaded) == sample.indices.tolist() and len(loaded) == 20
    assert np.ptp(loaded) > 150
    assert len(draw_sample(sets, max_descriptors=1500).indices) == 40  # Twenty hold too few.
    assert len(draw_sample(sets, max_descriptors=600, every_set=True).indices) == 300
    np.testing.assert_array_equal(draw_sample(sets).rows, np.concatenate(list(sets)))


@pytest.mark.parametrize("limit", [2000, None])
def test_a_fit_does_not_hold_a_lazy_sequence(limit, monkeypatch):
    monkeypatch.setattr("fishercore.learning.training.START_ROWS", 2000)
    sets = LazySets(range(400), lambda i: np.random.default_rng(i).random((1000, 32), np.float32))
    fc.fit_codebook(sets[:2], 2, max_iter=1)  # Imports are not the fit's memory.
    tracemalloc.start()
    fc.fit_codebook(sets, 2, max_iter=2, max_descriptors=limit, n_threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * sets[0].nbytes / 5


def test_an_iterator_too_long_for_several_passes_is_refused(monkeypatch):
    monkeypatch.setattr(sampling, "AUTO_BYTES", 4000)
    assert fc.fit_codebook(map(numbered, range(10)), 2, max_descriptors=None).report.converged
    with pytest.raises(ValueError, match=r"several passes.*lazy sequence"):
        fc.fit_codebook(map(numbered, range(11)), 2, max_descriptors=None)


def test_bad_rows_are_named_even_outside_the_sample():
    sets = [numbered(index) for index in range(5)]
    sets[3][17, 1] = np.nan
    for given in sets, iter(sets):
        with pytest.raises(ValueError, match="set 3, row 17"):
            draw_sample(given, max_descriptors=1)
