"""Radius search, as a search for k rows within the radius, repeated where all k were found."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nearkin.base.arrays import Array, Mask, Matrix, Numbers
from nearkin.base.checks import is_sparse
from nearkin.base.results import ABSENT, BATCH_CELLS, Neighbours, Ragged
from nearkin.base.threads import pieces, run, thread_count

PILOT_QUERIES = 48  # their answers show what k most queries need
FIRST_K = 256
K_GROWTH = 6  # trades repeated searches against padding
SECONDS_PER_PLACE = 2e-7  # a query that takes this long can afford one more empty place


def within(
    nearest: Callable[[Matrix, int, int | None, float], Neighbours],
    rows: int,
    queries: Matrix,
    radius: float,
    n_jobs: int | None,
) -> Ragged:
    """The lists for all queries, from an engine's `nearest` over this many rows."""
    counts = np.zeros(queries.shape[0], np.int64)
    parts: list[tuple[Numbers, list[Array]]] = []

    def collect(waiting: Numbers, k: int) -> None:
        k = min(k, rows)
        width = max(k, 1 if is_sparse(queries) else queries.shape[1])
        for part in pieces(len(waiting), BATCH_CELLS // width):
            asked = waiting[part]
            lists: list[Array] = list(nearest(queries[asked], k, n_jobs, radius))
            filled = lists[1] != ABSENT
            is_full = filled[:, -1].copy()
            counts[asked] = np.where(is_full, k, filled.argmin(axis=1))
            is_full &= k < rows
            filled[is_full] = False
            _for_both(partial(_compress, lists, filled), filled.size, n_jobs)
            parts.append((asked[~is_full], lists))
            if is_full.any():
                collect(asked[is_full], k * K_GROWTH)

    everyone = np.arange(len(counts))
    is_pilot = everyone % max(1, len(counts) // PILOT_QUERIES) == 0
    start = time.perf_counter()
    collect(everyone[is_pilot], FIRST_K)
    if not is_pilot.all():
        affordable = (time.perf_counter() - start) / is_pilot.sum() / SECONDS_PER_PLACE
        usual = np.sort(counts[is_pilot])[is_pilot.sum() * 4 // 5]
        collect(everyone[~is_pilot], int(max(1.4 * usual + 4, min(affordable, FIRST_K))))
    return _in_query_order(counts, parts, n_jobs)


def _compress(lists: list[Array], filled: Mask, which: int) -> None:
    lists[which] = lists[which][filled]


def _for_both(work: Callable[[int], None], cells: int, n_jobs: int | None) -> None:
    """Do the same to the distances and to the row numbers."""
    run(work, range(2), min(2, thread_count(n_jobs, cells * 2e-9)))


def _in_query_order(counts: Numbers, parts: list[Any], n_jobs: int | None) -> Ragged:
    starts = np.append(0, np.cumsum(counts))
    out = np.empty(starts[-1]), np.empty(starts[-1], np.int64)

    def place(which: int) -> None:
        for asked, lists in parts:
            if len(asked):
                span = slice(asked[0], asked[-1] + 1)
                is_own = np.zeros(span.stop - span.start, bool)
                is_own[asked - span.start] = True
                own = np.repeat(is_own, counts[span])
                out[which][starts[span.start] : starts[span.stop]][own] = lists[which]
            lists[which] = None  # frees it

    _for_both(place, len(out[0]), n_jobs)
    return counts, *out
