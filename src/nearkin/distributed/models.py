"""Classification and regression over sharded training rows, with the one vote."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from nearkin.base.arrays import Array
from nearkin.base.checks import check_k
from nearkin.base.results import as_ragged
from nearkin.distributed import sources
from nearkin.distributed.coordinator import Shards
from nearkin.distributed.shards import Found
from nearkin.models.estimators.targets import check_targets
from nearkin.models.voting import Ballot, Weights, cast_votes


class _Sharded(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        metric: Any = "euclidean",
        p: float | None = None,
        metric_params: dict[str, Any] | None = None,
        standardise: bool = True,
        client: Any = None,
    ) -> None:
        self.n_neighbors, self.weights, self.standardise = n_neighbors, weights, standardise
        self.metric, self.p, self.metric_params, self.client = metric, p, metric_params, client

    def __sklearn_clone__(self) -> Self:
        """Copies share the client, which cannot be copied."""
        return type(self)(**self.get_params(deep=False))

    def _fit(self, X: Any, y: Any, columns: Any, has_classes: bool) -> Shards:
        if y is None:
            raise ValueError("y must be the name of a column, or hold a target for each row.")
        if self.weights not in ("uniform", "distance", None) and not callable(self.weights):
            raise ValueError(
                f"weights must be 'uniform', 'distance' or a function, not {self.weights!r}."
            )
        if self.standardise and self.metric in ("haversine", "jaccard"):
            raise ValueError(
                f"metric={self.metric!r} needs the values as they are: standardise=False."
            )
        shards = Shards(
            sources.read(X, "X", columns, y, "y"),
            (self.metric, self.p, self.metric_params),
            self.client,
            _labels if has_classes else _numbers,
            standardise=self.standardise,
            has_classes=has_classes,
        )
        check_k(self.n_neighbors, sum(shards.counts))
        self._shards, self.n_features_in_, scaling = shards, shards.columns, shards.scaling
        self.mean_ = scaling.means if scaling else None
        self.scale_ = scaling.deviations if scaling else None
        return shards

    def _vote(self, X: Any, count: Callable[[Ballot, Array], Array], like: Array) -> Any:
        """`count` gets each ballot, and the target of each of its votes."""
        finish = partial(_counted, self.weights, count)
        return self._shards.answer(X, self.n_neighbors, finish, [like])[0]


def _numbers(y: Any, rows: int) -> Array:
    return check_targets(y, rows, np.float64, "The regressor")


def _labels(y: Any, rows: int) -> Array:
    labels = check_targets(np.asarray(y), rows, None, "The classifier")
    if labels.dtype.kind not in "iubU":
        check_classification_targets(labels)
    return labels


def _counted(
    weights: Weights, count: Callable[[Ballot, Array], Array], found: Found
) -> tuple[Array]:
    assert found.tags is not None
    votes = np.arange(found.tags.size).reshape(found.tags.shape)
    ballot = cast_votes(as_ragged((found.distances, votes)), weights, None, len(votes.T))
    if not ballot.totals().all():
        raise ValueError(
            "A query gets no vote: its neighbours all have a weight of 0 or an undefined distance."
        )
    return (count(ballot, found.tags.ravel()),)


def _winners(classes: Array, ballot: Ballot, labels: Array) -> Array:
    return classes.take(ballot.winners(classes.searchsorted(labels), len(classes), False))


def _shares(classes: Array, ballot: Ballot, labels: Array) -> Array:
    return ballot.shares(classes.searchsorted(labels), len(classes))


class ShardedKNNClassifier(ClassifierMixin, _Sharded):  # type: ignore[misc]
    """A vote of the k nearest among training rows that are spread across Dask's workers.

    It predicts what `StandardScaler` and `KNeighborsClassifier` would on one machine. Predictions
    for a Dask collection or a Parquet folder are lazy Dask arrays.

    Parameters
    ----------
    n_neighbors, weights
        As for `KNeighborsClassifier`.
    metric, p, metric_params, client
        As for `ShardedIndex`.
    standardise : bool
        Give each column mean 0 and standard deviation 1 over all training rows.
    """

    def fit(self, X: Any, y: Any, columns: Any = None) -> Self:
        """Index these `columns` of X, by default all but y, which may be a column's name."""
        self.classes_ = np.unique(np.concatenate(self._fit(X, y, columns, True).tags))
        return self

    def predict(self, X: Any) -> Any:
        """The class with the most votes. A tie goes to the class that sorts first."""
        check_is_fitted(self)
        return self._vote(X, partial(_winners, self.classes_), self.classes_)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`."""
        check_is_fitted(self)
        return self._vote(X, partial(_shares, self.classes_), np.empty((0, len(self.classes_))))


class ShardedKNNRegressor(RegressorMixin, _Sharded):  # type: ignore[misc]
    """The mean target of the k nearest. Takes the parameters of `ShardedKNNClassifier`."""

    def fit(self, X: Any, y: Any, columns: Any = None) -> Self:
        """Index these `columns` of X, by default all but y, which may be a column's name."""
        self._fit(X, y, columns, False)
        return self

    def predict(self, X: Any) -> Any:
        """The neighbours' weighted mean target."""
        check_is_fitted(self)
        return self._vote(X, Ballot.means, np.empty(0))
