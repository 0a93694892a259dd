"""The library as a guest in another program. What could hang or abort runs in its own process."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits
from toy_models import ENCODERS, random_set

import fishercore as fc

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or /proc")


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments, **variables):
        script = tmp_path / "script.py"
        script.write_text(source)
        path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        result = subprocess.run(
            [sys.executable, script, *arguments],
            env={**os.environ, "PYTHONPATH": path, **variables},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run


POOLS = """
import multiprocessing, threading
from toy_models import fisher, random_set

def work(seed):
    return fisher(random_set(seed, 20_000), n_threads=2).tobytes()

def check(method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(work, range(4)) == expected

def keep_busy():
    while not done:
        work(0)

if __name__ == "__main__":
    expected, done = [work(seed) for seed in range(4)], False
    check("fork")
    check("spawn")
    thread = threading.Thread(target=keep_busy, daemon=True)
    thread.start()
    for _ in range(5):
        check("fork")
    done = True
    thread.join()
    assert work(0) == expected[0]
"""


@linux_only
def test_pools_after_the_parent_has_used_its_threads(run):
    run(POOLS)


DATA_LOADER = """
import importlib, sys
for name in sys.argv[2:]:
    importlib.import_module(name)
import torch
import fishercore as fc
from toy_models import fisher, random_set

def vector(seed):
    return fisher(torch.from_numpy(random_set(seed, 20_000)), n_threads=2)

if __name__ == "__main__":
    from sklearn.cluster import KMeans
    vectors = fc.LazySets(range(4), vector)
    expected = torch.stack([torch.from_numpy(v) for v in vectors])
    KMeans(2, random_state=0).fit(random_set(0, 2000))
    loader = torch.utils.data.DataLoader(
        vectors, batch_size=2, num_workers=1, multiprocessing_context=sys.argv[1]
    )
    assert torch.equal(torch.cat(list(loader)), expected)
"""


@linux_only
@pytest.mark.parametrize(
    "case",
    [
        "fork torch sklearn.cluster fishercore",
        "fork sklearn.cluster fishercore torch",
        "spawn fishercore torch",
    ],
)
def test_data_loaders_and_import_orders(run, case):
    pytest.importorskip("torch")
    run(DATA_LOADER, *case.split())


@pytest.mark.parametrize("name", ENCODERS)
def test_eight_threads_share_a_model(name):
    encode, model = ENCODERS[name]

    def work(seed):
        return encode(random_set(seed, 1000), model, power=1 / (1 + seed % 3))

    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(work, range(32))), [work(seed) for seed in range(32)])


def test_threadpoolctl_is_obeyed():
    before = fc.info()["threads"]
    with threadpool_limits(1):
        assert fc.info()["threads"] == 1
    assert fc.info()["threads"] == before


THREADS_STARTED = """
import os, sys
import fishercore as fc
from toy_models import fisher, random_set

def count():
    return len(os.listdir("/proc/self/task"))

def load(seed):
    counts.append(count())
    return random_set(seed, 20_000)

counts, n_threads = [count()], int(sys.argv[1]) or None
fisher(load(0), n_threads=n_threads)
fisher(fc.LazySets(range(4), load), n_threads=n_threads)
print(max(counts) - counts[0])
"""


@linux_only
def test_omp_num_threads_is_obeyed(run):
    assert run(THREADS_STARTED, "0", OMP_NUM_THREADS="1") == "0"


@linux_only
def test_threads_are_capped_at_the_cores(run):
    assert int(run(THREADS_STARTED, "1000")) < 2 * os.cpu_count()


# Each call would run for many minutes. The timer is Python code, so it also needs the GIL.
INTERRUPTS = """
import itertools, os, signal, threading
from functools import partial
import numpy as np
import fishercore as fc
import scipy.sparse, scipy.special  # Ctrl-C inside an import would change the exit status.
from toy_models import ENCODERS, fisher, random_set

signal.signal(signal.SIGINT, signal.default_int_handler)
x = random_set(0, 4000)
before = fisher(x)
long = np.broadcast_to(x[0], (10**8, x.shape[1]))
sets, labels, endless = np.split(x, 8), [0, 1] * 4, 10**9
calls = [partial(encode, [long] * 1000, model) for encode, model in ENCODERS.values()] + [
    partial(fisher, itertools.repeat(x)),
    partial(fisher, fc.LazySets(range(10**5), lambda _: long[:10**6])),
    partial(fc.fit_gmm, fc.LazySets(range(10**5), lambda _: x), 8, max_descriptors=None),
    partial(fc.fit_codebook, fc.LazySets(range(10**5), lambda _: x), 8, max_descriptors=None),
    partial(fc.fit_dictionary, x, 8, n_steps=endless),
    partial(fc.fit_supervised_coder, sets, labels, 8, n_steps=endless),
    partial(fc.fit_hybrid_dictionary, sets, labels, 8, 8, n_steps=endless),
]
for call in calls:
    try:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        call()
    except KeyboardInterrupt:
        assert np.array_equal(fisher(x), before)
    else:
        raise AssertionError(f"{call.func} was not interrupted")
"""


@linux_only
def test_ctrl_c_stops_every_call(run):
    run(INTERRUPTS)


MEMORY = """
import re, resource
from pathlib import Path
import numpy as np
import fishercore as fc
from toy_models import DICTIONARY, GMM, fisher, random_set

def megabytes(field):
    return int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) >> 10

x = random_set(0, 20_000)
before = fisher(x)
"""

OUT_OF_MEMORY = """
long = np.broadcast_to(x[0], (10**9, x.shape[1]))
fc.matching_pursuit(x, DICTIONARY)
limit = (megabytes("VmSize") + 100) << 20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for call in (
    lambda: fc.Dictionary(x),
    lambda: fc.gmm_posteriors(long, GMM),
    lambda: fc.matching_pursuit(long, DICTIONARY),
    lambda: fisher(long, pooling="gmp"),
):
    try:
        call()
    except MemoryError:
        assert np.array_equal(fisher(x), before)
    else:
        raise AssertionError("there was enough memory")
"""


@linux_only
def test_running_out_of_memory_is_a_memory_error(run):
    run(MEMORY + OUT_OF_MEMORY)


STREAM = """
peak = megabytes("VmHWM")
assert len(fisher(x.copy() for _ in range(100))) == 100
assert len(fisher(fc.LazySets(range(100), lambda _: x.copy()), n_threads=2)) == 100
total = fc.Accumulator(fc.fisher_encode, GMM)
for _ in range(100):
    total.add(x.copy())
assert np.linalg.norm(total.finish() - before) < 1e-6
assert megabytes("VmHWM") - peak < 40, "each stream has 190 MB"
"""


@linux_only
def test_streams_are_not_held(run):
    run(MEMORY + STREAM)


def test_importing_and_encoding_load_nothing_heavy(run):
    loaded = run("import sys, toy_models as t; t.fisher([t.random_set(0)]); print(*sys.modules)")
    heavy = {"scipy", "sklearn", "PIL", "tqdm", "torch", "pandas", "dask", "matplotlib"}
    assert not heavy & set(loaded.split())


def test_every_public_name_exists():
    assert all(getattr(fc, name).__doc__ for name in fc.__all__)
    assert not hasattr(fc, "fisher")
