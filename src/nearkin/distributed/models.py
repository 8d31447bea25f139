"""Classification and regression over sharded training rows, with the one vote."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from nearkin.base.arrays import Array
from nearkin.base.checks import check_k
from nearkin.distributed import sources
from nearkin.distributed.coordinator import Shards
from nearkin.distributed.shards import Found
from nearkin.metrics.facts import facts
from nearkin.models.inputs import RowsLike, check_targets
from nearkin.models.model import NeighbourModel, Target, Vote
from nearkin.models.voting import Weights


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
        recall: float | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.standardise = n_neighbors, weights, standardise
        self.metric, self.p, self.metric_params, self.client = metric, p, metric_params, client
        self.recall = recall

    def __sklearn_clone__(self) -> Self:
        """Copies share the client, which cannot be copied."""
        return type(self)(**self.get_params(deep=False))

    def _fit(
        self, X: RowsLike, y: RowsLike, columns: Sequence[str] | None, has_classes: bool
    ) -> Shards:
        if y is None:
            raise ValueError("y must be the name of a column, or hold a target for each row.")
        if self.weights not in ("uniform", "distance", None) and not callable(self.weights):
            raise ValueError(
                f"weights must be 'uniform', 'distance' or a function, not {self.weights!r}."
            )
        if self.standardise and not facts(self.metric).allows_scaling:
            raise ValueError(
                f"metric={self.metric!r} needs the values as they are: standardise=False."
            )
        shards = Shards(
            sources.read(X, "X", columns, y, "y"),
            (self.metric, self.p, self.metric_params),
            self.client,
            _labels if has_classes else _numbers,
            recall=self.recall,
            standardise=self.standardise,
            has_classes=has_classes,
        )
        check_k(self.n_neighbors, sum(shards.counts))
        self._shards, self.n_features_in_, scaling = shards, shards.columns, shards.scaling
        self.mean_ = scaling.means if scaling else None
        self.scale_ = scaling.deviations if scaling else None
        return shards

    def _vote(self, X: RowsLike, classes: Array | None, gives_shares: bool = False) -> RowsLike:
        like = np.empty(0) if classes is None else classes
        like = np.empty((0, len(like))) if gives_shares else like
        finish = partial(_voted, Vote(self.n_neighbors, self.weights), classes, gives_shares)
        return self._shards.answer(X, self.n_neighbors, finish, [like])[0]


def _numbers(y: RowsLike, rows: int) -> Array:
    return check_targets(y, rows, np.float64, "The regressor")


def _labels(y: RowsLike, rows: int) -> Array:
    labels = check_targets(np.asarray(y), rows, None, "The classifier")
    if labels.dtype.kind not in "iubU":
        check_classification_targets(labels)
    return labels


def _voted(vote: Vote, classes: Array | None, gives_shares: bool, found: Found) -> tuple[Array]:
    """Vote on a worker. Each neighbour came with its target, and is a row of a model of its own."""
    assert found.tags is not None
    values, rows = found.tags.ravel(), np.arange(found.tags.size).reshape(found.tags.shape)
    target = (
        Target(values) if classes is None else Target(classes.searchsorted(values), len(classes))
    )
    model = NeighbourModel(None, [target], vote)
    ballot = model.ballot((found.distances, rows))
    if gives_shares:
        return (model.shares(ballot),)
    return (model.outcome(ballot) if classes is None else classes.take(model.outcome(ballot)),)


class ShardedKNNClassifier(ClassifierMixin, _Sharded):  # type: ignore[misc]
    """A vote of the k nearest among training rows that are spread across Dask's workers.

    It predicts what `StandardScaler` and `KNeighborsClassifier` would on one machine. Predictions
    for a Dask collection or a Parquet folder are lazy Dask arrays.

    Parameters
    ----------
    n_neighbors, weights
        As for `KNeighborsClassifier`.
    metric, p, metric_params, client, recall
        As for `ShardedIndex`.
    standardise : bool
        Give each column mean 0 and standard deviation 1 over all training rows.
    """

    def fit(self, X: RowsLike, y: RowsLike, columns: Sequence[str] | None = None) -> Self:
        """Index these `columns` of X, by default all but y, which may be a column's name."""
        self.classes_ = np.unique(np.concatenate(self._fit(X, y, columns, True).tags))
        return self

    def predict(self, X: RowsLike) -> RowsLike:
        """The class with the most votes. A tie goes to the class that sorts first."""
        check_is_fitted(self)
        return self._vote(X, self.classes_)

    def predict_proba(self, X: RowsLike) -> RowsLike:
        """Each class's share of the vote, in the order of `classes_`."""
        check_is_fitted(self)
        return self._vote(X, self.classes_, gives_shares=True)


class ShardedKNNRegressor(RegressorMixin, _Sharded):  # type: ignore[misc]
    """The mean target of the k nearest. Takes the parameters of `ShardedKNNClassifier`."""

    def fit(self, X: RowsLike, y: RowsLike, columns: Sequence[str] | None = None) -> Self:
        """Index these `columns` of X, by default all but y, which may be a column's name."""
        self._fit(X, y, columns, False)
        return self

    def predict(self, X: RowsLike) -> RowsLike:
        """The neighbours' weighted mean target."""
        check_is_fitted(self)
        return self._vote(X, None)
