"""``fishercore index``, ``fishercore search`` and ``fishercore duplicates``."""

import argparse
import csv
import sys
from collections.abc import Iterable
from pathlib import Path

from .._running.files import prepare_file
from ..datasets import list_files
from ..datasets.folders import is_input
from ..errors import InputError
from ..reports.pages import Card, Section, write_page
from ..reports.text import path_cell
from ..search import Index
from ..search.neighbours import load_faiss
from .running import running

_MOST_SECTIONS = 500  # Of a page; the CSV has them all.
_MOST_CARDS = 50


def index(args: argparse.Namespace) -> None:
    names = ("features", "match", "model", "page", "prune", "overwrite", "device")
    own = {name: getattr(args, name) for name in (*names, "path_column", "root")}
    load_faiss()  # Before --threads, which reaches only the libraries that are loaded.
    with running(args) as options:
        built = Index.build(args.inputs, args.output, **own, **options)
    described, removed, learned = built.changes
    model = " with a newly learned model" if learned else ""
    print(
        f"{args.output} holds {len(built)} file(s): {described} described{model}, {removed} dropped"
    )


def search(args: argparse.Namespace) -> None:
    opened = Index.open(args.index, device=args.device)
    queries = list_files(args.queries, path_column=args.path_column, root=args.root)
    _prepare_page(args.html, [*args.queries, *queries])
    with running(args) as options:
        results = opened.search(queries, args.k, upright=args.upright, page=args.page, **options)
    table, sections = csv.writer(sys.stdout, lineterminator="\n"), []
    table.writerow(["query", "rank", "path", "score"])
    for query, matches in zip(queries, results, strict=True):
        cards = [Card(str(query), "Query")]
        for rank, (path, score) in enumerate(matches, 1):
            table.writerow([path_cell(query), rank, path_cell(_shown(path)), f"{score:.4f}"])
            cards.append(Card(_shown(path), f"{rank}: {score:.3f}"))
        sections.append(Section(str(query), cards=cards))
    if args.html:
        _write_page(args.html, f"Search of {args.index}", [], sections, opened)


def duplicates(args: argparse.Namespace) -> None:
    opened = Index.open(args.index)
    _prepare_page(args.html)
    groups = opened.duplicates(args.threshold)
    table, sections = csv.writer(sys.stdout, lineterminator="\n"), []
    table.writerow(["group", "path"])
    for number, group in enumerate(groups, 1):
        table.writerows([number, path_cell(_shown(path))] for path in group)
        sections.append(Section(f"Group {number}", cards=[Card(_shown(p), "") for p in group]))
    summary = f"{len(groups)} group(s) at a threshold of {groups.threshold:.3f}"
    print(f"fishercore: {summary}", file=sys.stderr)
    if args.html:
        _write_page(args.html, f"Duplicates in {args.index}", [summary], sections, opened)


def _prepare_page(file: Path | None, inputs: Iterable[Path] = ()) -> None:
    prepare_file(file, inputs)
    if file is not None and file.exists() and is_input(file):  # It may well be an indexed one.
        raise InputError(f"{file} is a picture or descriptors, not a page; choose another name")


def _shown(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _write_page(
    file: Path, title: str, notes: list[str], sections: list[Section], opened: Index
) -> None:
    def cut(count: int, most: int) -> list[str]:
        return [f"These are the first {most} of {count}."] if count > most else []

    shown = [
        each._replace(cards=each.cards[:_MOST_CARDS], notes=cut(len(each.cards), _MOST_CARDS))
        for each in sections[:_MOST_SECTIONS]
    ]
    opening = Section(notes=notes + cut(len(sections), _MOST_SECTIONS))
    write_page(file, title, [opening, *shown], opened.settings.page)
