"""The collector: keeps each query's candidates, and turns them into its answer.

An engine offers a row with a lower and an upper bound on its exact total. Equal bounds mean that
the total is known. The k-th smallest upper bound is the query's *reach*: k rows are at least that
near, so a row whose lower bound lies beyond it cannot be in the answer. The reach is all that an
engine needs back. For a query it calls `begin`, then `offer` and `review` in turn, then `finish`.

One thing is always true: *of the rows offered so far, the best k are in the list.* `_shorten` keeps
the list short in four stages, each dearer than the last, and each tried only if still needed:

1. Tighten: find the reach, and drop the rows beyond it. No row is read.
2. Measure the likeliest rows, those whose upper bound is within reach, and tighten again. Their
   upper bounds fall to their totals, so the reach falls, and other rows are dropped unread.
3. Measure all the rest, and tighten again. Now every total in the list is known.
4. Break ties: sort by distance and row number, and keep k. Only ties can have left so many.

Stages 1 to 3 drop only rows that k others beat by distance, and stage 4 only rows that k others
beat in the final order. So none breaks the rule, and when each one runs affects speed alone.
`finish` always runs stage 3 and then sorts, so every distance that it reports is exact.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.base.arrays import Floats, Ints, Numbers
from nearkin.base.results import ABSENT
from nearkin.engines.distance import KernelMetric, report, report_all, total_for
from nearkin.engines.ranking import PADDING, sort, threshold
from nearkin.jit.memory import Bundle, aligned
from nearkin.jit.routines import inlined, routine
from nearkin.jit.vector import lesser

BURST = 64  # the most rows that an engine offers between two calls of `review`
LOOKAHEAD = 4  # rows being fetched while one is measured
FARTHEST = 1e308  # beyond every total, yet short of the infinite distance to an empty box

Query = object  # whatever the engine's scorer needs; the collector only passes it on


@dataclass
class Collector(Bundle):
    """One thread's lists. Each query in progress has a slot."""

    metric: KernelMetric
    # A bundle whose `reader.total(scorer, metric, place, later, query)` is the exact total of the
    # row at `place`. It may start to fetch the row at `later`.
    scorer: Any
    numbers: Ints  # the row number at each of the engine's places
    k: int
    targets: Numbers  # for each query of a call, its row in the output
    reach: Floats
    counts: Numbers
    due: Numbers  # the count at which a list is next reviewed
    lower: Floats
    upper: Floats
    places: Ints
    scanned: Numbers  # one tally of the rows that the engine looked at
    measured: Numbers  # one tally of exact totals
    distances: Floats
    scratch: Ints  # two rows for choosing and sorting, and one for row numbers


def capacity(k: int, count: int, columns: int, wanted: int | None = None) -> int:
    """The length of a list, for `count` rows. Wide rows have loose bounds and dear totals."""
    wanted = wanted or (8 + min(columns // 32, 32)) * k + 128
    return (min(wanted, count + 1) + BURST + 3 * PADDING) // PADDING * PADDING


def make_collector(
    metric: KernelMetric,
    scorer: Bundle,
    numbers: Ints,
    k: int,
    slots: int,
    queries: int,
    wanted: int | None = None,
) -> Collector:
    """A collector for calls of up to `queries` queries, `slots` of them in progress at once."""
    length = capacity(k, len(numbers), metric.columns, wanted)
    lower, upper = aligned((2, slots, length), np.float64)
    counts, due, scanned, measured = np.zeros((4, slots + PADDING), np.int64)
    return Collector(
        metric=metric,
        scorer=scorer,
        numbers=numbers,
        k=k,
        targets=np.arange(queries),
        reach=np.empty(slots + PADDING),
        counts=counts,
        due=due,
        lower=lower,
        upper=upper,
        places=aligned((slots, length), np.int32),
        scanned=scanned,
        measured=measured,
        distances=aligned((length,), np.float64),
        scratch=aligned((3, length), np.int32),
    )


@inlined
def begin(collector: Collector, slot: int, radius: float) -> None:
    """Empty a slot for a new query."""
    collector.counts[slot] = 0
    collector.due[slot] = collector.k
    collector.reach[slot] = FARTHEST
    if radius < np.inf:
        narrow(collector, slot, total_for(collector.metric, radius))


@inlined
def narrow(collector: Collector, slot: int, total: float) -> None:
    """Note that no row of the answer has a greater distance than this total's."""
    # Slightly larger totals can round to the same distance, and then win on their row number.
    metric = collector.metric
    if total < metric.top:
        collector.reach[slot] = lesser(
            collector.reach[slot], total + abs(total) * metric.blur + metric.floor
        )


@inlined
def offer(
    collector: Collector, slot: int, count: int, place: int, lower: float, upper: float
) -> None:
    """Write a candidate as item `count` of a list. The engine then calls `review`."""
    collector.lower[slot][count] = lower
    collector.upper[slot][count] = upper
    collector.places[slot][count] = place


@inlined
def review(collector: Collector, slot: int, count: int, query: Query) -> bool:
    """Record a list's new length. Returns whether its reach may have shrunk."""
    collector.counts[slot] = count
    if count < collector.due[slot]:
        return False
    _shorten(collector, slot, query, False)
    return True


@inlined
def spare(k: int) -> int:
    """How many more than k candidates a reach may admit: a near miss is quicker to find."""
    return (k + 2) >> 2


@routine
def _tighten(collector: Collector, slot: int, leeway: int) -> int:
    """Shrink the reach, and drop the candidates beyond it. Returns how many are left."""
    lower, upper, places = collector.lower[slot], collector.upper[slot], collector.places[slot]
    count, k = collector.counts[slot], collector.k
    if count >= k:
        narrow(collector, slot, threshold(upper, count, k, leeway)[0])
    reach, kept = collector.reach[slot], 0
    for at in range(count):
        bound = lower[at]
        offer(collector, slot, kept, places[at], bound, upper[at])
        kept += bound <= reach
    collector.counts[slot] = kept
    return kept


@routine
def _measure(collector: Collector, slot: int, query: Query, keys: Floats, limit: float) -> None:
    """Compute the exact totals of the candidates whose key is at most `limit`."""
    lower, upper, places = collector.lower[slot], collector.upper[slot], collector.places[slot]
    scorer, chosen, count = collector.scorer, collector.scratch[0], 0
    for at in range(collector.counts[slot]):
        chosen[count] = at
        count += (lower[at] != upper[at]) & (keys[at] <= limit)
    for item in range(count):
        at, later = chosen[item], places[chosen[lesser(item + LOOKAHEAD, count - 1)]]
        lower[at] = upper[at] = scorer.reader.total(
            scorer, collector.metric, places[at], later, query
        )
    collector.measured[0] += count


@routine
def _rank(collector: Collector, slot: int) -> Ints:
    """The order of a list whose totals are all known. Leaves their distances and row numbers."""
    count, numbers = collector.counts[slot], collector.scratch[2]
    report_all(collector.metric, collector.upper[slot], count, collector.distances)
    for at in range(count):
        numbers[at] = collector.numbers[collector.places[slot][at]]
    return sort(collector.distances, numbers, count, collector.scratch[0], collector.scratch[1])


@routine
def _shorten(collector: Collector, slot: int, query: Query, final: bool) -> None:
    """Run the stages, until the list has room to grow or, if final, is exact."""
    k, room = collector.k, len(collector.distances) - BURST - 2 * PADDING
    enough = k + 2 * spare(k) + 1  # a final list this short is quicker to measure than to shorten
    count, upper = collector.counts[slot], collector.upper[slot]
    if not final or count > enough - k // 4:
        count = _tighten(collector, slot, spare(k))  # stage 1
    # A list with room for every row cannot overflow.
    is_crowded = count > room * 3 // 4 and room <= len(collector.numbers)
    before = collector.measured[0]
    if is_crowded or (final and count > enough):
        _measure(collector, slot, query, upper, collector.reach[slot])  # stage 2
        count = _tighten(collector, slot, 0)
    if final or (is_crowded and count > room // 2):
        _measure(collector, slot, query, upper, np.inf)  # stage 3
        if count > enough and collector.measured[0] > before:
            count = _tighten(collector, slot, spare(k))
        if not final and count > room // 2:
            count = _break_ties(collector, slot)  # stage 4
    # Waiting until it is half as long again keeps the work for each offer constant.
    collector.due[slot] = min(count + max(count >> 1, 1), room)


@inlined
def _break_ties(collector: Collector, slot: int) -> int:
    """Keep the first k of a list whose totals are all known."""
    order, count = _rank(collector, slot), collector.counts[slot]
    is_best, kept = collector.scratch[2], 0
    for rank in range(count):
        is_best[order[rank]] = rank < collector.k
    for at in range(count):
        total = collector.upper[slot][at]
        offer(collector, slot, kept, collector.places[slot][at], total, total)
        kept += is_best[at]
    collector.counts[slot] = kept
    return kept


@routine
def finish(
    collector: Collector, slot: int, query: Query, radius: float, distances: Floats, ids: Numbers
) -> None:
    """Write a query's answer."""
    if collector.counts[slot] == 1 and collector.k == 1 and radius == np.inf:
        total = collector.upper[slot][0]
        # This is the usual end for a tree, and a big share of its time.
        if total == collector.lower[slot][0]:
            distances[0] = report(collector.metric, total)
            ids[0] = collector.numbers[collector.places[slot][0]]
            return
    _shorten(collector, slot, query, True)
    order, found = _rank(collector, slot), 0
    for at in range(lesser(collector.counts[slot], collector.k)):
        item = order[at]
        distance, number = collector.distances[item], collector.scratch[2][item]
        distances[at], ids[at] = distance, number
        found += distance <= radius
    for at in range(found, collector.k):
        distances[at], ids[at] = np.inf, ABSENT


@inlined
def settle(collector: Collector, slot: int, query: Floats) -> None:
    """Measure the likeliest candidates now, for a reach near the k-th exact total so far."""
    lower, upper, count = collector.lower[slot], collector.upper[slot], collector.counts[slot]
    if count >= collector.k:
        for at in range(count):
            collector.distances[at] = 0.75 * lower[at] + 0.25 * upper[at]
        wanted = lesser(count, collector.k + spare(collector.k) + 2)
        limit = threshold(collector.distances, count, wanted, 1)[0]
        _measure(collector, slot, query, collector.distances, limit)
        _tighten(collector, slot, 0)
