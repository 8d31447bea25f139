"""One view of any fitted model: a plain estimator, a Pipeline that ends in one, or an Auto one.

Only this module knows how each kind keeps its rows and prepares its queries.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.validation import check_is_fitted

from nearkin.base.arrays import Array
from nearkin.base.checks import is_sparse
from nearkin.base.results import Neighbours
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.models.tuning import AutoKNNClassifier, AutoKNNRegressor
from nearkin.models.tuning.curve import prepared, steps
from nearkin.tables.frames import make_frame

PREDICTED_POINTS = 2**15  # at a time, which bounds the memory of their votes


@dataclass(frozen=True)
class Electorate:
    """Rows, in the model's coordinates, of which the k nearest get one vote each."""

    rows: Array
    labels: NDArray[np.intp]
    k: int
    nearest_wins: bool


class Fitted:
    def __init__(self, model: Any) -> None:
        check_is_fitted(model)
        self.model = model
        *self.before, self.last = steps(model)
        self.is_auto = is_auto(self.last)

    def coordinates(self, X: Any) -> Any:
        """The points between which the model measures its distances."""
        rows = prepared(self.model, X)
        points = self.last.coordinates(rows) if self.is_auto else rows
        return points if is_sparse(points) else np.asarray(points)

    def kneighbors(self, X: Any) -> Neighbours:
        distances, rows = self.last.kneighbors(prepared(self.model, X))
        return distances, rows

    @property
    def metric(self) -> Any:
        return self.last.metric_ if self.is_auto else self.last.effective_metric_

    @property
    def metric_params(self) -> dict[str, Any]:
        given = {} if self.is_auto else self.last.effective_metric_params_
        return {name: value for name, value in given.items() if value is not None}

    @property
    def k(self) -> int | None:
        return self.last.n_neighbors_ if self.is_auto else getattr(self.last, "n_neighbors", None)

    @property
    def count(self) -> int:
        """The number of training rows."""
        return int(self.last.summary().rows if self.is_auto else self.last.n_samples_fit_)

    def check_rows(self, count: int) -> None:
        """Refuse a table that cannot be the training rows."""
        if count != self.count:
            raise ValueError(
                f"X has {count:,} rows, but the model learned from {self.count:,}. Give its "
                "training rows."
            )

    def index(self, points: Any) -> Index:
        """An index of coordinates, under the model's metric."""
        return Index(points, self.metric, metric_params=self.metric_params)

    def euclidean_rows(self) -> Array | None:
        """The training rows' coordinates, if the model ranks them by Euclidean distance."""
        if not (self.is_auto or hasattr(self.last, "_fit_X")) or self.metric_params:
            return None
        if self.metric not in ("euclidean", "l2", "sqeuclidean"):
            return None
        rows = self.last._model.index.rows() if self.is_auto else self.last._fit_X
        return None if is_sparse(rows) else np.asarray(rows, np.float64)

    def electorate(self) -> Electorate | None:
        """None unless this is a Euclidean classifier whose votes are all equal, or only one."""
        knn, rows, k = self.last, self.euclidean_rows(), self.k
        if rows is None or k is None:
            return None
        if isinstance(knn, AutoKNNClassifier):
            is_even = knn.weights_ == "uniform" and not knn.summary().balanced
            return (
                Electorate(rows, knn._model.target.values, k, True) if is_even or k == 1 else None
            )
        if not isinstance(knn, KNeighborsClassifier):
            return None
        (weights,) = getattr(knn, "_row_weights", [None])
        is_even = knn.weights in ("uniform", None) and (weights is None or not np.ptp(weights))
        voters = slice(None) if weights is None else weights > 0
        nearest_wins = getattr(knn, "ties", None) == "nearest"
        electorate = Electorate(rows[voters], knn._y[voters], k, nearest_wins)
        return electorate if is_even or k == 1 else None

    def axes(self) -> list[str] | None:
        """The names of the model's two columns, if it knows them. Other models are refused."""
        first = [*self.before, self.last][0]
        names, kinds = getattr(first, "feature_names_in_", None), getattr(first, "kinds_", {})
        count = getattr(first, "n_features_in_", 2)
        if kinds and names is not None and count > 2:
            names = [name for name in names if kinds[name] != "ignore"]
            count = len(names)
        if count != 2:
            raise ValueError(
                f"A picture has two axes, but the model uses {count} column{'s' * (count != 1)}. "
                "Fit one on two columns of numbers."
            )
        for name, kind in kinds.items():
            if kind not in ("number", "ignore"):
                raise ValueError(f"Column {name!r} is a {kind}, but an axis needs numbers.")
        return None if names is None else list(names)

    def queries(self, points: Array) -> Any:
        """Points of the plane, in the form that the model was fitted with."""
        names = self.axes()
        return points if names is None else make_frame(zip(names, points.T, strict=True), None)

    def predict(self, points: Array) -> Array:
        """The predictions for points of the plane."""
        parts = (self.queries(points[part]) for part in pieces(len(points), PREDICTED_POINTS))
        predictions = np.concatenate([self.model.predict(part) for part in parts])
        if predictions.size != len(points):
            raise ValueError("The model has several outputs. A picture can show only one.")
        return predictions.ravel()


def is_auto(model: Any) -> bool:
    return isinstance(model, AutoKNNClassifier | AutoKNNRegressor)
