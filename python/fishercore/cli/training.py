"""What ``fit`` and ``evaluate`` share: the steps that the options name, learned from one sample."""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..datasets import Dataset, holds_descriptors
from ..estimators import ENCODERS, DescriptorPCA, FisherVector, LinearSVM
from ..features import DeepFeatures, DenseSIFT
from ..lazy import CachedSets, LazySets
from ..learning.sampling import draw_sample
from .inputs import as_lazy_sets, check_kind
from .running import Runner
from .vectors import Vectorizer

_SIFT_WIDTH = 64
_SIFT_SAMPLE = 1_000_000  # rows: half a gigabyte before the PCA
_SET_BY_OTHER_OPTIONS = {"executor", "n_threads", "progress", "random_state", "model", "device"}


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """Note the block's wall time under `stage`."""
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start


class Training:
    """The features, PCA and encoders of one command. Making it checks the options."""

    def __init__(self, args: argparse.Namespace, names: Sequence[str], files: list[Path]) -> None:
        self._args = args
        for name in names:
            if name not in ENCODERS:
                raise ValueError(f"there is no encoder {name!r}; choose from {', '.join(ENCODERS)}")
        self.encoders = {name: ENCODERS[name]() for name in names}
        self.features = _features(args, files[0])
        check_kind(self.features, files)
        sift = isinstance(self.features, DenseSIFT)
        width = _SIFT_WIDTH * sift if args.pca is None else args.pca
        self.projections = [DescriptorPCA(width)] if width else []
        self._sample_size: Any = args.max_descriptors or (_SIFT_SAMPLE if sift else "auto")
        self._set(random_state=args.seed, max_descriptors=args.max_descriptors or "auto")
        for name, value in args.set:
            self._apply(name, value)
        if self.features is not None:
            self.features.fit()
        self.seconds: dict[str, float] = {}
        self.learning_seconds: dict[str, float] = {}

    @property
    def vectorizer(self) -> Vectorizer:
        """The steps after the features, once `learn` has run."""
        return Vectorizer(self.projections, list(self.encoders.values()))

    def learn(self, data: Dataset, labels: NDArray[Any], runner: Runner) -> LazySets:
        """Fit the PCA and every encoder, and return the training sets for their second reading."""
        if len(data.classes) < 2:
            raise ValueError(f"two classes or more are needed, but all are {data.classes[0]!r}")
        sets = as_lazy_sets(self.features, data.paths)
        if isinstance(self.features, DeepFeatures):
            sets = CachedSets(sets)
        self._set(progress=runner.progress)
        with timed(self.seconds, "sample"):
            # From every file even without a supervised encoder, so that an encoder's result
            # does not depend on the others beside it.
            sample = draw_sample(
                sets,
                max_descriptors=self._sample_size,
                random_state=self._args.seed,
                every_set=True,
                progress=runner.progress,
                executor=runner.executor,
            ).sets()
        with timed(self.seconds, "pca"):
            for pca in self.projections:
                sample = list(pca.fit_transform(sample))
        for name, encoder in self.encoders.items():
            if twin := self._same_mixture(encoder):
                encoder.model_ = self.encoders[twin].model_
                self.learning_seconds[name] = self.learning_seconds[twin]
            else:
                with timed(self.learning_seconds, name):
                    encoder.fit(sample, labels)
        self._set(progress=None)
        return sets

    def classifier(self, vectors: NDArray[np.float32], labels: NDArray[Any]) -> LinearSVM:
        """Return an SVM trained on `vectors`."""
        options = {} if self._args.C is None else {"C": self._args.C}
        return LinearSVM(random_state=self._args.seed, **options).fit(vectors, labels)

    def _same_mixture(self, encoder: Any) -> str | None:
        """Find a fitted twin: fv and sfv differ only in how they encode."""
        for name in self.learning_seconds:
            if isinstance(encoder, FisherVector) and type(self.encoders[name]) is type(encoder):
                return name
        return None

    def _set(self, **values: Any) -> None:
        for step in [*self.projections, *self.encoders.values()]:
            step.set_params(**{k: v for k, v in values.items() if k in step.get_params()})

    def _apply(self, setting: str, value: Any) -> None:
        """Give one ``--set`` to each step that has such a parameter."""
        name = setting.removeprefix("features.")
        steps = list(self.encoders.values()) if name == setting else [self.features]
        offered = [set(step.get_params() if step else ()) for step in steps]
        known = sorted(set.union(*offered) - _SET_BY_OTHER_OPTIONS)
        if name not in known:
            choices = ", ".join(known) or "nothing"
            raise ValueError(f"--set cannot set {setting!r}; here it can set {choices}")
        for step, names in zip(steps, offered, strict=True):
            if name in names:
                step.set_params(**{name: value})


def _features(args: argparse.Namespace, first: Path) -> Any:
    name = args.features or (None if holds_descriptors(first) else "sift")
    if name is not None and name.lower() != "sift":
        # The saved model must find a local network from any working directory.
        model = str(Path(name).absolute()) if Path(name).is_dir() else name
        return DeepFeatures(model, device=args.device or "cpu")
    if args.device:
        raise ValueError("--device is for a network; name one with --features")
    return name and DenseSIFT()
