"""scikit-learn estimators over the functions, and the runner of a list of them."""

from .automatic import SetClassifier, SetRegressor
from .class_token import ClassToken
from .contributions import descriptor_contributions
from .pca import DescriptorPCA, VectorPCA
from .pooled import ENCODERS, ESTIMATORS
from .positions import AppendPositions, SpatialPyramid
from .svm import LinearSVM

globals().update(ESTIMATORS)

__all__ = [
    "ENCODERS", "AppendPositions", "ClassToken", "DescriptorPCA", "LinearSVM", "SetClassifier",
    "SetRegressor", "SpatialPyramid", "VectorPCA", "descriptor_contributions", *ESTIMATORS,
]  # fmt: skip
