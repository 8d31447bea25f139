"""Search some of a segment's rows: those that have not been removed, and that a filter allows.

Engines know nothing of this. The top k of some rows is what is left of a longer list of all rows,
so the engine is asked for more than k, and again for more where too few were left. Once that would
cost more than measuring each wanted row, or indexing those rows alone, that is done instead.
"""

import functools
import math

import numpy as np

from nearkin.base.arrays import Mask, Matrix, Numbers
from nearkin.base.results import BATCH_CELLS, Neighbours, Ragged, only
from nearkin.base.threads import pieces
from nearkin.engines import costs
from nearkin.engines.contract import Engine
from nearkin.index import approximate
from nearkin.index.segments import Segment, View
from nearkin.index.subsets import Subset, among

GROWTH = 4  # of a list that was too short; trades repeated searches against wasted length
SPARE = 2.5  # standard deviations of room in the first list, if the wanted rows lie at random


class FilteredSegment:
    """The rows of a view that are in `subset`, if there is one, and are not `excluded`."""

    def __init__(self, view: View, subset: Subset | None, excluded: Numbers | None) -> None:
        """`excluded` holds surviving rows, in order."""
        self._view, self._segment, self._subset = view, view.segment, subset
        self._excluded = np.empty(0, np.int64) if excluded is None else excluded
        if subset and len(self._excluded):
            self._excluded = self._excluded[among(self._excluded, subset.numbers)]
        self.count = (_surviving(view, subset) if subset else view.alive) - len(self._excluded)

    def nearest(self, queries: Matrix, k: int, recall: float, n_jobs: int | None) -> Neighbours:
        """Each query's nearest k rows, or all of them if there are fewer."""
        k, subset = min(k, self.count), self._subset

        def exactly(some: Matrix) -> Neighbours:
            return self._nearest(some, k, 1, n_jobs)

        if recall == 1:
            return exactly(queries)
        wanted = self.count, (lambda: subset.mask) if subset else None, self._excluded
        return approximate.nearest(self._view, queries, k, recall, n_jobs, exactly, *wanted)

    def within(self, queries: Matrix, radius: float, n_jobs: int | None) -> Ragged:
        segment, subset = self._segment, self._subset
        if self.count == segment.count:
            return segment.engine.within(queries, radius, n_jobs)
        if 2 * self.count >= segment.count:
            found = segment.engine.within(queries, radius, n_jobs)
            return only(found, self._keeps(found[2], subset))
        # Unwanted rows could swamp the lists.
        engine = subset and (subset.engine or keep_engine(segment, subset))
        numbers = subset.numbers if subset and engine else self._numbers()
        counts, distances, places = (engine or segment.engine_of(numbers)).within(
            queries, radius, n_jobs
        )
        return only((counts, distances, numbers[places]), self._keeps(numbers[places], None))

    def _keeps(self, numbers: Numbers, subset: Subset | None) -> Mask:
        """Which of these rows are wanted. `subset` is left out if they are known to be in it."""
        tests = [subset.mask.take(numbers)] if subset else []
        if self._view.removed:
            tests.append(self._view.sees(numbers))
        if len(self._excluded):
            tests.append(~among(numbers, self._excluded))
        return functools.reduce(np.logical_and, tests or [np.ones(numbers.shape, bool)])

    def _numbers(self) -> Numbers:
        numbers = self._subset.numbers if self._subset else self._view.numbers()
        return numbers if len(numbers) == self.count else numbers[self._keeps(numbers, None)]

    def _nearest(self, queries: Matrix, k: int, growth: int, n_jobs: int | None) -> Neighbours:
        """Try lists `growth` times as long as the first, unless there is a quicker way."""
        segment, subset, count = self._segment, self._subset, queries.shape[0]
        if self.count == segment.count:
            return segment.engine.nearest(queries, k, n_jobs)
        own = subset.engine if subset else None
        if own is None:
            extra = self._length(k, growth, segment.count) - k
            way = quickest(segment, subset, self.count, count, extra)
            if way == "measure":
                return segment.engine.nearest_among(queries, self._numbers(), k)
            own = keep_engine(segment, subset) if subset and way == "build" else None
            if way == "build" and own is None:
                numbers = self._numbers()
                distances, places = segment.engine_of(numbers).nearest(queries, k, n_jobs)
                return distances, numbers[places]
        engine = own or segment.engine
        length = self._length(k, growth, engine.count)
        distances, numbers = np.empty((count, k)), np.empty((count, k), np.int64)
        is_short = np.empty(count, bool)
        for part in pieces(count, BATCH_CELLS // length):
            listed, rows = engine.nearest(queries[part], length, n_jobs)
            rows = subset.numbers.take(rows) if subset and own else rows
            if engine.count == self.count:
                distances[part], numbers[part], is_short[part] = listed, rows, False
                continue
            is_short[part], places = first_kept(self._keeps(rows, None if own else subset), k)
            distances[part], numbers[part] = listed.take(places), rows.take(places)
        if is_short.any():
            again = self._nearest(queries[is_short], k, growth * GROWTH, n_jobs)
            distances[is_short], numbers[is_short] = again
        return distances, numbers

    def _length(self, k: int, growth: int, rows: int) -> int:
        first = first_length(k, self.count + len(self._excluded), rows, len(self._excluded))
        return min(growth * first, k + rows - self.count)


def _surviving(view: View, subset: Subset) -> int:
    alive, count = subset.counted
    if alive != view.alive:
        numbers = subset.numbers
        count = int(np.count_nonzero(view.sees(numbers))) if view.removed else len(numbers)
        subset.counted = view.alive, count
    return count


@functools.lru_cache(256)
def first_length(k: int, wanted: int, rows: int, excluded: int) -> int:
    """A length of list that nearly always holds k wanted rows, if so many of the `rows` are.

    Rows that are excluded by name are often the very nearest, so each takes a place.
    """
    share, k_more = wanted / rows, k + min(excluded, 4 * k + 16)
    unwanted = k_more / share - k_more
    length = k_more + round(unwanted + SPARE * math.sqrt(unwanted / share))
    # Engines keep scratch space for a few lengths, so similar filters should ask for the same.
    step = 1 << max(0, (length - k).bit_length() - 3)
    return length + (k - length) % step


def quickest(segment: Segment, subset: Subset | None, wanted: int, queries: int, extra: int) -> str:
    """ "lengthen" the lists by `extra`, "measure" the `wanted` rows, or "build" an engine of them.

    What a subset has lost for want of its own engine counts towards building one.
    """
    kind, width = segment.kind, segment.width
    scanning = costs.scanning(kind, segment.count, width, queries)
    seconds = {
        "lengthen": costs.CALL + scanning + costs.listing(kind, queries * extra, width),
        "measure": costs.measuring(
            kind if segment.engine.can_measure else None, wanted, width, queries
        ),
        "build": costs.building(wanted, width) + scanning * wanted / segment.count,
    }
    way = min(seconds, key=seconds.__getitem__)
    if subset and subset.is_kept and way != "build":
        subset.spent += seconds[way]
        if subset.spent > seconds["build"]:
            subset.spent = 0.0
            return "build" if segment.subsets.has_room(subset) else way
    return way


def keep_engine(segment: Segment, subset: Subset) -> Engine | None:
    """Give a subset an engine of its own, if there is room for one."""
    if not segment.subsets.has_room(subset):
        return None
    engine = segment.build(segment.rows(subset.numbers), is_busy=True)
    segment.subsets.give(subset, engine)
    return engine


def first_kept(is_kept: Mask, k: int) -> tuple[Mask, Numbers]:
    """Which lists keep fewer than k, and for the others the flat positions of the first k."""
    queries, length = is_kept.shape
    kept = np.flatnonzero(is_kept)
    edges = kept.searchsorted(np.arange(0, (queries + 1) * length, length))
    places = np.append(kept, 0).take(edges[:-1, None] + np.arange(k), mode="clip")
    return edges[1:] - edges[:-1] < k, places
