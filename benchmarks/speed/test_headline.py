"""The papers' shapes on two cores, each against its own target."""

import subprocess
import sys
from functools import partial

import image_cases
import numpy as np
import pytest
import variant_cases
from encoding_cases import Encoding
from fitting_cases import Fitting
from harness import BEST, OVERHEAD, PRODUCT, Case, Target

ONE_SET = {
    Encoding("scfvc", 980, 512, 200): [
        Target("SPAMS", 6),
        Target("NumPy", 4.5),
        Target("scikit-learn"),
    ],
    Encoding("hscfvc", 980, 512, 200): [Target("NumPy", 4), Target(PRODUCT, within=1.6)],
    Encoding("fv", 10472, 64, 256): [
        Target("VLFeat", 12),
        Target("scikit-image", 8),
        Target("PyTorch", 2),
    ],
    Encoding("sfv", 10472, 64, 256): [Target(PRODUCT, within=1.25), Target(BEST)],
    Encoding("vlad", 10472, 64, 64): [Target(BEST, 2)],
    Encoding("vlad", 1369, 384, 32): [Target(BEST, 2)],
}
BATCHES = {
    Encoding("sfv", 10472, 64, 256, sets=16): 1.15,
    Encoding("scfvc", 980, 512, 200, sets=32): 1.35,
    Encoding("hscfvc", 980, 512, 200, sets=32): 1.35,
    Encoding("scfvc", 256, 384, 200, sets=64, learned=True): 1.2,
    Encoding("hscfvc", 256, 384, 200, sets=64, learned=True): 1.2,
    Encoding("scfvc", 269, 2000, 200, sets=32, learned=True): 1.35,
    Encoding("hscfvc", 269, 2000, 200, sets=32, learned=True): 1.35,
}
FITS = {
    Fitting("gmm", 100_000, 64, 256): [Target("scikit-learn", 15), Target("VLFeat", 10)],
    Fitting("codebook", 100_000, 64, 256): [Target(BEST, 1.5)],
    Fitting("dictionary", 50_000, 512, 200): [Target("SPAMS", 2)],
}
same_bits = np.testing.assert_array_equal


@pytest.fixture(scope="module")
def pipeline(workloads):
    return image_cases.fit_sfv_pipeline(workloads)


@pytest.mark.parametrize("work", ONE_SET, ids=str)
def test_one_set(compare, workloads, work):
    peers = ["VLFeat", "scikit-image", "SPAMS", "scikit-learn"]
    compare(str(work), work.case(workloads, peers=peers), ONE_SET[work])


@pytest.mark.parametrize("work", BATCHES, ids=str)
def test_batch(compare, workloads, work):
    sets, model = work.inputs(workloads)
    rivals = {"one core": lambda: work.function(sets, model, n_threads=1)}
    case = Case(work.function(sets, model), rivals, same_bits, product=work.product(sets))
    compare(
        str(work),
        case,
        [Target(PRODUCT, within=BATCHES[work]), Target("one core", 1.8)],
        kind=OVERHEAD,
    )


@pytest.mark.parametrize("work", [work for work in BATCHES if not work.learned], ids=str)
def test_estimator(compare, workloads, work):
    sets, model = work.inputs(workloads)
    rivals = {"its function": lambda: work.function(sets, model)}
    case = Case(partial(work.estimator(model).transform, sets), rivals, same_bits)
    compare(f"{work}-estimator", case, [Target("its function", within=1.05)], kind=OVERHEAD)


@pytest.mark.parametrize("encoder", ["fv", "sfv", "vlad", "bow", "scfvc", "hscfvc", "supc"])
def test_tiny_call(compare, workloads, encoder):
    work = Encoding(encoder, 10, 64, 16)
    compare(str(work), work.case(workloads, peers=[]), [Target("NumPy", 4, or_seconds=30e-6)])


@pytest.mark.parametrize("work", FITS, ids=str)
def test_fit(compare, workloads, work):
    compare(str(work), work.case(workloads), FITS[work])


def test_second_order(compare, workloads):
    compare(
        "cov-32x196x512-K128",
        variant_cases.second_order(workloads, 32, 196, 512),
        [Target(BEST, 2)],
    )


def test_llc(compare, workloads):
    compare("llc-10472x64-K1024", variant_cases.llc(workloads, 10472, 64, 1024), [Target(BEST, 2)])


def test_pyramid(compare, workloads, pipeline):
    case = variant_cases.pyramid(pipeline, workloads.photographs(32))
    compare("sfv-pyramid-32files", case, [Target("no cells", within=1.5)], kind=OVERHEAD)


def test_dense_sift(compare, workloads):
    compare("sift-500x375", image_cases.dense_sift(workloads, (500, 375), 2), [Target("VLFeat", 4)])


def test_jpeg_to_sfv(compare, workloads, pipeline):
    case = image_cases.jpeg_to_sfv(pipeline, workloads.photographs(32))
    compare("jpeg-to-sfv-32files", case, [Target("VLFeat", 8)])


def test_dask(compare, workloads, pipeline):
    distributed = pytest.importorskip("distributed")
    local = partial(image_cases.encode_files, pipeline, workloads.photographs(300))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(2, **options) as cluster, distributed.Client(cluster) as client:
        remote = partial(local, executor=client.get_executor())
        case = Case(remote, {"two local threads": lambda: local}, same_bits)
        compare(
            "jpeg-to-sfv-300files-dask", case, [Target("two local threads", 0.8)], kind=OVERHEAD
        )


def test_import(compare):
    def start(modules):
        return partial(subprocess.run, [sys.executable, "-c", f"import {modules}"], check=True)

    rivals = {"NumPy alone": lambda: start("numpy")}
    case = Case(start("numpy, fishercore"), rivals, lambda *_: None)  # the exit status is checked
    compare("import", case, [Target("NumPy alone", adds=0.05)], kind=OVERHEAD)
