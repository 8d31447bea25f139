"""Exact distances from one query to a list of rows, read where they are stored."""

from collections.abc import Callable

import numpy as np
from numba import float32, float64

from nearkin.base.arrays import Array, Floats, Ints, Numbers
from nearkin.base.checks import STORED_TYPES
from nearkin.engines.angular import unit_rows
from nearkin.engines.contract import Rows
from nearkin.engines.distance import (
    LANES,
    ExactScorer,
    KernelMetric,
    Stored,
    complete,
    expect,
    make_kernel_metric,
    make_scorer,
    plain_total,
    report,
    run_total,
    store_rows,
)
from nearkin.jit.memory import CACHE_LINE, prefetch, view
from nearkin.jit.routines import inlined
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import lesser, lowest_bit
from nearkin.metrics.table import Metric

FLOAT32, FLOAT64 = (STORED_TYPES.index(np.dtype(name)) for name in ("f4", "f8"))
LINES_AHEAD = 32  # of the cache, that are being fetched while a row is measured
ROWS_AHEAD = 12  # the same, for a tree


class Lister:
    def __init__(self, metric: KernelMetric, stored: Stored, places: Ints) -> None:
        """`places` says where each row is stored. It is empty if they are in their own order."""
        self._fixed = metric, stored, places
        self._idle: list[Callable[..., float]] = []

    def __call__(self, query: Array, numbers: Numbers) -> Floats:
        out, wide = np.empty(len(numbers)), np.ascontiguousarray(query, np.float64)
        try:
            measure = self._idle.pop()
        except IndexError:
            measure = _measurer(*self._fixed)
        measure(wide, np.ascontiguousarray(numbers, np.int64), out)
        self._idle.append(measure)
        return out


def lister_for(rows: Rows, metric: Metric) -> Lister:
    """For C-contiguous rows that are in their own order."""
    kernel_metric = make_kernel_metric(metric, rows.values.shape[1])
    return Lister(kernel_metric, store_rows(rows), np.empty(0, np.int32))


class Pad:
    """One thread's room for a few rows that change too often to repay an engine."""

    def __init__(self, metric: Metric, query: Floats, capacity: int) -> None:
        self.metric, self._is_plain = metric, metric.prepare is None and not metric.unit
        columns = self._transformed(query).shape[1]
        self._wide, self._numbers = np.empty((capacity, columns)), np.arange(capacity)
        stored, places = store_rows(Rows(self._wide)), np.empty(0, np.int32)
        self._measure = _measurer(make_kernel_metric(metric, columns), stored, places)
        self._rows: Array | None = None
        self._out = self._distances = np.empty(capacity)

    def distances(self, rows: Array, query: Floats, radius: float) -> Floats | None:
        """From a query of shape (1, columns) to rows that never change, with shape (1, rows).

        None means that all are beyond `radius`.
        """
        count = len(rows)
        if rows is not self._rows:
            self._wide[:count] = rows if self._is_plain else self._transformed(rows)
            self._rows, self._out = rows, self._distances[:count]
            if self.metric.unit:
                self._is_zero = ~self._wide[:count].any(axis=1)
        if self._is_plain:
            least = self._measure(query[0], self._numbers, self._out)
        else:
            query = self._transformed(query)
            least = self._measure(query[0], self._numbers, self._out)
            if self.metric.unit:  # a zero vector is at distance 1 from everything
                self._out[self._is_zero if query.any() else slice(None)] = 1.0
                least = self._out.min()
        return self._out[None].copy() if least <= radius else None

    def _transformed(self, values: Array) -> Floats:
        wide = Rows(values).wide()
        if self.metric.prepare is not None:
            wide = np.ascontiguousarray(self.metric.prepare(wide))
        return unit_rows(Rows(wide), 1).wide() if self.metric.unit else wide


def _measurer(metric: KernelMetric, stored: Stored, places: Ints) -> Callable[..., float]:
    """Takes a query, row numbers, and room for as many distances as are wanted. Gives the least."""
    measure = _measure_leaves if stored.values.ndim == 3 else _measure
    is_direct = len(metric.runs) == 1 and not len(stored.factors) and not len(places)
    if is_direct and stored.values.ndim == 2 and stored.type_code in (FLOAT32, FLOAT64):
        measure = _measure_floats
    like = np.empty(0), np.empty(0, np.int64), np.empty(0)
    return measure.bind(metric, make_scorer(stored, places, metric.columns), then=like)


@inlined
def _noted(metric: KernelMetric, total: float, out: Floats, at: int, least: float) -> float:
    out[at] = distance = report(metric, total)
    return lesser(least, distance)


@kernel
def _measure(
    metric: KernelMetric, scorer: ExactScorer, query: Floats, numbers: Numbers, out: Floats
) -> float:
    ahead, least = 2 + LINES_AHEAD * CACHE_LINE // (len(query) * scorer.stored.size + 32), np.inf
    for at in range(len(out)):
        later = numbers[lesser(at + ahead, len(out) - 1)]
        total = scorer.reader.total(scorer, metric, numbers[at], later, query)
        least = _noted(metric, total, out, at, least)
    return least


@inlined
def _total(metric: KernelMetric, row: Array, query: Floats) -> float:
    if len(query) < LANES:
        return complete(metric, plain_total(metric, row, query), row, query)
    return complete(metric, run_total(metric, row, query, 0, len(query)), row, query)


@kernel
def _measure_floats(
    metric: KernelMetric, scorer: ExactScorer, query: Floats, numbers: Numbers, out: Floats
) -> float:
    """For rows that are summed in one run, which need not be widened first."""
    stored, least = scorer.stored, np.inf
    size = len(query) * stored.size
    ahead = 2 + LINES_AHEAD * CACHE_LINE // (size + 32)
    for at in range(len(out)):
        expect(stored, numbers[lesser(at + ahead, len(out) - 1)], 0, size)
        row = stored.values[numbers[at]]
        if stored.type_code == FLOAT32:
            total = _total(metric, view(row, float32), query)
        else:
            total = _total(metric, view(row, float64), query)
        least = _noted(metric, total, out, at, least)
    return least


@kernel
def _measure_leaves(
    metric: KernelMetric, scorer: ExactScorer, query: Floats, numbers: Numbers, out: Floats
) -> float:
    """A tree's row takes one trip to memory for its place, and then one for each column."""
    leaves, places, last, least = scorer.stored.values, scorer.sources, len(out) - 1, np.inf
    leaf = len(leaves[0][0])  # a power of 2
    shift = lowest_bit(leaf)
    for at in range(len(out)):
        prefetch(places, numbers[lesser(at + 2 * ROWS_AHEAD, last)])
        later = places[numbers[lesser(at + ROWS_AHEAD, last)]]
        for column in range(len(query)):
            prefetch(leaves[later >> shift][column], later & (leaf - 1))
        total = scorer.reader.total(scorer, metric, numbers[at], numbers[at], query)
        least = _noted(metric, total, out, at, least)
    return least
