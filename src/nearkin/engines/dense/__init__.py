"""The dense engine: screen every row with 8-bit dot products, and measure the few that are left.

    planes, cells   group the rows around centres     cpu    the table of tiles
    angles, grid    the screens and their bounds      tile   the emitter of the inner loop
    codes           rows as the tile reads them       scan   the search
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engines.batches import FEW, SEARCHER_ARGUMENTS, BatchedEngine, Worker
from nearkin.engines.contract import Rows
from nearkin.engines.dense.angles import Angles
from nearkin.engines.dense.cells import CELL, make_cells
from nearkin.engines.dense.grid import Grid
from nearkin.engines.dense.planes import find_homes
from nearkin.engines.dense.space import pad
from nearkin.engines.dense.codes import Codes, encode_blocks, make_coder, make_codes
from nearkin.engines.dense.cpu import Tile, best_tile
from nearkin.engines.dense.scan import AWAY, HOME, make_probes, search
from nearkin.engines.distance import Floats, make_gauge, make_ruler
from nearkin.engines.select import capacity, make_collector
from nearkin.metrics import Metric
from nearkin.results import Neighbours, merge
from nearkin.threads import checkpoint, pieces, run, thread_count

BLOCK_BYTES = 2**17  # of codes: stays in the second-level cache while a batch passes over it
BLOCK_ROWS = 2048  # at most; smaller blocks are thinner shells, but each costs every query an aim
BATCH_QUERIES = 384  # more would share each block's trip from memory, but crowd the cache
BATCH_BYTES = 2**24  # of scratch space for one thread
CALL_CELLS = 2**29  # rows × columns × queries between two looks for Ctrl-C

# Rough costs for one thread, in seconds: a fixed part, and a part for each column.
SCREENING = 1e-10, 6e-12  # one row for one query of a batch
SCREENING_FLOAT32 = 1e-10, 2.3e-11
STREAMING = 7e-10, 4e-11  # the same for a lone query, which waits for memory
MEASURING = 4e-8, 4e-10  # one exact total, with its way through the collector
ENCODING = 6e-8, 5e-10  # one row
OFFERING = 3e-8  # one row
WORTH_COMPILING = 0.05  # seconds that the float32 tile must promise to save


def seconds(cost: tuple[float, float], columns: int) -> float:
    return cost[0] + cost[1] * columns


class DenseEngine(BatchedEngine):
    name = "dense"

    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        n_jobs: int | None,
        cells: int = 1,
        tile: Tile | None = None,
    ) -> None:
        self.count, self._columns = count, columns = rows.values.shape
        super().__init__(count * seconds(SCREENING, columns))
        threads = thread_count(n_jobs, count * seconds(ENCODING, columns))
        self._rows = rows.kept(n_jobs)
        self._ruler = make_ruler(metric, columns)
        tile = (tile or best_tile()).for_form(self._ruler.form)
        self._block = max(1, min(BLOCK_ROWS, BLOCK_BYTES // columns) // tile.rows) * tile.rows
        self._cells = make_cells(self._rows, metric, cells, (tile.rows, self._block), threads)
        blocks = len(self._cells.blocks)
        self._steps = np.arange(HOME * blocks, (AWAY + 1) * blocks, dtype=np.int32)
        self._codes = make_codes(tile, Angles if tile.is_dot else Grid, self._cells, columns, len(self._cells.numbers))
        self._lone_seconds = count * seconds(STREAMING, columns)

        def encode(part: slice) -> None:
            encode_blocks(self._cells, self._codes, make_coder(columns), part.start, part.stop)

        run(encode, pieces(blocks, min(32, -(-blocks // (2 * threads)))), threads)

    def values(self) -> NDArray[Any]:
        return self._rows.values

    def nearest(
        self, queries: NDArray[Any], k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        threads = thread_count(n_jobs, self._lone_seconds) if 0 < len(queries) <= FEW else 1
        if threads == 1 or k * threads * 64 > self.count:
            return super().nearest(queries, k, n_jobs, radius)
        # Too few queries to share out, so the threads share out the blocks.
        wide, lists = np.ascontiguousarray(queries, np.float64), []

        def answer(part: int) -> None:
            out = np.empty((len(wide), k)), np.empty((len(wide), k), np.int64)
            steps = self._steps.reshape(2, -1)[:, part::threads].flatten()
            _Scanner(self, self._codes, k, len(wide), steps)(wide, radius, *out)
            lists.append(out)

        run(answer, range(threads), threads)
        return merge(lists, k)

    def _worker(self, k: int, queries: int) -> Worker:
        scanner = _Scanner(self, self._codes, k, queries, self._steps)
        if queries <= FEW:
            return scanner.quickest(), scanner.collector.targets
        return _Switch(self, scanner), scanner.collector.targets

    def _skims(self, k: int) -> tuple[NDArray[np.int32], int]:
        """Which blocks to skim, and how many panels of each. Skimming rows saves offering some."""
        rows, tile = int(k * OFFERING / seconds(SCREENING, self._columns)), self._codes.tile
        if not tile.is_dot or min(rows, self.count // 2) < 4 * k:
            return self._steps[:0], 0
        cells = self._cells.blocks[:, CELL]
        firsts, lasts = (np.searchsorted(cells, cells, side) for side in ("left", "right"))
        gaps = np.maximum(1, (lasts - firsts) * self._block // max(rows, self._block))
        chosen = np.flatnonzero((np.arange(len(cells)) - firsts) % gaps == gaps // 2)
        return chosen.astype(np.int32), -(-max(rows, 128) // tile.rows)

    def _batch_size(self, k: int) -> int:
        fitting = BATCH_BYTES // (20 * capacity(k, self.count, self._columns) + 20 * self._columns)
        return max(self._codes.tile.queries, min(BATCH_QUERIES, fitting))

    def _gains_from_sorting(self, queries: int) -> bool:
        return len(self._cells.centres) > 1

    def _homes(self, queries: Floats) -> NDArray[np.uint16]:
        homes = np.empty(len(queries), np.uint16)
        find_homes(self._cells.planes, pad(queries), homes)
        return homes


class _Scanner:
    """The kernel with one thread's scratch space, called in stretches that Ctrl-C can end."""

    def __init__(
        self, engine: DenseEngine, codes: Codes, k: int, slots: int, steps: NDArray[np.int32]
    ) -> None:
        cells = engine._cells
        gauge = make_gauge(cells.stored, cells.numbers, engine._columns)
        self.collector = make_collector(engine._ruler, gauge, cells.numbers, k, slots, slots)
        skims, skimmed = engine._skims(k) if slots > FEW and codes is engine._codes else (steps[:0], 0)
        steps = np.concatenate([skims, steps])
        self.probes = make_probes(codes, engine._columns, slots, k, skimmed)
        fixed = cells, codes, self.probes, self.collector
        self._call = search.bind(*fixed, then=(steps, 1, 1, *SEARCHER_ARGUMENTS))
        per_step = slots * engine._block * (engine._columns + 64)
        self._stretches = [steps[part] for part in pieces(len(steps), CALL_CELLS // per_step)]
        self._stretches = self._stretches or [steps]

    def __call__(self, *arguments: Any) -> None:
        for at, steps in enumerate(self._stretches):
            checkpoint()
            self._call(steps, at == 0, at == len(self._stretches) - 1, *arguments)

    def quickest(self) -> Callable[..., None]:
        """The same function, with no Python in it if one stretch is all."""
        whole = functools.partial(self._call, self._stretches[0], 1, 1)
        return whole if len(self._stretches) == 1 else self


class _Switch:
    """Gives each batch to the 8-bit tile or the float32 one, whichever has cost less."""

    def __init__(self, engine: DenseEngine, coarse: _Scanner) -> None:
        self._engine, self._coarse = engine, coarse
        self._fine: _Scanner | None = None
        self._coarse_seconds = self._fine_seconds = 0.0  # for one query
        self._missed = 0.0

    def __call__(self, queries: Floats, *rest: Any) -> None:
        engine, coarse = self._engine, self._coarse
        if self._fine is None and self._missed > WORTH_COMPILING:
            tile = engine._codes.tile.in_float32()
            codes = make_codes(tile, engine._codes.screen, engine._cells, engine._columns, engine._block)
            self._fine = _Scanner(engine, codes, coarse.collector.k, len(coarse.collector.targets), engine._steps)
        scanner = self._fine if self._fine and self._fine_seconds < self._coarse_seconds else coarse
        scanner.collector.targets[:] = coarse.collector.targets
        scanner.collector.measured[0] = scanner.probes.screened[0] = 0
        scanner(queries, *rest)
        screened, measured = (
            int(tally[0]) / len(queries) for tally in (scanner.probes.screened, scanner.collector.measured)
        )
        screening, fine_screening, measuring, encoding = (
            seconds(cost, engine._columns) for cost in (SCREENING, SCREENING_FLOAT32, MEASURING, ENCODING)
        )
        fine = screened * fine_screening + min(screened, engine.count / len(queries)) * encoding
        if scanner is not coarse:
            self._fine_seconds = fine + measured * measuring
            return
        self._coarse_seconds = screened * screening + measured * measuring
        if self._fine is None:  # at best, it measures the answer and little else
            self._fine_seconds = fine + 2 * coarse.collector.k * measuring
            self._missed += max(0, self._coarse_seconds - self._fine_seconds) * len(queries)
