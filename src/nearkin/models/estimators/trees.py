"""`KDTree` and `BallTree`: scikit-learn's two names for what is here one `Index`."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

from nearkin.base.arrays import Array, Floats, MatrixLike
from nearkin.base.checks import check_k, check_queries, check_rows, is_sparse
from nearkin.base.results import Neighbours, split
from nearkin.index import Index
from nearkin.metrics.facts import facts
from nearkin.metrics.table import MetricLike
from nearkin.models.estimators.radii import check_radii, count_within, within_radii
from nearkin.storage import Saveable

# The metrics of scikit-learn's own trees that take no parameters, by the names of their classes.
PLAIN_METRICS = {
    f"{name.title()}Distance64": name
    for name in ("euclidean", "manhattan", "chebyshev", "haversine", "hamming", "jaccard")
}


class _Tree(Saveable):
    _original: type  # scikit-learn's class

    def __init__(
        self,
        X: MatrixLike = None,
        leaf_size: int = 40,
        metric: MetricLike = "minkowski",
        sample_weight: ArrayLike | None = None,
        *,
        data: MatrixLike = None,  # scikit-learn documents the name X, and takes this one
        recall: float | None = None,
        **kwargs: Any,
    ) -> None:
        if leaf_size < 1:
            raise ValueError(f"leaf_size must be greater than or equal to 1, not {leaf_size}.")
        given = {key: value for key, value in kwargs.items() if value is not None}
        # Checked rows have no column names, so a query's columns go by position alone.
        rows = check_rows(data if X is None else X, facts(metric).limits, None)
        self._index = Index(rows, metric, metric_params=given, recall=recall)
        self._leaf_size = leaf_size
        self._weights = None if sample_weight is None else np.array(sample_weight, np.float64)

    @property
    def index(self) -> Index:
        """The `Index` that answers."""
        return self._index

    @property
    def data(self) -> Floats:
        """The rows, read-only."""
        rows = self._index.rows()
        rows = np.asarray(rows.toarray() if is_sparse(rows) else rows, np.float64).view()
        rows.flags.writeable = False
        return np.asarray(rows)

    @property
    def sample_weight(self) -> Floats | None:
        """The rows' weights, if any were given."""
        return self._weights

    @property
    def sum_weight(self) -> float:
        """The total of those weights, or else the number of rows."""
        return float(len(self._index) if self._weights is None else self._weights.sum())

    def query(
        self,
        X: MatrixLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Neighbours | Array:
        """The distances and row numbers of each query's k nearest rows, nearest first.

        `dualtree`, `breadth_first` and `sort_results` are accepted and ignored.
        """
        distances, ids = self._index.search(_given(X), check_k(k, len(self._index)))
        return (distances, ids) if return_distance else ids

    def query_radius(
        self,
        X: MatrixLike,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> tuple[Array, Array] | Array:
        """The numbers of the rows at most `r` away, an array for each query, nearest first.

        `r` is one radius, or one for each query. With `return_distance` the result is the row
        numbers and then the distances. With `count_only` it is how many each query has.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        index = self._index
        if np.size(r) == 1 and not count_only:
            counts, distances, ids = index.within_flat(_given(X), np.asarray(r).item())
        else:
            queries = check_queries(_given(X), index.columns, index.fitted_metric.limits, None)
            radii = check_radii(index, r, queries.shape[0])
            if count_only:
                return count_within(index, queries, radii)
            counts, distances, ids = within_radii(index, queries, radii)
        numbers = split(counts, ids)
        return (numbers, split(counts, distances)) if return_distance else numbers

    @cached_property
    def _theirs(self) -> Any:
        """scikit-learn's own tree, for the methods that sum over its nodes or show them."""
        fitted = self._index.fitted_metric
        parameters = fitted.parameters
        return self._original(self.data, self._leaf_size, fitted.name, self._weights, **parameters)

    def kernel_density(self, *arguments: Any, **options: Any) -> Any:
        """scikit-learn's method, on a tree of its own that is built at the first call."""
        return self._theirs.kernel_density(*arguments, **options)

    def two_point_correlation(self, *arguments: Any, **options: Any) -> Any:
        """scikit-learn's method, on a tree of its own that is built at the first call."""
        return self._theirs.two_point_correlation(*arguments, **options)

    def get_arrays(self) -> Any:
        """The arrays of scikit-learn's tree for these rows. Searches do not use them."""
        return self._theirs.get_arrays()

    def _not_counted(self) -> None:
        raise NotImplementedError("nearkin does not count the nodes or distances of a search.")

    get_tree_stats = get_n_calls = reset_n_calls = _not_counted

    @property
    def idx_array(self) -> Any:
        return self._theirs.idx_array

    @property
    def node_data(self) -> Any:
        return self._theirs.node_data

    @property
    def node_bounds(self) -> Any:
        return self._theirs.node_bounds

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_state, (type(self), self.to_state())

    def to_state(self) -> dict[str, Any]:
        return {"index": self._index, "leaf_size": self._leaf_size, "weights": self._weights}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if not isinstance(state["index"], Index):
            raise ValueError("the tree has no index")
        self = cls.__new__(cls)
        self._index, self._leaf_size = state["index"], state["leaf_size"]
        self._weights = state["weights"]
        return self


class KDTree(_Tree, neighbors.KDTree):  # type: ignore[misc]
    """Exact search, with the methods of `sklearn.neighbors.KDTree`.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_columns)
    leaf_size : int
        Has no effect on searches.
    metric : str or callable, default "minkowski"
        Any that `Index` takes.
    sample_weight : array-like of shape (n_rows,), optional
        For `kernel_density`.
    recall : float, optional
        `query` finds about this share of the true neighbours, sooner. The default is all of them.
    **kwargs
        The metric's own parameters, such as `p`.

    Examples
    --------
    >>> from nearkin import KDTree
    >>> KDTree([[0, 0], [3, 4], [6, 8]]).query([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    _original = neighbors.KDTree


class BallTree(_Tree, neighbors.BallTree):  # type: ignore[misc]
    """Exact search, with the methods of `sklearn.neighbors.BallTree`. See `KDTree` for parameters.

    Examples
    --------
    >>> import numpy as np
    >>> from nearkin import BallTree
    >>> paris, london, new_york = np.radians([[48.86, 2.35], [51.51, -0.13], [40.71, -74.01]])
    >>> BallTree([london, new_york], metric="haversine").query_radius([paris], 500 / 6371)[0]
    array([0])
    """

    _original = neighbors.BallTree


def contents(tree: Any) -> tuple[MatrixLike, MetricLike, dict[str, Any]]:
    """The rows of a tree, ours or scikit-learn's, with its metric and that metric's parameters."""
    if isinstance(tree, _Tree):
        fitted = tree.index.fitted_metric
        return tree.index.rows(), fitted.name, dict(fitted.parameters)
    # scikit-learn shows a tree's metric only among the values that it pickles.
    metric = next(one for one in tree.__getstate__() if isinstance(one, DistanceMetric))
    return np.asarray(tree.data), PLAIN_METRICS.get(type(metric).__name__, metric), {}


def _given(queries: MatrixLike) -> MatrixLike:
    if queries is None:  # `Index` would take it for the stored rows
        raise ValueError("The queries are None. Pass an array with a row for each.")
    return queries


def _from_state(kind: type[_Tree], state: dict[str, Any]) -> _Tree:
    return kind.from_state(state)
