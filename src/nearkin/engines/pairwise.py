"""Engines that work on blocks of distances in NumPy, with no compiled kernel.

They serve jobs that are over before a kernel could be loaded, and distances that only a Python
function, or the user, can give.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.checks import is_sparse
from nearkin.base.results import Neighbours, Ragged, at_most, blank, first_k, in_order, joined
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.contract import Engine, Rows
from nearkin.metrics.table import Metric

BLOCK_CELLS = 2**17  # queries × rows at a time
PAIR_CELLS = 2**14  # pairs × columns measured at a time; small enough to stay in cache
UNSCREENED_CELLS = 2**13  # below this, measuring every row is quicker than screening
FUNCTION_CELLS = 2**19  # queries × rows, and rows × columns, for one call of a function


def _kth(block: NDArray[Any], k: int) -> NDArray[Any]:
    return np.partition(block, k - 1, axis=1)[:, k - 1 : k]


class PairwiseEngine(Engine):
    """For a metric with a form, on few rows."""

    name, can_measure = "pairwise", True

    def __init__(self, rows: Rows, metric: Metric, n_jobs: int | None) -> None:
        self.count = len(rows.values)
        self._rows, self._metric = rows.kept(n_jobs), metric
        self._wide = self._rows.wide()

    @cached_property
    def _screen(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The centre, the columns' scales, and each centred row followed by its squared norm."""
        centre, stretch = self._wide.mean(axis=0), self._metric.stretch(self._wide.shape[1])
        lifted = np.empty((self.count, self._wide.shape[1] + 1))
        centred = np.subtract(self._wide, centre, out=lifted[:, :-1])
        if self._metric.weights is not None:
            centred *= stretch
        lifted[:, -1] = np.einsum("ij,ij->i", centred, centred)
        return centre, stretch, lifted

    def values(self) -> NDArray[Any]:
        return self._rows.values

    def nearest(
        self, queries: NDArray[Any], k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        distances, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        for part in pieces(len(queries), BLOCK_CELLS // self.count):
            wide = np.ascontiguousarray(queries[part], np.float64)
            numbers, owners = np.divmod(self._candidates(wide, k), len(wide))
            totals = np.empty(len(owners))
            for some in pieces(len(owners), PAIR_CELLS // wide.shape[1]):
                pairs = self._wide.take(numbers[some], 0), wide.take(owners[some], 0)
                totals[some] = self._metric.totals(*pairs)
            found = in_order(len(wide), owners, self._metric.report(totals), numbers, radius)
            distances[part], ids[part] = first_k(found, k)
        return distances, ids

    def distances(self, query: NDArray[Any], numbers: NDArray[np.int64]) -> NDArray[np.float64]:
        wide, totals = np.asarray(query, np.float64), np.empty(len(numbers))
        for part in pieces(len(numbers), PAIR_CELLS // len(wide)):
            totals[part] = self._metric.totals(self._wide.take(numbers[part], 0), wide)
        return self._metric.report(totals)

    def _candidates(self, queries: NDArray[np.float64], k: int) -> NDArray[np.int64]:
        """Flat positions in rows × queries, each query's answer among them."""
        form = self._metric.form
        assert form is not None
        if queries.size * self.count <= UNSCREENED_CELLS or not (form.is_square or form.is_gap):
            return np.arange(len(queries) * self.count)
        centre, stretch, lifted = self._screen
        centred = (queries - centre) * stretch
        scale = np.einsum("ij,ij->i", centred, centred) + lifted[:, -1].max()
        if form.is_square:
            # The total, less the query's own squared norm.
            estimates = lifted @ np.vstack([-2 * centred.T, np.ones(len(queries))])
        else:
            from scipy.spatial.distance import cdist

            estimates = cdist(lifted[:, :-1], centred, "chebyshev" if form.is_max else "cityblock")
            scale = np.sqrt((scale + 1e-300) * queries.shape[1])
        # In any order of summation, estimates and totals are each out by less than a quarter of it.
        error = (queries.shape[1] + 16) * 2.0**-46 * scale + 1e-300
        # The k-th least of the groups' minima is little above the k-th least of all, and quicker.
        groups = min(self.count, 4 * k)
        minima = estimates[: self.count // groups * groups].reshape(-1, groups, len(queries)).min(0)
        return np.flatnonzero(estimates <= _kth(minima.T, k)[:, 0] + error)


class FunctionEngine(Engine):
    """For a metric that is a function of queries and rows. A NaN distance sorts last."""

    name = "pairwise"

    def __init__(self, values: Any, metric: Metric) -> None:
        self.count, self._metric = values.shape[0], metric
        self._values = values.astype(np.float64, **({} if is_sparse(values) else {"order": "C"}))

    def values(self) -> Any:
        return self._values

    def nearest(
        self, queries: Any, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        distances, ids = blank(queries.shape[0], k)
        for part, found in self._lists(queries, k, radius, n_jobs):
            distances[part], ids[part] = first_k(found, k)
        return distances, ids

    def within(self, queries: Any, radius: float, n_jobs: int | None) -> Ragged:
        lists = [found for _, found in self._lists(queries, None, radius, n_jobs)]
        return joined(lists or [(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))])

    def _lists(
        self, queries: Any, k: int | None, radius: float, n_jobs: int | None
    ) -> list[tuple[slice, Ragged]]:
        lists: list[tuple[slice, Ragged]] = []

        def answer(part: slice) -> None:
            lists.append((part, self._select(queries[part], k, radius)))

        work = queries.shape[0] * self.count * queries.shape[1] * 1e-9
        threads = thread_count(n_jobs, work) if self._metric.frees_gil else 1
        size = min(FUNCTION_CELLS // self.count, -(-queries.shape[0] // threads))
        run(answer, pieces(queries.shape[0], size), threads)
        return sorted(lists, key=lambda item: item[0].start)

    def _select(self, queries: Any, k: int | None, radius: float) -> Ragged:
        block = self._block(queries)
        limit = radius if k is None else _kth(block, k)
        wanted = (block <= limit) | np.isnan(limit)
        owners, numbers = np.nonzero(wanted)
        found = in_order(len(block), owners, block[wanted], numbers, radius)
        return found if k is None else at_most(found, k)

    def _block(self, queries: Any) -> NDArray[np.float64]:
        assert self._metric.function is not None
        if is_sparse(queries):
            return np.asarray(self._metric.function(queries.astype(np.float64), self._values))
        queries = np.array(queries, np.float64, order="C")
        chunks = pieces(self.count, FUNCTION_CELLS // queries.shape[1])
        return np.hstack([self._metric.function(queries, self._values[part]) for part in chunks])


class PrecomputedEngine(FunctionEngine):
    """Each query is its own list of distances to the rows: dense, or sparse with zeros stored."""

    def __init__(self, values: Any, metric: Metric) -> None:
        self.count, self._metric, self._values = values.shape[0], metric, values.copy()

    def _select(self, queries: Any, k: int | None, radius: float) -> Ragged:
        if not is_sparse(queries):
            return super()._select(queries, k, radius)
        owners = np.repeat(np.arange(queries.shape[0]), np.diff(queries.indptr))
        distances, numbers = queries.data.astype(np.float64), queries.indices.astype(np.int64)
        found = in_order(queries.shape[0], owners, distances, numbers, radius)
        return found if k is None else at_most(found, k)

    def _lists(
        self, queries: Any, k: int | None, radius: float, n_jobs: int | None
    ) -> list[tuple[slice, Ragged]]:
        if not is_sparse(queries):
            return super()._lists(queries, k, radius, n_jobs)
        return [(slice(None), self._select(queries, k, radius))]

    def _block(self, queries: Any) -> NDArray[np.float64]:
        return np.asarray(queries, np.float64)
