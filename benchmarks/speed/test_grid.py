"""Every encoder and fit, over shapes, types, interfaces and core counts. Run with --grid."""

from dataclasses import replace

import image_cases
import numpy as np
import pytest
import variant_cases
from encoding_cases import ENCODERS, Encoding, mean_pooling
from fitting_cases import Fitting
from harness import BEST, VARIANT, Target

# A rival that is itself near the bare product cannot be beaten twice over by scoring everything.
ENCODING = [Target(BEST, 2, or_product=1.25)]
FITS = [
    Fitting("gmm", 20_000, 16, 8),
    Fitting("gmm", 10_000, 512, 32),
    Fitting("gmm", 20_000, 64, 64, threads=1),
    Fitting("codebook", 200_000, 16, 8),
    Fitting("codebook", 10_000, 512, 64, threads=1),
    Fitting("codebook", 30_000, 64, 1024),
    Fitting("dictionary", 10_000, 64, 64, threads=1),
    Fitting("dictionary", 5_000, 1024, 128),
    Fitting("hybrid_dictionary", 10_000, 512, 200),
    Fitting("supervised_coder", 20_000, 512, 100),
    Fitting("pca", 200_000, 128, 64),
]


def _fixed_cells(encoder):
    cell = Encoding(encoder, 980, 512, 200)
    if encoder in ("fv", "sfv", "vlad", "bow"):
        cell = Encoding(encoder, 10472, 64, 256)
    other = (
        Encoding(encoder, 10472, 64, 256) if cell.width == 512 else Encoding(encoder, 980, 512, 100)
    )
    return [
        cell,
        replace(cell, threads=1, dtype="float16"),
        replace(other, dtype="float64"),
        Encoding(encoder, 269, 2000, 200),
        Encoding(encoder, 10, 64, 16),
        Encoding(encoder, 1_000_000, 16, 8),
        Encoding(encoder, 200, 4096, 32, threads=1),
        Encoding(encoder, 2000, 128, 2048, dtype="uint8"),
        Encoding(encoder, 30, 64, 32, sets=2000, ragged=True, through="estimator"),
        Encoding(encoder, 500, 128, 64, sets=100, ragged=True, through="command"),
    ]


def _random_cell(encoder, random):
    """Log-uniform over the whole range, drawn again if it is too much work for a quick run."""
    while True:
        bounds = np.log([(10, 16, 8, 2), (1_000_000, 4096, 2048, 3000)])
        rows, width, size, sets = np.exp(random.uniform(*bounds)).astype(int).tolist()
        sets = sets if random.random() < 0.4 else 1
        if sets * rows * (width + 100) * (size + 50) < 2e9 and sets * width * size < 1e7:
            dtype = str(random.choice(["float32", "float16", "float64", "uint8"]))
            threads = int(random.integers(1, 3))
            return Encoding(encoder, rows, width, size, sets, sets > 1, dtype, threads)


def pytest_generate_tests(metafunc):
    if "cell" in metafunc.fixturenames:
        random = np.random.default_rng(metafunc.config.getoption("seed"))
        cells = [cell for encoder in ENCODERS for cell in _fixed_cells(encoder)]
        drawn = [_random_cell(encoder, random) for encoder in ENCODERS for _ in range(2)]
        names = [*map(str, cells), *(f"{cell}-drawn" for cell in drawn)]
        metafunc.parametrize("cell", cells + drawn, ids=names)


def test_encode(compare, workloads, cell, request):
    compare(request.node.callspec.id, cell.case(workloads), ENCODING, cell.threads, kind="encoding")


def test_mean_pooling(compare, workloads):
    case = mean_pooling(workloads, 32, 980, 512)
    compare("mean-32x980x512-estimator", case, ENCODING, kind="encoding")


@pytest.mark.parametrize("threads", [1, 2], ids="{}core".format)
@pytest.mark.parametrize("size", [(64, 64), (500, 375), (1600, 1200)], ids="{0[0]}x{0[1]}".format)
def test_sift(compare, workloads, size, threads):
    name = f"sift-{size[0]}x{size[1]}-{threads}core"
    compare(
        name,
        image_cases.dense_sift(workloads, size, threads),
        [Target(BEST, 2)],
        threads,
        kind="SIFT",
    )


@pytest.mark.parametrize("work", FITS, ids=str)
def test_fit(compare, workloads, work):
    compare(str(work), work.case(workloads), [Target(BEST, 1)], work.threads, kind="fitting")


VARIANTS = {
    "gmp-vlad-10472x64-K64": (variant_cases.generalized_max, "vlad", 10472, 64, 64),
    "gmp-sfv-10472x64-K256": (variant_cases.generalized_max, "sfv", 10472, 64, 256),
    "gmp-scfvc-980x512-K200": (variant_cases.generalized_max, "scfvc", 980, 512, 200),
    "gmp-scfvc-256x384-K200": (variant_cases.generalized_max, "scfvc", 256, 384, 200),
    "lasso-500x256-K600-l1=0.01": (variant_cases.lasso, 500, 256, 600, 0.01),
    "lasso-1000x256-K600-l1=0.1": (variant_cases.lasso, 1000, 256, 600, 0.1),
    "lasso-980x512-K200-l1=0.1": (variant_cases.lasso, 980, 512, 200, 0.1),
    "lasso-1000x64-K256-l1=0.03": (variant_cases.lasso, 1000, 64, 256, 0.03),
    "softbow-10472x64-K1024": (variant_cases.soft_bow, 10472, 64, 1024),
    "softbow-256x384-K64": (variant_cases.soft_bow, 256, 384, 64),
    "llc-256x384-K256": (variant_cases.llc, 256, 384, 256),
    "cov-64x256x384-K128": (variant_cases.second_order, 64, 256, 384),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(compare, workloads, name):
    make, *shape = VARIANTS[name]
    compare(name, make(workloads, *shape), [Target(BEST, 2)], kind=VARIANT)
