"""The product of two sparse matrices, used one row at a time and never stored.

A row is added up in float64, in the order of its entries, so threads and batches change nothing.
Scratch space is one number for each column of the product.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from nearkin.base.arrays import Array, Floats, Ints, Numbers
from nearkin.base.threads import run, thread_count
from nearkin.engines.ranking import RANKED, sort, threshold
from nearkin.engines.select import spare
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.jit.interpreted import patient_kernel, stands_in_for
from nearkin.jit.memory import Bundle, prefetch
from nearkin.jit.routines import inlined, routine, separate

SECONDS_PER_STEP = 2e-9
BATCH_STEPS = 2**25  # between two looks for Ctrl-C
STEPS_PER_PLACE = 8  # what it costs to rank one column of a result, in steps of adding
AHEAD = 4  # rows being fetched while one is added
RUN = 64  # columns looked at between two checks of the room for candidates
LEAST = 5e-324  # the smallest number above zero


@dataclass
class Product(Bundle):
    """`left @ diag(weights) @ right`."""

    left: CsrMatrix
    right: CsrMatrix
    weights: Floats = field(default_factory=lambda: np.empty(0))  # with none, all are 1


@dataclass
class _Shortlist(Bundle):
    """One thread's candidates. Keys are negated scores, because `ranking` puts the least first."""

    factors: Floats
    every_column: Ints
    keys: Floats
    columns: Ints
    kept_keys: Floats
    scratch: Ints
    # The greatest key that can still be among the best, and the column that wins its ties.
    reach: Floats


def largest(
    product: Product,
    rows: Array,
    k: int | Numbers,
    excluded: CsrMatrix,
    n_jobs: int | None,
    factors: Floats | None = None,
) -> CsrMatrix:
    """The k largest positive entries in each of these rows, by value and then by column.

    Each column is first multiplied by its factor. Row r leaves out the columns of `excluded[r]`.
    Each row may have a k of its own.
    """
    width, rows = product.right.width, np.ascontiguousarray(rows, np.int64)
    steps = count_steps(product, rows)
    factors = np.ones(width) if factors is None else factors
    every_column = np.arange(width, dtype=np.int32)
    places = np.minimum(np.minimum(steps, k), width)
    starts = np.append(0, np.cumsum(places))
    columns, scores = np.empty(starts[-1], np.int32), np.zeros(starts[-1])
    length = _room(int(places.max(initial=0))) + RUN + 2 * RANKED

    def answer(call: Callable[..., None], part: slice) -> None:
        keys, kept_keys = np.empty((2, length))
        chosen, scratch = np.empty(length, np.int32), np.empty((3, length), np.int32)
        shortlist = _Shortlist(factors, every_column, keys, chosen, kept_keys, scratch, np.empty(2))
        out = starts[part.start : part.stop + 1], columns, scores
        call(product, excluded, shortlist, np.zeros(width), rows[part], steps[part], *out)

    in_batches(_largest, answer, steps + STEPS_PER_PLACE * places, n_jobs)
    found = CsrMatrix(starts, columns, scores, width)
    return found if scores.all() else found.only(scores > 0)


def weighted_sums(
    product: Product,
    rows: Array,
    factors: Floats,
    matrix: CsrMatrix,
    others: Array,
    n_jobs: int | None,
) -> Floats:
    """For each row of the product, two sums over the entries of another row, of `matrix`.

    An entry's weight is the square of the product's positive part in that column, after the
    column's factor. The sums are of weight × value, and of the weights.
    """
    order = np.argsort(rows, kind="stable")  # so that each row is added up once
    rows, others = rows[order].astype(np.int64), others[order].astype(np.int64)
    is_first = np.diff(rows, prepend=-1) > 0
    steps = np.zeros(len(rows), np.int64)
    steps[is_first] = count_steps(product, rows[is_first])
    steps += matrix.starts[others + 1] - matrix.starts[others]
    found, totals = np.empty((2, len(rows), 2))

    def answer(call: Callable[..., None], part: slice) -> None:
        sums = np.zeros(product.right.width)
        call(product, factors, matrix, sums, rows[part], others[part], found[part])

    in_batches(_weighted_sums, answer, steps, n_jobs)
    totals[order] = found
    return np.asarray(totals)


def warm_up() -> None:
    """Compile or load the kernels, and use them from now on."""
    for one in _count, _largest, _weighted_sums:
        one.for_job(np.inf)
    ones, rows = CsrMatrix.identity(1).with_values([1.0]), np.zeros(1, np.int64)
    largest(Product(ones, ones), rows, 1, ones, 1)
    weighted_sums(Product(ones, ones), rows, np.ones(1), ones, rows, 1)


def count_steps(product: Product, rows: Numbers) -> Numbers:
    """How many numbers are added for each of these rows."""
    steps = np.empty(len(rows), np.int64)
    entries = product.left.starts[rows + 1] - product.left.starts[rows]
    _count.for_job(entries.sum())(product, rows, steps)
    return steps


def in_batches(
    kernel: patient_kernel,
    answer: Callable[[Callable[..., None], slice], None],
    steps: Numbers,
    n_jobs: int | None,
) -> None:
    """Share rows among threads, in batches of about equal work."""
    done = np.cumsum(steps)
    total = int(done[-1]) if len(done) else 0
    call, threads = kernel.for_job(total), thread_count(n_jobs, total * SECONDS_PER_STEP)
    size = BATCH_STEPS if threads == 1 else min(BATCH_STEPS, total // (4 * threads))
    edges = {0, *np.searchsorted(done, np.arange(size, total, size)).tolist(), len(steps)}
    run(lambda ends: answer(call, slice(*ends)), pairwise(sorted(edges)), threads)


@patient_kernel
def _count(product: Product, rows: Numbers, steps: Numbers) -> None:
    left, starts = product.left, product.right.starts
    for number in range(len(rows)):
        count = 0
        for at in range(left.starts[rows[number]], left.starts[rows[number] + 1]):
            count += starts[left.columns[at] + 1] - starts[left.columns[at]]
        steps[number] = count


def _prefetch_row(matrix: CsrMatrix, row: int) -> None:
    if matrix.starts[row] < matrix.starts[row + 1]:
        prefetch(matrix.columns, matrix.starts[row])
        if len(matrix.values):
            prefetch(matrix.values, matrix.starts[row])


@stands_in_for(_prefetch_row)
def fetch_row(matrix: CsrMatrix, row: int) -> None:
    """Start to bring a row into the cache."""


@stands_in_for(threshold)
def _threshold(keys: Floats, count: int, rank: int, leeway: int) -> tuple[float, int]:
    return np.sort(keys[:count])[rank - 1], rank


@stands_in_for(sort)
def _sort(keys: Floats, columns: Ints, count: int, order: Ints, scratch: Ints) -> Array:
    return np.lexsort((columns[:count], keys[:count]))


@separate
def _add_up(product: Product, row: int, sums: Floats) -> None:
    left, right = product.left, product.right
    stop = left.starts[row + 1]
    for at in range(left.starts[row], stop):
        if at + AHEAD < stop:
            fetch_row(right, left.columns[at + AHEAD])
        middle = left.columns[at]
        weight = left.values[at] if len(left.values) else 1.0
        if len(product.weights):
            weight *= product.weights[middle]
        if len(right.values):
            for entry in range(right.starts[middle], right.starts[middle + 1]):
                sums[right.columns[entry]] += weight * right.values[entry]
        else:
            for entry in range(right.starts[middle], right.starts[middle + 1]):
                sums[right.columns[entry]] += weight


@inlined
def _room(k: int) -> int:
    """How many candidates may gather before they are cut down to about k."""
    return 2 * k + RUN


@routine
def _order(shortlist: _Shortlist, k: int, count: int) -> int:
    """Sort the candidates, and keep the first k. Returns how many there are."""
    keys, columns, scratch = shortlist.keys, shortlist.columns, shortlist.scratch
    order, count = _sort(keys, columns, count, scratch[0], scratch[1]), min(count, k)
    for rank in range(count):
        shortlist.kept_keys[rank], scratch[2][rank] = keys[order[rank]], columns[order[rank]]
    for rank in range(count):
        keys[rank], columns[rank] = shortlist.kept_keys[rank], scratch[2][rank]
    return count


@separate
def _shorten(shortlist: _Shortlist, k: int, count: int) -> int:
    """Drop candidates that k others beat. Returns how many are left."""
    keys, columns, kept = shortlist.keys, shortlist.columns, 0
    reach = _threshold(keys, count, k, spare(k))[0]
    for at in range(count):
        key = keys[at]
        keys[kept], columns[kept] = key, columns[at]
        kept += int(key <= reach)
    shortlist.reach[0], shortlist.reach[1] = reach, np.inf
    if 2 * kept > k + _room(k):  # by ties, which must not keep coming
        kept = _order(shortlist, k, kept)
        shortlist.reach[0], shortlist.reach[1] = keys[k - 1], columns[k - 1]
    return kept


@inlined
def _sift(
    shortlist: _Shortlist, k: int, count: int, sums: Floats, columns: Ints, start: int, stop: int
) -> int:
    """Take candidates from `columns[start:stop]`. Their sums are cleared, so none comes twice."""
    while start < stop:
        reach, last, end = shortlist.reach[0], shortlist.reach[1], min(start + RUN, stop)
        for at in range(start, end):
            column = columns[at]
            key, sums[column] = -sums[column] * shortlist.factors[column], 0.0
            if key <= reach:
                shortlist.keys[count], shortlist.columns[count] = key, column
                count += int(key < reach) | int(column < last)
        if count > _room(k):
            count = _shorten(shortlist, k, count)
        start = end
    return count


@patient_kernel
def _largest(
    product: Product,
    excluded: CsrMatrix,
    shortlist: _Shortlist,
    sums: Floats,
    rows: Numbers,
    steps: Numbers,
    starts: Numbers,
    columns: Ints,
    scores: Floats,
) -> None:
    left, right = product.left, product.right
    for number in range(len(rows)):
        row, k, count = rows[number], starts[number + 1] - starts[number], 0
        shortlist.reach[0], shortlist.reach[1] = -LEAST, np.inf
        _add_up(product, row, sums)
        for at in range(excluded.starts[row], excluded.starts[row + 1]):
            sums[excluded.columns[at]] = 0.0
        if steps[number] > len(sums):
            count = _sift(shortlist, k, 0, sums, shortlist.every_column, 0, len(sums))
        else:
            for at in range(left.starts[row], left.starts[row + 1]):
                start, stop = right.starts[left.columns[at]], right.starts[left.columns[at] + 1]
                count = _sift(shortlist, k, count, sums, right.columns, start, stop)
        if count > k + spare(k):
            count = _shorten(shortlist, k, count)
        for rank in range(_order(shortlist, k, count)):
            columns[starts[number] + rank] = shortlist.columns[rank]
            scores[starts[number] + rank] = -shortlist.keys[rank]


@patient_kernel
def _weighted_sums(
    product: Product,
    factors: Floats,
    matrix: CsrMatrix,
    sums: Floats,
    rows: Numbers,
    others: Numbers,
    found: Floats,
) -> None:
    left, right = product.left, product.right
    for number in range(len(rows)):
        row, total, weights = rows[number], 0.0, 0.0
        if number == 0 or row != rows[number - 1]:
            _add_up(product, row, sums)
        for at in range(matrix.starts[others[number]], matrix.starts[others[number] + 1]):
            share = max(sums[matrix.columns[at]] * factors[matrix.columns[at]], 0.0)
            total, weights = total + share * share * matrix.values[at], weights + share * share
        found[number][0], found[number][1] = total, weights
        if number + 1 < len(rows) and row != rows[number + 1]:
            for at in range(left.starts[row], left.starts[row + 1]):
                middle = left.columns[at]
                for entry in range(right.starts[middle], right.starts[middle + 1]):
                    sums[right.columns[entry]] = 0.0
