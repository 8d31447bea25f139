"""One query's way through segments, removals and filters, in a few compiled calls.

`searches` gives the same answers. It is made for batches, and its calls to NumPy would take a lone
query many times as long as its search. Importing this module loads kernels.
"""

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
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

_COUNTING = np.arange(TINY_ROWS)[None]


def nearest(
    now: Snapshot,
    query: Array,
    k: int,
    subsets: list[Subset] | None,
    exclusions: list[Numbers] | None,
    n_jobs: int | None,
) -> tuple[Floats, Ids] | None:
    """The distances and ids for a dense query of shape (1, columns). None if `searches` must do it.

    Segments are taken in order, and each need only beat the k-th distance so far.
    """
    best, ranks = np.empty((1, k)), np.empty((2, k), np.int64)
    query = np.ascontiguousarray(query, np.float64)
    has_int_ids = now.schema.id_type.kind == "i"
    count = start = 0
    for at, (segment, alive) in enumerate(now.views):
        rows, subset = segment.count, subsets and subsets[at]
        stamps = segment.stamps if alive < rows else NO_STAMPS
        excluded = exclusions[at] if exclusions else NO_NUMBERS
        ids = segment.int_ids if has_int_ids else NO_NUMBERS
        numbers, bits, length, is_whole = NO_NUMBERS, NO_BITS, k, True
        radius = best.item(-1) if count == k else np.inf
        if subset and not len(subset.found):
            start += rows
            continue
        if segment.is_tiny and not subset:
            engine, distances = None, _from_pad(now, segment, query, radius)
            if distances is None:
                start += rows
                continue
            places = _COUNTING[:, :rows]
        elif not subset:
            engine = segment.engine
            if alive < rows or exclusions:
                length = first_length(k, 64 * alive // rows + 1, 65, len(excluded))
        else:
            engine, size = subset.engine, len(subset.found)
            way = "lengthen" if engine else _way(segment, subset, k)
            if way == "build":
                engine = keep_engine(segment, subset)
                if engine is None:
                    return None
            if engine:
                numbers = subset.numbers
                length = first_length(k, 64 * alive // rows + 1, 65, len(excluded))
            elif way == "lengthen":
                if subset.bits is None:
                    subset.bits = as_bits(subset.found, rows)
                engine, bits = segment.engine, subset.bits
                length = first_length(
                    k, min(size, rows) * alive // rows + 1, rows + 1, len(excluded)
                )
            else:
                is_checked = subset.is_kept or are_rows(subset.found, rows)
                own = subset.found if is_checked else subset.numbers
                if segment.is_tiny:
                    distances = _from_pad(now, segment, query, np.inf)
                    assert distances is not None
                    distances = distances.take(own, axis=1)
                else:
                    distances = segment.engine.distances(query[0], own)[None]
                places = own[None]
        while True:
            if engine:
                is_whole = length >= engine.count
                length = engine.count if is_whole else length
                distances, places = engine.nearest(query, length, n_jobs, radius)
                if places.item(0) < 0:
                    break
            merged = merge(
                distances, places, is_whole, numbers, bits, excluded, stamps, alive, ids, start,
                count, best, ranks,
            )  # fmt: skip
            if merged != TOO_SHORT:
                count = merged
                break
            length *= GROWTH
            if length > 256 * k and length > 4096:  # the wanted rows are all far away
                return None
        start += rows
    if count < k:
        best, ranks = best[:, :count], ranks[:, :count]
    if has_int_ids:
        return best, ranks[:1].astype(now.schema.id_type, copy=False)
    return best, now.few_ids_at(ranks[1].tolist())


def _way(segment: Segment, subset: Subset, k: int) -> str:
    size = len(subset.found)
    if segment.is_tiny or (not subset.is_kept and size <= segment.measured.get(k, 0)):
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
