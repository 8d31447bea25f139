"""Choosing settings: `k_curve`, and the Auto estimators.

auto      the estimators              study     one fit, from splits to the final model
summary   their report                choose    the settings; `judge` compares them
model     a model with fixed settings effects   the additive model behind the trend
order     the rows' order; `splits`   weights   learning how much each column counts
"""

from nearkin.models.tuning.auto import AutoKNNClassifier, AutoKNNRegressor
from nearkin.models.tuning.curve import KCurve, k_curve

__all__ = ["AutoKNNClassifier", "AutoKNNRegressor", "KCurve", "k_curve"]
