"""One query's way through segments, removals and filters, in a few compiled calls.

`searches` gives the same answers. It is made for batches, and its calls to NumPy would take a lone
query many times as long as its search. Importing this module loads kernels.
"""

import math

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.results import Neighbours
from nearkin.engines.listed import Pad
from nearkin.engines.shortlist import (
    NO_BITS,
    NO_NUMBERS,
    NO_STAMPS,
    TOO_SHORT,
    are_rows,
    as_bits,
    merge,
)
from nearkin.index.filtered import GROWTH, first_length, keep_engine, quickest
from nearkin.index.ids import Ids
from nearkin.index.segments import TINY_CELLS, TINY_ROWS, Segment
from nearkin.index.snapshot import Snapshot
from nearkin.index.subsets import Subset

LONGEST = 2**14  # of a list; `searches` weighs other ways before it asks for more
_COUNTING = np.arange(TINY_ROWS)[None]
Answer = tuple[Floats, Ids]
_FLOAT, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)


def nearest(now: Snapshot, query: Array, k: int, n_jobs: int | None) -> Answer | None:
    """The distances and ids for a dense query of shape (1, columns). None if `searches` must do it.

    Segments are taken in order, and each need only beat the k-th distance so far. This is
    `nearest_wanted` without a filter, where every line saved is a good share of a tree's time.
    """
    best, ranks = np.empty((1, k)), np.empty((2, k), _INTEGER)
    query, count, start, radius = np.ascontiguousarray(query, _FLOAT), 0, 0, math.inf
    for segment, alive in now.views:
        rows = segment.count
        if segment.is_tiny:
            distances, length = _from_pad(now, segment, query, radius), rows
            places = None if distances is None else _COUNTING[:, :rows]
        else:
            length = k if alive == rows else _despite_removals(k, alive, rows, 0)
            length = min(length, rows)
            distances, places = segment.engine.nearest(query, length, n_jobs, radius)
        if places is not None and places.item(0) >= 0:
            stamps = segment.stamps if alive < rows else NO_STAMPS
            count = merge(
                distances, places, length == rows, NO_NUMBERS, NO_BITS, NO_NUMBERS, stamps, alive,
                segment.int_ids, start, count, best, ranks,
            )  # fmt: skip
            if count == k:
                radius = best.item(-1)
            elif count == TOO_SHORT:
                return nearest_wanted(now, query, k, None, None, n_jobs)
        start += rows
    if count == k and now.schema.id_type is _INTEGER:
        return best, ranks[:1]
    return _answer(now, best[:, :count], ranks[:, :count])


def nearest_wanted(
    now: Snapshot,
    query: Array,
    k: int,
    subsets: list[Subset] | None,
    exclusions: list[Numbers] | None,
    n_jobs: int | None,
) -> Answer | None:
    """`nearest` among each segment's rows that are in its subset and not among its exclusions."""
    best, ranks = np.empty((1, k)), np.empty((2, k), _INTEGER)
    query, count = np.ascontiguousarray(query, _FLOAT), 0
    for at, (segment, alive) in enumerate(now.views):
        subset = subsets[at] if subsets else None
        if subset and not len(subset.found):
            continue
        rows, excluded = segment.count, exclusions[at] if exclusions else NO_NUMBERS
        engine, numbers, bits, length = None, NO_NUMBERS, NO_BITS, 0
        way = "measure" if segment.is_tiny else _way(segment, subset, k) if subset else "lengthen"
        if way == "measure":
            distances, places = _measured(now, segment, subset, query)
        elif subset and way == "lengthen":
            if subset.bits is None:
                subset.bits = as_bits(subset.found, rows)
            engine, bits, wanted = segment.engine, subset.bits, min(len(subset.found), rows)
            length = first_length(k, wanted * alive // rows + 1, rows + 1, len(excluded))
        else:
            engine = (subset.engine or keep_engine(segment, subset)) if subset else segment.engine
            if engine is None:
                return None
            numbers = subset.numbers if subset else NO_NUMBERS
            length = _despite_removals(k, alive, rows, len(excluded))
        stamps = segment.stamps if alive < rows else NO_STAMPS
        while True:
            if engine:
                length, radius = min(length, engine.count), best.item(-1) if count == k else np.inf
                distances, places = engine.nearest(query, length, n_jobs, radius)
            merged = merge(
                distances, places, not engine or length == engine.count, numbers, bits, excluded,
                stamps, alive, segment.int_ids, now.starts[at], count, best, ranks,
            )  # fmt: skip
            if merged != TOO_SHORT:
                break
            length *= GROWTH
            if length > LONGEST:  # the wanted rows are all far away
                return None
        count = merged
    if count == k and now.schema.id_type is _INTEGER:
        return best, ranks[:1]
    return _answer(now, best[:, :count], ranks[:, :count])


def _despite_removals(k: int, alive: int, rows: int, excluded: int) -> int:
    """The length of list to ask for. The share of removed rows is rounded, so that it is cached."""
    return first_length(k, 256 * alive // rows or 1, 256, excluded)


def _answer(now: Snapshot, best: Floats, ranks: Numbers) -> Answer:
    if now.schema.id_type.kind == "i":
        return best, ranks[:1].astype(now.schema.id_type)
    return best, now.few_ids_at(ranks[1].tolist())


def _measured(now: Snapshot, segment: Segment, subset: Subset | None, query: Floats) -> Neighbours:
    """A list of all the rows of a subset, or of a tiny segment."""
    if subset is None:
        own = _COUNTING[0, : segment.count]
    else:
        is_usable = subset.is_kept or are_rows(subset.found, segment.count)
        own = subset.found if is_usable else subset.numbers
    if not segment.is_tiny:
        return segment.engine.distances(query[0], own)[None], own[None]
    distances = _from_pad(now, segment, query, np.inf)
    assert distances is not None
    return distances.take(own, axis=1), own[None]


def _way(segment: Segment, subset: Subset, k: int) -> str:
    if subset.engine:
        return "build"
    size = len(subset.found)
    if not subset.is_kept and size <= segment.measured.get(k, 0):
        return "measure"
    wanted = min(size, segment.count)
    way = quickest(segment, subset, wanted, 1, first_length(k, wanted, segment.count, 0) - k)
    if way == "measure":  # then so it is for any new filter that is no larger
        segment.measured[k] = max(size, segment.measured.get(k, 0))
    return way


def _from_pad(now: Snapshot, segment: Segment, query: Floats, radius: float) -> Floats | None:
    """The distances to a segment that the next addition replaces, and so repays no engine."""
    try:
        pad = now.pads.pop()
    except IndexError:
        pad = None
    if pad is None or pad.metric is not segment.metric:
        pad = Pad(segment.metric, query, min(TINY_ROWS, TINY_CELLS // segment.width + 1))
    distances = pad.distances(segment.rows(), query, radius)
    now.pads.append(pad)
    return distances
