"""Search the tree, one query at a time."""

from typing import Any

import numpy as np
from numba import float32, float64, int64
from numpy.typing import NDArray

from nearkin.base.arrays import Floats, Numbers
from nearkin.engines.distance import LANES, KernelMetric, complete, plain_total, term
from nearkin.engines.ranking import PADDING, threshold
from nearkin.engines.select import FARTHEST, Collector, begin, finish, narrow, offer, review, spare
from nearkin.engines.tree.grow import FANOUT, LEAF, Tree
from nearkin.engines.tree.powers import POWER_FLOOR, POWER_SLACK, rough_power
from nearkin.jit.memory import section, view
from nearkin.jit.routines import inlined
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import (
    bits,
    choose,
    convert,
    counting,
    full,
    greater,
    least,
    lesser,
    load,
    lowest_bit,
    multiply_add,
    store,
    vectors,
    where,
)

UNDERFLOW = 1e-300  # a fused multiply-add keeps bits of a tiny square that the exact routine loses
# For sums of squares in float32. Values up to ROUGH_VALUE cannot overflow them, and a query of
# 1e150 in every column cannot overflow its margin.
ROUGH_VALUE, ROUGH_COLUMNS = 1e15, 1024
ROUGH_SHARE = 2.0**-14  # the `a` of `_round`
ROUGH_UNDERFLOW = 1e-37  # more than a column can lose that way
TOGETHER = 16  # queries that follow the cuts side by side, so that their loads overlap


@kernel
def search(
    tree: Tree,
    collector: Collector,
    scratch: Floats,
    rounded: NDArray[np.float32],
    queries: Floats,
    radius: float,
    distances: Floats,
    ids: Numbers,
) -> None:
    """Answer a batch of queries. `rounded` has room for one if sums may be in float32, or none."""
    gaps = section(scratch, LEAF + PADDING, len(scratch))
    homes = view(section(scratch, len(scratch) - TOGETHER, len(scratch)), int64)
    for at in range(len(queries)):
        if at % TOGETHER == 0:
            _follow_cuts(tree, section(queries, at, lesser(at + TOGETHER, len(queries))), 1, homes)
        begin(collector, 0, radius)
        _walk(tree, collector, queries[at], rounded, homes[at % TOGETHER], gaps, scratch)
        target = collector.targets[at]
        finish(collector, 0, queries[at], radius, distances[target], ids[target])


@inlined
def _walk(
    tree: Tree,
    collector: Collector,
    query: Floats,
    rounded: NDArray[np.float32],
    home: int,
    gaps: Floats,
    totals: Floats,
) -> None:
    """Visit the home leaf, then what lies around it, level by level, nearest box first.

    `gaps` holds, for each level below the highest so far, the totals to the boxes still waiting.
    """
    metric, (slack, floor) = collector.metric, _margins(collector.metric)
    if len(rounded):
        slack, floor = _round(query, rounded)
    level, highest, node, child = 0, 0, home // FANOUT, home % FANOUT
    base = 0.0  # what the constant columns add to every total
    for at in range(len(tree.constant)):
        column = tree.constant[at]
        part = term(metric, tree.leaves[0][column][0], query[column], metric.weights[column])
        base = metric.form.join(base, part)
    waiting = _gaps(tree, metric, node, query, rounded, base)
    while True:
        waiting = where(counting(FANOUT) == child, full(np.inf, FANOUT), waiting)
        if level == 0:
            leaf = node * FANOUT + child
            store(totals, 0, _totals(tree, metric, leaf, query, rounded, base))
            _offer_leaf(tree, collector, query, leaf, totals, slack, floor)
        else:
            store(gaps, level * FANOUT, waiting)
            level, node = level - 1, node * FANOUT + child
            waiting = _gaps(tree, metric, tree.levels[level] + node, query, rounded, base)
        while not bits(waiting <= collector.reach[0] * (1 + slack) + floor):
            level, node, child = level + 1, node // FANOUT, node % FANOUT
            if level <= highest:
                waiting = load(gaps, level * FANOUT, FANOUT)
            elif level == len(tree.levels):
                return
            else:
                highest, waiting = (
                    level,
                    _gaps(tree, metric, tree.levels[level] + node, query, rounded, base),
                )
                waiting = where(counting(FANOUT) == child, full(np.inf, FANOUT), waiting)
        child = lowest_bit(bits(waiting == least(waiting)))


@inlined
def _margins(metric: KernelMetric) -> tuple[float, float]:
    """The relative and absolute error of the totals computed here.

    Below `LANES` columns there is none: a row's total comes from the exact routine, and a box's
    from the same operations on values that are no farther from the query. Rounding is monotonic.
    """
    if metric.form.is_power:
        return POWER_SLACK, POWER_FLOOR * metric.heaviest
    if metric.columns < LANES or metric.form.is_max:
        return 0.0, 0.0
    return metric.slack, UNDERFLOW


@inlined
def _round(query: Floats, rounded: NDArray[np.float32]) -> tuple[float, float]:
    """Round a query for sums of squares in float32, and give `_margins` for those.

    If rounding moves the query by d, it moves a row's distance by at most d. So for any a, either
    total is at most (1 + a) times the other, plus (1 + 1/a) d².
    """
    moved = 0.0
    for column in range(len(query)):
        rounded[column] = lesser(greater(query[column], -ROUGH_VALUE), ROUGH_VALUE)
        moved += (query[column] - rounded[column]) * (query[column] - rounded[column])
    slack = (len(query) + 16) * 2.0**-22 + (2 * ROUGH_SHARE if moved > 0 else 0.0)
    return slack, moved * (2 / ROUGH_SHARE) + len(query) * ROUGH_UNDERFLOW


@inlined
def _add_term(
    metric: KernelMetric, totals: Any, values: Any, query: Floats, column: int, exact: bool
) -> Any:
    if metric.form.is_power:
        return (
            totals + rough_power(abs(values - query[column]), metric.power) * metric.weights[column]
        )
    if metric.form.is_square and not metric.form.weighted and not exact:
        return multiply_add(values - query[column], values - query[column], totals)
    return metric.form.join(totals, term(metric, values, query[column], metric.weights[column]))


@inlined
def _gaps(
    tree: Tree,
    metric: KernelMetric,
    node: int,
    query: Floats,
    rounded: NDArray[np.float32],
    base: float,
) -> Any:
    """The total to the nearest point of each box."""
    totals, sides = full(base, FANOUT), vectors(tree.boxes[node], FANOUT)
    if len(rounded):
        sums = full(float32(0), FANOUT)
        for at in range(len(tree.varying)):
            column = tree.varying[at]
            nearest = lesser(greater(sides[column], rounded[column]), sides[len(query) + column])
            gap = convert(nearest, float32) - rounded[column]
            sums = multiply_add(gap, gap, sums)
        return where(sides[0] <= sides[len(query)], convert(sums, float64) + base, np.inf)
    for at in range(len(tree.varying)):
        column = tree.varying[at]
        low, high = convert(sides[column], float64), convert(sides[len(query) + column], float64)
        closest = lesser(greater(low, query[column]), high)
        totals = _add_term(metric, totals, closest, query, column, True)
    return where(sides[0] <= sides[len(query)], totals, np.inf)


@inlined
def _totals(
    tree: Tree,
    metric: KernelMetric,
    number: int,
    query: Floats,
    rounded: NDArray[np.float32],
    base: float,
) -> Any:
    """The total to each row of a leaf."""
    leaf = vectors(tree.leaves[number], LEAF)
    if len(rounded):
        sums = full(float32(0), LEAF)
        for at in range(len(tree.varying)):
            gap = convert(leaf[tree.varying[at]], float32) - rounded[tree.varying[at]]
            sums = multiply_add(gap, gap, sums)
        return convert(sums, float64) + base
    if not metric.form.is_power and len(query) < LANES:
        return complete(metric, plain_total(metric, leaf, query), leaf, query)
    totals = full(base, LEAF)
    for at in range(len(tree.varying)):
        column = tree.varying[at]
        totals = _add_term(metric, totals, convert(leaf[column], float64), query, column, False)
    return complete(metric, totals, leaf, query)


@inlined
def _offer_leaf(
    tree: Tree,
    collector: Collector,
    query: Floats,
    leaf: int,
    totals: Floats,
    slack: float,
    floor: float,
) -> None:
    """Offer those of a leaf's rows whose totals are within reach."""
    size, k, count = min(LEAF, tree.count - leaf * LEAF), collector.k, collector.counts[0]
    collector.scanned[0] += size
    if k == 1 and size == LEAF:
        narrow(collector, 0, least(load(totals, 0, LEAF)) * (1 + slack) + floor)
        if count == 1 and collector.lower[0][0] > collector.reach[0]:  # keeps the end short
            count = collector.counts[0] = 0
    elif count == 0 and k + 2 * spare(k) < size and collector.reach[0] == FARTHEST:
        narrow(collector, 0, threshold(totals, size, k, spare(k))[0] * (1 + slack) + floor)
    if count == 0 and collector.reach[0] < FARTHEST:  # a review now would find little to drop
        collector.due[0] = k + 2 * spare(k) + 4
    near = bits(load(totals, 0, LEAF) <= collector.reach[0] * (1 + slack) + floor)
    near &= (1 << size) - 1
    if not near:
        return
    while near:
        lane = lowest_bit(near)
        error = totals[lane] * slack + floor
        offer(collector, 0, count, leaf * LEAF + lane, totals[lane] - error, totals[lane] + error)
        count += 1
        near &= near - 1
    review(collector, 0, count, query)


@inlined
def _follow_cuts(tree: Tree, queries: Floats, finest: int, homes: Numbers) -> None:
    """The first leaf of the range of `finest` leaves that each of a few queries falls in."""
    last, width = len(tree.leaves) - 1, tree.width >> 1
    for at in range(len(queries)):
        homes[at] = 0
    while width >= finest:
        for at in range(len(queries)):
            cut = lesser(homes[at] + width, last)
            is_past = queries[at][tree.cut_columns[cut]] > tree.cut_values[cut]
            homes[at] = choose(is_past, homes[at] + width, homes[at])
        width >>= 1
    for at in range(len(queries)):
        homes[at] = lesser(homes[at], last)


@kernel
def find_homes(tree: Tree, queries: Floats, finest: int, homes: Numbers) -> None:
    """`_follow_cuts` for any number of queries."""
    for first in range(0, len(queries), TOGETHER):
        last = lesser(first + TOGETHER, len(queries))
        _follow_cuts(tree, section(queries, first, last), finest, section(homes, first, last))
