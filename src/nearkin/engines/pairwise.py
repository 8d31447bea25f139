"""The pairwise engine: NumPy estimates every distance, a block at a time, and measures the best.

It has nothing to build or compile, so it serves the jobs that are over before either would pay.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from functools import cached_property

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.progress import SEARCHING, run_stage
from nearkin.base.results import ABSENT, Neighbours, first_k, in_order, merge, smallest
from nearkin.base.threads import checkpoint, pieces
from nearkin.engines import blas, glance
from nearkin.engines.contract import Engine, Rows
from nearkin.engines.estimates import (
    Estimator,
    ImpreciseError,
    estimator_for,
    set_distances,
)
from nearkin.metrics.table import Metric

BLOCK_CELLS = 2**18  # rows × queries, and rows × columns, at a time
BATCH_QUERIES = 512  # they share the work of making a block's rows ready
GROUP = 32  # rows whose least estimate is tested in place of each one's
PAIR_CELLS = 2**16  # pairs × columns measured at a time; with fewer, threads wait for the GIL
WAITING_PAIRS = 2**19  # more than this many are measured at once, which bounds their memory
UNSCREENED_CELLS = 2**13  # below this, measuring every row is quicker than estimating
FLOAT32_CELLS = 2**21  # rows × columns × queries from which float32 is worth a try
FLOAT32_COLUMNS = 2**14  # with more, its bound on a sum's error is useless

# Row numbers, the queries that they are candidates for, and their estimates.
Pairs = tuple[Numbers, Numbers, Array]


class PairwiseEngine(Engine):
    """For dense rows, under any metric that is not a function."""

    name, can_measure = "pairwise", True

    def __init__(self, rows: Rows, metric: Metric, n_jobs: int | None) -> None:
        self.count, self._columns = rows.values.shape
        self._rows, self._metric = rows.kept(n_jobs), metric
        self._trusts_float32 = self._columns <= FLOAT32_COLUMNS

    @cached_property
    def _fine(self) -> Estimator:
        return estimator_for(self._rows, self._metric, np.float64)

    @cached_property
    def _coarse(self) -> Estimator:
        return estimator_for(self._rows, self._metric, np.float32)

    def values(self) -> Array:
        return self._rows.values

    def distances(self, query: Array, numbers: Numbers) -> Floats:
        if self._metric.form and "nearkin.engines.shortlist" in sys.modules:
            return self._lister(query, numbers)
        return self._measure(np.asarray(query, np.float64)[None], None, numbers)

    @cached_property
    def _lister(self) -> Callable[[Array, Numbers], Floats]:
        """Compiled measuring, for a process that has taken up the kernels for lone queries."""
        from nearkin.engines.listed import lister_for

        return lister_for(self._rows, self._metric)

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        count = len(queries)
        if count * self._rows.values.size <= UNSCREENED_CELLS and count < 4 and radius == np.inf:
            return self.nearest_among(queries, np.arange(self.count), k)
        if count == 1 and (found := self._at_a_glance(queries, k, n_jobs, radius)):
            return found
        distances, ids = np.empty((count, k)), np.empty((count, k), np.int64)
        # A lone query does too little with each row to repay rounding it.
        is_large = count > 1 and count * self._rows.values.size >= FLOAT32_CELLS

        def answer(part: slice) -> None:
            batch = np.ascontiguousarray(queries[part], np.float64)
            if is_large and self._trusts_float32:
                with contextlib.suppress(ImpreciseError):
                    distances[part], ids[part] = self._scan(self._coarse, batch, k, radius, True)
                    return
                self._trusts_float32 = False
            distances[part], ids[part] = self._scan(self._fine, batch, k, radius, False)

        seconds = count * (self.count * (5e-10 + 3e-11 * self._columns) + k * 1e-7)
        # A block needs several groups of rows for each neighbour.
        most = max(1, min(BATCH_QUERIES, 4 * BLOCK_CELLS // max(self._columns, 16 * k)))
        with blas.shared_out(n_jobs, seconds) as threads:
            batches = max(1, -(-count // (most * threads)) * threads)
            run_stage(SEARCHING, answer, pieces(count, -(-count // batches)), threads)
        return distances, ids

    def _at_a_glance(
        self, queries: Array, k: int, n_jobs: int | None, radius: float
    ) -> Neighbours | None:
        query = np.ascontiguousarray(queries, np.float64)
        measure = functools.partial(self._measure, query, None)
        numbers = glance.candidates(self._rows, self._metric, query[0], k, n_jobs, measure)
        if numbers is None:
            return None
        distances = measure(numbers)
        best = smallest(distances, k)[None]
        is_near = distances[best] <= radius
        return np.where(is_near, distances[best], np.inf), np.where(is_near, numbers[best], ABSENT)

    def _scan(
        self, estimator: Estimator, queries: Floats, k: int, radius: float, may_give_up: bool
    ) -> Neighbours:
        """Answer one batch.

        Rows are dealt into groups. The k-th least of the groups' least estimates is that of k
        different rows, is little above the k-th least of all, and is much quicker to find.
        """
        ready, count = estimator.queries(queries), len(queries)
        size = min(self.count, max(4 * k, BLOCK_CELLS // max(count, self._columns // 4)))
        groups = min(size, max(4 * k, size // GROUP))
        size = -(-size // groups) * groups
        least, limits = np.full((groups, count), np.inf), np.empty(0)
        waiting: list[Pairs] = []
        lists: list[Neighbours] = []
        pairs = 0
        for number, block in enumerate(pieces(self.count, size)):
            checkpoint()
            estimates = estimator.estimate(estimator.rows(block), ready)
            minima = _group_minima(estimates, groups)
            np.minimum(least[: len(minima)], minima, out=least[: len(minima)])
            is_last = block.stop == self.count
            if is_last or number & (number + 1) == 0:  # the limits shrink ever more slowly
                kth = np.partition(least, k - 1, axis=0)[k - 1]
                limits = estimator.limits(ready, kth, radius)
            waiting.append(_near(estimates, minima, limits, block.start))
            pairs += len(waiting[-1][0])
            if is_last or pairs > WAITING_PAIRS:
                numbers, owners, values = map(np.concatenate, zip(*waiting, strict=True))
                is_near = values <= limits[owners]
                numbers, owners = numbers[is_near], owners[is_near]
                if may_give_up and len(owners) > count * (4 * k + block.stop // 100):
                    raise ImpreciseError
                found = in_order(
                    count, owners, self._measure(queries, owners, numbers), numbers, radius
                )
                lists, waiting, pairs = [merge([*lists, first_k(found, k)], k)], [], 0
        return lists[0]

    def _measure(self, queries: Floats, owners: Numbers | None, numbers: Numbers) -> Floats:
        """The exact distance of each row from its owner, or from the only query."""
        totals, metric = np.empty(len(numbers)), self._metric
        for part in pieces(len(numbers), PAIR_CELLS // self._columns):
            rows = self._rows.wide(numbers[part])
            own = queries if owners is None else queries.take(owners[part], axis=0)
            if metric.form is None:
                sizes = np.count_nonzero(rows, axis=1) + np.count_nonzero(own, axis=1)
                totals[part] = set_distances(np.logical_and(rows, own).sum(axis=1), sizes)
            else:
                totals[part] = metric.totals(rows, own)
        return metric.report(totals)


def _group_minima(estimates: Array, groups: int) -> Array:
    """The least estimate in each group, where row i of the block is in group i % groups."""
    if len(estimates) <= groups:
        return estimates
    whole = len(estimates) // groups * groups
    minima: Array = estimates[:whole].reshape(-1, groups, estimates.shape[1]).min(axis=0)
    rest = len(estimates) - whole
    np.minimum(minima[:rest], estimates[whole:], out=minima[:rest])
    return minima


def _near(estimates: Array, minima: Array, limits: Floats, first: int) -> Pairs:
    """The pairs of a block whose estimates are within the limits, in the order of their rows."""
    with np.errstate(over="ignore"):
        limits = limits.astype(estimates.dtype, copy=False)  # rounding keeps the order
    hits = np.flatnonzero(minima <= limits)
    if 8 * len(hits) > minima.size:
        places = np.flatnonzero(estimates <= limits)
    else:
        places = np.arange(0, estimates.size, minima.size)[:, None] + hits
        is_near = estimates.take(places, mode="clip") <= limits[hits % len(limits)]
        places = places[is_near & (places < estimates.size)]
    numbers, owners = np.divmod(places, len(limits))
    return numbers + first, owners, estimates.take(places)
