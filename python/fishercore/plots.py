"""Pictures of results. Each call returns a Matplotlib figure, or draws on the ``ax`` given."""

from .reports.heat_maps import plot_heat_map
from .reports.plots import plot_accuracy_against_time, plot_confusion_matrix

__all__ = ["plot_accuracy_against_time", "plot_confusion_matrix", "plot_heat_map"]
