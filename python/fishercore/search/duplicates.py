"""Groups of near copies: the connected parts of the graph of neighbours above a threshold."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .codes import to_directions
from .neighbours import load_faiss, new_scanner

_MOST_EXACT_ROWS = 10_000  # All their pairs take a second or two.
_NEIGHBOURS = 16  # A larger group is joined through chains of these.
_PROBED_LISTS = 16
_TRAINING_ROWS_PER_LIST = 40  # The least that Faiss asks for.
_CHUNK_ROWS = 1024
# How far from a usual score to 1 a copy lies, for so many files. A larger index has more axes,
# which raise the scores of copies and of mere likenesses.
_FILES, _WAY_TO_A_COPY = (32, 512), (0.55, 0.68)
_ROUNDING = 1e-5


def group_codes(
    codes: NDArray[np.int8], threshold: float | None
) -> tuple[list[NDArray[np.intp]], float]:
    """Return the positions of each group's codes, and the threshold."""
    # Equal codes go first: a crowd of them would fill each other's lists of neighbours.
    as_one = codes.view(np.dtype((np.void, codes.shape[1])))[:, 0]
    _, first, copy_of = np.unique(as_one, return_index=True, return_inverse=True)
    others, scores = neighbours_of_all(codes[first])
    threshold = derived_threshold(scores) if threshold is None else threshold
    rows, columns = np.nonzero(scores >= threshold - _ROUNDING)
    links = coo_array((np.ones(len(rows), bool), (rows, others[rows, columns])), (len(first),) * 2)
    labels = connected_components(links, directed=False)[1][copy_of]
    members = np.flatnonzero(np.bincount(labels)[labels] > 1)
    members = members[np.argsort(labels[members], kind="stable")]
    groups = np.split(members, np.flatnonzero(np.diff(labels[members])) + 1) if len(members) else []
    return groups, threshold


def derived_threshold(scores: NDArray[np.float32]) -> float:
    """A part of the way to 1 from the score of a typical last neighbour, which is no copy.

    Where all the pictures are much alike, as scans or faces are, that raises it.
    """
    last = np.where(np.isfinite(scores), scores, 1).min(axis=1)
    # Of two files, nothing tells whether the only neighbour is a copy.
    usual = float(np.median(last).clip(0, 1)) if len(scores) > 2 else 0.0
    way = float(np.interp(np.log(len(scores)), np.log(_FILES), _WAY_TO_A_COPY))
    return usual + way * (1 - usual)


def neighbours_of_all(codes: NDArray[np.int8]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return each row's nearest other rows and their scores, which are -inf in unused places."""
    others, scores = [], []
    for start, (queries, found) in enumerate(_candidates(codes)):
        own = np.arange(len(queries))[:, None] + start * _CHUNK_ROWS
        near = to_directions(codes[found.ravel()]).reshape(*found.shape, -1)
        exact = np.einsum("ikd,id->ik", near, queries)
        exact[(found == own) | (found < 0)] = -np.inf
        others.append(found)
        scores.append(exact)
    return np.concatenate(others), np.concatenate(scores)


def _candidates(codes: NDArray[np.int8]) -> Iterator[tuple[NDArray[np.float32], NDArray[np.int64]]]:
    """Yield chunks of the vectors with their neighbours. A copy lies in a nearby list."""
    chunks = [codes[start : start + _CHUNK_ROWS] for start in range(0, len(codes), _CHUNK_ROWS)]
    if len(codes) <= _MOST_EXACT_ROWS:
        scanner = load_faiss().IndexFlatIP(codes.shape[1])
    else:
        lists = math.isqrt(len(codes)) // 2
        step = len(codes) // (lists * _TRAINING_ROWS_PER_LIST)
        scanner = new_scanner(to_directions(codes[:: step or 1]), lists)
        load_faiss().extract_index_ivf(scanner).nprobe = _PROBED_LISTS
    for chunk in chunks:
        scanner.add(to_directions(chunk))
    for queries in map(to_directions, chunks):
        yield queries, scanner.search(queries, _NEIGHBOURS + 1)[1]
