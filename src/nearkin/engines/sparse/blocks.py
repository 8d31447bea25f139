"""Sparse search with no kernel: SciPy's product estimates every total, and the best are measured.

Exact totals are added in the order of `scan._Reader.total`, so both engines give the same bits.
"""

from functools import cached_property

import numpy as np
import scipy.sparse

from nearkin.base.arrays import Array, Floats, Ints, Mask, Numbers
from nearkin.base.progress import SEARCHING, run_stage
from nearkin.base.results import Neighbours, first_k, in_order
from nearkin.base.threads import pieces
from nearkin.engines import blas
from nearkin.engines.contract import Engine, spread
from nearkin.engines.estimates import blurred, reach_of, set_distances
from nearkin.engines.sparse.rows import CLOSE, Entries, Preparation
from nearkin.metrics.table import Metric

BLOCK_CELLS = 2**18  # queries × rows at a time
TABLE_CELLS = 2**22  # queries × the columns that any of them uses
COMMON = 0.08  # a column that more than this share of the rows use is quicker to multiply if dense
COMMON_CELLS = 2**23  # of such columns, at most
GATHERED_VALUES = 2**18  # of postings, or of pairs that are being measured, at a time


class SparseBlockEngine(Engine):
    name = "sparse"

    def __init__(self, matrix: scipy.sparse.csr_array, metric: Metric) -> None:
        """Keeps `matrix`, which is checked CSR."""
        self.count, self._matrix, self._metric = matrix.shape[0], matrix, metric
        self._preparation = Preparation(matrix, metric)
        self._kind = self._preparation.kind
        self._rows = self._preparation.entries(matrix)._replace(owners=np.empty(0, np.int64))
        self._is_whole = not self._kind.is_cosine and _is_whole(self._rows)
        self._least_size = float(self._rows.sizes.min())
        self._longest = int(np.diff(self._rows.starts).max())

    @cached_property
    def _lists(self) -> scipy.sparse.csr_array:
        """For each column, the rows that use it."""
        return self._preparation.matrix(self._rows).T.tocsr()

    def values(self) -> scipy.sparse.csr_array:
        return self._matrix

    def nearest(
        self, queries: scipy.sparse.csr_array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        count = queries.shape[0]
        distances, ids = np.empty((count, k)), np.empty((count, k), np.int64)

        def answer(part: slice) -> None:
            batch = self._preparation.entries(queries[part] if size < count else queries)
            owners, numbers, totals = self._candidates(batch, k, radius)
            if not (self._kind.is_jaccard or (self._is_whole and _is_whole(batch))):
                totals = self._totals(batch, owners, numbers)
            found = self._metric.report(totals)
            distances[part], ids[part] = first_k(
                in_order(len(batch.sizes), owners, found, numbers, radius), k
            )

        longest = int(np.diff(queries.indptr).max(initial=1))
        fitting = max(TABLE_CELLS // self._preparation.width, int((TABLE_CELLS / longest) ** 0.5))
        size = min(max(8, BLOCK_CELLS // self.count), fitting)
        with blas.shared_out(n_jobs, count * self.count * 5e-9) as threads:
            run_stage(SEARCHING, answer, pieces(count, size), threads)
        return distances, ids

    def _candidates(
        self, queries: Entries, k: int, radius: float
    ) -> tuple[Numbers, Numbers, Floats]:
        """Pairs of a query and a row, with each query's answer among them.

        Their totals follow, and are right for sets and for small whole numbers.
        """
        kind, sizes, count = self._kind, self._rows.sizes, len(queries.sizes)
        slack = (self._longest + int(np.diff(queries.starts).max()) + 16) * 2.0**-49
        estimates = self._gains(queries)
        if kind.is_jaccard:
            estimates = set_distances(estimates / 2, np.add.outer(queries.sizes, sizes))
        else:  # a lower bound on the total, less the query's size
            np.subtract(sizes * (1 - slack), estimates, out=estimates)
        groups = min(self.count, max(4 * k, 128))
        minima = (
            estimates[:, : self.count // groups * groups].reshape(count, -1, groups).min(axis=1)
        )
        kth = np.partition(minima, k - 1, axis=1)[:, k - 1]
        limits = self._limits(queries, kth, slack, radius)
        is_near = estimates <= limits[:, None]
        # The queries that a row can be near without sharing a column with them.
        lonely = np.flatnonzero(
            limits >= (1.0 if kind.is_jaccard else self._least_size * (1 - slack))
        )
        crowded = lonely[np.count_nonzero(is_near[lonely], axis=1) > 2 * k + 8]
        if len(crowded):
            self._drop_ties(queries, crowded, is_near, k)
        owners, numbers = np.divmod(np.flatnonzero(is_near), self.count)
        totals = estimates[owners, numbers]
        if not kind.is_jaccard:
            totals = np.rint(totals + sizes[numbers] * slack + queries.sizes[owners])
        return owners, numbers, totals

    def _limits(self, queries: Entries, kth: Floats, slack: float, radius: float) -> Floats:
        """As `estimates.Estimator.limits`. The bounds for sizes are those of `Squares` there."""
        if self._kind.is_jaccard:
            return np.minimum(kth, radius)
        if self._kind.form.is_product:
            squares = np.bincount(queries.owners, queries.values**2, len(kth)) + 1e-300
            error = slack * np.sqrt(squares) * self._largest_norm + 1e-290
            return np.asarray(np.minimum(kth + error, radius) + error)
        upper = (kth + (1 + 5 * slack) * queries.sizes + 1e-290) / (1 - 4 * slack)
        reach = np.minimum(blurred(self._metric, upper), reach_of(self._metric, radius))
        return np.asarray(reach - (1 - slack) * queries.sizes + 1e-290)

    @cached_property
    def _largest_norm(self) -> float:
        """An upper bound on every row's norm."""
        return float(abs(self._rows.values).max(initial=0) * np.sqrt(self._longest))

    def _gains(self, queries: Entries) -> Floats:
        """What each pair of a query and a row gains from the columns that they share."""
        count = len(queries.sizes)
        if self._kind.is_jaccard or not self._kind.form.is_gap:
            scaled = queries._replace(values=queries.values * self._kind.factor)
            return self._products(scaled)
        gains, lists = np.zeros(count * self.count), self._lists
        lengths = lists.indptr[queries.columns + 1] - lists.indptr[queries.columns]
        for part in _by_weight(lengths):
            entries, places = spread(lists.indptr[queries.columns[part]], lengths[part])
            own, wanted = lists.data[places], queries.values[part][entries]
            shared = 2 * np.minimum(abs(own), abs(wanted)) * ((own > 0) == (wanted > 0))
            np.add.at(
                gains, queries.owners[part][entries] * self.count + lists.indices[places], shared
            )
        return gains.reshape(count, self.count)

    def _products(self, queries: Entries) -> Floats:
        matrix = self._preparation.matrix(queries)
        if len(queries.sizes) == 1 and "_lists" not in vars(self):  # quicker than making them
            return np.asarray(self._preparation.matrix(self._rows) @ matrix.toarray()[0])[None]
        common, table, rare = self._split
        products: Floats = (matrix @ rare).toarray()
        if len(common):
            products += matrix[:, common].toarray() @ table
        return products

    @cached_property
    def _split(self) -> tuple[Numbers, Floats, scipy.sparse.csr_array]:
        """The commonest columns, their lists as a dense table, and the lists without them."""
        lists, lengths = self._lists, np.diff(self._lists.indptr)
        common = np.flatnonzero(lengths > COMMON * self.count)
        common = np.sort(common[np.argsort(-lengths[common])[: COMMON_CELLS // self.count]])
        is_rare = np.ones(len(lengths), bool)
        is_rare[common] = False
        is_kept, starts = np.repeat(is_rare, lengths), np.append(0, np.cumsum(lengths * is_rare))
        rare = lists.data[is_kept], lists.indices[is_kept], starts
        return common, lists[common].toarray(), scipy.sparse.csr_array(rare, lists.shape)

    def _drop_ties(self, queries: Entries, crowded: Numbers, is_near: Mask, k: int) -> None:
        """Rows of one size that share no column with a query all tie. Keep the first k of them."""
        pattern = self._preparation.matrix(queries._replace(values=np.ones(len(queries.values))))
        by_size, firsts, lists = self._tie_breakers
        is_tied = (is_near[crowded] & ((pattern[crowded] @ lists).toarray() == 0))[:, by_size]
        earlier = np.cumsum(is_tied, axis=1, dtype=np.int32) - is_tied
        is_late = np.empty_like(is_tied)
        is_late[:, by_size] = is_tied & (earlier - earlier[:, firsts] >= k)
        is_near[crowded] &= ~is_late

    @cached_property
    def _tie_breakers(self) -> tuple[Numbers, Numbers, scipy.sparse.csr_array]:
        """The rows by size, where each one's size starts there, and the lists with ones in them."""
        by_size, lists = np.argsort(self._rows.sizes, kind="stable"), self._lists
        sizes = self._rows.sizes[by_size]
        ones = scipy.sparse.csr_array(
            (np.ones(lists.nnz), lists.indices, lists.indptr), lists.shape
        )
        return by_size, np.searchsorted(sizes, sizes), ones

    def _totals(self, queries: Entries, owners: Numbers, numbers: Numbers) -> Floats:
        """The exact total of each pair."""
        # Each query's entry, counted from 1, for each column that some query uses.
        used, places = np.unique(queries.columns, return_inverse=True)
        local = np.zeros(self._preparation.width, np.int32)
        local[used] = np.arange(1, len(used) + 1)
        table = np.zeros((len(queries.sizes), len(used) + 1), np.int32)
        table[queries.owners, places + 1] = np.arange(1, len(places) + 1)
        starts, wanted, totals = (
            self._rows.starts,
            np.append(0.0, queries.values),
            np.empty(len(owners)),
        )
        lengths = starts[numbers + 1] - starts[numbers]
        for part in _by_weight(lengths + np.diff(queries.starts)[owners]):
            pairs, at = spread(starts[numbers[part]], lengths[part])
            entries = table.take(
                owners[part][pairs] * table.shape[1] + local[self._rows.columns[at]]
            )
            matched = pairs, entries, self._rows.values[at], wanted[entries]
            totals[part] = self._sums(queries, owners[part], *matched)
        return totals

    def _sums(
        self,
        queries: Entries,
        owners: Numbers,
        pairs: Numbers,
        entries: Ints,
        own: Floats,
        wanted: Floats,
    ) -> Array:
        """The row's columns in order, then the query's other ones. `bincount` adds in order.

        The last four give, for each value of each pair's row: the pair, the query's entry in that
        column or 0, the row's value and the query's.
        """
        kind, term, count = self._kind, self._kind.form.term, len(owners)
        if kind.is_cosine:
            by_product = 2.0 - 2 * np.bincount(pairs, own * wanted, count)
            if (by_product >= CLOSE).all():
                return by_product
        firsts, lengths = queries.starts[owners], np.diff(queries.starts)[owners]
        others, at = spread(firsts, lengths)
        unshared, is_shared = term(0.0, queries.values, 0.0)[at], entries > 0
        offsets = np.cumsum(lengths) - lengths - firsts - 1
        unshared[offsets[pairs[is_shared]] + entries[is_shared]] = 0.0
        totals = np.bincount(pairs, term(own, wanted, 0.0), count) + 0.0
        totals += np.bincount(others, unshared, count)
        return np.where(by_product >= CLOSE, by_product, totals) if kind.is_cosine else totals


def _is_whole(entries: Entries) -> bool:
    """Whether every sum of products of such values is an integer below 2^45, in any order."""
    values = entries.values
    if (values[:64] != np.rint(values[:64])).any() or abs(values).max(initial=0) > 2**11:
        return False
    return bool(np.diff(entries.starts).max() <= 2**20 and (values == np.rint(values)).all())


def _by_weight(weights: Numbers) -> list[slice]:
    """Successive slices, each weighing about `GATHERED_VALUES`, or one item if that is more."""
    cuts = np.flatnonzero(np.diff(np.cumsum(weights) // GATHERED_VALUES)) + 1
    return list(map(slice, [0, *cuts], [*cuts, len(weights)]))
