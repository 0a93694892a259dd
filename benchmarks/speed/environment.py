"""Give each library its best kernels. They read these variables once, as they load."""

import importlib
import os
import platform
import sys
from contextlib import contextmanager
from unittest import mock

_HELD_TO_AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "FAISS_SIMD_LEVEL": "AVX2",
}


def prepare():
    """Let NumPy's and SciPy's OpenBLAS detect the processor, or hold every rival to AVX2."""
    if "numpy" in sys.modules:
        raise RuntimeError("NumPy is already loaded: run benchmarks/speed in a pytest of its own")
    os.environ.pop("OPENBLAS_CORETYPE", None)
    # Idle OpenBLAS threads then spin for some milliseconds, not 0.1 s, which shortens the pauses.
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "24"
    if os.environ.get("FISHERCORE_ISA") == "avx2":
        os.environ.update(_HELD_TO_AVX2)
    importlib.import_module("scipy.linalg")


def import_with_old_openblas(name):
    """SPAMS and Faiss bundle an OpenBLAS that falls back to SSE on processors newer than it."""
    import fishercore as fc

    core = {"avx2": "Haswell", "avx512": "SkylakeX"}.get(fc.info()["isa"])
    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": core} if core else {}):
        return importlib.import_module(name)


@contextmanager
def cores(count):
    """Hold every library that is loaded, ours included, to `count` threads."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(count):
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(count)
        if "vlfeat" in sys.modules:
            sys.modules["vlfeat"].set_threads(count)
        yield


def describe():
    """The processor, and the kernels that each loaded BLAS chose."""
    from cpuinfo import get_cpu_info
    from threadpoolctl import threadpool_info

    import fishercore as fc

    blas = sorted(
        f"OpenBLAS {pool['version']} as {pool['architecture']}"
        for pool in threadpool_info()
        if pool["internal_api"] == "openblas"
    )
    processor = get_cpu_info().get("brand_raw", platform.machine())
    return "; ".join([processor, "fishercore {version} as {isa}".format(**fc.info()), *blas])
