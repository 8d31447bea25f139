"""Fitting and saving, shared by all the estimators."""

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.base.arrays import Array
from nearkin.base.checks import check_conversion, check_n_jobs, check_rows, is_sparse
from nearkin.index import Index
from nearkin.metrics.facts import facts
from nearkin.metrics.fitted import plain_parameters
from nearkin.models.estimators.trees import contents
from nearkin.models.inputs import RowsLike
from nearkin.storage import Saveable

PLAIN_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
RECALL = [Interval(Real, 0, 1, closed="right"), None]


def constraints(original: type[BaseEstimator], **more: object) -> dict[str, object]:
    """The original's rules for parameters, except that `Index` judges the metric's name."""
    rules = original._parameter_constraints  # noqa: SLF001 (scikit-learn's hook for subclasses)
    return {**rules, "metric": [str, callable, DistanceMetric], **more}


def training_rows(fitted: BaseEstimator) -> RowsLike:
    """The rows of a fitted neighbours estimator, ours or scikit-learn's."""
    return fitted._fit_X  # noqa: SLF001 (scikit-learn has no public way to them)


def _loses_values(fitted: object, wanted: object) -> bool:
    return facts(fitted).compares_sets and not facts(wanted).compares_sets


class Indexed(Saveable):
    """Holds the `Index` of the training rows."""

    # What scikit-learn's own estimators read when they are fitted on a fitted one.
    _tree, _fit_method = None, "brute"

    _index: Index
    n_features_in_: int
    feature_names_in_: Array
    effective_metric_: Any
    effective_metric_params_: dict[str, Any]
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    recall: float | None = None  # estimators without this parameter search exactly

    @property
    def engine_(self) -> str:
        """The engine that was chosen for the training rows."""
        return self._index.engine

    @property
    def _fit_X(self) -> RowsLike:  # noqa: N802 (scikit-learn's graph functions read this)
        return self._index.rows()

    def _fit_rows(self, X: RowsLike) -> Index:
        """Index X and set the attributes that describe it. The caller then stores the index."""
        self._validate_params()  # type: ignore[attr-defined]
        metric, parameters = self._effective_metric()
        if isinstance(X, BallTree | KDTree):
            X, tree_metric, tree_parameters = contents(X)
            if self.metric == "minkowski" and (metric, parameters) == ("euclidean", {}):
                metric, parameters = tree_metric, tree_parameters  # none of its own was given
        elif hasattr(X, "n_samples_fit_"):
            if isinstance(X, Indexed) and _loses_values(X.metric, self.metric):
                raise ValueError("A Jaccard model keeps only which values are zero. Pass its rows.")
            X = training_rows(X)
        vars(self).pop("_index", None)  # a refit that fails must not leave old rows with new labels
        rows = self._table(X, reset=True)
        self.effective_metric_, self.effective_metric_params_ = metric, parameters
        given = {
            key: value for key, value in self.effective_metric_params_.items() if value is not None
        }
        index = Index(rows, metric, n_jobs=self.n_jobs, metric_params=given, recall=self.recall)
        self.n_samples_fit_ = len(index)
        return index

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")

    def _check_is_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # spares small jobs scikit-learn's slower check
            check_is_fitted(self)

    def to_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        parameters = self.get_params(deep=False)  # type: ignore[attr-defined]
        return {
            "parameters": {**parameters, "metric_params": plain_parameters(self.metric_params)},
            "index": self._index,
            "effective_metric_params": plain_parameters(self.effective_metric_params_),
            "feature_names": getattr(self, "feature_names_in_", None),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self = cls(**state["parameters"])
        self._restore(state)
        return self

    def _restore(self, state: dict[str, Any]) -> None:
        """Set the fitted attributes from what `to_state` gave."""
        index = self._index = state["index"]
        self.n_samples_fit_, self.n_features_in_ = len(index), index.columns
        self.effective_metric_ = index.metric
        self.effective_metric_params_ = state["effective_metric_params"]
        if state["feature_names"] is not None:
            self.feature_names_in_ = state["feature_names"]

    def _effective_metric(self) -> tuple[Any, dict[str, Any]]:
        parameters = dict(self.metric_params or {})
        if "p" in parameters and self.p is not None:
            message = f"metric_params holds p={parameters['p']}, so p={self.p} is not used."
            warnings.warn(message, SyntaxWarning, stacklevel=4)
        if self.metric != "minkowski":
            return self.metric, parameters
        p, w = parameters.pop("p", self.p), parameters.pop("w", None)
        if p is None:
            raise ValueError("metric='minkowski' needs a power: set p.")
        if w is None and p in PLAIN_POWERS:
            return PLAIN_POWERS[p], parameters
        return "minkowski", {**parameters, "p": p, "w": w}

    def _table(self, X: RowsLike, reset: bool) -> RowsLike:
        """X as an array or sparse matrix, with its columns checked. `Index` checks the values."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"
        if is_plain and not hasattr(self, "feature_names_in_"):  # spares small jobs the checks
            self.n_features_in_ = X.shape[1] if reset else self.n_features_in_
            if X.shape[1] == self.n_features_in_:
                return X
        options = {"accept_sparse": True, "ensure_all_finite": False}
        try:
            table = validate_data(self, X, reset=reset, skip_check_array=bool(is_plain), **options)
        except ValueError as error:
            if "convert" in str(error) or "strings" in str(error):  # it does not say in which cell
                check_rows(X, facts(self.metric).limits, None)
            raise
        if not is_sparse(table):
            check_conversion(X, table, "rows" if reset else "queries")
        return table

    def _searchable(self, X: RowsLike) -> tuple[Index, RowsLike]:
        """The index, and the queries for it."""
        self._check_is_fitted()
        self._index.n_jobs = check_n_jobs(self.n_jobs)
        return self._index, None if X is None else self._table(X, reset=False)
