"""The sparse engine: an inverted index, whose longest lists are skipped under a bound.

Nothing here is as large as the number of columns, or made dense.
"""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from nearkin.engines.batches import BatchedEngine, Worker
from nearkin.engines.distance import make_kernel_metric
from nearkin.engines.select import make_collector
from nearkin.engines.sparse.scan import LEVEL_BITS, Kind, Postings, Queries, make_scratch, search
from nearkin.metrics.forms import GAPS
from nearkin.metrics.table import Metric

LEVELS = 5  # of how common a column is
BATCH_POSTINGS = 2**27  # the most that a batch could read between two looks for Ctrl-C


class SparseEngine(BatchedEngine):
    name = "sparse"

    def __init__(self, matrix: Any, metric: Metric) -> None:
        """Keeps `matrix` if it is checked CSR, and converts it if it is dense."""
        matrix = scipy.sparse.csr_array(matrix)
        self.count, self._matrix = matrix.shape[0], matrix
        form = metric.form or GAPS
        self._kind = Kind(form, is_cosine=metric.unit, is_jaccard=metric.form is None)
        self._kernel_metric = make_kernel_metric(metric, 1)
        # Columns that no row uses are numbered out, where they would outweigh the values.
        is_roomy = matrix.shape[1] > matrix.nnz
        self._used = np.unique(matrix.indices) if is_roomy else None
        self._width = matrix.shape[1] if self._used is None else len(self._used)
        starts, columns, values, owners = self._entries(matrix)
        shape = self.count, self._width + 1  # the last column stands for all unused ones
        lists = scipy.sparse.csr_array((values, columns, starts), shape).tocsc()
        self._lengths = np.diff(lists.indptr)
        self._reading = (self._lengths**2.0).sum() / self.count  # postings in a typical row's lists
        super().__init__(2e-6 + min(self.count, self._reading) * 1e-9)
        sizes = self._sizes(values, owners, self.count)
        by_size = np.argsort(sizes, kind="stable").astype(np.int32)
        levels = np.minimum(
            np.log2(self.count / np.maximum(self._lengths, 1)) // LEVEL_BITS, LEVELS - 1
        )
        levels = levels.astype(np.int32)
        squares = np.bincount(
            levels[columns] * np.int64(self.count) + owners, values * values, LEVELS * self.count
        )
        norms = np.sqrt(squares.reshape(LEVELS, -1).cumsum(axis=0) + 1e-300)
        extremes, filled = np.zeros((2, shape[1])), self._lengths > 0
        for extreme, reduction in zip(extremes, (np.minimum, np.maximum), strict=True):
            extreme[filled] = reduction.reduceat(lists.data, lists.indptr[:-1][filled])
        self._postings = Postings(
            kind=self._kind,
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
        self._numbers = np.arange(self.count, dtype=np.int32)

    def values(self) -> Any:
        return self._matrix

    def _entries(self, matrix: Any) -> tuple[NDArray[Any], ...]:
        """Row starts, our column numbers, prepared values, and the row of each value."""
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices
        owners = np.repeat(np.arange(matrix.shape[0]), np.diff(starts))
        if self._used is not None:
            places = np.searchsorted(self._used, columns)
            columns = np.where(np.append(self._used, -1)[places] == columns, places, self._width)
        values = np.ones(matrix.nnz) if self._kind.is_jaccard else matrix.data.astype(np.float64)
        if self._kind.is_cosine and matrix.nnz:
            peaks = np.ones(matrix.shape[0])  # dividing by them first keeps squares in range
            filled = starts[1:] > starts[:-1]
            peaks[filled] = np.maximum.reduceat(abs(values), starts[:-1][filled])
            values /= peaks[owners]
            values /= np.sqrt(np.bincount(owners, values * values))[owners]
        return starts, columns.astype(np.int32, copy=False), values, owners

    def _sizes(self, values: NDArray[Any], owners: NDArray[Any], count: int) -> NDArray[Any]:
        """Each row's total against a zero vector, added left to right as the kernel does."""
        if self._kind.is_cosine:
            return np.ones(count)
        return np.bincount(owners, self._kind.form.term(values, 0.0, 0.0), count).astype(np.float64)

    def _ready(self, queries: Any) -> Queries:  # type: ignore[override]
        starts, columns, values, owners = self._entries(queries)
        order = np.lexsort((self._lengths[columns], owners))
        return Queries(
            starts, columns, values, order, self._sizes(values, owners, queries.shape[0])
        )

    def _worker(self, k: int, queries: int) -> Worker:
        scratch = make_scratch(self._postings)
        collector = make_collector(self._kernel_metric, scratch, self._numbers, k, 1, queries)

        def answer(batch: Queries, radius: float, *out: Any) -> None:
            notes = np.empty((int(np.diff(batch.starts).max(initial=0)) + 2, 6))
            search(scratch, collector, batch, notes, float(radius), *out)

        return answer, collector.targets

    def _batch_size(self, k: int, threads: int) -> int:
        return int(np.clip(BATCH_POSTINGS / (self._reading + 100 * k), 1, 512))
