"""Whole jobs on files. Each command of the command line is one of these calls."""

from .building import make_model
from .encoding import encode_files
from .evaluation import evaluate
from .findings import Evaluation
from .prediction import Prediction, predict_files
from .training import fit_files

__all__ = [
    "Evaluation",
    "Prediction",
    "encode_files",
    "evaluate",
    "fit_files",
    "make_model",
    "predict_files",
]
