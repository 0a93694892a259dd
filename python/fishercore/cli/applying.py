"""``fishercore predict`` and ``fishercore encode``."""

import argparse
import csv
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from .._running.extras import require
from .._running.files import prepare_file, prepare_folder
from ..datasets import list_files
from ..errors import InputError
from ..jobs import Prediction, encode_files, predict_files
from ..jobs.prediction import class_names
from ..jobs.saved import open_model
from ..reports.text import label_cell, path_cell, write_json
from ..sets import read_sets
from .running import running


def predict(args: argparse.Namespace) -> None:
    files = list_files(args.inputs, path_column=args.path_column, root=args.root)
    prepare_file(args.json, [args.model, *args.inputs, *files])
    if args.heatmaps:
        require("matplotlib", "plot")
        prepare_folder(args.heatmaps)
    stages = open_model(args.model, args.device, args.page)
    model, table, entries = stages.pipeline(), csv.writer(sys.stdout, lineterminator="\n"), []
    with running(args) as options:
        for number, each in enumerate(
            predict_files(model, files, top=args.top, reject=args.reject, **options)
        ):
            if not number:
                table.writerow(["path", "label", "probability"][: 3 if args.top else 2])
            for i, label in enumerate(each.labels or [""]):
                chance = [f"{each.probabilities[i]:.4f}" if each.labels else ""] if args.top else []
                table.writerow([path_cell(each.path), label_cell(label), *chance])
            sys.stdout.flush()
            if args.json:
                entries.append(_entry(each, getattr(stages.predictor, "multilabel_", False)))
            if args.heatmaps and each.scores is not None:
                image = each.path if stages.features else read_sets([each.path], args.key)[0]
                _draw(model, image, each.path, args.heatmaps / f"{number + 1}-{each.path.stem}.png")
    if args.json:
        answered = {entry["path"] for entry in entries}
        skipped = [str(file) for file in files if str(file) not in answered]
        write_json(
            args.json,
            {"classes": class_names(stages.predictor), "predictions": entries, "skipped": skipped},
        )


def encode(args: argparse.Namespace) -> None:
    def say_resuming(done: int, total: int) -> None:
        print(f"fishercore: resuming after {done} of {total}", file=sys.stderr)

    names = "dtype", "overwrite", "device", "page", "path_column", "root"
    own = {name: getattr(args, name) for name in names}
    with running(args) as options:
        job, was_finished = encode_files(
            args.model, args.inputs, args.output, on_resume=say_resuming, **own, **options
        )
    if was_finished:
        return print(f"{job.output} is already finished")
    count, width = np.load(job.output, mmap_mode="r").shape
    skipped = f", {len(job.inputs) - count} left out" if count < len(job.inputs) else ""
    print(f"Wrote {count} x {width} {job.dtype}{skipped}: {job.output}, {job.listing}")


def _entry(prediction: Prediction, multilabel: bool) -> dict[str, Any]:
    labels, scores = prediction.labels, prediction.scores
    answer = {"labels": labels} if multilabel else {"label": labels[0] if labels else None}
    return {
        "path": str(prediction.path),
        **answer,
        "scores": None if scores is None else scores.tolist(),
    }


def _draw(model: Any, image: Any, file: Path, picture: Path) -> None:
    from ..plots import plot_heat_map

    try:
        plot_heat_map(model, image).savefig(picture)
    except InputError as error:  # The labels are still wanted.
        warnings.warn(f"no heat map for {file}: {error}", stacklevel=1)
