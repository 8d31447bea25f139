"""The Auto estimators, which choose their own settings.

auto         what both share; `classifier` and `regressor` add their own answers
roles        `groups`, `time` and `ids`          order, splits, dates   which rows go where
study        one fit, from start to end          held_out               the honest scores
choose       the settings; `judge` compares      trial                  the rows to try them on
trend        the additive model, with `pairs`    weights                how much each column counts
products     its sparse products, on threads
table_model  a model with fixed `settings`       embedding              its coordinates
summary      the report; `summarise` fills it    notices                warnings about new rows
gaps         queries that lack some columns      comparables            neighbours under a filter
explanation  an answer in lines and in words     voters, reasons        who voted, and why those
"""

from nearkin.models.tuning.classifier import AutoKNNClassifier
from nearkin.models.tuning.regressor import AutoKNNRegressor

Auto = AutoKNNClassifier | AutoKNNRegressor

__all__ = ["Auto", "AutoKNNClassifier", "AutoKNNRegressor"]
