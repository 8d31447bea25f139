"""A fitted model of two columns, as a function on the plane."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearkin.base.arrays import Array
from nearkin.base.checks import is_sparse
from nearkin.base.results import Neighbours
from nearkin.base.threads import pieces
from nearkin.metrics.facts import facts
from nearkin.models.estimators.base import training_rows
from nearkin.models.inputs import RowsLike
from nearkin.models.pipelines import (
    coordinates,
    is_auto,
    last_step,
    metric_of,
    neighbour_model,
    prepared,
    steps,
)
from nearkin.models.tuning.notices import StrangeRowsWarning
from nearkin.regions.slices import Slice
from nearkin.tables.frames import make_frame

PREDICTED_POINTS = 2**15  # at a time, which bounds the memory of their votes


@dataclass(frozen=True)
class Voters:
    """Rows, in the model's coordinates, of which the k nearest get one vote each."""

    rows: Array
    labels: NDArray[np.intp]
    k: int
    nearest_wins: bool


class Plane:
    """Takes points as an array of shape (n, 2), in the columns' own units."""

    def __init__(self, model: BaseEstimator) -> None:
        check_is_fitted(model)
        self.model, self.last = model, last_step(model)

    def coordinates(self, points: Array) -> Array:
        return np.asarray(coordinates(self.model, self.queries(points)))

    def kneighbors(self, points: Array, k: int | None = None) -> Neighbours:
        distances, rows = self.last.kneighbors(prepared(self.model, self.queries(points)), k)
        return distances, rows

    def euclidean_rows(self) -> Array | None:
        """The training rows' coordinates, if the model ranks them by Euclidean distance."""
        if not hasattr(self.last, "n_samples_fit_"):
            return None
        metric, parameters = metric_of(self.model)
        if parameters or not facts(metric).is_euclidean:
            return None
        rows = self.last.model_.index.rows() if is_auto(self.last) else training_rows(self.last)
        return None if is_sparse(rows) else np.asarray(rows, np.float64)

    def voters(self) -> Voters | None:
        """None unless this is a Euclidean classifier whose votes are all equal, or only one."""
        rows = self.euclidean_rows()
        model = None if rows is None else neighbour_model(self.model)
        if rows is None or model is None or model.vote.k is None:
            return None
        (target,), vote = model.targets, model.vote
        # An Auto estimator lets equal rows share a place, where `Voters` take them in order.
        if is_auto(self.last) and _have_conflicts(rows, target.values):
            return None
        weights = np.ones(len(target)) if target.weights is None else target.weights
        if model.vote.k > 1 and (vote.weights not in ("uniform", None) or np.ptp(weights)):
            return None
        return Voters(
            rows[weights > 0], target.values[weights > 0], model.vote.k, vote.nearest_wins
        )

    def axes(self) -> list[str] | None:
        """The names of the model's two columns, if it knows them. Other models are refused."""
        first = steps(self.model)[0]
        names, kinds = getattr(first, "feature_names_in_", None), getattr(first, "kinds_", {})
        count = getattr(first, "n_features_in_", 2)
        if kinds and names is not None and count > 2:
            names = [name for name in names if kinds[name] != "ignore"]
            count = len(names)
        if count != 2:
            raise ValueError(
                f"A picture has two axes, but the model uses {count} column{'s' * (count != 1)}. "
                "Fit one on two columns of numbers, or draw two of them with nearkin.plot."
            )
        for name, kind in kinds.items():
            if kind not in ("number", "place", "ignore"):
                raise ValueError(f"Column {name!r} is a {kind}, but an axis needs numbers.")
        return None if names is None else list(names)

    def queries(self, points: Array) -> RowsLike:
        """Points of the plane, in the form that the model was fitted with."""
        names = None if isinstance(self.model, Slice) else self.axes()
        return points if names is None else make_frame(zip(names, points.T, strict=True), None)

    def predict(self, points: Array) -> Array:
        """The predictions for points of the plane."""
        parts = (self.queries(points[part]) for part in pieces(len(points), PREDICTED_POINTS))
        with warnings.catch_warnings(action="ignore", category=StrangeRowsWarning):  # at the edges
            predictions = np.concatenate([self.model.predict(part) for part in parts])
        if predictions.size != len(points):
            raise ValueError("The model has several outputs. A picture can show only one.")
        return predictions.ravel()


def _have_conflicts(rows: Array, labels: Array) -> bool:
    """Whether any equal rows differ in their label."""
    return len(np.unique(np.column_stack([rows, labels]), axis=0)) > len(np.unique(rows, axis=0))
