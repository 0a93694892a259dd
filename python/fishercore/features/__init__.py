"""From images to sets of descriptors."""

from .deep import DeepFeatures
from .images import UnreadableImageError
from .sift import DenseSIFT

__all__ = ["DeepFeatures", "DenseSIFT", "UnreadableImageError"]
