"""One thread's approximate search: shortlist rows by their scores, and measure those exactly.

A query first visits its few nearest cells. The k-th score there shows how far its neighbours are,
and so how many more cells it needs (see `demand_of`). A query in a sparse region, or unlike the
rows, thus searches more cells than an easy one.

A row's score depends on the row and the query alone, and the tile drops only rows that score above
the shortlist's last. So a shortlist is the same in whatever order and company cells are visited.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import float32, float64, int32

from nearkin.base.arrays import Array, Floats, Ints, Numbers, Singles
from nearkin.base.results import ABSENT, Neighbours
from nearkin.base.threads import checkpoint
from nearkin.engines.approximate.lists import Lists
from nearkin.engines.approximate.wanted import EVERYONE, Wanted, is_wanted
from nearkin.engines.dense.codes import PREFETCH_BYTES
from nearkin.engines.distance import Stored, expect, make_scorer, read
from nearkin.engines.ranking import threshold
from nearkin.engines.rotated.centres import SPAN, Router, choose_cells, make_router, score_cells
from nearkin.engines.rotated.panels import PLAIN
from nearkin.engines.rotated.probes import LOSS, SIZE, TAIL, Encoder, word_of
from nearkin.engines.rotated.scan import Sweep, aim, make_sweep, plan, sort_visits, visit
from nearkin.engines.select import (
    FARTHEST,
    LOOKAHEAD,
    Collector,
    begin,
    finish,
    make_collector,
    offer,
)
from nearkin.jit.memory import Bundle, aligned, section, view
from nearkin.jit.routines import inlined
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import (
    bits,
    convert,
    count_bits,
    counting,
    greater,
    lesser,
    load,
    lowest_bit,
    store,
)

CALL_VISITS = 2**17  # between two looks for Ctrl-C
MOST_CELLS = 1 / 3  # of all; a query that needs more is HARD
# The cosine that is assumed between the tails of a query and a neighbour: after the last stage a
# usual one, and before it one that is seldom exceeded.
LAST_COSINE, EARLY_COSINE = 0.1, 0.7
GRADES = 253  # a cell's score is kept in a byte, from the nearest cell's up to a typical one's
LOWEST, VISITED = -127, 127

# What became of a query. The axes describe it badly; it needs every cell; it cannot be scored.
ANSWERED, LONG_TAIL, HARD, LEFT = range(4)

Search = Callable[[int, Wanted, Neighbours | None], None]


class Effort(NamedTuple):
    first_cells: int
    shortlist: int  # rows that are measured
    margin: float = -np.inf  # the highest demand of a cell that is visited
    thrift: float = 0.0
    usual_cells: int = 0  # that a query visits
    most_tail: float = np.inf  # a query with more of its squared norm off the axes is LONG_TAIL
    least_gap: float = -np.inf  # a query whose nearest cell has a lower gap is HARD


@inlined
def gap_of[Scores: (float, Array)](
    score: Scores, kth: Scores, size: Scores, is_product: int
) -> Scores:
    """How far a cell's centre lies beyond the k-th row so far. It serves arrays too.

    For distances it is ‖query − centre‖² / ‖query − row‖² − 1.
    """
    return (score - kth) / (is_product + (1 - is_product) * np.fmax(kth + size / 2, 1e-12))


@inlined
def demand_of[Scores: (float, Array)](gap: Scores, rank: Scores, thrift: float) -> Scores:
    """The margin that it takes to visit a cell. Thrift limits the time spent on hard queries."""
    return gap + thrift * np.log(rank)


@dataclass
class Routes(Bundle):
    """What is kept of each query's scores for the cells."""

    router: Router
    first_cells: int
    grades: Array  # (slots, cells)
    scales: Floats  # for each slot: the score at grade 0, and the grades in one unit of score
    outcomes: Ints


class Estimates:
    """The judge for shortlists. Their places are row numbers, since a row can be in two cells."""

    start = PLAIN

    @staticmethod
    def query(wanted: Wanted, slot: int) -> Floats:
        """Scores are final, so the collector measures nothing."""
        return view(wanted.excluded, float64)

    @staticmethod
    def limit(sweep: Sweep, collector: Collector, slot: int) -> float:
        return collector.reach[slot]

    @staticmethod
    def offer(
        sweep: Sweep,
        collector: Collector,
        wanted: Wanted,
        slot: int,
        count: int,
        place: int,
        worst: float,
        last: tuple[float, float],
    ) -> int:
        number, listed = sweep.panels.numbers[place], 0
        for at in range(0, count if sweep.has_repeats else 0, 32):
            is_same = bits(load(collector.places[slot], at, 32) == number)
            listed |= is_same & bits(counting(32) < count - at)
        offer(collector, slot, count, number, worst, worst)
        return count + (not listed and is_wanted(wanted, number))


class Searcher:
    """Scratch space for so many queries at a time."""

    def __init__(self, lists: Lists, k: int, effort: Effort, slots: int) -> None:
        source, columns, length = lists.source, lists.metric.columns, effort.shortlist
        self._encoder = Encoder(source.axes, lists.panels.stages, slots, is_query=True)
        self._slots, self.probes = np.arange(slots, dtype=np.int32), self._encoder.probes
        self._chosen = np.empty((slots, effort.first_cells), np.int32)
        self.scores, self.listed = np.empty((slots, length)), np.empty((slots, length), np.int64)
        scorer, numbers = make_scorer(source.stored, lists.numbers[:0], columns), lists.numbers
        shortlists = make_collector(
            lists.as_scores, scorer, numbers, length, slots, 0, 3 * length + 8
        )
        self._exact = make_collector(lists.metric, scorer, numbers, k, 1, 0, 2 * length + 8)
        router, self._row = make_router(lists.centres), np.empty(columns)
        visits = slots * (effort.first_cells + 2 * effort.usual_cells) + router.width
        sweep = make_sweep(
            Estimates, lists.panels, lists.edges, self.probes, visits, lists.copies > 1
        )
        grades, self.outcomes = aligned((slots, router.width), np.int8), np.empty(slots, np.int32)
        routes = Routes(router, effort.first_cells, grades, np.empty((slots, 2)), self.outcomes)
        parts = sweep, shortlists, routes
        self._begin = _begin.bind(*parts, effort.most_tail, then=(self._chosen,))
        self._plan = plan.bind(sweep, then=(self._chosen, 0, 0))
        rule = k, effort.margin, effort.thrift, effort.least_gap
        self._plan_more = _plan_more.bind(*parts, *rule, then=(0, 0))
        self._visit = visit.bind(sweep, shortlists, then=(EVERYONE, 0, 0))
        self._close = _close.bind(shortlists, self._row, self.scores, self.listed, then=(0,))

    @staticmethod
    def bytes_per_query(lists: Lists, effort: Effort) -> int:
        """Roughly: its grades, its lists with their spare room, its visits and its probe."""
        return len(lists.centres.numbers) + 80 * effort.shortlist + 32 * effort.usual_cells + 3000

    def for_queries(self, queries: Stored) -> Search:
        """A function that searches for so many of these queries. Without `out` it only lists."""
        reader, like = self._encoder.reader(queries), (np.empty((0, 0)), np.empty((0, 0), np.int64))
        measure = _measure.bind(
            self._exact, queries, self._row, self.listed, self.outcomes, then=like
        )

        def search(count: int, wanted: Wanted, out: Neighbours | None) -> None:
            chosen, done = self._chosen[:count], 0
            self._encoder.encode(reader, self._slots[:count])
            self._begin(chosen)
            self._make_visits(wanted, self._plan(chosen, 0, chosen.shape[1]))
            while done < count:
                visits, done = self._plan_more(done, count)
                self._make_visits(wanted, visits)
            self._close(count)
            if out is not None:
                measure(*out)

        return search

    def _make_visits(self, wanted: Wanted, count: int) -> None:
        for start in range(0, count, CALL_VISITS):
            checkpoint()
            self._visit(wanted.address, start, min(start + CALL_VISITS, count))


@kernel
def _begin(
    sweep: Sweep, collector: Collector, routes: Routes, most_tail: float, chosen: Ints
) -> None:
    """Choose each query's first cells, grade the others, and start its shortlist."""
    router, stages, size = routes.router, sweep.panels.stages, sweep.panels.stages.tile.queries
    for slot in range(len(chosen)):
        if not slot % size:
            score_cells(router, sweep.probes, slot, lesser(len(chosen) - slot, size), router.scores)
        scores = section(
            router.scores, slot % size * router.width, (slot % size + 1) * router.width
        )
        choose_cells(router, scores, chosen[slot])
        _grade(routes, slot, scores, len(sweep.edges) - 1, chosen[slot])
        probe, facts = view(sweep.probes.words[slot], float32), sweep.probes.facts[slot]
        last = word_of(stages, len(stages.edges) - 2) + TAIL
        outcome = LONG_TAIL if probe[last] * probe[last] > most_tail * facts[SIZE] else ANSWERED
        routes.outcomes[slot] = LEFT if facts[LOSS] == np.inf else outcome
        for stage in range(len(stages.edges) - 1):
            word = word_of(stages, stage) + TAIL
            probe[word] *= LAST_COSINE if word == last else EARLY_COSINE
        begin(collector, slot, np.inf)
        aim(sweep, collector, slot)


@inlined
def _grade(routes: Routes, slot: int, scores: Singles, cells: int, chosen: Ints) -> None:
    nearest, typical, grades = scores[chosen[0]], 0.0, routes.grades[slot]
    for step in range(32):
        typical += scores[step * cells >> 5] / 32
    scale = float32(GRADES / greater(typical - nearest, 1e-30))
    routes.scales[slot][0], routes.scales[slot][1] = nearest, scale
    for at in range(0, len(scores), 32):
        steps = lesser((load(scores, at, 32) - nearest) * scale, GRADES)
        store(grades, at, convert(steps, int32) + LOWEST)
    for at in range(len(chosen)):
        grades[chosen[at]] = VISITED
    for cell in range(cells, len(grades)):
        grades[cell] = VISITED


@kernel
def _plan_more(
    sweep: Sweep,
    collector: Collector,
    routes: Routes,
    k: int,
    margin: float,
    thrift: float,
    least_gap: float,
    slot: int,
    stop: int,
) -> tuple[int, int]:
    """List the later visits of as many queries as fit. Returns their number, and the next slot."""
    count, first = 0, slot
    while slot < stop and count + routes.router.width <= len(sweep.unsorted[0]):
        grade = GRADES if margin == np.inf else -1
        if abs(margin) < np.inf and routes.outcomes[slot] == ANSWERED:
            grade = _last_grade(sweep, collector, routes, slot, k, margin, thrift, least_gap)
            if grade == GRADES:
                grade, routes.outcomes[slot] = -1, HARD
        for at in range(0, routes.router.width if grade >= 0 else 0, SPAN):
            near = bits(load(routes.grades[slot], at, SPAN) <= grade + LOWEST)
            while near:
                sweep.unsorted[0][count], sweep.unsorted[1][count] = at + lowest_bit(near), slot
                count, near = count + 1, near & (near - 1)
        slot += 1
    sort_visits(sweep, count, slot - first)
    return count, slot


@inlined
def _last_grade(
    sweep: Sweep,
    collector: Collector,
    routes: Routes,
    slot: int,
    k: int,
    margin: float,
    thrift: float,
    least_gap: float,
) -> int:
    """The highest grade whose cells are within the margin, or `GRADES` for a HARD query."""
    if collector.counts[slot] < k:
        return GRADES
    kth = threshold(collector.upper[slot], collector.counts[slot], k, 0)[0]
    size, is_product = sweep.probes.facts[slot][SIZE], sweep.panels.stages.is_product
    grades, nearest, scale = routes.grades[slot], routes.scales[slot][0], routes.scales[slot][1]
    if gap_of(nearest, kth, size, is_product) < least_gap:
        return GRADES
    # A grade is visited if its first cell could be within the margin, so none that is gets lost.
    within, beyond = -1, GRADES + 1
    while beyond - within > 1:
        grade = (within + beyond) >> 1
        rank = routes.first_cells + _cells_up_to(grades, grade - 1) + 1
        gap = gap_of(nearest + grade / scale, kth, size, is_product)
        if demand_of(gap, float(rank), thrift) <= margin:
            within = grade
        else:
            beyond = grade
    cells = routes.first_cells + _cells_up_to(grades, within)
    return GRADES if cells > MOST_CELLS * len(grades) else within


@inlined
def _cells_up_to(grades: Array, grade: int) -> int:
    count = 0
    for at in range(0, len(grades), SPAN):
        count += count_bits(bits(load(grades, at, SPAN) <= grade + LOWEST))
    return count


@kernel
def _close(
    collector: Collector, unused: Floats, scores: Floats, listed: Numbers, count: int
) -> None:
    for slot in range(count):
        finish(collector, slot, unused, np.inf, scores[slot], listed[slot])


@kernel
def _measure(
    collector: Collector,
    queries: Stored,
    query: Floats,
    listed: Numbers,
    outcomes: Ints,
    distances: Floats,
    ids: Numbers,
) -> None:
    for slot in range(len(ids)):
        following = listed[lesser(slot + 1, len(ids) - 1)]
        for at in range(lesser(LOOKAHEAD, len(following))):
            expect(collector.scorer.stored, greater(following[at], 0), 0, PREFETCH_BYTES)
        if outcomes[slot] == ANSWERED:
            read(queries, slot, query)
            begin(collector, 0, np.inf)
            for at in range(lesser(len(listed[slot]), len(collector.numbers))):
                offer(collector, 0, at, listed[slot][at], -FARTHEST, FARTHEST)
                collector.counts[0] += listed[slot][at] != ABSENT
            finish(collector, 0, query, np.inf, distances[slot], ids[slot])
            if ids[slot][collector.k - 1] == ABSENT:
                outcomes[slot] = LEFT
