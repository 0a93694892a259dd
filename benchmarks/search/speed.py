"""Time a large index's queries and duplicates, indexing, and an update with nothing to do."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

import fishercore as fc

from .accuracy import NETWORK, Rows
from .generated import CHUNK, COPIES_IN_A_CHUNK, file_name, vectors, write_index

_QUERIES = 100
_NEAREST = 10


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def in_a_new_process(*arguments: Any) -> float:
    return timed(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)[0]


def million(args: argparse.Namespace, scratch: Path) -> Rows:
    home, count = scratch / "million.index", args.vectors // CHUNK * CHUNK
    asked = np.arange(_QUERIES) * (CHUNK // _QUERIES)
    queries, scores = next(vectors(CHUNK))[asked], []

    def scored() -> Iterator[np.ndarray]:
        for chunk in vectors(count):
            scores.append(queries @ chunk.T)
            yield chunk

    write_index(home, scored())
    # Each query is a row, which finds itself first. The truth is from the vectors before rounding.
    truth = np.argpartition(-np.hstack(scores), _NEAREST, axis=1)[:, : _NEAREST + 1]
    size = sum(file.stat().st_size for file in home.rglob("*"))
    yield f"Size with {count:,} vectors", f"{size / 1e6:.0f} MB"
    opening = f"import fishercore; fishercore.Index.open({str(home)!r})"
    yield "Starting Python, importing and opening", f"{in_a_new_process('-c', opening):.2f} s"
    seconds, index = timed(fc.Index.open, home)
    yield "Opening alone", f"{seconds:.2f} s"
    times, hits = [], 0
    for number, nearest in zip(asked, truth, strict=True):
        seconds, (matches,) = timed(index.search, scratch / file_name(number), _NEAREST + 1)
        times.append(1000 * seconds)
        hits += len({scratch / file_name(i) for i in nearest} & {m.path for m in matches[1:]})
    yield (
        "A query: median, 95th percentile",
        "{:.1f}, {:.1f} ms".format(*np.percentile(times, [50, 95])),
    )
    yield "Found of the exact ten nearest", f"{100 * hits / (_NEAREST * _QUERIES):.1f}%"


def duplicates(args: argparse.Namespace, scratch: Path) -> Rows:
    home, count = scratch / "copies.index", max(CHUNK, args.vectors // 10 // CHUNK * CHUNK)
    write_index(home, vectors(count))
    seconds, groups = timed(fc.Index.open(home).duplicates)
    pairs = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
    planted = [
        frozenset(scratch / file_name(start + i + n) for n in (0, CHUNK - COPIES_IN_A_CHUNK))
        for start in range(0, count, CHUNK)
        for i in range(COPIES_IN_A_CHUNK)
    ]
    found = f"{len(pairs.intersection(planted))} of {len(planted)} planted pairs, of {len(pairs)}"
    yield f"Duplicates among {count:,}", f"{seconds:.1f} s ({found})"


def indexing(args: argparse.Namespace, scratch: Path) -> Rows:
    files = sorted(args.data.glob("fmd/*/*"))[: args.pictures]
    fc.Index.build(files[:16], scratch / "warm.index", features=NETWORK)  # Both sides' imports.
    alone, _ = timed(lambda: deque(fc.DeepFeatures(NETWORK).transform(files), 0))
    whole, _ = timed(fc.Index.build, files, scratch / "fmd.index", features=NETWORK)
    yield (
        f"Indexing {len(files):,} pictures, against the features alone",
        f"{whole:.1f} s, {alone:.1f} s: {alone / whole:.0%} of the speed",
    )


def update(args: argparse.Namespace, scratch: Path) -> Rows:
    folder, home, rng = scratch / "sets", scratch / "sets.index", np.random.default_rng(0)
    for number in range(10_000):
        (folder / str(number // 100)).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number // 100}/{number}.npy", rng.normal(size=(2, 64)))
    fc.Index.build(folder, home)
    seconds = in_a_new_process("-m", "fishercore", "index", folder, "-o", home)
    yield "`index` again on 10,000 unchanged files", f"{seconds:.1f} s"


CASES = {case.__name__: case for case in (million, duplicates, update, indexing)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search.speed", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, help="holds fmd, for the case of indexing")
    add("--cases", nargs="+", choices=CASES, default=CASES, help="default: all")
    add("--vectors", type=int, default=1_000_000, help="duplicates take a tenth (default: 1000000)")
    add("--pictures", type=int, default=1000, help="to index (default: 1000)")
    args = parser.parse_args()
    if "indexing" in args.cases and not (args.data and (args.data / "fmd").is_dir()):
        parser.error("the case of indexing needs --data with the folder fmd")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.cases:
            for row in CASES[name](args, Path(scratch).resolve()):
                print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
