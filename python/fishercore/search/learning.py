"""Learns an index's model from a sample of its files, and says when it is due again."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, SetError, UnreadableFileError
from ..estimators.passes import Running, encode_all
from ..estimators.retrieval import ShortVectors
from ..estimators.stages import Clock, Stages, fit_stages
from ..jobs.inputs import Reading
from ..sets import LazySets
from .codes import MOST_BYTES, to_codes
from .fillers import with_fillers
from .recipes import fit_features, recipes
from .settings import Settings

SAMPLE_FILES = 4096  # For the axes. `VectorPCA` is exact up to here.

_ENCODER_FILES = 256  # Of those, for the encoder. A network's sets wait on disk meanwhile.
_SHAPES_SEEN = 8
_LEAST_GROWTH = 10  # Files,
_GROWTH = 0.2  # and their share of those that the model was learned for;
_GROWTH_AFTER_FULL_SAMPLE = 3.0  # but past a full sample, only a change of subject is to be feared.


class Learned(NamedTuple):
    stages: Stages
    codes: dict[str, NDArray[np.int8]]  # Of the sample, so that no file is described twice.


def is_outgrown(learned_for: int, described: int) -> bool:
    """Whether a model that was learned for so many files should not go on to describe so many."""
    share = _GROWTH if learned_for < SAMPLE_FILES else _GROWTH_AFTER_FULL_SAMPLE
    return described - learned_for > max(_LEAST_GROWTH, share * learned_for)


def learn(
    settings: Settings, given: Stages | None, files: Sequence[str], reading: Reading, how: Running
) -> Learned:
    """Learn everything, or only the shortening of the vectors of the `given` model."""
    chosen = np.random.default_rng(0).permutation(len(files))[:SAMPLE_FILES]
    sample, features = [files[i] for i in chosen], reading.features
    two_layers = given is None and fit_features(features, settings.match, sample)
    with warnings.catch_warnings():  # Each of these files is reported when its turn comes.
        warnings.filterwarnings("ignore", "left out")
        sample = [sample[i] for i in reading.usable(list(map(Path, sample)), how)]
    if given is None:
        first, rest = list(map(Path, sample[:_ENCODER_FILES])), sample[_ENCODER_FILES:]
        sets, here = reading.sets_to_reread(first, how)
        shapes = [each.shape for each in sets[:_SHAPES_SEEN]]
        sets = with_fillers(sets, features)
        stages = _first_to_fit(
            recipes(features, settings.match, two_layers, len(sets), shapes), sets, here
        )
        parts = [(sets, here), (reading.sets(rest), how)]
    else:
        stages, parts = given, [(with_fillers(reading.sets(sample), features), how)]
    vectors = np.concatenate(
        [
            stages.finished(encode_all([stages.encoder], stages.prepared(own), way).vectors[0])
            for own, way in parts
            if len(own)
        ]
    )
    shortening = how.fit(ShortVectors(MOST_BYTES, whiten=settings.match != "kind"), vectors)
    codes = to_codes(shortening.transform(vectors))
    whole = replace(stages, vector_steps=[*stages.vector_steps, shortening], predictor=None)
    return Learned(whole, dict(zip(sample, codes[: len(sample)], strict=True)))


def _first_to_fit(models: Iterable[Stages], sets: LazySets, how: Running) -> Stages:
    """A few small or blank files have too few distinct descriptors for the better model."""
    for stages in models:
        try:
            for error in fit_stages({"": stages}, sets, None, None, how, Clock()).values():
                raise error
        except (SetError, UnreadableFileError):
            raise
        except InputError as error:
            failure = error
        else:
            return stages
    raise failure
