"""From images to sets of descriptors."""

from ..errors import UnreadableImageError
from .deep import DeepFeatures
from .sift import DenseSIFT

__all__ = ["DeepFeatures", "DenseSIFT", "UnreadableImageError"]
