"""The C++ cores; cpp/include/fishercore documents each call.

Model arrays and outputs are C-ordered float32. A set is an aligned 2-D array of native float32,
float64, float16 or uint8 whose rows are contiguous. ``number`` is what an error calls the set,
``pick`` (int64) chooses rows without copying them, and ``threads=0`` takes OpenMP's limit.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Doubles: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.int64]
_Set: TypeAlias = NDArray[Any]
# values, indices, starts: the arguments of a csr_array
_Sparse: TypeAlias = tuple[_Floats, NDArray[np.int32], _Indices]

__version__: str

def thread_count(threads: int) -> int: ...
def has_openmp() -> bool: ...
def available_isas() -> list[str]: ...
def active_isa() -> str: ...
def reads_in_place(array: _Set, width: int | None) -> bool: ...
def recycled_array(rows: int, columns: int) -> _Floats: ...

class Gmm:
    def __init__(self, weights: _Floats, means: _Floats, variances: _Floats) -> None: ...

class Codebook:
    def __init__(self, centers: _Floats) -> None: ...

class Dictionary:
    def __init__(self, atoms: _Floats, k: int, l1: float) -> None: ...

class SupervisedCoder:
    def __init__(self, weights: _Floats, bias: _Floats) -> None: ...

class HybridDictionary:
    def __init__(
        self,
        discriminative: _Floats,
        residual: _Floats,
        coder: SupervisedCoder,
        k1: int,
        k2: int,
        lam: float,
        residual_weight: float,
        l1_discriminative: float,
        l1_residual: float,
        focus: float,
    ) -> None: ...

class Subspace:
    def __init__(self, axes: _Floats, origin: _Floats) -> None: ...

class Statistics:
    count: float
    objective: float
    mass: _Doubles  # One for each component or atom,
    terms: _Doubles  # and a row for each.
    def __add__(self, other: Statistics) -> Statistics: ...

class Pooling:
    def __init__(
        self,
        *,
        power: float | None = None,
        intra: bool | None = None,
        l2: bool | None = None,
        ridge: float = 0,
    ) -> None: ...

class Normalisation:
    power: float
    intra: bool
    l2: bool

DEFAULTS: dict[str, Normalisation]

class Encoder:
    @property
    def width(self) -> int: ...
    @property
    def size(self) -> int: ...
    def encode(
        self,
        sets: Sequence[_Set],
        weights: Sequence[_Doubles | None] | None,
        places: Sequence[_Doubles | None] | None,
        out: _Floats,
        number: int,
        threads: int,
    ) -> None: ...
    def vector(
        self,
        set: _Set,
        number: int,
        threads: int,
        weights: _Doubles | None = None,
        places: _Doubles | None = None,
    ) -> _Floats: ...
    def statistics(
        self, piece: _Set, weights: _Doubles | None, number: int, threads: int
    ) -> Statistics: ...
    def finish(self, total: Statistics) -> _Floats: ...
    def in_cells(self, grids: Sequence[tuple[int, int]]) -> Encoder: ...

class _Factories:
    def __getattr__(self, name: str) -> Callable[..., Encoder]: ...

# Each takes a model, its own options by name, and `pooling`: see cpp/bindings/encoders.cpp.
encoders: _Factories

def row_products(X: _Set, origin: _Floats, other: _Floats, threads: int) -> _Floats: ...
def centred_moments(descriptors: _Set, origin: _Floats, threads: int) -> Statistics: ...
def weighted_row_sums(X: _Set, origin: _Floats, other: _Floats, threads: int) -> _Floats: ...
def posteriors(gmm: Gmm, descriptors: _Set, threads: int) -> _Floats: ...
def top_posteriors(gmm: Gmm, descriptors: _Set, top_k: int, threads: int) -> _Sparse: ...
def nearest_centers(codebook: Codebook, descriptors: _Set, threads: int) -> _Sparse: ...
def sparse_codes(
    model: Dictionary | HybridDictionary, descriptors: _Set, threads: int
) -> _Sparse: ...

class Projection:
    def __init__(self, matrix: _Floats, origin: _Floats) -> None: ...
    def apply(self, descriptors: _Set, number: int, threads: int) -> _Floats: ...

class RoughLayer:
    def __init__(self, weights: _Floats) -> None: ...
    def apply(self, X: _Set, bias: _Floats, threads: int) -> _Floats: ...

def read_descriptors(
    descriptors: _Set, out: _Floats | None, number: int, threads: int, pick: _Indices | None = None
) -> None: ...
def gmm_statistics(
    gmm: Gmm, descriptors: _Set, top_k: int, number: int, threads: int
) -> Statistics: ...
def learning_statistics(
    model: Codebook | Dictionary | HybridDictionary,
    descriptors: _Set,
    number: int,
    threads: int,
    pick: _Indices | None = None,
) -> Statistics: ...
def supervised_codes(
    coder: SupervisedCoder, descriptors: _Set, pick: _Indices, threads: int
) -> _Floats: ...
def coder_gradient(
    codes: _Floats,
    descriptors: _Set,
    pick: _Indices,
    set_of: _Indices,
    upstream: _Floats,
    threads: int,
) -> Statistics: ...
def update_atoms(atoms: _Floats, moments: _Doubles, sweeps: int, first_free: int) -> _Floats: ...
def sift_patches(pixels: int, step: int, bin_size: int) -> int: ...
def dense_sift(
    image: _Floats, step: int, bin_size: int, root: bool, out: _Floats, threads: int
) -> None: ...
