"""The tree engine, for rows with few effective dimensions.

`grow` sorts the rows into leaves by median cuts and draws a box around each leaf, around each
eight leaves, and so on up. `walk` visits the nearest box first and skips those out of reach.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array, Floats, Ints, Numbers
from nearkin.base.results import Neighbours
from nearkin.engines.batches import FEW, KEPT_K, SEARCHER_ARGUMENTS, BatchedEngine, Searcher, Worker
from nearkin.engines.contract import LoneSearch, Rows, places_of
from nearkin.engines.distance import LANES, Stored, make_kernel_metric, make_scorer
from nearkin.engines.listed import Lister
from nearkin.engines.ranking import PADDING
from nearkin.engines.select import Collector, make_collector
from nearkin.engines.tree.grow import FANOUT, LEAF, grow_tree
from nearkin.engines.tree.walk import ROUGH_COLUMNS, ROUGH_VALUE, TOGETHER, find_homes, search
from nearkin.jit.memory import aligned
from nearkin.metrics.forms import SQUARES
from nearkin.metrics.table import Metric

CACHED_BYTES = 2**18  # smaller trees stay in cache in whatever order queries come
SORTED_QUERIES = 256  # fewer have too little in common
HOMES = 2**13  # deeper cuts cost more to follow than the order that they give saves
BATCH_SECONDS = 0.004


class TreeEngine(BatchedEngine):
    name, can_measure = "tree", True

    def __init__(self, rows: Rows, metric: Metric, n_jobs: int | None) -> None:
        self.count, columns = rows.values.shape
        super().__init__(1e-7 * min(1.6 ** min(columns, 16), self.count / 100 + 1))
        self._tree = grow_tree(rows, metric.stretch(columns), n_jobs)
        self._kernel_metric = make_kernel_metric(metric, columns)
        self._stored = Stored(self._tree.leaves, 0, 0, np.empty(0))
        # The leaves hold the only copy, unless they were scaled.
        self._unscaled = None if rows.factors is None else rows.kept(n_jobs).values
        self._dtype = rows.values.dtype
        self._is_rough = (
            metric.form == SQUARES and LANES <= columns <= ROUGH_COLUMNS and self._suits_float32()
        )

    def _suits_float32(self) -> bool:
        """Whether the rows are float32, and of a size whose squares float32 can tell apart."""
        if self._tree.leaves.dtype != np.float32:
            return False
        lows, highs = np.split(self._tree.boxes[-1], 2)  # the root's children
        return bool(1 / ROUGH_VALUE < float(max(-lows.min(), highs.max())) ** 2 < ROUGH_VALUE**2)

    def values(self) -> Array:
        if self._unscaled is not None:
            return self._unscaled
        leaves, numbers = self._tree.leaves, self._tree.numbers[: self.count]
        values = np.empty((self.count, leaves.shape[1]), self._dtype)
        for column in range(leaves.shape[1]):
            values[numbers, column] = leaves[:, column].ravel()[: self.count]
        return values

    def take(self, numbers: Array) -> Array:
        if self._unscaled is not None:
            return super().take(numbers)
        leaves, lanes = np.divmod(self._places[numbers], LEAF)
        return self._tree.leaves[leaves, :, lanes].astype(self._dtype, "C", copy=False)

    def distances(self, query: Array, numbers: Numbers) -> Floats:
        return self._lister(query, numbers)

    @cached_property
    def _lister(self) -> Lister:
        return Lister(self._kernel_metric, self._stored, self._places)

    @cached_property
    def _places(self) -> Ints:
        return places_of(self._tree.numbers[: self.count])

    def lone_search(self, k: int) -> LoneSearch:
        if k > KEPT_K:
            return super().lone_search(k)
        # The walk can take half a microsecond, so every look-up that is saved here counts.
        idle, shape, empty, ready = self._idle[k], (1, k), np.empty, np.ascontiguousarray
        floats, integers = np.dtype(np.float64), np.dtype(np.int64)

        def answer(query: Array, n_jobs: int | None, radius: float) -> Neighbours:
            try:
                search = idle.pop()
            except IndexError:
                search = self._worker(k, FEW)[0]
            distances, ids = empty(shape), empty(shape, integers)
            search(ready(query, floats), radius, distances, ids)
            idle.append(search)
            return distances, ids

        return answer

    def values_scanned(self, queries: Array, k: int) -> float:
        """How many values a search looks at, on average over these queries."""
        search, collector = self._searcher(k, len(queries))
        shape = len(queries), k
        search(self._ready(queries), np.inf, np.empty(shape), np.empty(shape, np.int64))
        return int(collector.scanned[0]) * len(self._tree.varying) / len(queries)

    def _worker(self, k: int, queries: int) -> Worker:
        search, collector = self._searcher(k, queries)
        return search, collector.targets

    def _searcher(self, k: int, queries: int) -> tuple[Searcher, Collector]:
        tree = self._tree
        scorer = make_scorer(self._stored, tree.numbers[:0], self._kernel_metric.columns)
        collector = make_collector(self._kernel_metric, scorer, tree.numbers, k, 1, queries)
        scratch = aligned((LEAF + PADDING + len(tree.levels) * FANOUT + TOGETHER,), np.float64)
        rounded = np.empty(self._kernel_metric.columns * self._is_rough, np.float32)
        return search.bind(tree, collector, scratch, rounded, then=SEARCHER_ARGUMENTS), collector

    def _batch_size(self, k: int, threads: int) -> int:
        # Where boxes may rule out nothing, a batch that reads every row must not delay Ctrl-C.
        form = self._kernel_metric.form
        prunes = self._kernel_metric.columns <= 6 and (form.is_square or form.is_gap)
        worst = 0 if prunes else self._tree.leaves.size * (2e-9 if form.is_power else 3e-10)
        return max(1, int(BATCH_SECONDS / (max(self._seconds, worst / 100) + k * 3e-8)))

    def _gains_from_sorting(self, queries: int) -> bool:
        return self._tree.leaves.nbytes > CACHED_BYTES and queries > SORTED_QUERIES

    def _homes(self, queries: Floats) -> NDArray[np.uint16]:
        homes, finest = np.empty(len(queries), np.int64), max(1, self._tree.width // HOMES)
        find_homes(self._tree, queries, finest, homes)
        return (homes // finest).astype(np.uint16)
