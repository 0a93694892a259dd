"""Whole jobs, each against the script that a user would write instead. Run with --jobs."""

import subprocess
import sys
import time
import tracemalloc
from functools import partial

import numpy as np
import pytest
from harness import OVERHEAD, Case, Target
from network_cases import NETWORKS, files_to_descriptors

import fishercore as fc
from fishercore.cli import main


@pytest.mark.parametrize("precision", ["auto", "float32"])
@pytest.mark.parametrize("name", NETWORKS)
def test_network(compare, workloads, name, precision):
    pytest.importorskip("transformers")
    case = files_to_descriptors(name, workloads.photographs(32), precision)
    wanted = None if precision == "float32" else 3 if name == "dinov2" else 2
    compare(f"{name}-32files-{precision}", case, [Target("plain script", wanted)])


def test_network_on_large_photographs(compare, workloads):
    pytest.importorskip("transformers")
    case = files_to_descriptors("dinov2", workloads.large_photographs(16), "auto")
    compare("dinov2-16files-12megapixels", case, [Target("plain script", 3)])


def test_encode_command_with_a_network(compare, workloads):
    pytest.importorskip("transformers")
    paths, saved = workloads.photographs(400), workloads.scratch / "deep.npz"
    model = fc.make_model(NETWORKS["dinov2"], "scfvc", task=None, settings={"n_atoms": 200})
    fc.save(model.fit(paths[:16]), saved)
    arguments = ["encode", saved, *paths, "-o", workloads.scratch / "deep.npy", "--overwrite"]

    def alone():  # It loads the network too, as the command must.
        return sum(map(len, fc.DeepFeatures(NETWORKS["dinov2"]).transform(paths)))

    def check(status, rows):
        assert (status, rows) == (0, 256 * len(paths))

    case = Case(
        partial(main, list(map(str, arguments))), {"the network alone": lambda: alone}, check
    )
    compare(
        "dinov2-400files-encode-command", case, [Target("the network alone", 0.9)], kind=OVERHEAD
    )


def same_accuracy(held_out, labels, ours, theirs):
    assert ours.score(held_out, labels) >= theirs.score(held_out, labels) - 0.005


@pytest.mark.parametrize(("count", "width"), [(3_000, 8_192), (10_000, 2_048)])
def test_svm(compare, workloads, count, width):
    from sklearn.svm import LinearSVC

    X, y = workloads.labelled_vectors(count + 1000, width, classes=20)
    rivals = {"LinearSVC": lambda: partial(LinearSVC(C=10).fit, X[:count], y[:count])}
    check = partial(same_accuracy, X[count:], y[count:])
    case = Case(partial(fc.LinearSVM().fit, X[:count], y[:count]), rivals, check)
    compare(f"svm-{count}x{width}-20classes", case, [Target("LinearSVC", 2)])


@pytest.mark.parametrize("count", [25_000, 100_000])
def test_svm_on_a_mapped_file(workloads, count, capsys):
    """No rival fits in memory. The larger file takes 6.6 GB."""
    X, y = workloads.labelled_vectors(count + 1000, 32_768, classes=100, mapped=True)
    tracemalloc.start()
    start = time.perf_counter()
    svm = fc.LinearSVM().fit(X[:count], y[:count])
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    accuracy = svm.score(X[count:], y[count:])
    with capsys.disabled():
        print(
            f"\n{count} vectors: {seconds:.0f} s, {svm.n_iter_} iterations, {peak / 1e9:.2f} GB "
            f"of arrays, accuracy {accuracy:.3f}"
        )
    assert accuracy > 0.5


BESIDE_BUSY = {
    "sfv": lambda x, gmm, **o: [fc.fisher_encode(x[:2000], gmm, top_k=5, **o) for _ in range(300)],
    "fit_gmm": lambda x, gmm, **o: fc.fit_gmm(x, 64, max_iter=20, tol=0, **o).means,
    "fit_codebook": lambda x, gmm, **o: fc.fit_codebook(x, 256, **o).centers,
    "fit_dictionary": lambda x, gmm, **o: fc.fit_dictionary(x, 200, **o).atoms,
    "fit_supervised_coder": lambda x, gmm, **o: (
        fc.fit_supervised_coder(np.split(x, 100), np.arange(100) % 2, n_steps=200, **o).bias
    ),
}


@pytest.mark.parametrize("name", BESIDE_BUSY)
def test_beside_two_busy_processes(compare, workloads, name):
    work = partial(BESIDE_BUSY[name], workloads.rows(20_000, 64), workloads.model(fc.GMM, 64, 64))
    case = Case(
        work, {"one thread": lambda: partial(work, n_threads=1)}, np.testing.assert_array_equal
    )
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        compare(f"{name}-busy-cores", case, [Target("one thread", within=1.5)], kind=OVERHEAD)
    finally:
        for process in busy:
            process.kill()
            process.wait()
