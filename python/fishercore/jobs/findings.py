"""What an evaluation found, and its forms: sentences, tables, a page and charts."""

from __future__ import annotations

import csv
import io
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._running.files import atomic_write
from ..datasets import Dataset, PathLike
from ..reports.pages import Card, Section, write_page
from ..reports.text import label_cell, path_cell, write_json
from .metrics import Answers

_STAGES = ("learn", "encode", "classify")
_MOST_MISTAKES = 120
_MOST_CLASSES_IN_A_MATRIX = 120


@dataclass
class Evaluation:
    """What `evaluate` found.

    Attributes
    ----------
    report : dict
        Plain data, as ``fishercore evaluate --json`` writes it.
    tested : Dataset
        The files that were held out.
    answers : dict
        For each model that could be fitted, its scores and predictions for those files.
    """

    report: dict[str, Any]
    tested: Dataset
    answers: dict[str, Answers] = field(repr=False)

    def __repr__(self) -> str:
        metric = self.report["metric"]
        scores = ", ".join(f"{row['encoder']} {row[metric]:.3f}" for row in self.report["results"])
        return f"<Evaluation of {metric}: {scores}>"

    def table(self) -> list[list[str]]:
        """Return a heading, and a row for each model."""
        metric = self.report["metric"]
        other = "mean_absolute_error" if metric == "r2" else "auc"
        names = {
            "mean_average_precision": "mAP",
            "r2": "R2",
            "auc": "AUC",
            "mean_absolute_error": "MAE",
        }
        rows = [["encoder", names.get(metric, metric), names[other], "length", *_STAGES]]
        for result in self.report["results"]:
            score = f"{result[metric]:.3f}" if metric == "r2" else f"{result[metric]:.2%}"
            second = "-" if result[other] is None else f"{result[other]:.4g}"
            seconds = (f"{result['seconds'][stage]:.1f} s" for stage in _STAGES)
            rows.append([result["encoder"], score, second, str(result["length"]), *seconds])
        return rows

    def overview(self) -> list[str]:
        """Return the sentences that say how the files were split."""
        report = self.report
        classes = f", {len(report['classes'])} classes" * bool(report["classes"])
        sizes = f"{report['train_files']} training files, {report['test_files']} test"
        lines = [
            (
                f"{report['test_files']} files in {report['folds']} folds"
                if report["folds"]
                else sizes
            )
            + classes
        ]
        if report["split"] == "file":
            lines.append(
                "Split by file. If several show one patient, scene or object, name it in a column "
                "'group'."
            )
        elif report["split"] == "group":
            lines.append("Split by group: none is on both sides.")
        if report["ignored_columns"]:
            lines.append(f"Ignored columns: {', '.join(report['ignored_columns'])}")
        return lines

    def remarks(self) -> list[str]:
        """Return the sentences that follow the table."""
        lines = []
        for result in self.report["results"]:
            name = result["encoder"]
            if "choice" in result:
                lines.append(
                    f"{name} chose {result['choice']}"
                    + " in the last fold" * bool(self.report["folds"])
                )
            if "per_fold" in result:
                lines.append(
                    f"{name} by fold: {', '.join(f'{score:.3f}' for score in result['per_fold'])}"
                )
            if missed := sorted(
                (recall, label) for label, recall in result.get("recall", {}).items() if recall < 1
            ):
                lines.append(
                    f"{name}, lowest recall: "
                    + ", ".join(f"{label} {recall:.0%}" for recall, label in missed[:5])
                )
        return lines + [
            f"{name} could not be fitted: {why}" for name, why in self.report["failed"].items()
        ]

    def write_json(self, path: PathLike) -> None:
        write_json(path, self.report)

    def write_predictions(self, path: PathLike) -> None:
        """Write the CSV ``path,label,encoder,predicted,probability``."""
        table = csv.writer(text := io.StringIO(), lineterminator="\n")
        table.writerow(["path", "label", "encoder", "predicted", "probability"])
        for name, answers in self.answers.items():
            chances = answers.probabilities.max(axis=1)
            for file, truth, guess, chance in zip(
                self.tested.paths, *answers.texts(), chances, strict=True
            ):
                table.writerow(
                    [
                        path_cell(file),
                        label_cell(truth),
                        name,
                        label_cell(guess),
                        "" if np.isnan(chance) else f"{chance:.4f}",
                    ]
                )
        with atomic_write(path) as out:
            out.write(text.getvalue().encode(errors="surrogateescape"))

    def write_html(self, path: PathLike, page: int | None = None) -> None:
        """Write a page with the scores, and each model's confusions and worst mistakes."""
        sections = [Section("", self.overview(), self.table()), Section("", self.remarks())]
        for result in self.report["results"]:
            name = result["encoder"]
            sections += [*_confusions(name, self.answers[name], result), self._mistakes(name)]
        write_page(path, "Evaluation", sections, page)

    def draw(self, folder: PathLike) -> None:
        """Draw each model's score against its time and, for single labels, its confusions."""
        from ..reports.plots import plot_accuracy_against_time, plot_confusion_matrix

        results, metric = self.report["results"], self.report["metric"]
        plot_accuracy_against_time(
            [result["encoder"] for result in results],
            [sum(result["seconds"].values()) for result in results],
            [result[metric] for result in results],
            metric=metric.replace("_", " "),
        ).savefig(Path(folder, "accuracy-against-time.png"))
        for name, answers in self.answers.items() if metric == "accuracy" else ():
            plot_confusion_matrix(*answers.texts(), title=name).savefig(
                Path(folder, f"confusion-{name}.png")
            )

    def _mistakes(self, name: str) -> Section:
        answers = self.answers[name]
        truths, guesses = answers.texts()
        if answers.classes is None:
            badness = np.abs(answers.scores[:, 0] - answers.truth)
        else:  # The surest mistakes come first: wrong labels are among them.
            badness = np.where(answers.members != answers.chosen, np.abs(answers.scores), 0).max(
                axis=1
            )
        wrong = [i for i in np.argsort(-badness, kind="stable") if truths[i] != guesses[i]]
        cards = [
            Card(str(self.tested.paths[i]), f"{truths[i]} \u2192 {guesses[i] or 'nothing'}")
            for i in wrong[:_MOST_MISTAKES]
        ]
        note = (
            f"The worst {len(cards)} of {len(wrong)}, as true \u2192 predicted."
            if wrong
            else "None."
        )
        return Section(f"{name}: mistakes", [note], cards=cards)


def _confusions(name: str, answers: Answers, result: dict[str, Any]) -> list[Section]:
    if answers.classes is None:
        return []
    recalls = {label: f"{recall:.0%}" for label, recall in result["recall"].items()}
    if answers.metric != "accuracy" or len(answers.classes) > _MOST_CLASSES_IN_A_MATRIX:
        return [Section(f"{name}: recall", table=[("class", "recall"), *recalls.items()])]
    counts = Counter(zip(*answers.texts(), strict=True))
    cells = np.array([[counts[truth, guess] for guess in answers.classes] for truth in recalls])
    rows = [
        [truth, *(n or "" for n in row), recalls[truth]]
        for truth, row in zip(recalls, cells.tolist(), strict=True)
    ]
    shades = np.pad(cells / cells.sum(axis=1, keepdims=True), [(0, 0), (0, 1)]).tolist()
    note = "A row is a true class, and a column what its files were taken for."
    return [
        Section(
            f"{name}: confusion matrix", [note], [["", *answers.classes, "recall"], *rows], shades
        )
    ]
