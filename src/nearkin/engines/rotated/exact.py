"""Exact search on principal axes: the nearest cells first, then all others within reach."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import float32, float64

from nearkin.base.arrays import Floats, Ints, Numbers, Singles
from nearkin.base.threads import checkpoint
from nearkin.engines.batches import SEARCHER_ARGUMENTS
from nearkin.engines.contract import Rows
from nearkin.engines.distance import KernelMetric, make_scorer, store_rows
from nearkin.engines.rotated import panels
from nearkin.engines.rotated.bounds import Bounds, radius_of
from nearkin.engines.rotated.cells import Source, arrange
from nearkin.engines.rotated.centres import Router, lay_out, make_router, route
from nearkin.engines.rotated.panels import Panels
from nearkin.engines.rotated.probes import LOSS, SIZE, TAIL, Encoder, Probes, Stages, word_of
from nearkin.engines.rotated.scan import Sweep, aim, make_sweep, plan, visit
from nearkin.engines.select import Collector, begin, finish, make_collector, settle
from nearkin.jit.memory import view
from nearkin.jit.runtime import kernel

CALL_PAIRS = 2**25  # of a row and a query, between two looks for Ctrl-C
NEAR_SHARE, NEAR_ROWS = 1 / 48, 24  # searched first: this share of the cells, or so many rows × k
BEGIN, SETTLE, FINISH = range(3)


@dataclass(frozen=True)
class Layout:
    """Everything that a search reads and never writes."""

    source: Source
    metric: KernelMetric
    centres: Panels
    radii: Floats  # bound how far each cell's rows are from its centre, on the centres' axes
    panels: Panels
    edges: Ints


def make_layout(
    source: Source, metric: KernelMetric, stages: Stages, routing: Stages, centres: Singles
) -> Layout:
    """`routing` holds the first of the `stages`, as for distances whatever the metric."""
    count, laid_out = len(source.stored.values), lay_out(routing, centres)
    numbers, homes = np.arange(count, dtype=np.int32), np.empty((count, 1), np.int32)
    spans, radii = np.empty(count), np.zeros(len(centres))

    def start(probes: Probes) -> Callable[[slice, Singles], None]:
        router = make_router(laid_out)

        def assign(part: slice, heads: Singles) -> None:
            route(router, probes, homes[part])
            heads -= centres.take(homes[part, 0], axis=0)
            spans[part] = np.sqrt(np.vecdot(heads, heads)) + probes.facts[: len(heads), LOSS]

        return assign

    source.each_chunk(routing, numbers, start, is_query=True)
    np.maximum.at(radii, homes[:, 0], spans)
    radii += laid_out.facts[:, panels.LOSS].ravel()[: len(radii)]
    places, edges = arrange(numbers, homes[:, 0], len(centres), stages.tile.rows)
    if stages.is_product:
        laid_out = lay_out(routing, centres, is_product=True)
    radii *= 1 + stages.margin
    return Layout(source, metric, laid_out, radii, source.panels(stages, places), edges)


class Scanner:
    """One thread's search of a batch of queries, in all cells or in its share of them."""

    def __init__(self, layout: Layout, k: int, slots: int, share: slice | None = None) -> None:
        source, metric, numbers = layout.source, layout.metric, layout.panels.numbers
        cells, count = len(layout.radii), len(source.stored.values)
        near = min(cells, math.ceil(cells * max(NEAR_SHARE, NEAR_ROWS * k / count)))
        self._chosen, self._step = (
            np.empty((slots, near), np.int32),
            CALL_PAIRS * cells // count + 1,
        )
        self._queries, self._numbers = (
            np.empty((slots, metric.columns)),
            np.arange(slots, dtype="i4"),
        )
        self._encoder = Encoder(source.axes, layout.panels.stages, slots, is_query=True)
        self._reader = self._encoder.reader(store_rows(Rows(self._queries)))
        scorer, probes = make_scorer(source.stored, numbers, metric.columns), self._encoder.probes
        self.collector = collector = make_collector(metric, scorer, numbers, k, slots, slots)
        router = make_router(layout.centres, slots)
        sweep = make_sweep(Bounds, layout.panels, layout.edges, probes, slots * cells)
        is_own = np.zeros(cells, np.int32)
        is_own[share or slice(None)] = True
        self._route = route.bind(router, probes, then=(self._chosen,))
        self._plan = plan.bind(sweep, then=(self._chosen, 0, 0))
        self._plan_rest = _plan_rest.bind(
            sweep, collector, router, layout.radii, then=(self._chosen,)
        )
        self._keep_own = share and _keep_own.bind(sweep, is_own, then=(0,))
        self._visit = visit.bind(sweep, collector, then=(self._queries, 0, 0))
        self._turn = _turn.bind(sweep, collector, then=(0, *SEARCHER_ARGUMENTS))

    def __call__(self, queries: Floats, radius: float, distances: Floats, ids: Numbers) -> None:
        count, arguments = len(queries), (queries, radius, distances, ids)
        chosen, self._queries[:count] = self._chosen[:count], queries
        self._encoder.encode(self._reader, self._numbers[:count])
        self._route(chosen)
        self._turn(BEGIN, *arguments)
        self._make_visits(queries, self._plan(chosen, 0, 1))
        self._make_visits(queries, self._plan(chosen, 1, chosen.shape[1]))
        self._turn(SETTLE, *arguments)
        self._make_visits(queries, self._plan_rest(chosen))
        self._turn(FINISH, *arguments)

    def _make_visits(self, queries: Floats, count: int) -> None:
        count = self._keep_own(count) if self._keep_own else count
        for start in range(0, count, self._step):
            checkpoint()
            self._visit(queries, start, min(start + self._step, count))


@kernel
def _turn(
    sweep: Sweep,
    collector: Collector,
    turn: int,
    queries: Floats,
    radius: float,
    distances: Floats,
    ids: Numbers,
) -> None:
    """Do what comes before, between or after the visits, for every query."""
    for slot in range(len(queries)):
        target = collector.targets[slot]
        if turn == BEGIN:
            begin(collector, slot, radius)
        else:
            settle(collector, slot, queries[slot])
        if turn == FINISH:
            finish(collector, slot, queries[slot], radius, distances[target], ids[target])
        aim(sweep, collector, slot)


@kernel
def _keep_own(sweep: Sweep, is_own: Ints, count: int) -> int:
    """Drop the visits to cells that another thread searches."""
    kept = 0
    for at in range(count):
        sweep.cells[kept], sweep.slots[kept] = sweep.cells[at], sweep.slots[at]
        kept += is_own[sweep.cells[at]]
    return kept


@kernel
def _plan_rest(
    sweep: Sweep, collector: Collector, router: Router, radii: Floats, chosen: Ints
) -> int:
    """List visits to the cells that were not `chosen` and may hold a row within reach."""
    scores, width, stages = router.scores, router.width, sweep.panels.stages
    last = word_of(stages, len(router.centres.stages.edges) - 2)
    for slot in range(len(chosen)):  # each score becomes 1 if its cell can be passed over
        own, radius = sweep.probes.facts[slot], radius_of(sweep, collector, slot)
        tail = float64(view(sweep.probes.words[slot], float32)[last + TAIL])
        size = (1 - stages.margin) * own[SIZE] - tail * tail
        for cell in range(len(radii)):
            panel, lane = cell // stages.tile.rows, cell % stages.tile.rows
            apart = 2 * scores[slot * width + cell] + size
            apart -= stages.margin * router.centres.facts[panel][panels.SIZE][lane]
            is_far = apart > (radius + radii[cell]) * (radius + radii[cell])
            scores[slot * width + cell] = is_far and not collector.metric.form.is_product
        for at in range(len(chosen[slot])):
            scores[slot * width + chosen[slot][at]] = True
    count = 0
    for cell in range(len(radii)):
        for slot in range(len(chosen)):
            sweep.cells[count], sweep.slots[count] = cell, slot
            count += scores[slot * width + cell] == 0
    return count
