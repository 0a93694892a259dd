"""Estimators from sets to vectors: one for each row of the table of encoders."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from .._options import REQUIRED
from ..encoders import METHODS, Encoder, Method
from ..encoders.batch import encode_sets, vector_of
from ..errors import InputError
from ..learning import LEARNERS, Learner
from ..learning.training import gives_only_zeros
from .base import SetToVector, with_options

_DOC = """Learns a `{model}`, and encodes sets as {summary}.

<parameters>

Attributes
----------
model_ : {model}
    What `fit` learned. A vector has length ``{length}``.

Examples
--------
>>> sets = np.random.default_rng(0).normal(size=(4, 100, 12))
>>> len(fc.{name}().fit_transform(sets, [0, 1, 0, 1]))
4
"""


class SetEncoder(SetToVector):
    """Pairs a method with the learner of its model. The parameters are the options of both."""

    method: ClassVar[Method]
    learner: ClassVar[Learner]

    def check(self) -> dict[str, Any]:
        self.learner.checked(self.learning_options())
        return super().check()

    def learning_options(self) -> dict[str, Any]:
        options = *self.learner.options, *self.learner.sampling
        return {option.name: getattr(self, option.name) for option in options}

    def fit(self, X: Any, y: Any = None, mask: Any = None) -> Self:
        """Learn ``model_`` from the sets ``X``, without the rows where ``mask`` is false."""
        options = self.check()
        if y is None and self.learner.needs_labels and self.learner.needs_labels(options):
            raise InputError(f"{type(self).__name__} learns from labels: call fit(sets, labels)")
        model, data = self.learner.fit(X, y, self.learning_options(), mask, self.method.sizes)
        if data is not None and gives_only_zeros(self._encoder_of(model).core, data):
            raise InputError(
                f"this {type(self).__name__} gives only zeros, as its model leaves no residual or "
                "code on these descriptors; use a smaller model, or another encoder"
            )
        self.model_ = model
        return self

    def transform(self, X: Any, weights: Any = None) -> NDArray[Any]:
        """Return one float32 row per set. ``weights`` are those of the encoding function."""
        vectors = encode_sets(
            self.encoder(), X, weights, None, self.progress, self.n_threads, self.executor
        )
        return self._as_output(vectors, X)

    def fit_transform(self, X: Any, y: Any = None, weights: Any = None, mask: Any = None) -> Any:  # type: ignore[override]
        """Fit, then transform. Rows of weight zero are left out of both, as are those masked."""
        weights = mask if weights is None else weights
        X = self._held(X)
        return self.fit(X, y, weights if mask is None else mask).transform(X, weights)

    def encoder(self, **changes: Any) -> Encoder:
        """Return the fitted encoder as one value, with `changes` to the options that it has."""
        return self._encoder_of(self._fitted("model_"), **changes)

    def vector_function(self) -> Any:
        return partial(vector_of, self.encoder())

    def vector_size(self) -> int:
        return self.encoder().size

    def _encoder_of(self, model: Any, grids: Any = (), **changes: Any) -> Encoder:
        options = {o.name: changes.get(o.name, getattr(self, o.name)) for o in self.method.options}
        return Encoder.of(self.method, model, options, grids)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.learner.needs_labels is not None
        return tags


def _estimator_of(method: Method) -> type[SetEncoder]:
    learner = LEARNERS[method.learner or method.model.__name__]
    learning = [o.with_default("auto") if o.default is REQUIRED else o for o in learner.options]
    doc = _DOC.format(
        name=method.estimator,
        model=method.model.__name__,
        summary=method.summary,
        length=method.length,
    )
    members = {"method": method, "learner": learner, "__doc__": doc, "__module__": __package__}
    decorate = with_options(*learning, *method.options, *learner.sampling)
    return decorate(type(method.estimator, (SetEncoder,), members))


ESTIMATORS = {method.estimator: _estimator_of(method) for method in METHODS.values()}

# The command line's names for them
ENCODERS: dict[str, Callable[..., Any]] = {
    name: partial(ESTIMATORS[method.estimator], **options)
    for method in METHODS.values()
    for name, options in {method.name: {}, **method.presets}.items()
}
