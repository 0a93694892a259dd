"""The layer: it cuts a batch into pieces, and runs a method's coding on each."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._options import flag
from ..encoders import METHODS
from ..errors import InputTypeError
from ..estimators.pooled import SetEncoder
from ..models import Model
from . import arithmetic, pooling
from .batches import read_batch
from .codebooks import BagOfWordsCoding, VladCoding
from .coding import Coding, Prepared
from .dictionaries import HscfvcCoding, ScfvcCoding, SupcCoding
from .mixtures import FisherCoding

# By the name of the method in the table of encoders.
_CODINGS: dict[str, Callable[..., Coding]] = {
    "fv": FisherCoding,
    "vlad": VladCoding,
    "bow": BagOfWordsCoding,
    "scfvc": ScfvcCoding,
    "hscfvc": HscfvcCoding,
    "supc": SupcCoding,
}
# Numbers in the widest table of a piece. A processor wants it in its cache, and a GPU few calls.
_CPU_PIECE, _DEVICE_PIECE = 1 << 20, 1 << 27
_LEAST_ROWS = 1024  # A shorter piece would not repay reading the model.


class Encoding(torch.nn.Module):
    """A fitted encoder as a layer: descriptors in, the estimator's vectors out.

    Parameters
    ----------
    estimator : FisherVector, VLAD, BagOfWords, SCFVC, HSCFVC or SupC
        A fitted one. Its model and its options are copied.
    trainable : bool, default=False
        Let gradients reach the model, as well as the input.

    Attributes
    ----------
    in_features, out_features : int
        The width of a descriptor, and the length of a vector.

    Examples
    --------
    >>> import torch
    >>> x = torch.randn(4, 100, 12, generator=torch.Generator().manual_seed(0))
    >>> layer = fc.nn.Encoding(fc.VLAD(3).fit(x), trainable=True)
    >>> tuple(layer(x).shape)
    (4, 36)
    """

    def __init__(self, estimator: Any, *, trainable: bool = False) -> None:
        super().__init__()
        if not isinstance(estimator, SetEncoder) or estimator.method.name not in _CODINGS:
            known = ", ".join(METHODS[name].estimator for name in _CODINGS)
            raise InputTypeError(
                f"a layer is made from a fitted one of {known}, not from {type(estimator).__name__}"
            )
        encoder = estimator.encoder()
        self.coding = _CODINGS[encoder.method.name](encoder.model, encoder.options)
        self.in_features, self.out_features = self.coding.width, encoder.size
        self.requires_grad_(flag(trainable, "trainable"))
        self._estimator = copy.copy(estimator)
        self._remembered: tuple[torch.dtype, list[np.ndarray], Prepared] | None = None

    def forward(self, x: Tensor | Sequence[Tensor], mask: Tensor | None = None) -> Tensor:
        """Return one vector for each set, in float32 unless `x` or the layer is float64.

        Parameters
        ----------
        x : tensor of shape (batch, n, d) or (batch, d, rows, columns), or a list of (n, d)
        mask : tensor of shape (batch, n) or (batch, rows, columns), optional
            False for the descriptors to leave out. Numbers are their weights.
        """
        state = [*self.coding.parameters(), *self.coding.buffers()]
        device = state[0].device
        sets, weights = read_batch(x, mask, self.in_features, device)
        is_double = any(each.dtype == torch.float64 for each in (state[0], *sets))
        dtype = torch.float64 if is_double else torch.float32
        if not sets:
            return state[0].new_zeros((0, self.out_features), dtype=dtype)
        # Residuals are small differences of large numbers, which 16 bits would lose.
        casting = torch.is_autocast_enabled(device.type)
        with torch.autocast(device.type, enabled=False) if casting else nullcontext():
            model = self._prepared(state, dtype)
            vectors = [
                self._encode(sets[group], weights and weights[group], model, dtype)
                for group in self._groups(sets)
            ]
            return _joined(vectors)

    def to_model(self) -> Model:
        """Return the model as it now is, for the ``*_encode`` functions and the C++ cores."""
        return self.coding.to_model()

    def to_estimator(self) -> SetEncoder:
        """Return a copy of the estimator that the layer came from, with the model as it now is."""
        estimator = copy.copy(self._estimator)
        estimator.model_ = self.to_model()
        return estimator

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_remembered": None}

    def _prepared(self, state: list[Tensor], dtype: torch.dtype) -> Prepared:
        """On a processor, preparing can cost more than a set, so an unchanged model is reused."""
        learning = torch.is_grad_enabled() and any(each.requires_grad for each in state)
        if learning or not arithmetic.on_cpu(state[0]):
            return self.coding.prepare(dtype)
        # By value, since a write through `.data` leaves no other trace.
        values, last = [each.detach().to(dtype).numpy() for each in state], self._remembered
        if last is None or last[0] != dtype or not all(map(np.array_equal, last[1], values)):
            # Tensors made in inference mode could not enter a later backward pass.
            with torch.inference_mode(False), torch.no_grad():
                last = dtype, [each.copy() for each in values], self.coding.prepare(dtype)
            self._remembered = last
        return last[2]

    def _piece(self, like: Tensor) -> tuple[int, int]:
        """The most rows, and the most sets, to handle at once."""
        numbers = _CPU_PIECE if arithmetic.on_cpu(like) else _DEVICE_PIECE
        columns = max(self.coding.n_blocks, self.coding.width)
        return max(numbers // columns, _LEAST_ROWS), numbers // self.out_features

    def _groups(self, sets: list[Tensor]) -> Iterator[slice]:
        """Runs of small sets that are coded together. A large set is alone."""
        most_rows, most_sets = self._piece(sets[0])
        if self.coding.options.get("pooling") == "gmp":
            most_sets = 1
        start = rows = 0
        for number, each in enumerate(sets):
            rows += each.shape[0]
            if number > start and (rows > most_rows or number - start >= most_sets):
                yield slice(start, number)
                start, rows = number, each.shape[0]
        yield slice(start, len(sets))

    def _encode(
        self, sets: list[Tensor], weights: list[Tensor] | None, model: Prepared, dtype: torch.dtype
    ) -> Tensor:
        coding, rows, sizes = self.coding, _joined(sets), [each.shape[0] for each in sets]
        omega = _joined(weights).to(dtype) if weights else None
        if coding.options.get("pooling") == "gmp":
            omega = rows.new_ones(len(rows), dtype=dtype) if omega is None else omega
            vectors = coding.from_generalized_max(coding.terms(rows.to(dtype), model), omega, model)
        else:
            sums = self._sums(rows, omega, sizes, model, dtype)
            vectors = coding.from_sums(sums, sums.new_tensor(sizes)[:, None, None], model)
        return arithmetic.unit(vectors) if coding.options["l2"] else vectors

    def _sums(
        self,
        rows: Tensor,
        omega: Tensor | None,
        sizes: list[int],
        model: Prepared,
        dtype: torch.dtype,
    ) -> Tensor:
        most_rows, _ = self._piece(rows)
        if len(rows) > most_rows:  # Then they are one set.
            pieces = rows.split(most_rows)
            weights = [None] * len(pieces) if omega is None else omega.split(most_rows)
            parts = (
                self._sums(piece, own, [len(piece)], model, dtype)
                for piece, own in zip(pieces, weights, strict=True)
            )
            return reduce(torch.add, parts)
        terms = self.coding.terms(rows.to(dtype), model)
        if omega is not None:
            terms = terms._replace(amounts=terms.amounts * omega[:, None])
        return pooling.sums(terms, sizes, self.coding.n_blocks)


def _joined(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)
