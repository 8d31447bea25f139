"""Searching for the k nearest training rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array
from nearkin.base.checks import check_k, is_sparse
from nearkin.base.results import Neighbours, Ragged, without_self
from nearkin.index import Index
from nearkin.metrics.facts import facts
from nearkin.models.estimators.base import Indexed
from nearkin.models.inputs import RowsLike
from nearkin.models.model import NeighbourModel, Searcher


class ByCount(Indexed):
    """`kneighbors`. The graph method is inherited, and calls it."""

    n_neighbors: int

    def kneighbors(
        self, X: RowsLike = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Neighbours | Array:
        """The distances and row numbers of the nearest training rows, nearest first.

        With `X=None`, those of each training row, itself left out.
        """
        index, queries = self._searchable(X)
        k = _checked(self.n_neighbors if n_neighbors is None else n_neighbors, index, X is None)
        distances, ids = index.search(queries, k)
        return (distances, ids) if return_distance else ids

    def _admit(self, index: Index, may_vote: NDArray[np.bool_] | None) -> Searcher | None:
        """Rows that may not vote must not take a neighbour's place, so the rest get an index."""
        if may_vote is None:
            return None
        return _Voters(
            index, index.subset(np.flatnonzero(may_vote)), facts(self.metric).is_precomputed
        )

    def _neighbours(self, model: NeighbourModel, X: RowsLike) -> Neighbours | Ragged:
        index, queries = self._searchable(X)
        return model.search(queries, _checked(self.n_neighbors, index, X is None))


@dataclass(frozen=True)
class _Voters:
    """Searches the rows whose weight is above 0, and reports their numbers among all rows."""

    everyone: Index
    voters: Index
    is_precomputed: bool

    def search(self, queries: RowsLike, k: int) -> Neighbours:
        is_own, voters = queries is None, self.voters
        if k + is_own > len(voters):
            raise ValueError(
                f"n_neighbors={k} is too large: {len(voters)} rows have a weight above 0."
            )
        queries, voters.n_jobs = self.everyone.rows() if is_own else queries, self.everyone.n_jobs
        if self.is_precomputed:
            queries = (queries.tocsr() if is_sparse(queries) else queries)[:, voters.ids]
        found = voters.search(queries, k + is_own)
        return without_self(found, np.arange(len(found[1]))) if is_own else found


def _checked(k: int, index: Index, own_left_out: bool) -> int:
    try:
        return check_k(k, len(index), own_left_out=own_left_out)
    except ValueError as error:  # scikit-learn's tools look for these names
        raise ValueError(f"{error} (n_neighbors = {k}, n_samples = {len(index)})") from None
