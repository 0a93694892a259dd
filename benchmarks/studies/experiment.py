"""Learn, encode, train the SVM and score. Models and scores are kept, so a run can resume."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

import fishercore as fc

from .features import cached_sets, write_atomically
from .methods import CALLS, Method
from .scenes import composed, split_backgrounds
from .splits import Images, read_split

FOLDS = 3


@dataclass
class Experiment:
    """A data set with its features. ``cache`` is this data set's own folder."""

    root: Path
    features: str
    cache: Path
    seeds: int = 3
    classes: str | None = None
    per_class: int | None = None  # the most images of a class in each split
    backgrounds: Path | None = None  # photographs into which to paste the images

    def __post_init__(self) -> None:
        self.train, self.test = read_split(self.root)
        self._all_training_paths = self.train.paths  # The feature cache serves any classes.
        if self.classes:
            self.train = self.train.matching(self.classes)
            self.test = self.test.matching(self.classes)
        if self.per_class:
            self.train = self.train.first(self.per_class)
            self.test = self.test.first(self.per_class)
        if self.backgrounds:
            self._compose(self.backgrounds)

    @property
    def width(self) -> int:
        """The width of the descriptors, at most the 2,000 to which Liu et al. cut theirs."""
        return min(2000, self._stored(self.features, self.train.select([0]))[0].shape[1])

    def test_scores(self, method: Method) -> list[float]:
        """One score on the test split for each seed."""
        return [self._score(method, self.train, self.test, seed) for seed in range(self.seeds)]

    def fold_scores(self, method: Method) -> list[float]:
        """One score for each fold of the training split. Every fit leaves its fold out."""
        splitter = StratifiedKFold if self.train.truth.ndim == 1 else KFold
        folds = splitter(FOLDS, shuffle=True, random_state=0)
        return [
            self._score(method, self.train.select(kept), self.train.select(held), 0)
            for kept, held in folds.split(self.train.paths, self.train.truth)
        ]

    def sets(self, method: Method, images: Images, train: Images | None = None) -> fc.LazySets:
        """The descriptors of ``images`` as the method sees them, after a PCA of ``train``."""
        features = method.features or self.features
        sets = self._stored(features, images).map(itemgetter(slice(method.rows)))
        width = method.width
        if width is None and features.startswith("regions"):
            width = self.width
        if width is None:
            return sets
        train = train or self.train
        raw = self._stored(features, train).map(itemgetter(slice(method.rows)))
        key = features, method.rows, width, train.paths
        return self._kept_model(key, lambda: fc.DescriptorPCA(width).fit(raw)).transform(sets)

    def model(self, method: Method, seed: int = 0, train: Images | None = None) -> Any:
        """The method's model, learned from ``train``, which is the training split by default."""
        if method.encoder == "mean":
            return None
        train = train or self.train

        def fit() -> Any:
            options = {**method.sized_fit(), "random_state": seed}
            if method.encoder in ("supc", "hscfvc"):
                options["labels"] = train.labels
            if method.encoder == "hscfvc":
                options["coder"] = self.model(method.guide(), seed, train)
            return CALLS[method.encoder][0](self.sets(method, train, train), **options)

        source = method.features or self.features, method.rows, method.width, train.paths
        options = method.fit_options()
        focus = options.pop("focus", None)  # It changes no atom, so one fit serves every value.
        model = self._kept_model((options, source, seed), fit)
        return model if focus is None else replace(model, focus=focus)

    def _compose(self, folder: Path) -> None:
        """Replace the images by scenes, which have a cache of their own."""
        for_train, for_test = split_backgrounds(folder)
        self.cache = self.cache / f"in-{folder.resolve().name}"
        scenes = self.cache / "scenes"
        self.train = composed(self.train, self.root, for_train, scenes)
        self.test = composed(self.test, self.root, for_test, scenes)
        self.root, self._all_training_paths = scenes, self.train.paths

    def _score(self, method: Method, train: Images, held: Images, seed: int) -> float:
        spelled_out = replace(
            method,
            fit=method.fit_options(),
            encode=method.encode_options(),
            coder={},
            features=method.features or self.features,
        )
        file = self._file((vars(spelled_out), train.paths, held.paths, seed), "scores", ".json")
        if not file.exists():
            score = self._measure(method, train, held, seed)
            write_atomically(file, lambda path: path.write_text(json.dumps(score)))
        return json.loads(file.read_text())

    def _measure(self, method: Method, train: Images, held: Images, seed: int) -> float:
        for_model = for_svm = train
        if method.svm_half is not None:
            numbers = np.arange(len(train.paths))
            for_model = train.select(numbers[::2])
            for_svm = train.select(numbers[method.svm_half :: 2])
        model = self.model(method, seed, for_model)

        def vectors(images: Images) -> np.ndarray:
            return method.vectors(self.sets(method, images, for_model), model)

        svm = fc.LinearSVM().fit(vectors(for_svm), for_svm.labels)
        return held.score(svm, vectors(held))

    def _stored(self, features: str, images: Images) -> fc.LazySets:
        return cached_sets(features, images.paths, self._all_training_paths, self.root, self.cache)

    def _kept_model(self, key: Any, fit: Callable[[], Any]) -> Any:
        file = self._file(key, "models", ".npz")
        if not file.exists():
            model = fit()
            write_atomically(file, lambda path: fc.save(model, path))
        return fc.load(file)

    def _file(self, key: Any, folder: str, suffix: str) -> Path:
        text = json.dumps([fc.__version__, key], sort_keys=True, default=str)
        return self.cache / folder / (hashlib.sha256(text.encode()).hexdigest()[:24] + suffix)
