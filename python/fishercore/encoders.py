"""From sets of descriptors to vectors. docs/methods.md defines each encoder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import NDArray

from . import _recipes
from ._batch import encode_sets
from .models import GMM, Codebook, Dictionary, HybridDictionary, SupervisedCoder

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_RIDGE = 10.0  # Cross-validated: see docs/accuracy.md.

_F = TypeVar("_F", bound=Callable[..., Any])
_DOCS = {
    "<sets>": """sets : array of shape (n, d), or many of them
        Many sets are a 3-D array, a sequence or an iterator. Among them, None is an empty set.""",
    "<blocks>": """intra : bool
        Scale each block to unit length, after `power`.
    pooling : {"sum", "gmp"}
        Add up the descriptors' terms, or use generalized max pooling.
    ridge : float
        The regularisation of "gmp", relative to the mean squared length of a descriptor's code.""",
    "<shared>": """power : float
        The exponent of the signed power, which comes first.
    l2 : bool
        Scale the vector to unit length, last.
    weights : array of shape (n,), or one for each set, optional
        A non-negative weight for each descriptor.
    out : ndarray, optional
        A writable float16, float32 or float64 array of the result's shape, to fill and return.
    progress : bool, optional
        Show a bar for many sets. By default, long work shows one on a terminal.
    n_threads : int, optional
        By default OpenMP's limit, or one for each of an executor's tasks.
    executor : concurrent.futures.Executor, optional
        Encode many sets in its workers.

    Returns
    -------
    ndarray
        A float32 vector for one set, or a row for each of many. An empty set gives zeros.""",
}


def _documented(function: _F) -> _F:
    for mark, text in _DOCS.items():
        function.__doc__ = (function.__doc__ or "").replace(mark, text)
    return function


def _pooling_options(
    power: float, l2: bool, intra: bool = False, pooling: str = "sum", ridge: float | None = None
) -> _recipes.Pooling:
    return _recipes.pooling_options(
        power, l2, intra, pooling, DEFAULT_RIDGE if ridge is None else ridge
    )


@_documented
def fisher_encode(
    sets: Any,
    gmm: GMM,
    *,
    top_k: int | None = None,
    parts: Sequence[str] = ("means", "variances"),
    power: float = 0.5,
    intra: bool = False,
    l2: bool = True,
    pooling: str = "sum",
    ridge: float | None = None,
    weights: Any = None,
    out: NDArray[Any] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> NDArray[Any]:
    """Encode sets as Fisher vectors, by default of length ``2 * n_components * d``.

    Parameters
    ----------
    <sets>
    gmm : GMM
    top_k : int, optional
        Keep each descriptor's `top_k` largest posteriors. Five gives the sparse Fisher vector.
    parts : sequence of {"weights", "means", "variances"}
        The gradients to keep. They are always laid out in this order.
    <blocks>
    <shared>
    """
    recipe = _recipes.fisher(gmm, _pooling_options(power, l2, intra, pooling, ridge), top_k, parts)
    return encode_sets(recipe, sets, weights, out, progress, n_threads, executor)


@_documented
def vlad_encode(
    sets: Any,
    codebook: Codebook,
    *,
    power: float = 1.0,
    intra: bool = True,
    l2: bool = True,
    pooling: str = "sum",
    ridge: float | None = None,
    weights: Any = None,
    out: NDArray[Any] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> NDArray[Any]:
    """Encode sets as VLAD vectors, of length ``n_centers * d``.

    Parameters
    ----------
    <sets>
    codebook : Codebook
    <blocks>
    <shared>
    """
    recipe = _recipes.vlad(codebook, _pooling_options(power, l2, intra, pooling, ridge))
    return encode_sets(recipe, sets, weights, out, progress, n_threads, executor)


@_documented
def bow_encode(
    sets: Any,
    codebook: Codebook,
    *,
    top_k: int | None = 1,
    beta: float | None = None,
    power: float = 0.5,
    l2: bool = True,
    weights: Any = None,
    out: NDArray[Any] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> NDArray[Any]:
    """Encode sets as bags of words, of length ``n_centers``.

    Parameters
    ----------
    <sets>
    codebook : Codebook
    top_k : int or None
        Each descriptor votes for this many nearest centres, or with None for all.
    beta : float, optional
        Votes are shared as ``softmax(-beta * distance**2)``. By default it suits the centres.
    <shared>
    """
    recipe = _recipes.bow(codebook, _pooling_options(power, l2), top_k, beta)
    return encode_sets(recipe, sets, weights, out, progress, n_threads, executor)


@_documented
def scfvc_encode(
    sets: Any,
    dictionary: Dictionary,
    *,
    power: float = 0.5,
    intra: bool = True,
    l2: bool = True,
    pooling: str = "sum",
    ridge: float | None = None,
    weights: Any = None,
    out: NDArray[Any] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> NDArray[Any]:
    """Encode sets as sparse-coding Fisher vectors, of length ``n_atoms * d``.

    Parameters
    ----------
    <sets>
    dictionary : Dictionary
    <blocks>
    <shared>
    """
    recipe = _recipes.scfvc(dictionary, _pooling_options(power, l2, intra, pooling, ridge))
    return encode_sets(recipe, sets, weights, out, progress, n_threads, executor)


@_documented
def hscfvc_encode(
    sets: Any,
    hybrid: HybridDictionary,
    *,
    parts: Sequence[str] = ("discriminative", "residual"),
    power: float = 0.5,
    intra: bool = True,
    l2: bool = True,
    pooling: str = "sum",
    ridge: float | None = None,
    weights: Any = None,
    out: NDArray[Any] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> NDArray[Any]:
    """Encode sets as hybrid sparse-coding Fisher vectors, with ``d`` numbers for each atom.

    Parameters
    ----------
    <sets>
    hybrid : HybridDictionary
    parts : sequence of {"discriminative", "residual"}
        The dictionaries whose blocks to keep. They are always laid out in this order.
    <blocks>
    <shared>
    """
    recipe = _recipes.hscfvc(hybrid, _pooling_options(power, l2, intra, pooling, ridge), parts)
    return encode_sets(recipe, sets, weights, out, progress, n_threads, executor)


@_documented
def supc_encode(
    sets: Any,
    coder: SupervisedCoder,
    *,
    power: float = 0.5,
    l2: bool = True,
    weights: Any = None,
    out: NDArray[Any] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
) -> NDArray[Any]:
    """Encode sets as sums of supervised codes, of length ``n_codes``.

    Parameters
    ----------
    <sets>
    coder : SupervisedCoder
    <shared>
    """
    recipe = _recipes.supc(coder, _pooling_options(power, l2))
    return encode_sets(recipe, sets, weights, out, progress, n_threads, executor)
