"""The default classifier beside the plain script, with few labels, rare classes and deep images.

    python -m benchmarks.studies.classifying DATA STUDY

DATA holds fmd/, birds100/, caltech101/ and descriptors/birds17-vgg16.npz.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline

import fishercore as fc
from fishercore.datasets import read_dataset
from fishercore.estimators import ENCODERS

NETWORK = "facebook/dinov2-small"
DRAWS = 5


def tokens(args, folder, precision="auto"):
    """Lazy sets and labels. The cache holds each image's class token and then its patches."""
    data = read_dataset(args.data / folder)
    file = args.cache / f"{folder.replace('/', '-')}-{precision}.npy"
    if not file.exists():
        sets = fc.DeepFeatures(NETWORK, precision=precision).transform(data.paths)
        np.save(file, np.array([np.vstack([x.summary, x]).astype(np.float16) for x in sets]))
    rows = np.load(file, mmap_mode="r")
    return fc.LazySets(rows, lambda x: fc.DescriptorSet(x[1:], summary=x[0])), data.labels


def draw(labels, counts, seed):
    """The positions of so many images of each class in `counts`."""
    rng = np.random.default_rng(seed)
    chosen = [rng.permutation(np.flatnonzero(labels == c))[:n] for c, n in counts.items()]
    return np.sort(np.concatenate(chosen))


def splits(args, name, count, precision="auto"):
    """Yield (training sets, labels, test sets, labels). A draw of everything comes once."""
    sets, labels = tokens(args, "fmd" if name == "fmd" else "birds100/train", precision)
    for seed in range(1 if (name, count) == ("birds100", 30) else DRAWS):
        train = draw(labels, dict.fromkeys(np.unique(labels), count), seed)
        rest = np.setdiff1d(np.arange(len(labels)), train)
        test = (
            (sets[rest], labels[rest])
            if name == "fmd"
            else tokens(args, "birds100/test", precision)
        )
        yield sets[train], labels[train], *test


def score(model, sets, labels):
    return 100 * balanced_accuracy_score(labels, model.predict(sets))


def calibration_error(chances, right, bins=15):
    numbers = np.minimum((chances * bins).astype(int), bins - 1)
    return np.abs(np.bincount(numbers, chances - right)).sum() / len(right)


def report(name, columns, rows):
    means = np.mean(rows, axis=0)
    print(
        name,
        *(f"{c} {v:.{3 if v < 1 else 2}f}" for c, v in zip(columns, means, strict=True)),
        sep="  ",
        flush=True,
    )


def few_labels(args):
    for name, counts in ("fmd", (2, 5, 50)), ("birds100", (2, 5, 30)):
        for count in counts:
            rows = []
            for train, labels, test, truth in splits(args, name, count):
                plain = make_pipeline(
                    fc.ClassToken(l2=True), LogisticRegression(C=100, max_iter=1000)
                )
                model = fc.SetClassifier().fit(train, labels)
                chances = model.predict_proba(test)
                guesses = model.classes_[chances.argmax(axis=1)]
                rows.append(
                    [
                        score(plain.fit(train, labels), test, truth),
                        100 * balanced_accuracy_score(truth, guesses),
                        calibration_error(chances.max(axis=1), guesses == truth),
                    ]
                )
            report(f"{name}, {count} a class", ["baseline", "auto", "calibration error"], rows)


def precisions(args):
    from fishercore.features.arithmetic import supports

    kinds = [kind for kind in ("float32", "bfloat16", "int16", "int8") if supports("cpu", kind)]
    pairs = [(a, b) for a in kinds for b in kinds if a == b or "float32" in (a, b)]
    for name, count in ("fmd", 50), ("birds100", 30):
        rows = []
        for each in zip(*(splits(args, name, count, kind) for kind in kinds), strict=True):
            split = dict(zip(kinds, each, strict=True))
            models = {kind: fc.SetClassifier().fit(*split[kind][:2]) for kind in kinds}
            rows.append([score(models[fitted], *split[used][2:]) for fitted, used in pairs])
        report(name, [f"{fitted} -> {used}" for fitted, used in pairs], rows)


def birds17(args):
    with np.load(args.data / "descriptors/birds17-vgg16.npz") as file:
        return [file[key] for key in ("train", "train_labels", "test", "test_labels")]


def sizes(args):
    sets, labels, test, truth = birds17(args)
    names = ["mean", "fv", "sfv", "vlad", "scfvc", "hscfvc", "cov"]
    for n_classes, count in (2, 2), (5, 5), (17, 5), (17, 30):
        rows = []
        for seed in range(1 if count == 30 else DRAWS):
            classes = np.random.default_rng(seed).permutation(np.unique(labels))[:n_classes]
            train, kept = draw(labels, dict.fromkeys(classes, count), seed), np.isin(truth, classes)
            models = [make_pipeline(ENCODERS[name](), fc.LinearSVM()) for name in names]
            fitted = (
                model.fit(sets[train], labels[train]) for model in [*models, fc.SetClassifier()]
            )
            rows.append([score(model, test[kept], truth[kept]) for model in fitted])
        report(f"{n_classes} x {count}", [*names, "auto"], rows)


def rare(args):
    sets, labels, test, truth = birds17(args)
    rows = []
    for seed, bird in enumerate(np.unique(labels)[:8]):
        train = draw(labels, dict.fromkeys(np.unique(labels), 30) | {bird: 10}, seed)
        rows.append(
            [score(fc.SetClassifier().fit(sets[train], labels[train] == bird), test, truth == bird)]
        )
    report("one bird against the rest", ["auto"], rows)

    train, test = (read_dataset(args.data / "caltech101" / part) for part in ("train", "test"))
    rows = []
    for seed in range(DRAWS):
        classes = np.random.default_rng(seed).permutation(test.classes)[:5]
        held, few = (
            test.select(np.flatnonzero(np.isin(test.labels, classes))),
            dict.fromkeys(classes, 3),
        )
        parts = (
            train.select(draw(train.labels, counts, seed))
            for counts in (few, few | dict.fromkeys(classes[:2], 30))
        )
        rows.append(
            [score(fc.fit_files(fc.make_model(), part), held.paths, held.labels) for part in parts]
        )
    report("five Caltech classes", ["3 each", "30 of two"], rows)


def deep_images(args):
    data = read_dataset(args.data / "fmd")
    data = data.select(draw(data.labels, dict.fromkeys(data.classes, 40), 0))
    forms = {
        "8 bits": lambda x: x,
        "10 bits": lambda x: 4 * x.astype(np.uint16),
        "12 bits": lambda x: 16 * x.astype(np.uint16),
        "CT window": lambda x: 2 * x.astype(np.int16) - 160,
    }
    scores = {"sift": [], NETWORK: []}
    for form in forms.values():
        with tempfile.TemporaryDirectory() as folder:
            for path, label in zip(data.paths, data.labels, strict=True):
                Path(folder, label).mkdir(exist_ok=True)
                gray = np.asarray(Image.open(path).convert("L").resize((224, 224)))
                Image.fromarray(form(gray)).save(Path(folder, label, f"{path.stem}.tif"))
            for features, found in scores.items():
                result = fc.evaluate(fc.make_model(features), folder, folds=2).report["results"][0]
                found.append(100 * result["accuracy"])
    for features, found in scores.items():
        report(features, forms, [found])


if __name__ == "__main__":
    studies = {
        f.__name__.replace("_", "-"): f for f in (few_labels, precisions, sizes, rare, deep_images)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--cache", type=Path, default=Path("study-cache"))
    args = parser.parse_args()
    args.cache.mkdir(exist_ok=True)
    studies[args.study](args)
