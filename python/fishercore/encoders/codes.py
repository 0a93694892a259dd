"""Results for each descriptor of one set."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from .._options import LARGEST_INT, positive_int
from .._running.threads import thread_option
from ..models import GMM, Dictionary, HybridDictionary, check_model
from ..sets import as_set

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def gmm_posteriors(
    X: Any, gmm: GMM, *, top_k: int | None = None, n_threads: int | None = None
) -> Any:
    """Return each descriptor's posterior probabilities under a mixture.

    Parameters
    ----------
    X : array of shape (n, d)
    gmm : GMM
    top_k : int, optional
        Keep each descriptor's `top_k` largest posteriors, rescaled to sum to one.
    n_threads : int, optional

    Returns
    -------
    ndarray or csr_array of shape (n, n_components)
        Sparse if `top_k` is given.
    """
    size, width = check_model(gmm, GMM).means.shape
    rows, threads = as_set(X, 0, width), thread_option(n_threads)
    if top_k is None:
        return _core.posteriors(gmm._packed, rows, threads)
    kept = min(positive_int(top_k, "top_k"), LARGEST_INT)
    return _csr(_core.top_posteriors(gmm._packed, rows, kept, threads), size)


def matching_pursuit(X: Any, dictionary: Dictionary, *, n_threads: int | None = None) -> csr_array:
    """Return each descriptor's sparse code.

    Parameters
    ----------
    X : array of shape (n, d)
    dictionary : Dictionary
    n_threads : int, optional

    Returns
    -------
    csr_array of shape (n, n_atoms)
    """
    size, width = check_model(dictionary, Dictionary).atoms.shape
    rows = as_set(X, 0, width)
    return _csr(_core.sparse_codes(dictionary._packed, rows, thread_option(n_threads)), size)


def dual_matching_pursuit(
    X: Any, hybrid: HybridDictionary, *, n_threads: int | None = None
) -> tuple[csr_array, csr_array]:
    """Return each descriptor's discriminative and residual codes.

    Parameters
    ----------
    X : array of shape (n, d)
    hybrid : HybridDictionary
    n_threads : int, optional

    Returns
    -------
    u_d : csr_array of shape (n, n_discriminative)
    u_r : csr_array of shape (n, n_residual)
    """
    first, width = check_model(hybrid, HybridDictionary).discriminative.shape
    parts = _core.sparse_codes(hybrid._packed, as_set(X, 0, width), thread_option(n_threads))
    codes = _csr(parts, first + len(hybrid.residual))
    return codes[:, :first], codes[:, first:]


def _csr(parts: tuple[Any, Any, Any], columns: int) -> csr_array:
    from scipy.sparse import csr_array

    values, indices, starts = parts
    if len(values) < 2**31:  # SciPy would widen the indices, and scikit-learn refuses wide ones.
        starts = starts.astype(indices.dtype)
    return csr_array((values, indices, starts), shape=(len(starts) - 1, columns))
