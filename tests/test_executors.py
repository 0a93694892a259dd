import multiprocessing
import os
import pickle
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy_models import fisher, make_gmm, random_set, refilled

import fishercore as fc
from fishercore._running import pools
from fishercore.sets import map_sets

SETS = [random_set(seed) for seed in range(60)]
LAZY = fc.LazySets(range(60), random_set)


class Remote(Executor):
    """Pickles each task, and runs it at once on the next of three workers that share nothing."""

    def __init__(self, monkeypatch):
        self.sizes, self._patch, self._memories = [], monkeypatch, [{}, {}, {}]

    def submit(self, task):
        message = pickle.dumps(task)
        self.sizes.append(len(message))
        self._patch.setattr(pools, "_jobs", self._memories[len(self.sizes) % 3])
        future = Future()
        future.set_result(pickle.loads(message)())
        return future


def load_elsewhere(parent, seed):
    assert os.getpid() != parent
    return random_set(seed)


def load_or_die(marker, seed):
    if seed == 30 and not marker.exists():
        marker.touch()
        os._exit(1)
    return random_set(seed)


@pytest.fixture(scope="module", params=["threads", "processes"])
def executor(request):
    spawn = multiprocessing.get_context("spawn")
    with (
        ThreadPoolExecutor(3)
        if request.param == "threads"
        else ProcessPoolExecutor(2, spawn) as pool
    ):
        yield pool


@pytest.mark.parametrize(
    "form", [list, np.stack, refilled, lambda _: LAZY, lambda _: fc.CachedSets(LAZY)]
)
def test_executors_give_the_local_bits(executor, form):
    weights = [np.abs(x[:, 0]) for x in SETS]
    found = fisher(form(SETS), weights=refilled(weights), executor=executor)
    assert_array_equal(found, fisher(SETS, weights=weights))


def test_an_error_names_its_set_and_spares_the_executor(executor):
    with pytest.raises(ValueError, match="set 60, row 0"):
        fisher([*SETS, SETS[0] * np.nan, *SETS], executor=executor)
    assert_array_equal(fisher([None, *SETS], executor=executor)[1:], fisher(SETS))


def test_a_sequence_that_refills_its_buffer_is_safe_on_threads():
    class Reader:
        buffer = np.empty_like(SETS[0])

        def __len__(self):
            return len(SETS)

        def __getitem__(self, i):
            self.buffer[:] = SETS[i]
            return self.buffer

    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(fisher(Reader(), executor=pool), fisher(SETS))


def test_a_fit_gives_the_local_model(executor):
    options = {"max_descriptors": None, "max_iter": 2}
    assert fc.fit_gmm(LAZY, 3, executor=executor, **options) == fc.fit_gmm(LAZY, 3, **options)


def test_the_model_is_sent_a_few_times_only(monkeypatch):
    gmm, remote = make_gmm(100), Remote(monkeypatch)
    sets = fc.LazySets(range(1000), random_set)
    assert_array_equal(fc.fisher_encode(sets, gmm, executor=remote), fc.fisher_encode(sets, gmm))
    assert 3 <= sum(size > gmm.means.nbytes for size in remote.sizes) <= 6


@pytest.mark.parametrize("local", [True, False])
def test_the_work_in_flight_is_bounded(local):
    loaded = []
    sets = fc.LazySets(range(3000), loaded.append)
    with ThreadPoolExecutor(2) as pool:
        results = map_sets(lambda i, *_: i, sets, executor=None if local else pool, n_threads=2)
        assert max(len(loaded) - i for i in results) <= 200
    assert len(loaded) == 3000


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_dask_workers_read_their_own_sets(client):
    sets = fc.LazySets(range(60), partial(load_elsewhere, os.getpid()))
    for form in (sets, SETS, refilled(SETS)):
        assert_array_equal(fisher(form, executor=client.get_executor()), fisher(SETS))
    fit = partial(fc.fit_codebook, n_centers=3, max_descriptors=None, max_iter=2)
    assert fit(sets, executor=client.get_executor()) == fit(LAZY)
    with pytest.raises(TypeError, match="get_executor"):
        fisher(sets, executor=client)


def test_dask_survives_the_death_of_a_worker(client, tmp_path):
    sets = fc.LazySets(range(60), partial(load_or_die, tmp_path / "died"))
    assert_array_equal(fisher(sets, executor=client.get_executor()), fisher(SETS))
    assert (tmp_path / "died").exists()
