"""The nearest vectors, by Faiss.

A small index is searched exactly. A large one also has a sketch: a quarter of each code, by product
quantisation, that Faiss scans whole for a shortlist. The codes themselves then rank that list, with
the rows that were added after the sketch. Unlike a graph or inverted lists, a whole scan does not
depend on how the vectors cluster, and needs no repair when files leave.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._running.extras import require
from .._running.files import atomic_write
from ..errors import InputError
from .codes import to_directions
from .records import Records, Rows

MOST_EXACT_ROWS = 4096  # Every query reads this many, at most, beside its shortlist.

_SHORTLIST = 200  # And `_SHORTLIST_PER_RESULT` more for each result.
_SHORTLIST_PER_RESULT = 10
_NUMBERS_PER_PART = 2  # Each part of a vector takes four bits.
_TRAINING_ROWS = 4096  # Faiss wants no more than 256 for each of a part's 16 centres.
_MOST_STALE_SHARE = 0.1


class Nearest(NamedTuple):
    """A row for each query, the best first."""

    numbers: NDArray[np.int64]
    scores: NDArray[np.float32]


class Sketch(NamedTuple):
    scanner: Any
    through: int  # The number of its last row.

    @classmethod
    def read(cls, file: Path) -> Sketch:
        faiss = load_faiss()
        with open(file, "rb") as content:
            try:
                scanner = faiss.read_index(faiss.PyCallbackIOReader(content.read))
            except RuntimeError as error:
                raise InputError(
                    f"{file} is damaged; run 'fishercore index' to make it again"
                ) from error
        return cls(scanner, scanner.id_map.at(scanner.ntotal - 1))


def load_faiss() -> Any:
    return require("faiss", "search")


def nearest(
    records: Records, sketch: Sketch | None, queries: NDArray[np.float32], k: int
) -> list[Nearest]:
    """Return the `k` nearest rows to each query, or as many as there are."""
    length = _SHORTLIST + _SHORTLIST_PER_RESULT * k
    if sketch is None or length >= sketch.scanner.ntotal:
        return _ranked(records.rows_after(), queries, k)
    later, found = _ranked(records.rows_after(sketch.through), queries, k), []
    for query, own, shortlist in zip(
        queries[:, None], later, sketch.scanner.search(queries, length)[1], strict=True
    ):
        rows = list(records.rows_of(shortlist.tolist()))
        if sum(len(each.numbers) for each in rows) < length // 2:  # The others were removed.
            found += _ranked(records.rows_after(), query, k)
        else:
            found.append(best_of([own, *_ranked(rows, query, k)], k))
    return found


def _ranked(chunks: Iterable[Rows], queries: NDArray[np.float32], k: int) -> list[Nearest]:
    faiss = load_faiss()
    found = [Nearest(np.empty(0, np.int64), np.empty(0, np.float32))] * len(queries)
    for numbers, codes in chunks:
        scores, positions = faiss.knn(
            queries, to_directions(codes), min(k, len(codes)), faiss.METRIC_INNER_PRODUCT
        )
        fresh = map(Nearest, numbers[positions], scores)
        found = [best_of(pair, k) for pair in zip(found, fresh, strict=True)]
    return found


def best_of(lists: Iterable[Nearest], k: int) -> Nearest:
    """Merge lists. A row that is in several keeps its best score."""
    numbers, scores = map(np.concatenate, zip(*lists, strict=True))
    order = np.lexsort((numbers, -scores))
    order = order[np.sort(np.unique(numbers[order], return_index=True)[1])[:k]]
    return Nearest(numbers[order], scores[order])


def new_scanner(sample: NDArray[np.float32], lists: int = 0) -> Any:
    """Return an empty Faiss index of sketches, trained on `sample`, perhaps in inverted `lists`."""
    faiss, width = load_faiss(), sample.shape[1]
    parts = -(-width // _NUMBERS_PER_PART)
    padding = f"Pad{parts * _NUMBERS_PER_PART}," if width % _NUMBERS_PER_PART else ""
    layout = f"{padding}IVF{lists}," if lists else f"IDMap,{padding}"
    scanner = faiss.index_factory(width, f"{layout}PQ{parts}x4fs", faiss.METRIC_INNER_PRODUCT)
    scanner.train(sample)
    return scanner


def refresh_sketch(records: Records, file: Path) -> None:
    """Make the sketch anew if the index has drifted from it."""
    count = records.count()
    if count <= MOST_EXACT_ROWS:
        return file.unlink(missing_ok=True)
    if _is_fresh(records, file, count):
        return None
    step = count // _TRAINING_ROWS or 1
    sample = np.concatenate([codes[::step].copy() for _, codes in records.rows_after()])
    scanner, faiss = new_scanner(to_directions(sample)), load_faiss()
    for numbers, codes in records.rows_after():
        scanner.add_with_ids(to_directions(codes), numbers)
    with atomic_write(file) as content:
        content.write(faiss.serialize_index(scanner).data)
    return None


def _is_fresh(records: Records, file: Path, count: int) -> bool:
    try:
        sketch = Sketch.read(file)
    except (FileNotFoundError, InputError):
        return False
    left = records.count(sketch.through)
    return (
        count - left <= MOST_EXACT_ROWS and left >= (1 - _MOST_STALE_SHARE) * sketch.scanner.ntotal
    )
