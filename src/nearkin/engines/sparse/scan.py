"""Search the inverted index, one query at a time.

Columns are read rarest first, and each adds to the *gains* of its rows (see `rows`). Before a long
list, the gain still to come is bounded; if no unseen row can come within reach, and few seen ones
can, the rest is skipped and those few are measured.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Floats, Ints, Numbers
from nearkin.engines.distance import KernelMetric
from nearkin.engines.ranking import PADDING, threshold
from nearkin.engines.select import Collector, begin, finish, narrow, offer, review, spare
from nearkin.engines.sparse.rows import CLOSE, Kind
from nearkin.jit.memory import Bundle, prefetch
from nearkin.jit.routines import inlined, routine
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import greater, lesser

LEVEL_BITS = 2  # a column's level is 0 if at least a quarter of the rows use it, 1 for a sixteenth…
MEASURING = 24  # postings that could be read in the time of one exact total

# Notes on a query. The first two are by entry, from 1; the rest are by rank in reading order, and
# cover that entry and all later ones.
VALUE, SHARED_WITH, MOST, LEAST, SQUARE, SIZE = range(6)

Query = tuple[Floats, int, float]  # its notes, its number of entries and its size
Rest = tuple[float, float, float, float, float]  # see `_rest`


@dataclass
class Postings(Bundle):
    kind: Kind
    starts: Numbers  # the rows, as CSR
    columns: Ints
    values: Floats
    sizes: Floats
    by_size: Ints  # row numbers in order of size, then number
    size_ends: Ints  # where each run of equal sizes ends in that order
    list_starts: Numbers  # the same rows, as CSC
    list_rows: Ints
    list_values: Floats
    extremes: Floats  # each column's least and greatest value
    levels: Ints
    norms: Floats  # by level and row: the norm over the columns of that level or a lower one
    largest_norms: Floats
    longest: int  # the most values in a row


@dataclass
class Queries(Bundle):
    starts: Numbers
    columns: Ints
    values: Floats
    order: Numbers  # each query's entries, rarest first
    sizes: Floats


class _Reader:
    @staticmethod
    def total(scratch: Scratch, metric: KernelMetric, row: int, later: int, query: Query) -> float:
        """The exact total: the row's columns in order, then the query's other ones."""
        (notes, length, size), index = query, scratch.postings
        kind, term = index.kind, metric.form.term
        if index.starts[later] < index.starts[later + 1]:
            prefetch(index.columns, index.starts[later])
            prefetch(index.values, index.starts[later])
        own = others = product = 0.0
        for at in range(index.starts[row], index.starts[row + 1]):
            note, value = notes[scratch.entries[index.columns[at]]], index.values[at]
            own, product = own + term(value, note[VALUE], 0.0), product + value * note[VALUE]
            note[SHARED_WITH] = row
        if kind.is_cosine and 2 - 2 * product >= CLOSE:
            return 2 - 2 * product
        for entry in range(1, length + 1):
            others += term(0.0, notes[entry][VALUE], 0.0) * (notes[entry][SHARED_WITH] != row)
        return _ending(kind, own + others, index.sizes[row] + size)


@dataclass
class Scratch(Bundle):
    """One thread's working space. Between queries, `gains`, `is_seen` and `entries` are zero."""

    reader: type[_Reader]
    postings: Postings
    gains: Floats
    is_seen: NDArray[np.uint8]
    seen: Ints
    uppers: Floats
    entries: Ints  # for each column, the query's entry


def make_scratch(postings: Postings) -> Scratch:
    count = len(postings.sizes)
    return Scratch(
        reader=_Reader,
        postings=postings,
        gains=np.zeros(count),
        is_seen=np.zeros(count, np.uint8),
        seen=np.empty(count + 1, np.int32),
        uppers=np.empty(count + PADDING),
        entries=np.zeros(len(postings.levels), np.int32),
    )


@inlined
def _ending(kind: Kind, total: float, sizes: float) -> float:
    """For Jaccard distance, the number of differing columns as a share of the union."""
    if kind.is_jaccard:
        return total / ((sizes + total) / 2) if total > 0 else 0.0
    return total


@inlined
def _gain(kind: Kind, value: float, wanted: float) -> float:
    if kind.form.is_gap:
        return 2 * lesser(abs(value), abs(wanted)) * ((value > 0) == (wanted > 0))
    return value * (wanted * kind.factor)


@kernel
def search(
    scratch: Scratch,
    collector: Collector,
    queries: Queries,
    notes: Floats,
    radius: float,
    distances: Floats,
    ids: Numbers,
) -> None:
    """Answer a batch of queries. `notes` has two more rows than the longest has entries."""
    index = scratch.postings
    for number in range(len(queries.sizes)):
        first, length = queries.starts[number], queries.starts[number + 1] - queries.starts[number]
        query, seen, rank, level = (notes, length, queries.sizes[number]), 0, 0, 0
        take_notes(scratch, queries, first, length, notes)
        begin(collector, 0, radius)
        while rank < length:
            at = queries.order[first + rank]
            column, level = queries.columns[at], index.levels[queries.columns[at]]
            start, stop = index.list_starts[column], index.list_starts[column + 1]
            if stop - start > seen + 256 and _can_stop(
                scratch, collector, query, rank, level, seen, stop - start
            ):
                break
            seen, rank = _accumulate(scratch, start, stop, queries.values[at], seen), rank + 1
        _offer_seen(scratch, collector, query, rank, level, seen)
        if rank == length:
            offer_unseen(scratch, collector, query)
        finish(
            collector,
            0,
            query,
            radius,
            distances[collector.targets[number]],
            ids[collector.targets[number]],
        )
        forget(scratch, queries, first, length, seen)


@inlined
def forget(scratch: Scratch, queries: Queries, first: int, length: int, seen: int) -> None:
    for at in range(seen):
        scratch.gains[scratch.seen[at]] = scratch.is_seen[scratch.seen[at]] = 0
    for at in range(first, first + length):
        scratch.entries[queries.columns[at]] = 0


@inlined
def take_notes(scratch: Scratch, queries: Queries, first: int, length: int, notes: Floats) -> None:
    index = scratch.postings
    notes[0][VALUE] = notes[length][MOST] = notes[length][LEAST] = 0.0
    notes[length][SQUARE] = notes[length][SIZE] = 0.0
    for rank in range(length - 1, -1, -1):
        scratch.entries[queries.columns[first + rank]] = rank + 1
        notes[rank + 1][VALUE], notes[rank + 1][SHARED_WITH] = queries.values[first + rank], -1
        at, note, later = queries.order[first + rank], notes[rank], notes[rank + 1]
        column, value = queries.columns[at], queries.values[at]
        low = _gain(index.kind, index.extremes[0][column], value)
        high = _gain(index.kind, index.extremes[1][column], value)
        note[MOST] = later[MOST] + greater(greater(low, high), 0.0)
        note[LEAST] = later[LEAST] + lesser(lesser(low, high), 0.0)
        note[SQUARE] = later[SQUARE] + value * value + 1e-300
        note[SIZE] = later[SIZE] + index.kind.form.term(0.0, value, 0.0)


@routine
def _accumulate(scratch: Scratch, start: int, stop: int, wanted: float, seen: int) -> int:
    """Add one column's gains. Returns how many rows have been seen by then."""
    index = scratch.postings
    for at in range(start, stop):
        row = index.list_rows[at]
        scratch.gains[row] += _gain(index.kind, index.list_values[at], wanted)
        scratch.seen[seen] = row
        seen += 1 - scratch.is_seen[row]
        scratch.is_seen[row] = 1
    return seen


@inlined
def _rest(index: Postings, query: Query, rank: int) -> Rest:
    """Bounds on the gain of the unread columns: the least, the most, and the most per unit of a
    row's norm. Then the rounding error, as a fixed part and per unit of a row's size."""
    (notes, length, size), kind = query, index.kind
    slack = 0.0 if kind.is_jaccard else (index.longest + length + 16) * 2.0**-49
    mass = size
    if kind.form.is_product:
        mass = math.sqrt(notes[0][SQUARE]) * index.largest_norms[len(index.largest_norms) - 1]
    per_norm = kind.factor * math.sqrt(notes[rank][SQUARE]) * (1 + slack)
    error = 0.0 if kind.is_jaccard else slack * mass + 1e-290
    return notes[rank][LEAST], notes[rank][MOST], per_norm, error, slack


@inlined
def _bounds(
    scratch: Scratch, query: Query, rest: Rest, level: int, row: int
) -> tuple[float, float]:
    index, (least, most, per_norm, error, slack) = scratch.postings, rest
    own = 1.0 if index.kind.is_cosine else index.sizes[row]
    if not index.kind.form.is_gap:  # Cauchy–Schwarz
        most = lesser(most, per_norm * index.norms[level][row])
    total, error = own + query[2] - scratch.gains[row], error + slack * own
    lower, upper = total - most - error, total - least + error
    return _ending(index.kind, lower, own + query[2]), _ending(index.kind, upper, own + query[2])


@routine
def _narrow_by_seen(
    scratch: Scratch, collector: Collector, query: Query, rank: int, seen: int
) -> None:
    rest, reach, count = _rest(scratch.postings, query, rank), collector.reach[0], 0
    for at in range(seen):
        upper = _bounds(scratch, query, rest, 0, scratch.seen[at])[1]
        scratch.uppers[count] = upper
        count += upper <= reach
    if count >= collector.k:
        narrow(collector, 0, threshold(scratch.uppers, count, collector.k, spare(collector.k))[0])


@inlined
def _least_unseen(index: Postings, query: Query, rank: int, level: int) -> float:
    """A lower bound on the total of a row that has none of the columns read so far."""
    (notes, _, size), (_, most, per_norm, error, slack) = query, _rest(index, query, rank)
    unmatched = notes[0][SIZE] - notes[rank][SIZE]
    if index.kind.is_jaccard:
        return unmatched / size * (1 - 2.0**-50)
    if not index.kind.form.is_gap:
        most = lesser(most, per_norm * index.largest_norms[level])
    lower = index.sizes[index.by_size[0]] * (1 - slack) + size - most - error
    return lower if index.kind.form.is_product else greater(lower, unmatched * (1 - slack) - error)


@routine
def _can_stop(
    scratch: Scratch,
    collector: Collector,
    query: Query,
    rank: int,
    level: int,
    seen: int,
    length: int,
) -> bool:
    """Whether the unread columns can be skipped, and that beats reading a list of this length."""
    _narrow_by_seen(scratch, collector, query, rank, seen)
    rest, reach, count = _rest(scratch.postings, query, rank), collector.reach[0], 0
    if _least_unseen(scratch.postings, query, rank, level) <= reach:
        return False
    for at in range(seen):
        count += _bounds(scratch, query, rest, level, scratch.seen[at])[0] <= reach
    return count * MEASURING * (1 + query[1] // 16) < length + 2 * seen


@routine
def _offer_seen(
    scratch: Scratch, collector: Collector, query: Query, rank: int, level: int, seen: int
) -> None:
    rest = _rest(scratch.postings, query, rank)
    for at in range(seen):
        lower, upper = _bounds(scratch, query, rest, level, scratch.seen[at])
        if lower <= collector.reach[0]:
            offer(collector, 0, collector.counts[0], scratch.seen[at], lower, upper)
            review(collector, 0, collector.counts[0] + 1, query)


@routine
def offer_unseen(scratch: Scratch, collector: Collector, query: Query) -> None:
    """Rows that share no column with the query: their totals rise with their sizes."""
    index, at, taken = scratch.postings, 0, 0
    while at < len(index.by_size):
        row, end = index.by_size[at], index.size_ends[at]
        total = _ending(index.kind, index.sizes[row] + query[2], index.sizes[row] + query[2])
        if total > collector.reach[0]:
            return
        if not scratch.is_seen[row]:
            offer(collector, 0, collector.counts[0], row, total, total)
            review(collector, 0, collector.counts[0] + 1, query)
            taken += 1
        at += 1
        if taken == collector.k or at == end:  # later rows of this size would lose the tie
            at, taken = end, 0
