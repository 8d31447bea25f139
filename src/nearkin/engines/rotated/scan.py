"""Screen cells of rows for the queries that visit them, a stage at a time.

Six queries meet a run of panels together. After each stage, a panel goes on to the next with those
queries for which one of its rows may still be within reach: in the full tile if they are many, and
else one by one. What is left after the last stage is offered to the collector.

A *judge* is a class of static functions that says what scores mean.

    start     the fact at which a row's score starts
    limit     the highest score within a query's reach
    offer     lists one row, and returns the list's length; it gets the row's highest score less the
              tails (`worst`), and its final score and tails (`last`)
    query     the query that the collector is to measure rows from
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float32, int32

from nearkin.base.arrays import Ints, Singles
from nearkin.engines.rotated.panels import TAILS, Panels, stage_lines
from nearkin.engines.rotated.probes import LIMIT, TAIL, Probes, word_of
from nearkin.engines.rotated.tile import advance, fill_pack, make_pack
from nearkin.engines.select import Collector, review
from nearkin.jit.memory import Bundle, aligned, prefetch, section, view
from nearkin.jit.routines import inlined, routine, separate
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import (
    bits,
    count_bits,
    counting,
    full,
    fused,
    greater,
    lesser,
    load,
    lowest_bit,
    store,
    where,
)

RUN = 16  # panels; their first stage and their scores stay in the first-level cache
ONE, TWO, THREE = 1 << 8, 2 << 8, 3 << 8
EXPECTED_LINES = 12
HIGHEST_LIMIT = 3e38  # below the score of a panel's empty places


@dataclass
class Sweep(Bundle):
    """One thread's search in progress. A *visit* is a cell and the slot of a query."""

    judge: Any
    panels: Panels
    edges: Ints  # cell c has the panels from edges[c] up to edges[c + 1]
    probes: Probes
    has_repeats: int  # a row can be in two cells
    cells: Ints  # of the visits, with those to one cell together
    slots: Ints
    unsorted: Ints  # the cells and the slots of visits that are being planned
    tallies: Ints
    pack: Ints
    scores: Singles  # (stages, panels of a run, queries × rows)
    alive: Ints  # for each panel of a run: a bit for each query that goes on, + ONE for each
    lanes: Singles


def make_sweep(
    judge: type,
    panels: Panels,
    edges: Ints,
    probes: Probes,
    visits: int,
    has_repeats: bool = False,
) -> Sweep:
    stages, tile = panels.stages, panels.stages.tile
    return Sweep(
        judge=judge,
        panels=panels,
        edges=edges,
        probes=probes,
        has_repeats=int(has_repeats),
        cells=np.empty(visits + 1, np.int32),
        slots=np.empty(visits + 1, np.int32),
        unsorted=np.empty((2, visits), np.int32),
        tallies=np.empty(len(edges), np.int32),
        pack=make_pack(stages),
        scores=aligned((len(stages.edges) - 1, RUN, tile.queries * tile.rows), np.float32),
        alive=aligned((RUN,), np.int32),
        lanes=aligned((3, tile.rows), np.float32),
    )


@routine
def aim(sweep: Sweep, collector: Collector, slot: int) -> None:
    """Put a query's reach into the tile's test."""
    limit = lesser(HIGHEST_LIMIT, sweep.judge.limit(sweep, collector, slot))
    view(sweep.probes.words[slot], float32)[LIMIT] = limit


@kernel
def visit(sweep: Sweep, collector: Collector, call: Any, start: int, stop: int) -> None:
    """Make these visits. `call` is what the judge needs to know of this search."""
    size = sweep.panels.stages.tile.queries
    while start < stop:
        cell, end = sweep.cells[start], start + 1
        while end < stop and sweep.cells[end] == cell:
            end += 1
        if end < stop:
            _expect(sweep.panels, sweep.edges[sweep.cells[end]])
        for first in range(sweep.edges[cell], sweep.edges[cell + 1], RUN):
            count = lesser(sweep.edges[cell + 1] - first, RUN)
            for at in range(start, end, size):
                slots = section(sweep.slots, at, lesser(at + size, end))
                left = _screen(sweep, slots, first, count)
                while left:
                    panel, left = lowest_bit(left), left & (left - 1)
                    alive = sweep.alive[panel] & (ONE - 1)
                    while alive:
                        query, alive = lowest_bit(alive), alive & (alive - 1)
                        _offer(sweep, collector, call, slots[query], query, first, panel)
        start = end


@inlined
def _expect(panels: Panels, panel: int) -> None:
    """Start to fetch the next cell. Small cells end before the hardware would notice them."""
    if panel < len(panels.facts):
        prefetch(panels.facts, panel)
        prefetch(panels.numbers, panel * panels.stages.tile.rows)
        first = panel * stage_lines(panels, 0)[1]
        for line in range(first, lesser(first + EXPECTED_LINES, len(panels.lines))):
            prefetch(panels.lines, line)


@separate
def _screen(sweep: Sweep, slots: Ints, first: int, count: int) -> int:
    """Take a run of panels through all stages. Returns a bit for each panel that is left."""
    panels, stages, alive = sweep.panels, sweep.panels.stages, sweep.alive
    everyone = int32((1 << len(slots)) - 1 + ONE * len(slots))
    store(alive, 0, where(counting(RUN) < count, full(everyone, RUN), 0))
    for stage in range(len(stages.edges) - 1):
        states = load(alive, 0, RUN)
        crowded, left = bits(states >= THREE), bits(states >= ONE)
        if not left:
            return 0
        for query in range(len(slots)):
            fill_pack(sweep.pack, query, sweep.probes.words[slots[query]], word_of(stages, stage))
        start, length = stage_lines(panels, stage)
        lines = section(panels.lines, start + first * length, start + (first + count) * length)
        if crowded:
            _advance_all(sweep, stage, lines, length, first, crowded)
        if left - crowded:
            seconds = bits(states >= TWO) - crowded
            _advance_each(sweep, stage, lines, length, first, (left - crowded << RUN) + seconds)
    return bits(load(alive, 0, RUN) >= ONE)


@separate
def _advance_all(
    sweep: Sweep, stage: int, lines: Ints, length: int, first: int, which: int
) -> None:
    """One stage of the full tile, for the panels that have a bit in `which`."""
    stages, rows = sweep.panels.stages, sweep.panels.stages.tile.rows
    olds, news = sweep.scores[greater(stage - 1, 0)], sweep.scores[stage]
    while which:
        panel, which = lowest_bit(which), which & (which - 1)
        own = section(lines, panel * length, (panel + 1) * length)
        before = olds[panel] if stage else sweep.panels.facts[first + panel][sweep.judge.start]
        alive = sweep.alive[panel] & advance(
            stages,
            sweep.pack,
            stages.tile.queries,
            own,
            before,
            rows * (stage > 0),
            news[panel],
            rows,
        )
        sweep.alive[panel] = alive + ONE * count_bits(alive)


@separate
def _advance_each(
    sweep: Sweep, stage: int, lines: Ints, length: int, first: int, which: int
) -> None:
    """One stage for single queries. `which` marks the panels' second queries, then their first."""
    stages, rows = sweep.panels.stages, sweep.panels.stages.tile.rows
    olds, news = sweep.scores[greater(stage - 1, 0)], sweep.scores[stage]
    while which:
        turn, which = lowest_bit(which), which & (which - 1)
        panel = turn & (RUN - 1)
        own, state = section(lines, panel * length, (panel + 1) * length), sweep.alive[panel]
        query = lowest_bit(state & (state - (turn < RUN)))
        before = section(olds[panel], query * rows, (query + 1) * rows)
        before = before if stage else sweep.panels.facts[first + panel][sweep.judge.start]
        after = section(news[panel], query * rows, (query + 1) * rows)
        goes_on = advance(
            stages, section(sweep.pack, query, query + 1), 1, own, before, 0, after, 0
        )
        sweep.alive[panel] = state - (1 - goes_on) * (ONE + (1 << query))


@inlined
def _offer(
    sweep: Sweep, collector: Collector, call: Any, slot: int, query: int, first: int, at: int
) -> None:
    """Offer those rows of a panel that passed every stage."""
    panels, rows, panel = sweep.panels, sweep.panels.stages.tile.rows, first + at
    probe = view(sweep.probes.words[slot], float32)
    worst = scores = tails = full(float32(-np.inf), rows)
    tail = float32(0)
    for stage in range(len(sweep.scores)):
        start, length = stage_lines(panels, stage)
        tails = load(view(panels.lines[start + panel * length + TAILS], float32), 0, rows)
        scores, tail = (
            load(sweep.scores[stage][at], query * rows, rows),
            probe[word_of(panels.stages, stage) + TAIL],
        )
        worst = greater(worst, fused(tails, -tail, scores))
    kept, count, lanes = bits(worst <= probe[LIMIT]), collector.counts[slot], sweep.lanes
    store(lanes[0], 0, worst)
    store(lanes[1], 0, scores)
    store(lanes[2], 0, tails * tail)
    while kept:
        lane, kept = lowest_bit(kept), kept & (kept - 1)
        last = lanes[1][lane], lanes[2][lane]
        count = sweep.judge.offer(
            sweep, collector, call, slot, count, panel * rows + lane, lanes[0][lane], last
        )
    if review(collector, slot, count, sweep.judge.query(call, slot)):
        aim(sweep, collector, slot)


@kernel
def plan(sweep: Sweep, chosen: Ints, first: int, last: int) -> int:
    """List visits to the cells in these columns of `chosen`. Returns their number."""
    count = 0
    for slot in range(len(chosen)):
        for at in range(first, last):
            sweep.unsorted[0][count], sweep.unsorted[1][count] = chosen[slot][at], slot
            count += 1
    sort_visits(sweep, count, len(chosen))
    return count


@routine
def sort_visits(sweep: Sweep, count: int, queries: int) -> None:
    """List the unsorted visits of so many queries, with those to one cell together."""
    cells, slots, tallies = sweep.unsorted[0], sweep.unsorted[1], sweep.tallies
    if queries == 1:
        for at in range(count):
            sweep.cells[at], sweep.slots[at] = cells[at], slots[at]
        return
    for cell in range(len(tallies)):
        tallies[cell] = 0
    for at in range(count):
        tallies[cells[at] + 1] += 1
    for cell in range(1, len(tallies)):
        tallies[cell] += tallies[cell - 1]
    for at in range(count):
        sweep.cells[tallies[cells[at]]], sweep.slots[tallies[cells[at]]] = cells[at], slots[at]
        tallies[cells[at]] += 1
