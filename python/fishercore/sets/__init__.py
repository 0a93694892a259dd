"""What a set is; lazy, cached and stored sets; and samples of their descriptors."""

from .arrays import as_set
from .cached import CachedSets
from .descriptor_set import DescriptorSet
from .lazy import LazySets
from .many import as_sets, is_resident, map_sets
from .stored import read_sets

__all__ = [
    "CachedSets", "DescriptorSet", "LazySets", "as_set", "as_sets", "is_resident", "map_sets",
    "read_sets",
]  # fmt: skip
