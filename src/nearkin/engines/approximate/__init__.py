"""Approximate search: the engine on principal axes, with only the nearest cells visited.

    training   learns axes and cells from the rows      searcher      one thread's search
    lists      the rows of each cell, for the tile      calibration   the effort for a recall
    wanted     rows that are removed or filtered out

It stands beside the planner, not among its candidates, because what it misses must not depend on
the calls that came before. Whatever it declines, the caller searches exactly.
"""

import dataclasses
from typing import Any, Self

import numpy as np

from nearkin.base.arrays import Array, Floats, Ints, Mask, Numbers
from nearkin.base.checks import stored
from nearkin.base.progress import SEARCHING, run_stage
from nearkin.base.results import Neighbours
from nearkin.base.threads import pieces, thread_count
from nearkin.engines.angular import unit_rows
from nearkin.engines.approximate.calibration import Calibration, seconds_for
from nearkin.engines.approximate.lists import Design, Lists, check_design, make_lists
from nearkin.engines.approximate.searcher import ANSWERED, HARD, LEFT, LONG_TAIL, Effort, Searcher
from nearkin.engines.approximate.training import train
from nearkin.engines.approximate.wanted import EVERYONE, Wanted
from nearkin.engines.batches import FEW, Shelves
from nearkin.engines.contract import Rows
from nearkin.engines.distance import store_rows
from nearkin.jit.runtime import can_fuse
from nearkin.metrics.table import Metric

BATCH_BYTES = 2**27  # of scratch space for all threads; a batch shares each cell's trip from memory
LONGER = 4  # times the usual shortlist, for a query that the axes describe badly
LEAST_RECALL = 0.8  # an engine that would save no time even at this recall is dropped
MOST_EFFORTS = 256  # that are remembered
_NOBODY = np.empty(0, np.int64)


class ApproximateEngine:
    """Immutable, like an `Engine`. The rows must be C-contiguous, and must never change."""

    def __init__(self, design: Design, lists: Lists, calibration: Calibration, unit: bool) -> None:
        self._design, self._lists, self._calibration, self._unit = design, lists, calibration, unit
        self._efforts: dict[tuple[int, int, float], Effort | None] = {}
        self._idle = Shelves()
        self._lacks_zero_rows = not lists.source.stored.factors.all()
        self.nbytes = lists.panels.lines.nbytes + 28 * len(lists.panels.numbers)

    @classmethod
    def build(
        cls, values: Array, metric: Metric, sample_queries: Floats | None, n_jobs: int | None
    ) -> Self | None:
        """One that is calibrated on these queries, or else on rows; None if they defy it."""
        rows, threads = _as_rows(values, metric, n_jobs)
        trained = train(rows, metric, sample_queries, n_jobs, threads) if can_fuse() else None
        engine = cls(*trained, metric.unit) if trained else None
        pays = engine and any(engine.effort(k, LEAST_RECALL, len(values)) for k in (10, 1, 100))
        return engine if pays else None

    def to_state(self, kept: Numbers) -> dict[str, Any]:
        """What `from_state` needs to give the same answers from these of the rows."""
        design = dataclasses.replace(self._design, homes=self._design.homes[kept])
        return {"design": vars(design), "calibration": vars(self._calibration)}

    @classmethod
    def from_state(
        cls, state: dict[str, Any], values: Array, metric: Metric, n_jobs: int | None
    ) -> Self:
        design, calibration = Design(**state["design"]), Calibration(**state["calibration"])
        check_design(design, *values.shape)
        calibration.check(len(design.centres))
        rows, threads = _as_rows(values, metric, n_jobs)
        return cls(design, make_lists(design, rows, metric, threads), calibration, metric.unit)

    def effort(self, k: int, recall: float, count: int) -> Effort | None:
        """For k neighbours among so many of the rows. None says that exact search is as quick."""
        depth = max(k, round(k * self._calibration.count / count))  # the same ball, in all rows
        key = k, depth, recall
        try:
            return self._efforts[key]
        except KeyError:
            if len(self._efforts) >= MOST_EFFORTS:
                self._efforts.clear()
            effort = self._efforts[key] = self._calibration.effort(self._lists, *key)
            return effort

    @staticmethod
    def wanting(allowed: Mask, stamps: Ints, alive: int, excluded: Numbers) -> Wanted:
        return Wanted(allowed.view(np.uint8), stamps, alive, np.ascontiguousarray(excluded))

    def nearest(
        self, queries: Array, k: int, effort: Effort, wanted: Wanted | None, n_jobs: int | None
    ) -> tuple[Neighbours, Numbers]:
        """The lists, and the queries whose lists are still to be filled by an exact search."""
        found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        if len(queries) <= FEW:
            outcomes = self._few(queries, effort, wanted or EVERYONE, found)
        else:
            outcomes = self._many(queries, effort, wanted or EVERYONE, found, n_jobs)
        if self._lacks_zero_rows:  # they are at distance 1, and so may belong in a list
            outcomes[(outcomes == ANSWERED) & ~(found[0][:, -1] < 1)] = LEFT
        if not np.count_nonzero(outcomes):
            return found, _NOBODY
        longer = effort._replace(shortlist=LONGER * effort.shortlist + 8, most_tail=np.inf)
        everywhere = longer._replace(margin=np.inf, usual_cells=len(self._lists.edges))
        for outcome, more in (LONG_TAIL, longer), (HARD, everywhere):
            if len(again := np.flatnonzero(outcomes == outcome)):
                lists, left = self.nearest(queries[again], k, more, wanted, n_jobs)
                (found[0][again], found[1][again]), outcomes[again[left]] = lists, LEFT
        return found, np.flatnonzero(outcomes == LEFT)

    def _few(self, queries: Array, effort: Effort, wanted: Wanted, found: Neighbours) -> Array:
        """With scratch space that is kept from call to call."""
        count, k = found[1].shape
        idle = self._idle[k, effort]
        try:
            worker = idle.pop()
        except IndexError:
            searcher, room = (
                Searcher(self._lists, k, effort, FEW),
                np.empty((FEW, queries.shape[1])),
            )
            worker = room, searcher.for_queries(store_rows(Rows(room))), searcher.outcomes
        room, search, outcomes = worker
        room[:count] = unit_rows(Rows(queries), 1).wide() if self._unit else queries
        search(count, wanted, found)
        own: Array = outcomes[:count].copy()
        if self._unit:  # a zero query has no direction
            own[~room[:count].any(axis=1)] = LEFT
        idle.append(worker)
        return own

    def _many(
        self, queries: Array, effort: Effort, wanted: Wanted, found: Neighbours, n_jobs: int | None
    ) -> Array:
        (count, k), lists = found[1].shape, self._lists
        threads = thread_count(
            n_jobs, count * seconds_for(lists, effort.usual_cells, effort.shortlist)
        )
        rounds = -(-count * Searcher.bytes_per_query(lists, effort) // BATCH_BYTES)
        size, outcomes = -(-count // (rounds * threads)), np.empty(count, np.int32)
        idle: list[Searcher] = []

        def answer(part: slice) -> None:
            try:
                searcher = idle.pop()
            except IndexError:
                searcher = Searcher(lists, k, effort, size)
            some = Rows(np.ascontiguousarray(stored(queries[part])))
            some, out = unit_rows(some, 1) if self._unit else some, (found[0][part], found[1][part])
            searcher.for_queries(store_rows(some))(len(some.values), wanted, out)
            outcomes[part] = searcher.outcomes[: len(some.values)]
            if some.factors is not None:
                outcomes[part][some.factors == 0] = LEFT
            idle.append(searcher)

        run_stage(SEARCHING, answer, pieces(count, size), threads)
        return outcomes


def _as_rows(values: Array, metric: Metric, n_jobs: int | None) -> tuple[Rows, int]:
    """The rows as the metric sees them, and the threads for working on them."""
    rows = Rows(values, owned=True).kept(n_jobs)
    return unit_rows(rows, n_jobs) if metric.unit else rows, thread_count(
        n_jobs, values.size * 1e-8
    )
