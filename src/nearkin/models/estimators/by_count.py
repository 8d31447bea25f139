"""Searching for the k nearest training rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.checks import check_k, is_sparse
from nearkin.base.results import Ragged, as_ragged, without_self
from nearkin.index import Index
from nearkin.models.estimators.base import Indexed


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
        self._electorate = None if may_vote is None else index.subset(np.flatnonzero(may_vote))

    def _voters(self, X: Any) -> tuple[Ragged, int | None]:
        everyone, queries = self._searchable(X)
        k, index = _checked(self.n_neighbors, everyone, X is None), self._electorate
        if index is None:
            distances, ids = everyone.search(queries, k)
        elif k + (X is None) > len(index):
            raise ValueError(
                f"n_neighbors={k} is too large: {len(index)} rows have a weight above 0."
            )
        else:
            queries, index.n_jobs = self._fit_X if X is None else queries, everyone.n_jobs
            if self.metric == "precomputed":
                queries = (queries.tocsr() if is_sparse(queries) else queries)[:, index.ids]
            distances, ids = index.search(queries, k + (X is None))
            if X is None:
                distances, ids = without_self((distances, ids), np.arange(len(ids)))
        return as_ragged((distances, ids)), k


def _checked(k: Any, index: Index, own_left_out: bool) -> int:
    try:
        return check_k(k, len(index), own_left_out=own_left_out)
    except ValueError as error:  # scikit-learn's tools look for these names
        raise ValueError(f"{error} (n_neighbors = {k}, n_samples = {len(index)})") from None
