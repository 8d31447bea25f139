"""A pytest plugin that puts nearkin's classes and functions in `sklearn.neighbors`."""

import sklearn.neighbors

import nearkin.models.estimators

for name in nearkin.models.estimators.__all__:
    setattr(sklearn.neighbors, name, getattr(nearkin.models.estimators, name))
