import errno
import functools
import gc
import io
import pickle
import subprocess
import sys
import tempfile
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy_models import fisher, random_set

import fishercore as fc
from fishercore._running import scratch
from fishercore._running.threads import thread_option
from fishercore._running.vectors import VectorWriter
from fishercore.sets.lazy import Loader as BatchLoader

EXPECTED = fisher([random_set(seed) for seed in range(8)])


class Loader:
    def __init__(self):
        self.items, self.threads, self.limits = [], set(), set()

    def __call__(self, item):
        self.items.append(item)
        self.threads.add(threading.get_ident())
        self.limits.add(thread_option(None))
        return random_set(item)


class InFours(BatchLoader):
    batch_size = 4

    def __init__(self, load):
        self.load, self.batches = load, []

    def many(self, items):
        self.batches.append(list(items))
        return list(map(self.load, items))


def batched(items, load):
    return fc.LazySets(items, InFours(load))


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
@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_gets_its_batches_here_and_on_workers(wrap, workers):
    sets = batched(range(8), random_set)
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(
            fisher(wrap(sets), executor=pool if workers else None, n_threads=2), EXPECTED
        )
    assert sorted(sets.load.batches) == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("error", [IndexError, StopIteration, OSError])
def test_a_failing_loader_is_not_taken_for_the_end(error, n_threads):
    def load(item):
        if item == 5:
            raise error("unreadable")
        return random_set(item)

    with pytest.raises((IndexError, RuntimeError, OSError)):
        fisher(fc.LazySets(range(8), load), n_threads=n_threads)


@pytest.mark.parametrize("kind", [fc.LazySets, batched])
def test_the_cache_reads_once_from_a_file_without_a_name(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    load = Loader()
    sets = fc.CachedSets(kind(range(8), load))
    sets[3]  # Two threads that miss the same set at once would both read it.
    assert_array_equal(list(sets[[3, 3]]), [random_set(3)] * 2)
    subset = sets[:4]
    for _ in range(2):
        assert_array_equal(fisher(sets), EXPECTED)
    assert not list(tmp_path.iterdir())  # So not even a kill can leave anything.
    del sets
    gc.collect()
    assert_array_equal(fisher(subset), EXPECTED[:4])
    assert sorted(load.items) == list(range(8))


def test_a_copy_of_the_cache_outlives_the_file():
    twin = pickle.loads(pickle.dumps(fc.CachedSets(fc.LazySets(range(8), random_set))))
    gc.collect()
    assert_array_equal(fisher(twin), EXPECTED)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_another_process_shares_the_cache():
    sets = fc.CachedSets(
        fc.LazySets(
            [(3, 2)] * 2, functools.partial(np.random.Generator.random, np.random.default_rng(0))
        )
    )
    message, first = pickle.dumps(sets), sets[0]
    program = (
        "import pickle, sys; pickle.dump(list(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)"
    )
    there = subprocess.run(
        [sys.executable, "-c", program], input=message, capture_output=True, check=True
    )
    # Read anew, the second would be the generator's first draw there, and its second here.
    assert_array_equal(pickle.loads(there.stdout), [first, first])
    assert_array_equal(sets[1], first)


def test_the_cache_takes_half_the_space_and_gives_that_up(monkeypatch):
    size = len(pickle.dumps(random_set(0)))
    monkeypatch.setattr(
        scratch.shutil, "disk_usage", lambda _: types.SimpleNamespace(free=7 * size)
    )
    load = Loader()
    sets = fc.CachedSets(fc.LazySets([0] * 8, load))
    assert len(list(sets) + list(sets)) == 16 and len(load.items) == 8 + 5

    class FullUntilFreed(io.BytesIO):
        def write(self, data):
            if sets.load._cache.get(0):
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    VectorWriter(3, 1, file := FullUntilFreed()).add(np.ones((1, 3), np.float32))
    assert len(file.getvalue()) == 12
    assert_array_equal(sets[0], random_set(0))


def test_an_error_carries_its_set_its_row_and_its_file(tmp_path):
    for i in range(4):
        np.save(
            tmp_path / f"{i}.npy",
            np.where(np.arange(len(x := random_set(i)))[:, None] * i == 15, np.nan, x),
        )
    files = [tmp_path / f"{i}.npy" for i in (0, 2, 3)]
    with pytest.raises(fc.SetError, match=r"set 2, row 5 holds NaN.*3\.npy") as raised:
        fisher(fc.CachedSets(fc.LazySets(files, np.load)))
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.set, error.row, error.file) == (2, 5, str(files[2]))
