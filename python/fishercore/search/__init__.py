"""An index of pictures, or of files of descriptors, that finds the like of a query."""

from .index import Index, Match
from .updating import Changes

__all__ = ["Changes", "Index", "Match"]
