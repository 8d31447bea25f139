"""Neighbour lists and graphs."""

from typing import Any, Self

from scipy.sparse import csr_matrix
from sklearn import neighbors
from sklearn.base import BaseEstimator

from nearkin.models.estimators.base import RECALL, Indexed, constraints, training_rows
from nearkin.models.estimators.by_count import ByCount
from nearkin.models.estimators.by_radius import ByRadius
from nearkin.models.inputs import RowsLike


class _Unsupervised(Indexed):
    def fit(self, X: RowsLike, y: object = None) -> Self:
        """Index the rows of X. `y` is ignored."""
        self._index = self._fit_rows(X)
        self._n_features_out = self.n_samples_fit_
        return self

    def to_state(self) -> dict[str, Any]:
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        return {**super().to_state(), "output": output}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._n_features_out = self.n_samples_fit_
        if state["output"] is not None:
            self.set_output(transform=state["output"])  # type: ignore[attr-defined]


class NearestNeighbors(_Unsupervised, ByCount, ByRadius, neighbors.NearestNeighbors):  # type: ignore[misc]
    """Neighbour search. Takes the parameters of `sklearn.neighbors.NearestNeighbors`, and one more.

    Parameters
    ----------
    recall : float, optional
        The share of the true k nearest that must be found on average, as for `Index`. By default,
        and always within a radius, the search is exact.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2, recall=0.95).fit([[0], [1], [3]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    _parameter_constraints = constraints(neighbors.NearestNeighbors, recall=RECALL)

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float | None = None,
    ) -> None:
        hints = {"algorithm": algorithm, "leaf_size": leaf_size, "n_jobs": n_jobs}
        distance = {"metric": metric, "p": p, "metric_params": metric_params}
        super().__init__(n_neighbors=n_neighbors, radius=radius, **distance, **hints)
        self.recall = recall


class KNeighborsTransformer(_Unsupervised, ByCount, neighbors.KNeighborsTransformer):  # type: ignore[misc]
    """Rows to a graph of their k nearest.

    Takes the parameters of `sklearn.neighbors.KNeighborsTransformer`, and `recall` as
    `NearestNeighbors` does.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).toarray()[2]
    array([0., 2., 0.])
    """

    _parameter_constraints = constraints(neighbors.KNeighborsTransformer, recall=RECALL)

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float | None = None,
    ) -> None:
        hints = {"algorithm": algorithm, "leaf_size": leaf_size, "n_jobs": n_jobs}
        distance = {"metric": metric, "p": p, "metric_params": metric_params}
        super().__init__(mode=mode, n_neighbors=n_neighbors, **distance, **hints)
        self.recall = recall


class RadiusNeighborsTransformer(_Unsupervised, ByRadius, neighbors.RadiusNeighborsTransformer):  # type: ignore[misc]
    """Rows to a graph by radius. See `sklearn.neighbors.RadiusNeighborsTransformer`.

    Examples
    --------
    >>> RadiusNeighborsTransformer(radius=2).fit_transform([[0], [1], [3]]).toarray()[1]
    array([1., 0., 2.])
    """

    _parameter_constraints = constraints(neighbors.RadiusNeighborsTransformer)


def kneighbors_graph(
    X: RowsLike,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    recall: float | None = None,
) -> csr_matrix:
    """Each row's k nearest, as a sparse matrix.

    Takes the parameters of `sklearn.neighbors.kneighbors_graph`, and `recall` as
    `NearestNeighbors` does. If X is a fitted model, its own recall is the default.

    Examples
    --------
    >>> kneighbors_graph([[0], [1], [3]], n_neighbors=1).indices.tolist()
    [1, 0, 1]
    """
    given = {} if recall is None else {"recall": recall}
    model, queries = _source(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params, **given
    )
    return model.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: RowsLike,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> csr_matrix:
    """The rows within a radius of each. See `sklearn.neighbors.radius_neighbors_graph`.

    Examples
    --------
    >>> radius_neighbors_graph([[0], [1], [3]], radius=1).toarray()[0]
    array([0., 1., 0.])
    """
    model, queries = _source(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params
    )
    return model.radius_neighbors_graph(queries, radius, mode)


def _source(
    X: RowsLike, mode: str, include_self: bool | str, n_jobs: int | None, **parameters: Any
) -> tuple[BaseEstimator, RowsLike]:
    """A fitted model for X, which may be one already, and the queries that give its own graph."""
    if include_self not in (True, False, "auto"):
        raise ValueError(f"include_self must be True, False or 'auto', not {include_self!r}.")
    keeps_self = mode == "connectivity" if include_self == "auto" else include_self
    if not hasattr(X, "get_params"):
        return NearestNeighbors(n_jobs=n_jobs, **parameters).fit(X), X if keeps_self else None
    for name, value in parameters.items():
        own = getattr(X, name, None)
        if value is not own and value != own:
            raise ValueError(f"{name}={value!r} was asked for, but the model has {own!r}.")
    return X, training_rows(X) if keeps_self else None
