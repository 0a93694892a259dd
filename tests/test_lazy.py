import gc
import pickle
import tempfile
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy_models import fisher, random_set

import fishercore as fc
from fishercore._checks import thread_option
from fishercore.lazy import SerialSets

EXPECTED = fisher([random_set(seed) for seed in range(8)])


class Loader:
    def __init__(self):
        self.items, self.threads, self.limits = [], set(), set()

    def __call__(self, item):
        self.items.append(item)
        self.threads.add(threading.get_ident())
        self.limits.add(thread_option(None))
        return random_set(item)


class Batched(SerialSets):
    def __iter__(self):
        return iter([self.load(item) for item in reversed(self.items)][::-1])


def test_each_set_is_loaded_once_and_only_when_needed():
    load = Loader()
    sets = fc.LazySets(range(8), load).map(np.negative).map(np.negative)
    subsets = sets[1:6:2], sets[[1, 3, -3]], sets[np.isin(range(8), [1, 3, 5])]
    assert load.items == []
    for subset in subsets:
        assert_array_equal(fisher(subset), EXPECTED[[1, 3, 5]])
    assert sorted(load.items) == [1, 1, 1, 3, 3, 3, 5, 5, 5]
    assert len(sets[[]]) == 0


def test_a_numbered_map_keeps_its_numbers_in_a_subset():
    pairs = fc.LazySets(["a", "b", "c"], str.upper).map(lambda *pair: pair, numbered=True)[::-2]
    assert list(pairs) == [pairs[0], pairs[1]] == [("C", 2), ("A", 0)]


def test_pickling():
    sets = fc.LazySets(range(8), random_set).map(np.asfortranarray)[2:]
    assert_array_equal(fisher(pickle.loads(pickle.dumps(sets))), EXPECTED[2:])


@pytest.mark.parametrize("n_threads", [1, 2])
def test_loaders_keep_to_their_share_of_the_threads(n_threads):
    load = Loader()
    fisher(fc.LazySets(range(8), load), n_threads=n_threads)
    assert load.limits == {1} or fc.info()["threads"] == 1
    assert thread_option(None) == 0


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: s.map(np.array), fc.CachedSets])
def test_serial_sets_keep_their_thread_and_their_batches(wrap):
    load = Loader()
    assert_array_equal(fisher(wrap(Batched(range(8), load))[:4]), EXPECTED[:4])
    assert (load.items, load.threads) == ([3, 2, 1, 0], {threading.get_ident()})


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("error", [IndexError, StopIteration, OSError])
def test_a_failing_loader_is_not_taken_for_the_end(error, n_threads):
    def load(item):
        if item == 5:
            raise error("unreadable")
        return random_set(item)

    with pytest.raises((IndexError, RuntimeError, OSError)):
        fisher(fc.LazySets(range(8), load), n_threads=n_threads)


@pytest.mark.parametrize("kind", [fc.LazySets, Batched])
def test_the_cache_reads_once_and_cleans_up(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    load = Loader()
    sets = fc.CachedSets(kind(range(8), load))
    assert_array_equal(list(sets[[3, 3]]), [random_set(3)] * 2)
    subset = sets[:4]
    for _ in range(2):
        assert_array_equal(fisher(sets), EXPECTED)
    del sets
    gc.collect()
    assert_array_equal(fisher(subset), EXPECTED[:4])
    assert sorted(load.items) == list(range(8))
    del subset
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_copy_of_the_cache_outlives_the_folder():
    twin = pickle.loads(pickle.dumps(fc.CachedSets(fc.LazySets(range(8), random_set))))
    gc.collect()
    assert_array_equal(fisher(twin), EXPECTED)
