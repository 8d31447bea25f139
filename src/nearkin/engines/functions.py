"""Engines for distances that only a Python function, or the user, can give."""

import numpy as np

from nearkin.base.arrays import Floats, Matrix
from nearkin.base.checks import is_sparse
from nearkin.base.progress import SEARCHING, run_stage
from nearkin.base.results import Neighbours, Ragged, at_most, blank, first_k, in_order, joined
from nearkin.base.threads import pieces, thread_count
from nearkin.engines.contract import Engine
from nearkin.metrics.table import Metric

FUNCTION_CELLS = 2**19  # queries × rows, and rows × columns, for one call of a function


class FunctionEngine(Engine):
    """For a metric that is a function of queries and rows. A NaN distance sorts last."""

    name = "pairwise"

    def __init__(self, values: Matrix, metric: Metric) -> None:
        self.count, self._metric = values.shape[0], metric
        self._values = (
            values.astype(np.float64)
            if is_sparse(values)
            else np.array(values, np.float64, order="C")
        )

    def values(self) -> Matrix:
        return self._values

    def nearest(
        self, queries: Matrix, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        distances, ids = blank(queries.shape[0], k)
        for part, found in self._lists(queries, k, radius, n_jobs):
            distances[part], ids[part] = first_k(found, k)
        return distances, ids

    def within(self, queries: Matrix, radius: float, n_jobs: int | None) -> Ragged:
        lists = [found for _, found in self._lists(queries, None, radius, n_jobs)]
        return joined(lists or [(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))])

    def _lists(
        self, queries: Matrix, k: int | None, radius: float, n_jobs: int | None
    ) -> list[tuple[slice, Ragged]]:
        lists: list[tuple[slice, Ragged]] = []

        def answer(part: slice) -> None:
            lists.append((part, self._select(queries[part], k, radius)))

        work = queries.shape[0] * self.count * queries.shape[1] * 1e-9
        threads = thread_count(n_jobs, work) if self._metric.frees_gil else 1
        size = min(FUNCTION_CELLS // self.count, -(-queries.shape[0] // threads))
        run_stage(SEARCHING, answer, pieces(queries.shape[0], size), threads)
        return sorted(lists, key=lambda item: item[0].start)

    def _select(self, queries: Matrix, k: int | None, radius: float) -> Ragged:
        block = self._block(queries)
        limit = radius if k is None else np.partition(block, k - 1, axis=1)[:, k - 1 : k]
        wanted = (block <= limit) | np.isnan(limit)
        owners, numbers = np.nonzero(wanted)
        found = in_order(len(block), owners, block[wanted], numbers, radius)
        return found if k is None else at_most(found, k)

    def _block(self, queries: Matrix) -> Floats:
        assert self._metric.function is not None
        if is_sparse(queries):
            return np.asarray(self._metric.function(queries.astype(np.float64), self._values))
        queries = np.array(queries, np.float64, order="C")
        chunks = pieces(self.count, FUNCTION_CELLS // queries.shape[1])
        return np.hstack([self._metric.function(queries, self._values[part]) for part in chunks])


class PrecomputedEngine(FunctionEngine):
    """Each query is its own list of distances to the rows: dense, or sparse with zeros stored."""

    def __init__(self, values: Matrix, metric: Metric) -> None:
        self.count, self._metric, self._values = values.shape[0], metric, values.copy()

    def _select(self, queries: Matrix, k: int | None, radius: float) -> Ragged:
        if not is_sparse(queries):
            return super()._select(queries, k, radius)
        owners = np.repeat(np.arange(queries.shape[0]), np.diff(queries.indptr))
        distances, numbers = queries.data.astype(np.float64), queries.indices.astype(np.int64)
        found = in_order(queries.shape[0], owners, distances, numbers, radius)
        return found if k is None else at_most(found, k)

    def _lists(
        self, queries: Matrix, k: int | None, radius: float, n_jobs: int | None
    ) -> list[tuple[slice, Ragged]]:
        if not is_sparse(queries):
            return super()._lists(queries, k, radius, n_jobs)
        return [(slice(None), self._select(queries, k, radius))]

    def _block(self, queries: Matrix) -> Floats:
        return np.asarray(queries, np.float64)
