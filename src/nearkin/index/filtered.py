"""Search some of a segment's rows: those that have not been removed, or that a filter allows.

Engines know nothing of this. The top k of some rows is what is left of a longer list of all rows,
so the engine is asked for more than k, and again for more where too few were left. Once that would
cost more than measuring each wanted row, or indexing those rows alone, that is done instead.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.locks import cached_property
from nearkin.base.results import ABSENT, BATCH_CELLS, Neighbours, Ragged, only
from nearkin.base.threads import pieces
from nearkin.engines import planner
from nearkin.engines.contract import Engine
from nearkin.engines.streamed import StreamedEngine
from nearkin.index import costs
from nearkin.index.ids import Ids, Numbers
from nearkin.index.segments import Segment, View
from nearkin.index.subsets import Subset

GROWTH = 4  # of a list that was too short; trades repeated searches against wasted length
SPARE = 2.5  # standard deviations of room in the first list, if the wanted rows lie at random


class FilteredSegment:
    """The rows of a view, or those of them that have one of the ids in `allow`."""

    def __init__(self, view: View, allow: Ids | None) -> None:
        self._view, self._segment = view, view.segment
        self._allowed = None if allow is None else _distinct(view.find(allow), view.segment.count)
        self.count = view.alive if self._allowed is None else len(self._allowed)
        self._subset = None if self._allowed is None else view.segment.subsets.recall(self._allowed)

    def nearest(self, queries: Any, k: int, n_jobs: int | None) -> Neighbours:
        """Each query's nearest k rows, or all of them if there are fewer."""
        segment, k = self._segment, min(k, self.count)
        if self.count == segment.count:
            return segment.engine.nearest(queries, k, n_jobs)
        share = self.count / segment.count
        unwanted = k / share - k
        length = k + round(unwanted + SPARE * math.sqrt(unwanted / share))
        # Engines keep scratch space for a few lengths, so similar filters should ask for the same.
        step = 1 << max(0, (length - k).bit_length() - 3)
        return self._nearest(queries, k, length + (k - length) % step, n_jobs)

    def within(self, queries: Any, radius: float, n_jobs: int | None) -> Ragged:
        if self.count == self._segment.count:
            return self._segment.engine.within(queries, radius, n_jobs)
        if 2 * self.count < self._segment.count:  # unwanted rows could swamp the lists
            numbers = self._numbers()
            counts, distances, places = self._engine(numbers, n_jobs).within(
                queries, radius, n_jobs
            )
            return counts, distances, numbers[places]
        found = self._segment.engine.within(queries, radius, n_jobs)
        return only(found, self._keeps(found[2]))

    @cached_property
    def _keeps(self) -> Callable[[Numbers], NDArray[np.bool_]]:
        if self._allowed is None:
            return self._view.sees
        return _mask(self._allowed, self._segment.count).take

    def _numbers(self) -> Numbers:
        return self._view.numbers() if self._allowed is None else self._allowed

    def _nearest(self, queries: Any, k: int, length: int, n_jobs: int | None) -> Neighbours:
        """Try lists of this length, unless there is a quicker way."""
        engine, count = self._segment.engine, queries.shape[0]
        length = min(length, k + engine.count - self.count)
        way = self._quickest(count, length - k)
        if way == "measure":
            return engine.nearest_among(queries, self._numbers(), k)
        if way == "build":
            numbers = self._numbers()
            distances, places = self._engine(numbers, n_jobs).nearest(queries, k, n_jobs)
            return distances, numbers[places]
        distances, numbers = np.empty((count, k)), np.empty((count, k), np.int64)
        is_short = np.empty(count, bool)
        for part in pieces(count, BATCH_CELLS // length):
            found = engine.nearest(queries[part], length, n_jobs)
            is_short[part], places = _first(self._keeps(found[1]), k)
            distances[part], numbers[part] = found[0].take(places), found[1].take(places)
        if is_short.any():
            again = self._nearest(queries[is_short], k, length * GROWTH, n_jobs)
            distances[is_short], numbers[is_short] = again
        return distances, numbers

    def _quickest(self, queries: int, extra: int) -> str:
        segment, subset = self._segment, self._subset
        if subset and subset.engine:
            return "build"
        scanning = costs.scanning(segment, segment.count, queries)
        building = costs.building(segment, self.count) - (subset.spent if subset else 0)
        seconds = {
            "lengthen": costs.CALL + scanning + costs.listing(segment, queries * extra),
            "build": building + scanning * self.count / segment.count,
            "measure": costs.measuring(segment, self.count, queries),
        }
        way = min(seconds, key=seconds.__getitem__)
        if subset and way != "build":
            subset.spent += seconds[way]
        return way

    def _engine(self, numbers: Numbers, n_jobs: int | None) -> Engine:
        """One for the wanted rows alone."""
        subset = self._subset or Subset(numbers)
        engine = subset.engine or _build(self._segment, numbers, n_jobs)
        if not isinstance(engine, StreamedEngine):  # which builds anew for every search
            subset.engine = engine
        return engine


def _build(segment: Segment, numbers: Numbers, n_jobs: int | None) -> Engine:
    if len(numbers) <= planner.piece_size(segment.width, is_short_of_memory=segment.is_streamed):
        return segment.build(segment.rows(numbers))
    return segment.streamed(len(numbers), lambda part: segment.rows(numbers[part]))


def _mask(numbers: Numbers, count: int) -> NDArray[np.bool_]:
    mask = np.zeros(count + 1, bool)  # `ABSENT` falls on the last
    mask[numbers] = True
    return mask[:count]


def _distinct(numbers: Numbers, count: int) -> Numbers:
    """The numbers other than `ABSENT`, in order, once each."""
    if not len(numbers) or (numbers[0] != ABSENT and (numbers[1:] > numbers[:-1]).all()):
        return numbers
    if 64 * len(numbers) > count:
        return np.flatnonzero(_mask(numbers, count))
    ordered = np.sort(numbers)
    return ordered.compress(ordered != np.append(ABSENT, ordered[:-1]))


def _first(is_kept: NDArray[np.bool_], k: int) -> tuple[NDArray[np.bool_], Numbers]:
    """Which lists keep fewer than k, and for the others the flat positions of the first k."""
    queries, length = is_kept.shape
    kept = np.flatnonzero(is_kept)
    edges = kept.searchsorted(np.arange(0, (queries + 1) * length, length))
    places = np.append(kept, 0).take(edges[:-1, None] + np.arange(k), mode="clip")
    return edges[1:] - edges[:-1] < k, places
