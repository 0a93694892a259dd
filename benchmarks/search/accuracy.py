"""Measure how well an index with its defaults finds places, kinds and copies."""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

import fishercore as fc

from .copies import recall_and_precision, write_copies

NETWORK = "facebook/dinov2-small"

Rankings = list[list[Path]]
Rows = Iterator[tuple[str, str]]


class Bench:
    """Ranks whole collections, by an index or by the class token."""

    def __init__(self, data: Path, scratch: Path, tuning: bool) -> None:
        self.data, self.scratch, self.tuning = data.resolve(), scratch.resolve(), tuning
        self._names, self._tokens = count(), {}

    def files(self, pattern: str) -> list[Path]:
        if not (found := sorted(self.data.glob(pattern))):
            raise SystemExit(f"{self.data} has no {pattern}")
        return found

    def index(self, files: Sequence[Path], features: str = NETWORK, **options: str) -> fc.Index:
        return fc.Index.build(
            files, self.scratch / str(next(self._names)), features=features, **options
        )

    def by_class_token(self, files: Sequence[Path], queries: Sequence[Path]) -> Rankings:
        if new := [file for file in (*files, *queries) if file not in self._tokens]:
            model = make_pipeline(fc.DeepFeatures(NETWORK), fc.ClassToken(l2=True)).fit(new[:1])
            self._tokens.update(zip(new, model.transform(new), strict=True))
        held, asked = (np.array([self._tokens[file] for file in own]) for own in (files, queries))
        return [[files[i] for i in order] for order in np.argsort(-asked @ held.T)]

    def gardens(self) -> tuple[list[Path], list[Path], Callable[[Rankings], str]]:
        files = self.files("gardens-point/day_right/*")
        frames = {file: frame for frame, file in enumerate(files)}

        def score(rankings: Rankings) -> str:
            errors = [abs(frames.get(own[0], np.inf) - i) for i, own in enumerate(rankings)]
            return f"recall@1 {100 * np.mean(np.less_equal(errors, 2)):.1f}"

        walk = "day_left" if self.tuning else "night_right"
        return files, self.files(f"gardens-point/{walk}/*"), score

    def holidays(self) -> tuple[list[Path], list[Path], Callable[[Rankings], str]]:
        photos = self.files("holidays/*/*")
        firsts = [file for file in photos if file.stem.endswith("00")]
        queries = [file for file in firsts if int(file.parent.name) % 2 != self.tuning]
        return sorted({*photos} - {*firsts}), queries, lambda own: by_folder(queries, own)


def by_index(index: fc.Index, queries: Sequence[Path], **options: bool) -> Rankings:
    return [[match.path for match in own] for own in index.search(queries, len(index), **options)]


def by_folder(queries: Sequence[Path], rankings: Rankings) -> str:
    """A result is right if it lies in its query's folder."""
    right = np.array(
        [
            [file.parent == query.parent for file in own]
            for query, own in zip(queries, rankings, strict=True)
        ]
    )
    precisions = right.cumsum(axis=1) / np.arange(1, right.shape[1] + 1)
    average = (precisions * right).sum(axis=1) / right.sum(axis=1)
    return f"mAP {100 * average.mean():.1f}, recall@1 {100 * right[:, 0].mean():.1f}"


def same(bench: Bench) -> Rows:
    for task in (bench.gardens, bench.holidays):
        files, queries, score = task()
        for mix, others in {"alone": [], "mixed": bench.files("caltech101/train/*/*")}.items():
            name, index = f"{task.__name__}, {mix}", bench.index(files + others)
            yield f"{name}, class token", score(bench.by_class_token(files + others, queries))
            yield f"{name}, index", score(by_index(index, queries))
            yield f"{name}, index, upright", score(by_index(index, queries, upright=True))


def sift(bench: Bench) -> Rows:
    for task in (bench.gardens, bench.holidays):
        files, queries, score = task()
        yield f"{task.__name__}, SIFT", score(by_index(bench.index(files, "sift"), queries))


def growth(bench: Bench) -> Rows:
    files, queries, score = bench.holidays()
    shuffled = [files[i] for i in np.random.default_rng(0).permutation(len(files))]
    for step in (len(files), 100, 25):
        index = bench.index(shuffled[:20])
        for start in range(20, len(files), step):
            index.add(shuffled[start : start + step])
        yield f"holidays, from 20 in steps of {step}", score(by_index(index, queries))


def kind(bench: Bench) -> Rows:
    """Of each material, half are queries, and the collection is drawn from the others."""
    rng = np.random.default_rng(0)
    materials = [sorted(folder.iterdir()) for folder in bench.files("fmd/*/")]
    materials = [[own[i] for i in rng.permutation(len(own))] for own in materials]
    queries = [file for own in materials for file in own[50:]]
    for size in (50, 6):
        files = [file for own in materials for file in own[:size]]
        index, name = bench.index(files, match="kind"), f"fmd, {len(files)}"
        yield f"{name}, class token", by_folder(queries, bench.by_class_token(files, queries))
        yield f"{name}, index", by_folder(queries, by_index(index, queries))


def copies(bench: Bench) -> Rows:
    photos = bench.files("fmd/*/*")
    sources = write_copies(photos, 200, bench.scratch / "copies")
    for features in (NETWORK, "sift"):
        groups = bench.index([*photos, *sources], features).duplicates()
        recall, precision = recall_and_precision(groups, set(map(frozenset, sources.items())))
        result = f"recall {recall:.1f}, precision {precision:.1f} at {groups.threshold:.2f}"
        yield f"fmd with 200 copies, {features}", result


STUDIES = {study.__name__: study for study in (same, sift, growth, kind, copies)}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.search.accuracy", description=__doc__
    )
    add = parser.add_argument
    add("--data", type=Path, required=True, help="holds gardens-point, holidays, fmd, caltech101")
    add("--studies", nargs="+", choices=STUDIES, default=STUDIES, help="default: all")
    add("--tuning", action="store_true", help="query with day_left and Holidays' even groups")
    args = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.data, Path(scratch), args.tuning)
        for name in args.studies:
            for row in STUDIES[name](bench):
                print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
