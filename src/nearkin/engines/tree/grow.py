"""Build the tree.

The layout is implicit. Leaves are full, but for the last. A range of 2^h leaves that starts at a
multiple of 2^h is cut at its middle leaf. Boxes are drawn around what ends up inside them, so the
quality of the cuts affects speed alone.
"""

from dataclasses import dataclass

import numpy as np
from numba import float64

from nearkin.base.arrays import Array, Floats, Ints, Numbers
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.contract import Rows
from nearkin.engines.distance import LANES
from nearkin.engines.ranking import PADDING, threshold
from nearkin.jit.memory import Bundle, aligned, section
from nearkin.jit.routines import inlined, routine
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import (
    bits,
    count_bits,
    full,
    greater,
    greatest,
    least,
    lesser,
    like,
    load,
    lowest_bit,
    store,
)

LEAF = 32  # rows; more would save boxes but measure more rows that are far away
FANOUT = 8  # boxes tested by one vector
SAMPLED_LEAVES = 8  # looked at to find a range's widest column
GLIMPSE = 8  # rows taken from each


@dataclass
class Tree(Bundle):
    count: int
    width: int  # the number of leaves, rounded up to a power of two
    leaves: Array  # (leaves, columns, LEAF), NaN past the last row
    stretch: Floats  # what a unit of each column counts for
    varying: Numbers  # the columns that are worth looking at
    constant: Numbers  # the others
    numbers: Ints  # the row number at each place
    cut_columns: Ints  # of the cut just before each leaf
    cut_values: Array
    boxes: Array  # (nodes, 2 × columns, FANOUT): the children's lows, then their highs
    levels: Numbers  # the first node of each level, from the leaves' parents up


def grow_tree(rows: Rows, stretch: Floats, n_jobs: int | None) -> Tree:
    """A tree over its own copy of the rows."""
    threads = thread_count(n_jobs, rows.values.size * 1e-8 + len(rows.values) * 2e-8)
    tree = _plant(rows, stretch, threads)
    leaves = len(tree.leaves)
    keys = np.empty(leaves * (LEAF + PADDING // 2) + 2 * PADDING, tree.leaves.dtype)
    width = tree.width

    def cut(width: int, finest: int) -> None:
        parts = pieces(leaves, width)
        run(lambda part: _cut_all(tree, keys, part.start, part.stop, width, finest), parts, threads)

    # One level at a time, until there are enough ranges to keep the threads evenly busy.
    while width > 2**15 or (threads > 1 and width > 64 and leaves < 2 * threads * width):
        cut(width, width)
        width //= 2
    cut(width, 1)
    _enclose(tree)
    return tree


def _plant(rows: Rows, stretch: Floats, threads: int) -> Tree:
    """The rows in leaves, in their own order."""
    count, columns = rows.values.shape
    is_narrow = rows.factors is None and np.can_cast(rows.values.dtype, np.float32)
    leaves = aligned((-(-count // LEAF), columns, LEAF), np.float32 if is_narrow else np.float64)
    leaves[-1] = np.nan
    # Below `LANES` columns the walk's totals are exact, so they must take every column in turn.
    first_row, is_constant = rows.wide(slice(1))[0], np.full(columns, columns >= LANES)
    first_leaf = np.repeat(first_row.astype(leaves.dtype)[:, None], LEAF, axis=1)

    def fill(part: slice) -> None:
        some = rows.values[part] if rows.factors is None else rows.wide(part)
        first, (whole, rest) = part.start // LEAF, divmod(len(some), LEAF)
        across = some[: whole * LEAF].reshape(whole, LEAF, columns)
        leaves[first : first + whole] = across.transpose(0, 2, 1)
        if rest:
            leaves[-1, :, :rest] = some[-rest:].T
        if is_constant.any():
            differs = (leaves[first : first + whole] != first_leaf).any(axis=0).any(axis=1)
            is_constant[differs | (some[whole * LEAF :] != first_row).any(axis=0)] = False

    run(fill, pieces(count, max(1, 2**13 // columns) * LEAF), threads)
    sizes = [-(-len(leaves) // FANOUT)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // FANOUT))
    return Tree(
        count=count,
        width=1 << (len(leaves) - 1).bit_length(),
        leaves=leaves,
        stretch=stretch,
        varying=np.flatnonzero(~is_constant),
        constant=np.flatnonzero(is_constant),
        numbers=np.arange(len(leaves) * LEAF, dtype=np.int32),
        cut_columns=np.zeros(len(leaves), np.int32),
        cut_values=np.zeros(len(leaves), leaves.dtype),
        boxes=aligned((sum(sizes), 2 * columns, FANOUT), leaves.dtype),
        levels=np.cumsum([0, *sizes[:-1]]),
    )


@kernel
def _cut_all(tree: Tree, keys: Array, first: int, last: int, widest: int, finest: int) -> None:
    """Cut the ranges of `widest` down to `finest` leaves within first..last, depth first.

    A range of one leaf is not cut but gets its box.
    """
    own_keys = section(keys, first * (LEAF + PADDING // 2), len(keys))
    for start in range(first, last, finest):
        width = widest if start == first else start & -start
        while width >= greater(finest, 2):
            if start + width // 2 < last:
                _cut(tree, own_keys, start, start + width // 2, min(start + width, last))
            width //= 2
        if finest == 1:
            _enclose_leaf(tree, start)


@inlined
def _cut(tree: Tree, keys: Array, first: int, middle: int, last: int) -> None:
    column = _widest_column(tree, first, last)
    for leaf in range(first, last):
        store(keys, (leaf - first) * LEAF, load(tree.leaves[leaf][column], 0, LEAF))
    rank = (middle - first) * LEAF
    value, upto = threshold(keys, min(last * LEAF, tree.count) - first * LEAF, rank, 0)
    tree.cut_columns[middle], tree.cut_values[middle] = column, value
    _exchange(tree, first, middle, last, False)
    if upto > rank:
        _exchange(tree, first, middle, last, True)


@inlined
def _widest_column(tree: Tree, first: int, last: int) -> int:
    best, widest = 0, -1.0
    for at in range(len(tree.varying)):
        column = tree.varying[at]
        lows, highs = (
            full(like(tree.leaves, np.inf), GLIMPSE),
            full(like(tree.leaves, -np.inf), GLIMPSE),
        )
        for step in range(SAMPLED_LEAVES):
            leaf = first + (last - first) * step // SAMPLED_LEAVES
            some = load(tree.leaves[leaf][column], step * GLIMPSE % LEAF, GLIMPSE)
            lows, highs = lesser(lows, some), greater(highs, some)
        width = (float64(greatest(highs)) - least(lows)) * tree.stretch[column]
        best, widest = column if width > widest else best, max(width, widest)
    return best


@routine
def _exchange(tree: Tree, first: int, middle: int, last: int, ties_go_right: bool) -> None:
    """Swap rows that are on the wrong side of a cut, until one side has none."""
    column, value = tree.cut_columns[middle], tree.cut_values[middle]
    left, right, left_wrong, right_wrong = first - 1, middle - 1, 0, 0
    while True:
        while not left_wrong:
            left += 1
            if left == middle:
                return
            some = load(tree.leaves[left][column], 0, LEAF)
            left_wrong = bits(some >= value) if ties_go_right else bits(some > value)
        while not right_wrong:
            right += 1
            if right == last:
                return
            some = load(tree.leaves[right][column], 0, LEAF)
            right_wrong = bits(some < value) if ties_go_right else bits(some <= value)
        while left_wrong and right_wrong:
            _swap(tree, left, lowest_bit(left_wrong), right, lowest_bit(right_wrong))
            left_wrong &= left_wrong - 1
            right_wrong &= right_wrong - 1


@inlined
def _swap(tree: Tree, left: int, left_lane: int, right: int, right_lane: int) -> None:
    for at in range(len(tree.varying)):
        column = tree.varying[at]
        a, b = tree.leaves[left][column], tree.leaves[right][column]
        a[left_lane], b[right_lane] = b[right_lane], a[left_lane]
    i, j, numbers = left * LEAF + left_lane, right * LEAF + right_lane, tree.numbers
    numbers[i], numbers[j] = numbers[j], numbers[i]


@inlined
def _enclose_leaf(tree: Tree, leaf: int) -> None:
    box, columns = tree.boxes[leaf // FANOUT], len(tree.leaves[leaf])
    for column in range(columns):
        some, low, high = load(tree.leaves[leaf][column], 0, LEAF), -np.inf, np.inf
        # Without this many numbers there is a missing value, which could be anything.
        if count_bits(bits(some == some)) == lesser(tree.count - leaf * LEAF, LEAF):
            low = least(lesser(full(some[0], LEAF), some))
            high = greatest(greater(full(some[0], LEAF), some))
        box[column][leaf % FANOUT], box[columns + column][leaf % FANOUT] = low, high


@kernel
def _enclose(tree: Tree) -> None:
    """Draw the boxes above the leaves'. A child that does not exist gets a low above its high."""
    columns, children = len(tree.leaves[0]), len(tree.leaves)
    for level in range(len(tree.levels)):
        nodes = -(-children // FANOUT)
        for child in range(0 if level else children, nodes * FANOUT):
            box = tree.boxes[tree.levels[level] + child // FANOUT]
            for column in range(columns):
                low, high = np.inf, -np.inf
                if child < children:
                    inner = tree.boxes[tree.levels[level - 1] + child]
                    low = least(load(inner[column], 0, FANOUT))
                    high = greatest(load(inner[columns + column], 0, FANOUT))
                box[column][child % FANOUT], box[columns + column][child % FANOUT] = low, high
        children = nodes
