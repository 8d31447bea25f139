"""Search short rows of about equal size, such as the TF-IDF of names, without adding up lists.

Put the columns in order, rarest first, and call what a row has from one column on its *tail*. If
that is the first column which the row shares with a query, their product lies within their tails:

    product² ≤ (the query tail's squares − unshared ones) × (the row tail's squares − unshared ones)

Each posting holds its tail's squares, and a signature with a bit for each of its columns. A bit
that only one signature has stands for an unshared column. So nearly every posting is ruled out as
it is read. A list has its largest tails first, so most of it is never read. A row that is ruled out
at its first shared column is rightly so; what becomes of it at later columns affects speed alone.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Floats, Ints, Numbers
from nearkin.engines.select import Collector, begin, finish, offer, review
from nearkin.engines.sparse.scan import (
    SQUARE,
    Postings,
    Queries,
    Query,
    Scratch,
    forget,
    offer_unseen,
    take_notes,
)
from nearkin.jit.memory import Bundle, prefetch
from nearkin.jit.routines import inlined, routine
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import count_bits, greater, lesser, lowest_bit

LONGEST_ROWS = 48  # values, on average; more would fill the 64 bits of a signature
LARGEST_K = 32  # for more neighbours the reach is too long to rule much out
EVEN = 1.01  # the most that the largest size may be, times the smallest
STEPS = 32  # a list is in the order of its tails' squares, to within one of so many steps
SLACK = 1e-5  # for rounding, mostly to float32, as a share of the sizes
# A search first supposes that the answer has a squared cosine of GUESS, which rules out more. Each
# time that proves false, it supposes less, until it supposes nothing.
GUESS, RETREAT, GUESSES = 0.6, 0.15, 3
GROUP = 16  # rows that are fetched together, and then measured


@dataclass
class Tails(Bundle):
    """The postings again, each list in its own order."""

    bits: Numbers  # of each column
    rows: Ints
    signatures: Numbers
    squares: NDArray[np.float32]  # for each posting: its tail's sum of squares, and the least one
    smallest: float  # of the rows' sizes
    largest: float


@dataclass
class Notes(Bundle):
    """One thread's notes on a query."""

    signatures: Numbers  # of its tails, by rank
    least: Floats  # the least square in each
    by_bit: Floats  # the least square among the columns that have each bit
    waiting: Ints  # rows to be measured


def suits(index: Postings) -> bool:
    """Whether the metric is made of products, and the rows are short and of about equal size."""
    form, sizes = index.kind.form, index.sizes
    is_even = 1e-6 < sizes.max() <= EVEN * sizes.min() < 1e6
    is_squared = not (index.kind.is_jaccard or form.is_gap or form.is_product)
    return bool(is_squared and is_even and len(index.values) <= LONGEST_ROWS * len(sizes))


def make_tails(index: Postings) -> Tails:
    count, lengths = len(index.list_rows), np.diff(index.list_starts)
    order = np.argsort(lengths, kind="stable")
    bits = np.empty(len(order), np.int64)
    bits[order] = np.arange(len(order)) % 64
    arrays = np.empty(count, np.int32), np.empty(count, np.int64), np.empty((count, 2), np.float32)
    tails = Tails(bits, *arrays, float(index.sizes.min()), float(index.sizes.max()))
    squares = np.tile([0, np.inf], (len(index.sizes), 1))
    signatures, places = np.zeros(len(index.sizes), np.int64), np.empty(STEPS + 2, np.int64)
    _fill(index, tails, order[::-1].copy(), signatures, squares, places)
    return tails


def make_notes(longest: int) -> Notes:
    arrays = np.empty(longest + 1, np.int64), np.empty(longest + 1), np.empty(64)
    return Notes(*arrays, np.empty(GROUP, np.int32))


@inlined
def _step(tails: Tails, square: float) -> int:
    """From 0 for a whole row to `STEPS` for next to nothing."""
    return int(greater(1 - square / tails.largest, 0.0) * STEPS)


@kernel
def _fill(
    index: Postings,
    tails: Tails,
    commonest_first: Numbers,
    signatures: Numbers,
    squares: Floats,
    places: Numbers,
) -> None:
    """Grow every row's tail by one column at a time, and write that list by a counting sort."""
    for rank in range(len(commonest_first)):
        column = commonest_first[rank]
        start, stop = index.list_starts[column], index.list_starts[column + 1]
        for step in range(STEPS + 2):
            places[step] = 0
        for at in range(start, stop):
            row, square = index.list_rows[at], index.list_values[at] * index.list_values[at]
            signatures[row] |= 1 << tails.bits[column]
            squares[row][0] += square
            squares[row][1] = lesser(squares[row][1], square)
            places[_step(tails, squares[row][0]) + 1] += 1
        for step in range(STEPS):
            places[step + 1] += places[step]
        for at in range(start, stop):
            row = index.list_rows[at]
            step = _step(tails, squares[row][0])
            place = start + places[step]
            places[step] += 1
            tails.rows[place], tails.signatures[place] = row, signatures[row]
            tails.squares[place][0], tails.squares[place][1] = squares[row][0], squares[row][1]


@inlined
def _needed(tails: Tails, collector: Collector, size: float) -> float:
    """A row within reach has at least this squared product, as total = sizes − 2 product.

    It is negative while a row that shares no column could be within reach.
    """
    product = greater((tails.smallest + size) * (1 - SLACK) - collector.reach[0], 0.0) / 2
    return product * product - SLACK * tails.largest * size - 1e-290


@routine
def _measure(
    scratch: Scratch, collector: Collector, query: Query, waiting: Ints, count: int
) -> None:
    index = scratch.postings
    for at in range(count):
        prefetch(index.columns, index.starts[waiting[at]])
        prefetch(index.values, index.starts[waiting[at]])
    for at in range(count):
        row = waiting[at]
        total = scratch.reader.total(scratch, collector.metric, row, row, query)
        if total <= collector.reach[0]:
            offer(collector, 0, collector.counts[0], row, total, total)
            review(collector, 0, collector.counts[0] + 1, query)


@routine
def _read_list(
    scratch: Scratch,
    tails: Tails,
    collector: Collector,
    own: Notes,
    query: Query,
    rank: int,
    column: int,
    guess: float,
    seen: int,
) -> int:
    """Measure the rows of one list that may matter. Returns how many rows have been by then."""
    index, signatures, squares = scratch.postings, tails.signatures, tails.squares
    mass, signature, least = query[0][rank][SQUARE], own.signatures[rank], own.least[rank]
    needed, count = greater(_needed(tails, collector, query[2]), guess), 0
    step = tails.largest / STEPS
    for at in range(index.list_starts[column], index.list_starts[column + 1]):
        theirs, square = signatures[at], squares[at][0]
        if (square + step) * mass < needed:
            break
        lacking, shared = (
            signature & ~theirs,
            square - squares[at][1] * count_bits(theirs & ~signature),
        )
        if (mass - least * count_bits(lacking)) * shared < needed:
            continue
        left = mass
        while lacking:
            left -= own.by_bit[lowest_bit(lacking)]
            lacking &= lacking - 1
        row = tails.rows[at]
        if left * shared < needed or scratch.is_seen[row]:
            continue
        prefetch(index.starts, row)
        scratch.is_seen[row], scratch.seen[seen], own.waiting[count] = 1, row, row
        seen, count = seen + 1, count + 1
        if count == GROUP:
            _measure(scratch, collector, query, own.waiting, count)
            needed, count = greater(_needed(tails, collector, query[2]), guess), 0
    _measure(scratch, collector, query, own.waiting, count)
    return seen


@inlined
def _sign(tails: Tails, queries: Queries, first: int, length: int, own: Notes) -> None:
    own.signatures[length], own.least[length] = 0, np.inf
    for rank in range(length):
        own.by_bit[tails.bits[queries.columns[first + rank]]] = np.inf
    for rank in range(length - 1, -1, -1):
        at = queries.order[first + rank]
        bit, square = tails.bits[queries.columns[at]], queries.values[at] * queries.values[at]
        own.signatures[rank] = own.signatures[rank + 1] | 1 << bit
        own.least[rank] = lesser(own.least[rank + 1], square)
        own.by_bit[bit] = lesser(own.by_bit[bit], square)


@kernel
def search(
    scratch: Scratch,
    tails: Tails,
    collector: Collector,
    queries: Queries,
    notes: Floats,
    own: Notes,
    radius: float,
    distances: Floats,
    ids: Numbers,
) -> None:
    """As `scan.search` does, and with the same answers."""
    for number in range(len(queries.sizes)):
        first, length = queries.starts[number], queries.starts[number + 1] - queries.starts[number]
        size, seen = queries.sizes[number], 0
        query = notes, length, size
        take_notes(scratch, queries, first, length, notes)
        _sign(tails, queries, first, length, own)
        begin(collector, 0, radius)
        for turn in range(GUESSES if radius < np.inf else 0, GUESSES + 1):
            guess = (GUESS - turn * RETREAT) * tails.largest * size if turn < GUESSES else -np.inf
            for rank in range(length):
                needed = greater(_needed(tails, collector, size), guess)
                if notes[rank][SQUARE] * tails.largest < needed:
                    break
                column = queries.columns[queries.order[first + rank]]
                seen = _read_list(scratch, tails, collector, own, query, rank, column, guess, seen)
            if _needed(tails, collector, size) >= guess:
                break
        if _needed(tails, collector, size) < 0:
            offer_unseen(scratch, collector, query)
        target = collector.targets[number]
        finish(collector, 0, query, radius, distances[target], ids[target])
        forget(scratch, queries, first, length, seen)
