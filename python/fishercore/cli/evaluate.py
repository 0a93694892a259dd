"""``fishercore evaluate``: the accuracy and time of several encoders on one data set."""

import argparse
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, recall_score

from ..datasets import Dataset, read_dataset
from ..estimators import ENCODERS
from .inputs import as_lazy_sets, left_out, readable_part
from .outputs import prepare_file, prepare_pictures, write_json
from .running import running
from .training import Training, timed
from .vectors import spooling

_STAGES = ("learn", "encode", "classify")


def run(args: argparse.Namespace) -> None:
    """Train every encoder on one sample, encode each file once, and print a row for each."""
    start = time.perf_counter()
    train = read_dataset(args.train)
    test = _read_test(args.test, train) if args.test else Dataset([], [])
    listed = train.paths + test.paths
    classes, multilabel = train.classes, train.multilabel or test.multilabel
    metric = "mean_average_precision" if multilabel else "accuracy"
    prepare_file(args.json, [args.train, args.test, *listed])
    prepare_pictures(args.plots)
    names = [name.strip() for name in args.encoder.lower().split(",")]
    training = Training(args, list(ENCODERS) if names == ["all"] else names, listed)
    seconds = training.seconds

    with running(args) as runner, spooling(len(training.encoders)) as spool:
        with timed(seconds, "check"):
            train = readable_part(train, runner, args.skip_unreadable)
            if args.test:
                test = readable_part(test, runner, args.skip_unreadable)
            else:
                train, test = _split(train, args.test_fraction, args.seed)
        labels, truth = (d.indicator(classes) if multilabel else d.labels for d in (train, test))
        train_sets = training.learn(train, labels, runner)
        with timed(seconds, "features"):
            test_sets = as_lazy_sets(training.features, test.paths)
            spool.extend(training.vectorizer.stream(train_sets, train.paths, runner))
            spool.extend(training.vectorizer.stream(test_sets, test.paths, runner))
        # The encoders ran in turn within that pass: each is charged its part of the cores' time.
        encoding = spool.work / runner.cores
        seconds["features"] = max(0.0, seconds["features"] - encoding.sum())

        print(f"{len(train.paths)} training files, {len(test.paths)} test, {len(classes)} classes")
        print(_row("encoder", "mAP" if multilabel else "accuracy", "length", *_STAGES))
        results, guesses = [], {}
        for number, name in enumerate(training.encoders):
            times = {"learn": training.learning_seconds[name], "encode": encoding[number]}
            with timed(times, "classify"):
                vectors = spool.matrix(number)
                svm = training.classifier(vectors[: len(labels)], labels)
                score, guesses[name] = _score(svm, vectors[len(labels) :], truth)
            length = vectors.shape[1]
            results.append({"encoder": name, metric: score, "length": length, "seconds": times})
            print(_row(name, f"{score:.2%}", length, *(f"{times[s]:.1f} s" for s in _STAGES)))
    seconds["total"] = time.perf_counter() - start
    print("shared:", ", ".join(f"{stage} {value:.1f} s" for stage, value in seconds.items()))
    report = {
        "results": results,
        "metric": metric,
        "features": args.features or ("sift" if training.features else None),
        "seed": args.seed,
        "classes": classes,
        "train_files": len(train.paths),
        "test_files": len(test.paths),
        "skipped": left_out(listed, train.paths + test.paths),
        "seconds": seconds,
    }
    write_json(args.json, report)
    if args.plots:
        _draw(args.plots, results, metric, truth, {} if multilabel else guesses)


def _row(name: str, *cells: Any) -> str:
    return f"{name:8}" + "".join(f"{cell:>10}" for cell in cells)


def _read_test(path: Path, train: Dataset) -> Dataset:
    test = read_dataset(path)
    if unseen := sorted(set(test.classes) - set(train.classes)):
        more = f" and {len(unseen) - 5} more" if len(unseen) > 5 else ""
        listed = ", ".join(map(repr, unseen[:5]))
        raise ValueError(f"{path} has classes that the training set lacks: {listed}{more}")
    learned = {file.resolve() for file in train.paths}
    if shared := [file for file in test.paths if file.resolve() in learned]:
        message = f"{len(shared)} test file(s) are training files too, such as {shared[0]}"
        warnings.warn(message, stacklevel=1)
    return test


def _split(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Hold out a share of each class, but never all of it. A file goes by its rarest label.

    scikit-learn's stratified splits take neither several labels nor a class of one file.
    """
    counts = Counter(name for names in data.names for name in names)
    groups = defaultdict(list)
    for position, names in enumerate(data.names):
        groups[min(names, key=counts.__getitem__)].append(position)
    rng = np.random.default_rng(seed)
    held: set[int] = set()
    for _, members in sorted(groups.items()):
        size = min(max(1, round(fraction * len(members))), len(members) - 1)
        held.update(rng.choice(members, size, replace=False).tolist())
    if not held:
        raise ValueError("no class has a second file to hold out; give a test set with --test")
    return data.select(i for i in range(len(data.paths)) if i not in held), data.select(
        sorted(held)
    )


def _score(svm: Any, vectors: NDArray[Any], truth: NDArray[Any]) -> tuple[float, NDArray[Any]]:
    """Return the mean over the test set's classes, and the predictions or scores behind it."""
    if truth.ndim == 2:
        scores = svm.decision_function(vectors)
        present = np.flatnonzero(truth.any(axis=0))
        precisions = [average_precision_score(truth[:, i], scores[:, i]) for i in present]
        return float(np.mean(precisions)), scores
    guess = svm.predict(vectors)
    return float(recall_score(truth, guess, labels=np.unique(truth), average="macro")), guess


def _draw(
    folder: Path, results: list[Any], metric: str, truth: NDArray[Any], guesses: dict[str, Any]
) -> None:
    from ..plots import plot_accuracy_against_time, plot_confusion_matrix

    plot_accuracy_against_time(
        [result["encoder"] for result in results],
        [sum(result["seconds"].values()) for result in results],
        [result[metric] for result in results],
        metric=metric.replace("_", " "),
    ).savefig(folder / "accuracy-against-time.png")
    for name, guess in guesses.items():
        plot_confusion_matrix(truth, guess, title=name).savefig(folder / f"confusion-{name}.png")
