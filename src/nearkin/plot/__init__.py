"""Matplotlib pictures. Each draws on `ax`, or on a new figure, and returns the axes.

maps    a model over one or two columns
scene   which columns and rows those show
curves  the k curve, calibration, errors, and distances by dimension
style   colours, markers, and text that stays text
"""

from nearkin.plot.curves import calibration, distances, k_curve, residuals
from nearkin.plot.maps import (
    compare_k,
    compare_scaling,
    decision_boundary,
    neighbours,
    regression_surface,
)

__all__ = [
    "calibration",
    "compare_k",
    "compare_scaling",
    "decision_boundary",
    "distances",
    "k_curve",
    "neighbours",
    "regression_surface",
    "residuals",
]
