"""Searching for the training rows within a radius."""

import numpy as np
import scipy.sparse
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from nearkin.base.arrays import Array
from nearkin.base.checks import is_sparse
from nearkin.base.results import Neighbours, Ragged, only, split
from nearkin.index import Index
from nearkin.models.estimators.base import Indexed
from nearkin.models.estimators.radii import check_radii, within_radii
from nearkin.models.inputs import RowsLike
from nearkin.models.model import NeighbourModel, Searcher


class ByRadius(Indexed):
    """`radius_neighbors` and its graph."""

    radius: float

    def radius_neighbors(
        self,
        X: RowsLike = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Array, Array] | Array:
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
        X: RowsLike = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> scipy.sparse.csr_matrix:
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

    def _graph(
        self, X: RowsLike, radius: ArrayLike | None, nearest_first: bool
    ) -> scipy.sparse.csr_matrix:
        counts, distances, ids = self._within(X, self.radius if radius is None else radius)
        is_array = sklearn.get_config()["sparse_interface"] == "sparray"
        graph = (scipy.sparse.csr_array if is_array else scipy.sparse.csr_matrix)(
            (distances, ids, np.append(0, np.cumsum(counts))), (len(counts), len(self._index))
        )
        if not nearest_first:
            graph.sort_indices()
        return graph

    def _within(self, X: RowsLike, radius: ArrayLike) -> Ragged:
        index, queries = self._searchable(X)
        if np.size(radius) == 1:
            return index.within_flat(queries, np.asarray(radius).item())
        table = self._fit_X if X is None else queries.tocsr() if is_sparse(queries) else queries
        found = within_radii(index, table, check_radii(index, radius, table.shape[0]))
        if X is None:
            return only(found, found[2] != np.repeat(np.arange(len(index)), found[0]))
        return found

    def _admit(self, index: Index, may_vote: NDArray[np.bool_] | None) -> Searcher | None:
        """Within a radius, rows that may not vote take nobody's place, and are just left out."""
        self._may_vote = may_vote
        return None

    def _neighbours(self, model: NeighbourModel, X: RowsLike) -> Neighbours | Ragged:
        found = self._within(X, self.radius)
        return found if self._may_vote is None else only(found, self._may_vote[found[2]])
