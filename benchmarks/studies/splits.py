"""The training and test images of a data set, read from its published layout."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, balanced_accuracy_score
from sklearn.model_selection import train_test_split

from fishercore.datasets import read_dataset
from fishercore.features.suffixes import IMAGE_SUFFIXES


@dataclass(frozen=True)
class Images:
    """Paths with class names or, for VOC, rows of its flags: 1 present, -1 absent, 0 difficult."""

    paths: list[Path]
    truth: NDArray

    @property
    def labels(self) -> NDArray:
        """What a fit learns from."""
        return self.truth if self.truth.ndim == 1 else (self.truth > 0).astype(int)

    def select(self, indices: NDArray) -> Self:
        return type(self)([self.paths[i] for i in indices], self.truth[indices])

    def matching(self, pattern: str) -> Self:
        """Keep the classes whose name holds the regular expression."""
        if self.truth.ndim != 1:
            raise ValueError("classes cannot be selected from a multi-label data set")
        kept = np.flatnonzero([bool(re.search(pattern, name)) for name in self.truth])
        if not len(kept):
            raise ValueError(f"no class matches {pattern!r}")
        return self.select(kept)

    def first(self, count: int) -> Self:
        """Keep this many images of each class."""
        if self.truth.ndim != 1:
            raise ValueError("a multi-label data set cannot be cut to a number for each class")
        kept = [np.flatnonzero(self.truth == name)[:count] for name in np.unique(self.truth)]
        return self.select(np.sort(np.concatenate(kept)))

    def score(self, classifier, vectors: NDArray) -> float:
        """Mean accuracy over the classes or, for VOC, mean average precision, in percent."""
        if self.truth.ndim == 1:
            return 100 * balanced_accuracy_score(self.truth, classifier.predict(vectors))
        columns = zip(self.truth.T, classifier.decision_function(vectors).T, strict=True)
        # VOC ignores "difficult" images when it scores.
        precisions = [average_precision_score(t[t != 0] > 0, s[t != 0]) for t, s in columns]
        return 100 * float(np.mean(precisions))


def read_split(root: Path) -> tuple[Images, Images]:
    """Return the training and test images of a published layout, or halves of class folders."""
    for marker, read in _LAYOUTS.items():
        if (root / marker).exists():
            return read(root)
    if not any(path.suffix.lower() in IMAGE_SUFFIXES for path in root.glob("*/*")):
        raise ValueError(f"{root} holds none of {', '.join(_LAYOUTS)}, and no class folders")
    return _halves(root)


def _rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines() if line.strip()]


def _in_class_folders(folder: Path, names: list[str]) -> Images:
    paths = [folder / name for name in names]
    return Images(paths, np.array([path.parent.name for path in paths]))


def _cub(root: Path) -> tuple[Images, Images]:
    trains = dict(_rows(root / "train_test_split.txt"))
    files = _rows(root / "images.txt")
    train, test = ([name for key, name in files if trains[key] == flag] for flag in "10")
    return _in_class_folders(root / "images", train), _in_class_folders(root / "images", test)


def _mit(root: Path) -> tuple[Images, Images]:
    def part(name: str) -> Images:
        lines = (root / name).read_text().splitlines()
        return _in_class_folders(root / "Images", [line.strip() for line in lines if line.strip()])

    return part("TrainImages.txt"), part("TestImages.txt")


def _voc(root: Path) -> tuple[Images, Images]:
    lists = root / "ImageSets" / "Main"

    def part(name: str) -> Images:
        flags = [dict(_rows(path)) for path in sorted(lists.glob(f"*_{name}.txt"))]
        truth = np.array([[int(column[key]) for column in flags] for key in flags[0]])
        return Images([root / "JPEGImages" / f"{key}.jpg" for key in flags[0]], truth)

    # VOC 2012 publishes no test labels, so Liu et al. train on train and test on val.
    published = any(lists.glob("*_test.txt"))
    return (part("trainval"), part("test")) if published else (part("train"), part("val"))


def _folders(root: Path) -> tuple[Images, Images]:
    train, test = (read_dataset(root / name) for name in ("train", "test"))
    return Images(list(train.paths), train.labels), Images(list(test.paths), test.labels)


def _halves(root: Path) -> tuple[Images, Images]:
    """A seeded half of each class for training, as is usual on the Flickr Material Database."""
    data = read_dataset(root)
    images = Images(list(data.paths), data.labels)
    halves = train_test_split(
        np.arange(len(data.paths)), test_size=0.5, stratify=data.labels, random_state=0
    )
    return images.select(halves[0]), images.select(halves[1])


_LAYOUTS = {
    "train_test_split.txt": _cub,
    "TrainImages.txt": _mit,
    "ImageSets": _voc,
    "train": _folders,
}
