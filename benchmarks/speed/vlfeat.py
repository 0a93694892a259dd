"""VLFeat 0.9.21 through ctypes, as a rival and an oracle (Debian: ``apt install libvlfeat1``).

Importing this module raises ModuleNotFoundError when the library is not installed.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_double, c_int, c_uint64, c_void_p

import numpy as np
from PIL import Image
from threadpoolctl import ThreadpoolController

try:
    _lib = ctypes.CDLL("libvl.so.1")
except OSError as error:
    raise ModuleNotFoundError("VLFeat (libvl.so.1) is not installed", name="vlfeat") from error

_pools = ThreadpoolController()
_FLOAT, _L2, _CUSTOM_START = c_int(1), c_int(1), c_int(2)


class _DsiftFilter(ctypes.Structure):
    """The head of VlDsiftFilter: its accessors are inline, so the library does not export them."""

    _fields_ = (
        ("geometry", c_int * 13),
        ("flat_window", c_int),
        ("window_size", c_double),
        ("count", c_int),
        ("width", c_int),
        ("frames", c_void_p),
        ("descriptors", c_void_p),
    )


def _call(name, *arguments):
    """Call vl_<name>. Arrays pass as pointers and Python integers as vl_size."""

    def convert(value):
        if isinstance(value, np.ndarray):
            return c_void_p(value.ctypes.data)
        return c_uint64(value) if isinstance(value, int) else value

    function = getattr(_lib, f"vl_{name}")
    function.restype = c_void_p
    return c_void_p(function(*map(convert, arguments)))


def _floats(*arrays):
    return [np.ascontiguousarray(array, np.float32) for array in arrays]


def _copy(pointer, shape):
    return np.ctypeslib.as_array(ctypes.cast(pointer, ctypes.POINTER(ctypes.c_float)), shape).copy()


def set_threads(count):
    _call("set_num_threads", count)


def fisher(x, weights, means, variances, *, square_root=True, normalized=True, fast=False):
    """The Fisher vector of one set; the defaults are VLFeat's "improved" form."""
    x, weights, means, variances = _floats(x, weights, means, variances)
    k, d = means.shape
    out = np.empty(2 * k * d, np.float32)
    flags = c_int(square_root + 2 * normalized + 4 * fast)
    _call("fisher_encode", out, _FLOAT, means, d, k, variances, weights, x, len(x), flags)
    return out


def vlad(x, centers, *, intra=True, square_root=False, normalized=True):
    """The VLAD of one set, with VLFeat's own exact assignment."""
    x, centers = _floats(x, centers)
    (k, d), n = centers.shape, len(x)
    nearest = np.empty(n, np.uint32)
    quantizer = _call("kmeans_new", _FLOAT, _L2)
    _call("kmeans_set_centers", quantizer, centers, d, k)
    _call("kmeans_quantize", quantizer, nearest, np.empty(n, np.float32), x, n)
    _call("kmeans_delete", quantizer)
    assignments = np.zeros((n, k), np.float32)
    assignments[np.arange(n), nearest] = 1
    out = np.empty(k * d, np.float32)
    flags = c_int(intra + 2 * square_root + 4 * (not normalized))
    _call("vlad_encode", out, _FLOAT, centers, d, k, x, n, assignments, flags)
    return out


def gmm(x, weights, means, variances, iterations):
    """Weights, means and variances after at most `iterations` EM steps from the given start."""
    x, weights, means, variances = _floats(x, weights, means, variances)
    start = {"priors": weights, "means": means, "covariances": variances}
    mixture = _call("gmm_new", _FLOAT, means.shape[1], len(means))
    _call("gmm_set_initialization", mixture, _CUSTOM_START)
    _call("gmm_set_max_num_iterations", mixture, iterations)
    for name, array in start.items():
        _call(f"gmm_set_{name}", mixture, array)
    _call("gmm_cluster", mixture, x, len(x))
    fitted = [_copy(_call(f"gmm_get_{name}", mixture), a.shape) for name, a in start.items()]
    _call("gmm_delete", mixture)
    return tuple(fitted)


def dsift(gray, step=4, bin_size=8):
    """Flat-window dense SIFT of a 2-D gray image that holds at least one patch: (n, 128)."""
    (gray,) = _floats(gray)
    handle = _call("dsift_new_basic", *map(c_int, (*gray.shape[::-1], step, bin_size)))
    state = _DsiftFilter.from_address(handle.value)
    state.flat_window = 1
    _call("dsift_process", handle, gray)
    descriptors = _copy(state.descriptors, (state.count, state.width))
    _call("dsift_delete", handle)
    return descriptors


def files_to_fisher(paths, mean, axes, gmm):
    """Five-scale SIFT, a PCA and the fast Fisher vector."""
    mean, matrix = _floats(mean, axes.T)

    def encode(path):
        with Image.open(path) as image:
            gray = image.convert("F")
        sizes = [[round(n * 2 ** (-s / 2)) for n in gray.size] for s in range(5)]
        scaled = [gray.resize(s, Image.Resampling.BILINEAR) for s in sizes if min(s) > 24]
        x = np.vstack([dsift(np.asarray(level)) for level in scaled])
        return fisher(x @ matrix - mean @ matrix, gmm.weights, gmm.means, gmm.variances, fast=True)

    # One image to a core beats VLFeat's own threads, which its SIFT does not use.
    set_threads(1)
    with _pools.limit(limits=1), ThreadPoolExecutor(2) as pool:
        return np.stack(list(pool.map(encode, paths)))
