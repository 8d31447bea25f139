"""Search the tree, one query at a time."""

from typing import Any

import numpy as np
from numba import float64
from numpy.typing import NDArray

from nearkin.engines.distance import LANES, Floats, plain_total
from nearkin.engines.jit.memory import section
from nearkin.engines.jit.runtime import inlined, kernel
from nearkin.engines.jit.vector import (
    bits,
    convert,
    count_bits,
    counting,
    full,
    greater,
    least,
    load,
    lowest_bit,
    multiply_add,
    store,
    vectors,
    where,
)
from nearkin.engines.ranking import PADDING, threshold
from nearkin.engines.select import Collector, begin, finish, narrow, offer, review, spare
from nearkin.engines.tree.grow import FANOUT, LEAF, Tree

HOME_BITS = 13  # deeper cuts cost more to follow than the order that they give saves
UNDERFLOW = 1e-300  # covers squares that round to zero in one sum and not in another


@kernel
def search(
    tree: Tree,
    collector: Collector,
    scratch: Floats,
    queries: Floats,
    radius: float,
    distances: Floats,
    ids: NDArray[np.int64],
) -> None:
    """Answer a batch of queries."""
    gaps = section(scratch, LEAF + PADDING, len(scratch))
    for at in range(len(queries)):
        begin(collector, 0, radius)
        _walk(tree, collector, queries[at], gaps, scratch)
        target = collector.targets[at]
        finish(collector, 0, queries[at], radius, distances[target], ids[target])


@inlined
def _walk(tree: Tree, collector: Collector, query: Floats, gaps: Floats, totals: Floats) -> None:
    """`gaps` holds, for each level of the path, the totals to the boxes still to be visited."""
    top = len(tree.levels) - 1
    level, node = top, 0
    waiting = _gaps(tree.boxes[tree.levels[top]], query)
    while True:
        nearest = least(waiting)
        if nearest > collector.reach[0] * (1 + collector.ruler.slack) + UNDERFLOW:
            if level == top:
                return
            level, node = level + 1, node // FANOUT
            waiting = load(gaps, level * FANOUT, FANOUT)
            continue
        child = lowest_bit(bits(waiting == nearest))
        waiting = where(counting(FANOUT) == child, full(np.inf, FANOUT), waiting)
        if level == 0:
            _visit(tree, collector, query, node * FANOUT + child, totals)
        else:
            store(gaps, level * FANOUT, waiting)
            level, node = level - 1, node * FANOUT + child
            waiting = _gaps(tree.boxes[tree.levels[level] + node], query)


@inlined
def _gaps(boxes: NDArray[Any], query: Floats) -> Any:
    totals, sides = full(0.0, FANOUT), vectors(boxes, FANOUT)
    for column in range(len(query)):
        value = full(query[column], FANOUT)
        low, high = convert(sides[column], float64), convert(sides[len(query) + column], float64)
        gap = greater(greater(low - value, value - high), 0.0)
        totals = multiply_add(gap, gap, totals)
    return totals


@inlined
def _visit(tree: Tree, collector: Collector, query: Floats, leaf: int, totals: Floats) -> None:
    """Offer a leaf's rows."""
    slack = 0.0 if len(query) < LANES else collector.ruler.slack  # none where sums are exact
    found = plain_total(vectors(tree.leaves[leaf], LEAF), query)
    near = bits(found <= collector.reach[0] * (1 + slack))
    if not near:
        return
    store(totals, 0, found)
    k, count = collector.k, collector.counts[0]
    if count_bits(near) > k + 2 * spare(k):  # this leaf alone can narrow the reach
        kth = threshold(totals, min(LEAF, tree.count - leaf * LEAF), k, spare(k))[0]
        narrow(collector, 0, kth * (1 + slack))
        near = bits(load(totals, 0, LEAF) <= collector.reach[0] * (1 + slack))
        collector.due[0] = max(collector.due[0], min(count, 4) + k + 2 * spare(k) + 2)
    while near:
        lane = lowest_bit(near)
        total = totals[lane]
        offer(collector, 0, count, leaf * LEAF + lane, total * (1 - slack), total * (1 + slack))
        count += 1
        near &= near - 1
    review(collector, 0, count, query)


@kernel
def find_homes(tree: Tree, queries: Floats, homes: NDArray[np.uint16]) -> None:
    """Follow the upper cuts for each query. A few go together, so that their loads overlap."""
    leaves, top = len(tree.leaves), 1
    while 2 * top < leaves:
        top *= 2
    finest = max(top >> (HOME_BITS - 1), 1)
    for first in range(0, len(queries), 64):
        last, width = min(first + 64, len(queries)), top
        for at in range(first, last):
            homes[at] = 0
        while width >= finest:
            step = width // finest
            for at in range(first, last):
                cut = min(homes[at] * finest + width, leaves - 1)
                homes[at] += step * (queries[at][tree.cut_columns[cut]] > tree.cut_values[cut])
            width //= 2
