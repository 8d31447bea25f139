"""Checks of a table and its model. Each returns a `Finding`: figures, and a sentence about them.

finding   what all share                 geometry  scale, dimension and far queries
curve     overfitting and underfitting   labels    suspects, conflicts and imbalance
points    rows as the checks measure them  rows      a table, read as a model reads it

Rows are numbered from 0. Without a `model`, distances are Euclidean after `TableEncoder`.
"""

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from nearkin.base.checks import is_sparse
from nearkin.diagnostics.curve import Overfitting, overfitting
from nearkin.diagnostics.finding import Finding
from nearkin.diagnostics.geometry import dimension, far_queries, scale, uniform_laws
from nearkin.diagnostics.labels import conflicting_duplicates, imbalance, suspect_labels
from nearkin.models.curve import k_curve
from nearkin.models.inputs import RowsLike
from nearkin.models.pipelines import is_auto, k_of, last_step

__all__ = [
    "Finding",
    "Overfitting",
    "conflicting_duplicates",
    "diagnose",
    "dimension",
    "far_queries",
    "imbalance",
    "overfitting",
    "scale",
    "suspect_labels",
    "uniform_laws",
]

CURVE_ROWS = 10  # fewer cannot be cut into folds that say anything


def diagnose(
    model: BaseEstimator, X: RowsLike, y: RowsLike, queries: RowsLike = None
) -> list[Finding]:
    """Every check that applies to a fitted model and the rows that it learned from.

    Parameters
    ----------
    model : a fitted kNN estimator, a Pipeline that ends in one, or an Auto estimator
    X, y : its training rows and their targets
    queries : new rows, optional
        These are checked for lying far from all training rows.

    Examples
    --------
    >>> X, y = [[0, 5], [1, 3], [7, 4], [9, 6]], ["a", "a", "b", "b"]
    >>> diagnose(nearkin.KNeighborsClassifier(1).fit(X, y), X, y)[-1].title
    'Class balance'
    """
    last, findings = last_step(model), list[Finding]()
    if k_of(model) and len(y) >= CURVE_ROWS:
        curve = last.curve_ if is_auto(last) else k_curve(model, X, y)
        findings.append(overfitting(curve, len(y)))
    findings.append(dimension(X, model))
    has_one_target = np.size(y) == len(y)
    if not is_sparse(X):  # those two read a table's columns
        findings.append(scale(X, model))
        findings += [conflicting_duplicates(X, y, model)] if has_one_target else []
    if is_classifier(model) and has_one_target:
        findings += [suspect_labels(X, y, model), imbalance(y)]
    return findings if queries is None else [*findings, far_queries(X, queries, model)]
