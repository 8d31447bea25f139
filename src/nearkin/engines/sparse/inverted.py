"""The compiled sparse engine: an inverted index, whose longest lists are skipped under a bound."""

import numpy as np
import scipy.sparse

from nearkin.base.arrays import Array
from nearkin.engines.batches import BatchedEngine, Worker
from nearkin.engines.distance import make_kernel_metric
from nearkin.engines.select import make_collector
from nearkin.engines.sparse import prefixes
from nearkin.engines.sparse.rows import Preparation
from nearkin.engines.sparse.scan import LEVEL_BITS, Postings, Queries, make_scratch, search
from nearkin.metrics.table import Metric

LEVELS = 5  # of how common a column is
BATCH_POSTINGS = 2**27  # the most that a batch could read between two looks for Ctrl-C


class SparseEngine(BatchedEngine):
    name = "sparse"

    def __init__(self, matrix: scipy.sparse.csr_array, metric: Metric) -> None:
        """Keeps `matrix`, which is checked CSR."""
        self.count, self._matrix, self._metric = matrix.shape[0], matrix, metric
        self._preparation = Preparation(matrix, metric)
        self._kernel_metric = make_kernel_metric(metric, 1)
        starts, columns, values, owners, sizes = entries = self._preparation.entries(matrix)
        lists = self._preparation.matrix(entries).tocsc()
        self._lengths = np.diff(lists.indptr)
        self._ranks = np.argsort(np.argsort(self._lengths, kind="stable"))  # the rarest is 0
        self._reading = (self._lengths**2.0).sum() / self.count  # postings in a typical row's lists
        super().__init__(2e-6 + min(self.count, self._reading) * 1e-9)
        by_size = np.argsort(sizes, kind="stable").astype(np.int32)
        levels = np.minimum(
            np.log2(self.count / np.maximum(self._lengths, 1)) // LEVEL_BITS, LEVELS - 1
        )
        levels = levels.astype(np.int32)
        squares = np.bincount(
            levels[columns] * np.int64(self.count) + owners, values * values, LEVELS * self.count
        )
        norms = np.sqrt(squares.reshape(LEVELS, -1).cumsum(axis=0) + 1e-300)
        extremes, filled = np.zeros((2, lists.shape[1])), self._lengths > 0
        for extreme, reduction in zip(extremes, (np.minimum, np.maximum), strict=True):
            extreme[filled] = reduction.reduceat(lists.data, lists.indptr[:-1][filled])
        self._postings = Postings(
            kind=self._preparation.kind,
            starts=starts,
            columns=columns,
            values=values,
            sizes=sizes,
            by_size=by_size,
            size_ends=np.searchsorted(sizes[by_size], sizes[by_size], "right").astype(np.int32),
            list_starts=lists.indptr.astype(np.int64),
            list_rows=lists.indices.astype(np.int32, copy=False),
            list_values=lists.data,
            extremes=extremes,
            levels=levels,
            norms=norms,
            largest_norms=norms.max(axis=1),
            longest=int(np.diff(starts).max()),
        )
        self._tails = (
            prefixes.make_tails(self._postings) if prefixes.suits(self._postings) else None
        )
        self._numbers = np.arange(self.count, dtype=np.int32)

    def values(self) -> scipy.sparse.csr_array:
        return self._matrix

    def warm_up(self, queries: scipy.sparse.csr_array) -> None:
        super().warm_up(queries)
        short = scipy.sparse.eye_array(2, format="csr")
        SparseEngine(short, self._metric).nearest(short, 1, 1)

    def _ready(self, queries: scipy.sparse.csr_array) -> Queries:  # type: ignore[override]
        starts, columns, values, owners, sizes = self._preparation.entries(queries)
        order = np.argsort(owners * len(self._ranks) + self._ranks[columns])
        return Queries(starts, columns, values, order, sizes)

    def _worker(self, k: int, queries: int) -> Worker:
        scratch = make_scratch(self._postings)
        collector = make_collector(self._kernel_metric, scratch, self._numbers, k, 1, queries)

        def answer(batch: Queries, radius: float, *out: Array) -> None:
            notes = np.empty((int(np.diff(batch.starts).max(initial=0)) + 2, 6))
            if self._tails is None or (k > prefixes.LARGEST_K and radius == np.inf):
                search(scratch, collector, batch, notes, float(radius), *out)
            else:
                own, tails = prefixes.make_notes(len(notes)), self._tails
                prefixes.search(scratch, tails, collector, batch, notes, own, float(radius), *out)

        return answer, collector.targets

    def _batch_size(self, k: int, threads: int) -> int:
        return int(np.clip(BATCH_POSTINGS / (self._reading + 100 * k), 1, 512))
