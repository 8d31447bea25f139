"""The NumPy engine, for jobs that are over before a kernel could be loaded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engines.contract import Engine, Rows
from nearkin.metrics import Metric
from nearkin.results import ABSENT, Neighbours
from nearkin.threads import pieces

BLOCK_CELLS = 2**15  # of scratch space; small enough to stay in cache
UNSCREENED_CELLS = 2**13  # below this, measuring every row is quicker than screening


class PairwiseEngine(Engine):
    name = "pairwise"

    def __init__(self, rows: Rows, metric: Metric, n_jobs: int | None) -> None:
        self.count = len(rows.values)
        self._rows, self._metric = rows.kept(n_jobs), metric
        self._wide = self._rows.wide()
        self._centre = self._wide.mean(axis=0)
        centred = self._wide - self._centre
        self._squares = np.einsum("ij,ij->i", centred, centred)
        self._doubled = -2 * centred.T

    def values(self) -> NDArray[Any]:
        return self._rows.values

    def nearest(
        self, queries: NDArray[Any], k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        distances, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        for part in pieces(len(queries), BLOCK_CELLS // self.count):
            wide = np.ascontiguousarray(queries[part], np.float64)
            owners, numbers = np.divmod(self._candidates(wide, k), self.count)
            totals = np.empty(len(owners))
            for some in pieces(len(owners), BLOCK_CELLS // wide.shape[1]):
                pairs = self._wide.take(numbers[some], 0), wide.take(owners[some], 0)
                totals[some] = self._metric.totals(*pairs)
            found = self._metric.report(totals)
            firsts = np.searchsorted(owners, np.arange(len(wide)))
            best = np.lexsort((found, owners.astype(np.uint16)))[firsts[:, None] + np.arange(k)]
            distances[part], ids[part] = found[best], numbers[best]
        if radius < np.inf:
            ids[distances > radius] = ABSENT
            distances[ids == ABSENT] = np.inf
        return distances, ids

    def _candidates(self, queries: NDArray[np.float64], k: int) -> NDArray[np.int64]:
        """Flat positions in queries × rows: at least k for each query, its answer among them."""
        if queries.size * self.count <= UNSCREENED_CELLS:
            return np.arange(len(queries) * self.count)
        centred = queries - self._centre
        estimates = centred @ self._doubled  # the total, less the query's squared norm
        estimates += self._squares
        # In any order of summation, estimates and totals are each out by less than a quarter of it.
        scale = np.einsum("ij,ij->i", centred, centred) + self._squares.max()
        error = (queries.shape[1] + 16) * 2.0**-48 * scale + 1e-300
        kth = np.partition(estimates, k - 1, axis=1)[:, k - 1]
        return np.flatnonzero(estimates <= (kth + error)[:, None])
