"""The Auto estimators, which choose their own settings.

auto      the estimators              study     one fit, from splits to the final model
summary   their report                choose    the settings; `judge` compares them
embedding a model with fixed settings trend     the additive model behind the trend
order     the rows' order; `splits`   weights   learning how much each column counts
"""

from nearkin.models.tuning.auto import AutoKNNClassifier, AutoKNNRegressor

Auto = AutoKNNClassifier | AutoKNNRegressor

__all__ = ["Auto", "AutoKNNClassifier", "AutoKNNRegressor"]
