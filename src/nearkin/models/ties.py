"""Let all the rows that tie for the k-th place share it, so that their order does not matter."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.results import BATCH_CELLS, Neighbours
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.models.voting import Ballot

EQUAL = 1e-9  # relative; the same squares, added in another order, can differ in their last bits
DEPTHS = 1, 8, 64  # times the first deeper search. Ties among yet more distinct points are cut off


@dataclass(frozen=True)
class TieBreaker:
    """For an index whose ids are row numbers, and each row's class code."""

    index: Index
    labels: Array

    def shared(self, ballot: Ballot, queries: Array, found: Neighbours) -> tuple[Ballot, Floats]:
        """The ballot with its last places shared, and how many rows each vote stands for.

        `ballot` has k votes for each query. `found` has one neighbour more, if there is one.
        """
        k = len(ballot.rows) // max(1, ballot.queries)
        distances, sizes = found[0], np.ones(len(ballot.rows))
        if distances.shape[1] <= k or not k:
            return ballot, sizes
        is_tied = _are_equal(distances[:, k], distances[:, k - 1])
        if not is_tied.any():
            return ballot, sizes
        last = distances[:, k - 1]
        parts = zip(*self._tied(queries, np.flatnonzero(is_tied), last, k), strict=True)
        owners, rows, counts = map(np.concatenate, parts)
        # A deeper approximate search can lose the tied rows. The first ones then keep their votes.
        is_shared = np.bincount(owners, minlength=ballot.queries) > 0
        is_last = (_are_equal(distances[:, :k], last[:, None]) & is_shared[:, None]).ravel()
        stakes = np.bincount(ballot.owners, ballot.weights * is_last, ballot.queries)
        weights = stakes[owners] * counts / np.bincount(owners, counts)[owners]
        owners = np.append(ballot.owners[~is_last], owners)
        order = np.argsort(owners, kind="stable")
        rows, weights, sizes = (
            np.append(old[~is_last], new)[order]
            for old, new in ((ballot.rows, rows), (ballot.weights, weights), (sizes, counts))
        )
        return Ballot(ballot.queries, owners[order], rows, weights), sizes

    def _tied(
        self, queries: Array, asking: Numbers, last: Floats, k: int
    ) -> Iterator[tuple[Numbers, Numbers, Floats]]:
        """For each of these queries and each class, a row at the last distance, and their count."""
        for depth in (0, *DEPTHS):
            # Most ties are among a few rows, which a slightly deeper search finds.
            index, counts = self._blocs if depth else (self.index, None)
            index.n_jobs, wanted = self.index.n_jobs, min((k + 16) * max(depth, 1), len(index))
            is_final, unfinished = wanted == len(index) or depth == DEPTHS[-1], []
            for part in pieces(len(asking), BATCH_CELLS // wanted):
                some = asking[part]
                distances, rows = index.search(queries[some], wanted)
                is_last = _are_equal(distances, last[some, None])
                is_open = is_last[:, -1] & (not is_final)
                unfinished.append(some[is_open])
                owners, ranks = np.nonzero(is_last & ~is_open[:, None])
                owners, rows = some[owners], rows[owners, ranks]
                cells = owners * (self.labels[rows].max(initial=0) + 1) + self.labels[rows]
                _, firsts, cells = np.unique(cells, return_index=True, return_inverse=True)
                totals = np.bincount(cells, None if counts is None else counts[rows])
                order = np.argsort(firsts)
                yield owners[firsts[order]], rows[firsts[order]], totals[order].astype(np.float64)
            if not len(asking := np.concatenate(unfinished)):
                return

    @cached_property
    def _blocs(self) -> tuple[Index, Numbers]:
        """An index of one row for each point and class, and by row how many rows it stands for."""
        cells = np.column_stack([self.index.rows().view(np.uint32), self.labels.astype(np.uint32)])
        keys = np.ascontiguousarray(cells).view(f"V{4 * cells.shape[1]}").ravel()
        _, firsts, sizes = np.unique(keys, return_index=True, return_counts=True)
        counts = np.zeros(len(keys), np.int64)
        counts[firsts] = sizes
        return self.index.subset(np.sort(firsts)), counts


def _are_equal(distances: Floats, last: Floats) -> Array:
    return np.asarray(abs(distances - last) <= EQUAL * last)
