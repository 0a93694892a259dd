"""``fishercore predict``: a label for each file, as CSV."""

import argparse
import csv
import sys
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets import list_files
from .inputs import as_lazy_sets, check_kind, left_out, readable
from .outputs import csv_cells, prepare_file, prepare_pictures, write_json
from .running import running
from .saved import SavedModel, load_model
from .vectors import Encoded

_BATCH = 64  # vectors scored at once


def run(args: argparse.Namespace) -> None:
    """Print ``path,label``, with a row for each of a file's labels."""
    listed = list_files(args.inputs)
    prepare_file(args.json, [args.model, *args.inputs, *listed])
    prepare_pictures(args.heatmaps)
    model = load_model(args.model, args.device)
    if not hasattr(model.svm, "coef_"):
        raise ValueError(f"{args.model} has no fitted classifier; 'fishercore fit' makes one")
    if args.heatmaps and model.features is None:
        raise ValueError(f"--heatmaps needs images, and {args.model} takes .npy descriptors")
    check_kind(model.features, listed)
    classes = getattr(model.svm, "label_names_", model.svm.classes_).tolist()
    predictions = []
    with running(args) as runner:
        files = [listed[i] for i in readable(listed, runner, args.skip_unreadable)]
        if not files:
            raise ValueError("none of the files could be read")
        stream = model.vectorizer.stream(as_lazy_sets(model.features, files), files, runner)
        table = csv.writer(sys.stdout, lineterminator="\n")
        for number, (chosen, scores) in enumerate(_classify(model.svm, stream)):
            file, labels = files[number], [classes[i] for i in chosen]
            if not number:
                table.writerow(["path", "label"])
            table.writerows(csv_cells(file, label) for label in labels or [""])
            if args.json:
                answer = {"labels": labels} if model.svm.multilabel_ else {"label": labels[0]}
                predictions.append({"path": str(file), **answer, "scores": scores.tolist()})
            if args.heatmaps:
                _draw(model, file, args.heatmaps / f"{number + 1}-{file.stem}.png")
    report = {"classes": classes, "predictions": predictions, "skipped": left_out(listed, files)}
    write_json(args.json, report)


def _classify(svm: Any, stream: Iterator[Encoded]) -> Iterator[tuple[Any, Any]]:
    """Yield the positions of each file's classes, and its score for every class."""
    while batch := [encoded.vectors[0] for encoded in islice(stream, _BATCH)]:
        scores = svm.decision_function(np.array(batch))
        if scores.ndim == 1:  # two classes share one score
            scores = np.column_stack([-scores, scores])
        for row in scores:
            yield np.flatnonzero(row > 0) if svm.multilabel_ else [row.argmax()], row


def _draw(model: SavedModel, image: Path, picture: Path) -> None:
    from ..plots import plot_heat_map

    try:
        plot_heat_map(model.pipeline, image).savefig(picture)
    except ValueError as error:  # one tiny image should not end the job
        warnings.warn(f"no heat map for {image}: {error}", stacklevel=1)
