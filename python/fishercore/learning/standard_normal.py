"""The model of mean pooling, which needs only the width of the descriptors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._running.threads import RUNNING
from ..errors import InputError
from ..models import GMM
from ..sets import LazySets, as_set, as_sets
from .learner import Learner


class _WidthLearner(Learner):
    def fit(self, sets: Any, labels: Any, given: Mapping[str, Any], *ignored: Any) -> Any:  # type: ignore[override]
        """Read no further than the first set that has rows."""
        self.checked(given)
        sets = as_sets(sets)[1]
        # Iterating would start whole batches of a network, and throw them away.
        in_turn = map(sets.load, sets.items) if isinstance(sets, LazySets) else sets
        for number, raw in enumerate(in_turn):
            if len(rows := as_set(raw, number)):
                return self.learn(rows.shape[1]), None
        raise InputError("there are no descriptors to learn the width from: no set has any rows")


def _standard_normal(width: int) -> GMM:
    return GMM(
        np.ones(1, np.float32), np.zeros((1, width), np.float32), np.ones((1, width), np.float32)
    )


_WidthLearner("standard normal", _standard_normal, sampling=RUNNING)
