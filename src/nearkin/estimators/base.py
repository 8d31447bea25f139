"""Fitting and searching, shared by all the estimators."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse
import sklearn
from numpy.typing import NDArray
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.checks import check_k, check_n_jobs, check_rows, is_sparse
from nearkin.index import Index
from nearkin.metrics import first_limits
from nearkin.results import Ragged, only, split, without_self

PLAIN_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def constraints(original: Any, **more: Any) -> dict[str, Any]:
    """The original's rules for parameters, except that `Index` judges the metric's name."""
    return {**original._parameter_constraints, "metric": [str, callable, DistanceMetric], **more}


class Indexed:
    """Holds the `Index` of the training rows."""

    _index: Index
    n_features_in_: int
    metric: Any
    p: Any
    metric_params: Any
    n_jobs: Any

    @property
    def engine_(self) -> str:
        """The engine that was chosen for the training rows."""
        return self._index.engine

    @property
    def _fit_X(self) -> Any:  # noqa: N802 (scikit-learn's graph functions read this)
        return self._index._rows()

    def _fit_rows(self, X: Any) -> Index:
        """Index X and set the attributes that describe it. The caller then stores the index."""
        self._validate_params()  # type: ignore[attr-defined]
        if isinstance(X, BallTree | KDTree):
            X = np.asarray(X.data)
        elif hasattr(X, "n_samples_fit_"):
            X = X._fit_X
        vars(self).pop("_index", None)  # a refit that fails must not leave old rows with new labels
        rows = self._table(X, reset=True)
        self.effective_metric_, self.effective_metric_params_ = self._effective_metric()
        index = self._new_index(rows)
        self.n_samples_fit_ = len(index)
        return index

    def _new_index(self, rows: Any) -> Index:
        given = {
            key: value for key, value in self.effective_metric_params_.items() if value is not None
        }
        return Index(rows, self.effective_metric_, n_jobs=self.n_jobs, metric_params=given)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")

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

    def _table(self, X: Any, reset: bool) -> Any:
        """X as an array or sparse matrix, with its columns checked. `Index` checks the values."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"
        if is_plain and not hasattr(
            self, "feature_names_in_"
        ):  # spares small jobs the checks below
            self.n_features_in_ = X.shape[1] if reset else self.n_features_in_
            if X.shape[1] == self.n_features_in_:
                return X
        options = {"accept_sparse": True, "ensure_all_finite": False}
        try:
            return validate_data(self, X, reset=reset, skip_check_array=bool(is_plain), **options)
        except ValueError as error:
            if "convert" in str(error) or "strings" in str(error):  # it does not say in which cell
                check_rows(X, first_limits(self.metric), None)
            raise

    def _searchable(self, X: Any) -> tuple[Index, Any]:
        """The index, and the queries for it."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        self._index.n_jobs = check_n_jobs(self.n_jobs)
        return self._index, None if X is None else self._table(X, reset=False)


class ByCount(Indexed):
    """`kneighbors`. The graph method is inherited, and calls it."""

    n_neighbors: Any

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and row numbers of the nearest training rows, nearest first.

        With `X=None`, those of each training row, itself left out.
        """
        index, queries = self._searchable(X)
        k = _checked(self.n_neighbors if n_neighbors is None else n_neighbors, index, X is None)
        distances, ids = index.search(queries, k)
        return (distances, ids) if return_distance else ids

    def _admit(self, index: Index, may_vote: NDArray[np.bool_] | None) -> None:
        """Rows that may not vote must not take a neighbour's place, so the rest get an index."""
        self._electorate = None
        if may_vote is not None:
            numbers, rows = np.flatnonzero(may_vote), index._rows()
            rows = rows[numbers][:, numbers] if self.metric == "precomputed" else rows[numbers]
            self._electorate = numbers, self._new_index(rows)

    def _voters(self, X: Any) -> tuple[Ragged, int | None]:
        _, queries = self._searchable(X)
        numbers, index = self._electorate or (None, self._index)
        k = _checked(self.n_neighbors, index, X is None)
        if numbers is None:
            distances, ids = index.search(queries, k)
        else:
            queries, index.n_jobs = self._fit_X if X is None else queries, self._index.n_jobs
            if self.metric == "precomputed":
                queries = (queries.tocsr() if is_sparse(queries) else queries)[:, numbers]
            distances, ids = index.search(queries, k + (X is None))
            ids = numbers[ids]
            if X is None:
                distances, ids = without_self((distances, ids), np.arange(len(ids)))
        return (np.full(len(ids), k), distances.ravel(), ids.ravel()), k


def _checked(k: Any, index: Index, own_left_out: bool) -> int:
    try:
        return check_k(k, len(index), own_left_out=own_left_out)
    except ValueError as error:  # scikit-learn's tools look for these names
        raise ValueError(f"{error} (n_neighbors = {k}, n_samples = {len(index)})") from None


class ByRadius(Indexed):
    """`radius_neighbors` and its graph."""

    radius: Any

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The distances and row numbers of the training rows within `radius`, an array per query.

        They come nearest first if `sort_results`, and otherwise by row number. With `X=None`, the
        queries are the training rows, each left out of its own list.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        graph = self._graph(X, radius, sort_results)
        counts = np.diff(graph.indptr)
        ids = split(counts, graph.indices.astype(np.intp))
        return (split(counts, graph.data), ids) if return_distance else ids

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """A sparse matrix of queries × training rows, holding ones or distances."""
        check_is_fitted(self)
        if mode not in ("connectivity", "distance"):
            raise ValueError(
                'Unsupported mode, must be one of "connectivity", or "distance" '
                f'but got "{mode}" instead'
            )
        graph = self._graph(X, radius, sort_results and mode == "distance")
        if mode == "connectivity":
            graph.data[:] = 1
        return graph

    def _graph(self, X: Any, radius: Any, nearest_first: bool) -> Any:
        counts, distances, ids = self._within(X, self.radius if radius is None else radius)
        is_array = sklearn.get_config().get("sparse_interface") == "sparray"
        graph = (scipy.sparse.csr_array if is_array else scipy.sparse.csr_matrix)(
            (distances, ids, np.append(0, np.cumsum(counts))), (len(counts), len(self._index))
        )
        if not nearest_first:
            graph.sort_indices()
        return graph

    def _within(self, X: Any, radius: Any) -> Ragged:
        index, queries = self._searchable(X)
        if np.ndim(radius) == 0:
            return index._within(queries, np.asarray(radius).item())
        radii = np.asarray(radius, np.float64)
        count = len(index) if X is None else queries.shape[0]
        if radii.shape != (count,):
            raise ValueError(f"radius has shape {radii.shape}, but there are {count} queries.")
        found = index._within(queries, radii.max())
        return only(found, found[1] <= np.repeat(radii, found[0]))

    def _admit(self, index: Index, may_vote: NDArray[np.bool_] | None) -> None:
        self._may_vote = may_vote

    def _voters(self, X: Any) -> tuple[Ragged, int | None]:
        found = self._within(X, self.radius)
        return found if self._may_vote is None else only(found, self._may_vote[found[2]]), None
