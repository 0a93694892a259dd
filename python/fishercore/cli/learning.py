"""``fishercore fit`` and ``fishercore evaluate``."""

import argparse
from typing import Any

from .._running.extras import require
from .._running.files import prepare_file, prepare_folder
from ..datasets import Dataset, read_dataset
from ..errors import InputError
from ..jobs import evaluate as evaluate_models
from ..jobs import fit_files
from ..jobs.building import models_for
from ..storage import save
from .running import running


def fit(args: argparse.Namespace) -> None:
    data = _dataset(args, args.train, needs_labels=bool(args.task))
    prepare_file(args.output, [args.train, *data.paths])
    if args.output.exists() and not args.overwrite:
        raise InputError(f"{args.output} exists; add --overwrite to replace it")
    (stages,) = _models(args, data, [args.encoder.lower()] if args.encoder else []).values()
    with running(args) as options:
        model = fit_files(stages.pipeline(), data, **options)
    save(model, args.output)
    learned = (
        f"{len(data.classes)} classes"
        if hasattr(model[-1], "classes_")
        else "values"
        if stages.predictor
        else "vectors"
    )
    print(f"Learned {learned} from {len(data.paths)} files: {args.output}")
    if hasattr(model[-1], "choice_"):
        print(f"Chose {model[-1].choice_}")


def evaluate(args: argparse.Namespace) -> None:
    train, test = _dataset(args, args.train), args.test and _dataset(args, args.test)
    inputs = [args.train, args.test, *train.paths, *(test.paths if test else ())]
    for output in args.json, args.predictions, args.html:
        prepare_file(output, inputs)
    if args.plots:
        require("matplotlib", "plot")
        prepare_folder(args.plots)
    names = [name.strip() for name in args.encoder.lower().split(",")] if args.encoder else []
    models = _models(args, train, names, with_baseline=True)
    with running(args) as options:
        found = evaluate_models(
            models,
            train,
            test,
            test_fraction=args.test_fraction,
            folds=args.folds,
            seed=args.seed,
            **options,
        )
    rows = (
        f"{name:8}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in found.table()
    )
    shared = ", ".join(
        f"{stage} {value:.1f} s" for stage, value in found.report["seconds"].items() if value
    )
    print(*found.overview(), *rows, *found.remarks(), f"shared: {shared}", sep="\n")
    if args.json:
        found.write_json(args.json)
    if args.predictions:
        found.write_predictions(args.predictions)
    if args.html:
        found.write_html(args.html, args.page)
    if args.plots:
        found.draw(args.plots)


def _dataset(args: argparse.Namespace, path: Any, needs_labels: bool = True) -> Dataset:
    columns = {
        name: getattr(args, name)
        for name in ("path_column", "label_column", "group_column", "root")
    }
    return read_dataset(path, needs_labels=needs_labels, **columns)


def _models(
    args: argparse.Namespace, data: Dataset, names: list[str], with_baseline: bool = False
) -> Any:
    same = "task", "pca", "pyramid", "C", "max_descriptors", "seed", "device", "page"
    options = {name: getattr(args, name) for name in same}
    return models_for(data, args.features, names, with_baseline, settings=dict(args.set), **options)
