"""Plots, as PNG, SVG or PDF by the suffix of their path."""

from .canvas import SUFFIXES, check_path
from .charts import confusion_matrix, plot_history, plot_robustness
from .clouds import get_part_colours, plot_parts, plot_prediction
from .functions import kan_functions
from .scenes import get_class_colours, plot_scene

__all__ = [
    "SUFFIXES",
    "check_path",
    "confusion_matrix",
    "get_class_colours",
    "get_part_colours",
    "kan_functions",
    "plot_history",
    "plot_parts",
    "plot_prediction",
    "plot_robustness",
    "plot_scene",
]
