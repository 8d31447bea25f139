"""What the engines that screen every row have in common."""

from abc import abstractmethod

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.results import Neighbours, merge
from nearkin.base.threads import run, thread_count
from nearkin.engines.batches import FEW, KEPT_K, BatchedEngine, Searcher, Shelves
from nearkin.engines.contract import Rows
from nearkin.engines.dense.costs import Costs
from nearkin.engines.distance import make_kernel_metric, store_rows
from nearkin.engines.listed import Lister
from nearkin.engines.select import capacity
from nearkin.metrics.table import Metric

BATCH_QUERIES = 384  # more would share each block's trip from memory, but crowd the cache
BATCH_BYTES = 2**26  # of scratch space, for four threads or more together


class ScreeningEngine(BatchedEngine):
    name, can_measure = "dense", True

    def __init__(self, rows: Rows, metric: Metric, n_jobs: int | None, screened: int) -> None:
        """A search reads about `screened` codes of each row."""
        self.count, columns = rows.values.shape
        super().__init__(self.count * Costs(screened).screening)
        self._rows, self._metric = rows.kept(n_jobs), make_kernel_metric(metric, columns)
        self._lone_seconds, self._idle_teams = self.count * Costs(screened).streaming, Shelves()
        self._lister = Lister(self._metric, store_rows(self._rows), np.empty(0, np.int32))

    @abstractmethod
    def _share(self, k: int, part: slice) -> Searcher:
        """A new searcher for `FEW` queries that looks only at this part of the cells or blocks."""

    def values(self) -> Array:
        return self._rows.values

    def distances(self, query: Array, numbers: Numbers) -> Floats:
        return self._lister(query, numbers)

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        if self._metric.form.is_product and radius >= 0 and len(zeros := _zero_rows(queries)):
            # Every row ties for such a query, so no bound could discard one.
            distances, ids = np.zeros((len(queries), k)), np.tile(np.arange(k), (len(queries), 1))
            others = np.delete(np.arange(len(queries)), zeros)
            distances[others], ids[others] = self.nearest(queries[others], k, n_jobs, radius)
            return distances, ids
        threads = thread_count(n_jobs, self._lone_seconds) if 0 < len(queries) <= FEW else 1
        if threads == 1 or k > KEPT_K or k * threads * 64 > self.count:
            return super().nearest(queries, k, n_jobs, radius)
        # Too few queries to share out, so the threads share out the rows.
        wide, lists, idle = self._ready(queries), [], self._idle_teams[k, threads]
        try:
            team = idle.pop()
        except IndexError:
            team = [self._share(k, slice(part, None, threads)) for part in range(threads)]

        def answer(search: Searcher) -> None:
            out = np.empty((len(wide), k)), np.empty((len(wide), k), np.int64)
            search(wide, radius, *out)
            lists.append(out)

        run(answer, team, threads)
        idle.append(team)
        return merge(lists, k)

    def _batch_size(self, k: int, threads: int) -> int:
        columns = self._metric.columns
        each = 20 * (capacity(k, self.count, columns) + columns)
        return max(1, min(BATCH_QUERIES, BATCH_BYTES // max(4, threads) // each))


def _zero_rows(queries: Array) -> Numbers:
    suspects = np.flatnonzero(queries[:, queries.shape[1] // 2] == 0)
    return suspects[~queries[suspects].any(axis=1)] if len(suspects) else suspects
