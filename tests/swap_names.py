"""A pytest plugin that puts nearkin's classes and functions in `sklearn.neighbors`."""

import sklearn.neighbors

import nearkin.estimators

for name in nearkin.estimators.__all__:
    setattr(sklearn.neighbors, name, getattr(nearkin.estimators, name))
