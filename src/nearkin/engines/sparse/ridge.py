"""Many small ridge regressions, each of one column of a matrix of ones on a few other columns.

Let G = Xᵀ diag(weights) X, and let S be a subset of the columns that holds j. Then column j of
P = (G + diag(penalties))[S, S]⁻¹ is the whole regression of j on the rest of S: the coefficient of
column i is -P[i, j] / P[j, j].

G is never stored. Each of its rows is added up once, and handed to all the subsets that need it.
Memory is one float64 for each pair within a subset. Threads and batches change no bit.
"""

import math
from collections.abc import Callable

import numpy as np

from nearkin.base.arrays import Floats, Numbers
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.engines.sparse.products import AHEAD, Product, count_steps, fetch_row, in_batches
from nearkin.jit.interpreted import patient_kernel
from nearkin.jit.routines import inlined, separate


def inverse_columns(
    gram: Product, subsets: CsrMatrix, penalties: Floats, n_jobs: int | None
) -> Floats:
    """P[i, j] for each entry i of each row j of `subsets`.

    Row j of `subsets` includes j. Its entries ascend, as do those in the rows of `gram.right`.
    Every column has a penalty above 0.
    """
    sizes, rows = subsets.lengths(), np.arange(len(subsets))
    # Each subset has a block: the lower triangle of G[S, S], one row after another.
    block_starts = np.append(0, np.cumsum(sizes * (sizes + 1) // 2))
    blocks, found = np.empty(block_starts[-1]), np.zeros(len(subsets.columns))
    places = np.arange(len(found), dtype=float) - np.repeat(subsets.starts[:-1], sizes)
    holders = subsets.with_values(places).transposed()  # each column's subsets, and its place there
    copied = np.bincount(subsets.columns, places + 1, len(rows)).astype(np.int64)

    def fill(call: Callable[..., None], part: slice) -> None:
        call(gram, subsets, holders, block_starts, blocks, np.zeros(len(rows)), rows[part])

    def solve(call: Callable[..., None], part: slice) -> None:
        call(subsets, block_starts, blocks, penalties, found, rows[part])

    in_batches(_fill_blocks, fill, count_steps(gram, rows) // 2 + 2 * copied, n_jobs)
    in_batches(_solve_blocks, solve, sizes**3 // 6 + sizes**2, n_jobs)
    return found


def warm_up() -> None:
    """Compile or load the kernels, and use them from now on."""
    for one in _fill_blocks, _solve_blocks:
        one.for_job(np.inf)
    ones = CsrMatrix.identity(1)
    inverse_columns(Product(ones, ones, np.ones(1)), ones, np.ones(1), 1)


@separate
def _add_up_to_diagonal(gram: Product, row: int, sums: Floats) -> None:
    left, right = gram.left, gram.right
    stop = left.starts[row + 1]
    for at in range(left.starts[row], stop):
        if at + AHEAD < stop:
            fetch_row(right, left.columns[at + AHEAD])
        middle = left.columns[at]
        weight, entry = gram.weights[middle], right.starts[middle]
        while right.columns[entry] < row:  # this ends, because `row` itself is among them
            sums[right.columns[entry]] += weight
            entry += 1
        sums[row] += weight


@patient_kernel
def _fill_blocks(
    gram: Product,
    subsets: CsrMatrix,
    holders: CsrMatrix,
    block_starts: Numbers,
    blocks: Floats,
    sums: Floats,
    rows: Numbers,
) -> None:
    for number in range(len(rows)):
        row = rows[number]
        stop = holders.starts[row + 1]
        # Only the sums that will be read are cleared.
        for at in range(holders.starts[row], stop):
            if at + AHEAD < stop:
                fetch_row(subsets, holders.columns[at + AHEAD])
            first = subsets.starts[holders.columns[at]]
            for other in range(int(holders.values[at]) + 1):
                sums[subsets.columns[first + other]] = 0.0
        _add_up_to_diagonal(gram, row, sums)
        for at in range(holders.starts[row], stop):
            subset, place = holders.columns[at], int(holders.values[at])
            first, start = subsets.starts[subset], block_starts[subset] + _triangle(place)
            for other in range(place + 1):
                blocks[start + other] = sums[subsets.columns[first + other]]


@inlined
def _triangle(rows: int) -> int:
    """How many entries so many rows of a lower triangle have."""
    return rows * (rows + 1) >> 1


@inlined
def _dot(first: Floats, start: int, second: Floats, other_start: int, count: int) -> float:
    """Two running sums, so that each addition need not wait for the last."""
    even, odd = 0.0, 0.0
    for pair in range(count >> 1):
        even += first[start + 2 * pair] * second[other_start + 2 * pair]
        odd += first[start + 2 * pair + 1] * second[other_start + 2 * pair + 1]
    if count & 1:
        even += first[start + count - 1] * second[other_start + count - 1]
    return even + odd


@separate
def _factor(blocks: Floats, start: int, size: int) -> None:
    """Cholesky's method: replace a block B by the L for which L Lᵀ = B."""
    for column in range(size):
        own = start + _triangle(column)
        rest = blocks[own + column] - _dot(blocks, own, blocks, own, column)
        blocks[own + column] = math.sqrt(rest)
        scale, lower = 1 / blocks[own + column], own
        for row in range(column + 1, size):
            lower += row
            rest = blocks[lower + column] - _dot(blocks, lower, blocks, own, column)
            blocks[lower + column] = rest * scale


@patient_kernel
def _solve_blocks(
    subsets: CsrMatrix,
    block_starts: Numbers,
    blocks: Floats,
    penalties: Floats,
    found: Floats,
    rows: Numbers,
) -> None:
    for number in range(len(rows)):
        subset = rows[number]
        first, start = subsets.starts[subset], block_starts[subset]
        size = subsets.starts[subset + 1] - first
        for row in range(size):
            blocks[start + _triangle(row) + row] += penalties[subsets.columns[first + row]]
        _factor(blocks, start, size)
        # Solve L y = e, where e is 1 at the subset's own column; then Lᵀ x = y, in place.
        for row in range(size):
            own, wanted = start + _triangle(row), 1.0 * (subsets.columns[first + row] == subset)
            found[first + row] = (wanted - _dot(blocks, own, found, first, row)) / blocks[own + row]
        for row in range(size - 1, -1, -1):
            own = start + _triangle(row)
            solved = found[first + row] / blocks[own + row]
            found[first + row] = solved
            for column in range(row):
                found[first + column] -= solved * blocks[own + column]
