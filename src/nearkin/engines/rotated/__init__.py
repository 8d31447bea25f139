"""The dense engine on principal axes, where the tile can stop after the first few.

    axes, products   find the axes, and rotate to them     tile      one stage and its test
    probes, panels   vectors as 8-bit codes, by stage      scan      takes cells through the stages
    cells, centres   k-means, and the nearest cells        bounds    what scores prove
    staging          where the stages end                  exact     the order of an exact search

The approximate engine is built from the same parts.
"""

import math
from collections.abc import Callable

import numpy as np

from nearkin.base.arrays import Array, Floats
from nearkin.base.results import Neighbours
from nearkin.base.threads import thread_count
from nearkin.engines.batches import FEW, Searcher, Worker
from nearkin.engines.contract import Engine, Rows, room_for_codes
from nearkin.engines.dense.costs import Costs
from nearkin.engines.dense.cpu import Tile, best_tile
from nearkin.engines.dense.screening import ScreeningEngine
from nearkin.engines.distance import store_rows
from nearkin.engines.rotated.axes import find_axes, make_axes
from nearkin.engines.rotated.cells import Source, k_means
from nearkin.engines.rotated.centres import make_router, route
from nearkin.engines.rotated.exact import Scanner, make_layout
from nearkin.engines.rotated.probes import Encoder, make_stages
from nearkin.engines.rotated.staging import edges_for, most_axes, slim
from nearkin.metrics.table import Metric

MOST_CELLS = 512  # more would make panels hardly more alike, and take longer to fill
SAMPLE_PER_CELL, ROUNDS = 24, 4  # of k-means
# Shares of the variance. With less in the first stage, its test would stop few panels.
FIRST_SHARE, LAST_SHARE, LATER_STAGE = 0.72, 0.995, 64
ROUTING_AXES = 32  # at least
PILOT_QUERIES, LARGE_BATCH = 12, 600


class RotatedEngine(ScreeningEngine):
    """If its bounds leave too many rows to measure, it gives way to a plain dense engine."""

    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        n_jobs: int | None,
        plain: Callable[[Rows], Engine],
        tile: Tile | None = None,
    ) -> None:
        (count, columns), rows, tile = (
            rows.values.shape,
            rows.kept(n_jobs),
            slim(tile or best_tile()),
        )
        threads, stretch = thread_count(n_jobs, rows.values.size * 5e-9), metric.stretch(columns)
        wanted = most_axes(columns, room_for_codes(rows.values.nbytes) / count)
        centre, unit, vectors, shares = find_axes(rows, stretch, wanted, threads)
        edges = edges_for(shares, FIRST_SHARE, LAST_SHARE, LATER_STAGE)
        super().__init__(rows, metric, n_jobs, edges[1] + 16)
        axes = make_axes(centre, stretch, unit, vectors[: edges[-1]])
        source, is_product = Source(store_rows(rows), axes, threads), self._metric.form.is_product
        first = edges[: 1 + max(1, sum(0 < edge <= ROUTING_AXES for edge in edges))]
        routing = make_stages(tile, first, axes, False)
        cells = min(MOST_CELLS, math.isqrt(count))
        sample = rows.sample(min(count, SAMPLE_PER_CELL * cells)).astype(np.int32)
        centres = k_means(source, routing, sample, cells, ROUNDS)
        stages = make_stages(tile, edges, axes, is_product)
        self._layout = make_layout(source, self._metric, stages, routing, centres)
        self._homing = make_stages(tile, first, axes, is_product)
        self._build_plain, self._costs = plain, Costs(columns)
        self._plain: Engine | None = None
        self._wasted = 0.0  # seconds that the plain engine would have saved of late

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        if self._plain is None and len(queries) >= LARGE_BATCH:
            before, pilot = self._wasted, queries[:: len(queries) // PILOT_QUERIES]
            super().nearest(pilot, k, 1, radius)
            self._wasted = (self._wasted - before) * len(queries) / len(pilot)
        if self._plain is None and self._wasted > self.count * self._costs.encoding:
            self._plain = self._build_plain(self._rows)
        if self._plain is not None:
            return self._plain.nearest(queries, k, n_jobs, radius)
        return super().nearest(queries, k, n_jobs, radius)

    def _worker(self, k: int, queries: int) -> Worker:
        scanner = Scanner(self._layout, k, queries)
        return self._watched(scanner, 1.0), scanner.collector.targets

    def _share(self, k: int, part: slice) -> Searcher:
        return self._watched(Scanner(self._layout, k, FEW, part), 1 / part.step)

    def _watched(self, scanner: Scanner, share: float) -> Searcher:
        measured, costs = scanner.collector.measured, self._costs
        # What this engine saves on screening, it may spend on measuring.
        allowed = share * self.count * costs.screening + 3 * scanner.collector.k * costs.measuring

        def search(queries: Floats, *rest: object) -> None:
            measured[0] = 0
            scanner(queries, *rest)  # type: ignore[arg-type]
            waste = int(measured[0]) * costs.measuring - len(queries) * allowed
            self._wasted = max(0.0, self._wasted + waste)

        return search

    def _gains_from_sorting(self, queries: int) -> bool:
        return True

    def _homes(self, queries: Floats) -> Array:
        encoder = Encoder(self._layout.source.axes, self._homing, len(queries), is_query=True)
        encoder.encode(
            encoder.reader(store_rows(Rows(queries))), np.arange(len(queries), dtype="i4")
        )
        homes = np.empty((len(queries), 1), np.int32)
        route(make_router(self._layout.centres), encoder.probes, homes)
        return homes[:, 0]
