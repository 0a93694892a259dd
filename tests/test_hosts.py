"""Life inside other programs."""

import os
import subprocess
import sys

import pytest

import fishercore as fc

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
threaded = pytest.mark.skipif(not fc.info()["openmp"], reason="needs OpenMP")
START = """
import os, signal, threading, time
import numpy as np, fishercore as fc
rng = np.random.default_rng(0)
X = rng.standard_normal((20_000, 64), np.float32)
gmm = fc.GMM(np.full(64, 1 / 64), X[:64], np.ones((64, 64)))
def tasks(): return len(os.listdir("/proc/self/task"))
"""


def run(program, **environment):
    done = subprocess.run(
        [sys.executable, "-c", START + program],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("rows", ["X[:2000]", "[X] * 200"])
def test_exit_while_a_daemon_thread_encodes(rows):
    program = f"""
def serve():
    while True: fc.fisher_encode({rows}, gmm)
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.2)
print("done")
"""
    assert run(program) == ["done"]


@threaded
@pytest.mark.parametrize("threads", [3, 5, 8])
def test_stated_cores_really_start_threads(threads):
    program = (
        f"before = tasks(); fc.fisher_encode(X, gmm, n_threads={threads}); print(tasks() - before)"
    )
    assert run(program, FISHERCORE_CORES="8") == [str(threads - 1)]


def test_one_thread_is_one_thread_in_the_soft_bag_of_words():
    program = """
before = tasks()
fc.bow_encode(X, fc.Codebook(X[:3000]), top_k=3, n_threads=1)
print(tasks() - before)
"""
    assert run(program) == ["0"]


def test_a_late_pinning_is_seen():
    program = """
fc.fisher_encode(X, gmm)
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
print(fc.info()["threads"])
"""
    assert run(program) == ["1"]


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_the_lasso(threads):
    """Unstopped, this one call would run past the limit of `run`."""
    program = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
model = fc.Dictionary(rng.normal(size=(1500, 1000)) / 32, l1=0.001)
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    fc.scfvc_encode(rng.normal(size=(5000, 1000)), model, n_threads={threads})
except KeyboardInterrupt:
    print("stopped")
"""
    assert run(program) == ["stopped"]


def test_a_thread_lets_go_of_large_scratch():
    program = """
def resident(): return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
codebook = fc.Codebook(rng.standard_normal((4000, 4000), np.float32))
before = resident()
fc.vlad_encode(codebook.centers + 0.1, codebook, n_threads=1)
print(resident() - before)
"""
    assert int(run(program)[0]) < 32e6  # Its sums alone are 64 MB.


def test_the_core_needs_no_recent_openmp_function():
    symbols = subprocess.run(
        ["nm", "-D", "--undefined-only", fc._core.__file__],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert "PyEval_SaveThread" in symbols and "omp_pause" not in symbols
