"""The dense engine: screen every row with 8-bit arithmetic, and measure the few that are left.

planes, cells   group the rows around centres     cpu       the table of tiles
angles, grid    the screens and their bounds      tile      the emitter of the inner loop
codes           rows as the tile reads them       scan      the search kernel
space, costs    norms, and rough timings          scanner   its driver
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Floats
from nearkin.base.results import Neighbours, merge
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.batches import FEW, KEPT_K, BatchedEngine, Shelves, Worker
from nearkin.engines.contract import Rows
from nearkin.engines.dense.angles import Angles
from nearkin.engines.dense.cells import FIRST, make_cells
from nearkin.engines.dense.codes import encode_blocks, make_coder, make_codes
from nearkin.engines.dense.costs import Costs
from nearkin.engines.dense.cpu import Tile, best_tile
from nearkin.engines.dense.grid import Grid
from nearkin.engines.dense.planes import find_homes
from nearkin.engines.dense.scanner import Layout, Scanner, Switch
from nearkin.engines.dense.space import pad
from nearkin.engines.distance import make_kernel_metric
from nearkin.engines.listed import Lister
from nearkin.engines.select import capacity
from nearkin.metrics.table import Metric

BLOCK_BYTES = 2**17  # of codes: stays in the second-level cache while a batch passes over it
BLOCK_ROWS = 2048  # at most; smaller blocks are thinner shells, but each costs every query an aim
BATCH_QUERIES = 384  # more would share each block's trip from memory, but crowd the cache
BATCH_BYTES = 2**26  # of scratch space, for four threads or more together
# Codes are kept while they fit in this share of the rows' own bytes, plus this many bytes.
CODES_SHARE, CODES_ALLOWANCE = 0.5, 120e6


class DenseEngine(BatchedEngine):
    name, can_measure = "dense", True

    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        n_jobs: int | None,
        cells: int = 1,
        tile: Tile | None = None,
    ) -> None:
        self.count, columns = rows.values.shape
        costs, kernel_metric = Costs(columns), make_kernel_metric(metric, columns)
        super().__init__(self.count * costs.screening)
        self._rows, self._lone_seconds = rows.kept(n_jobs), self.count * costs.streaming
        self._idle_teams = Shelves()
        self._tile = tile = (tile or best_tile()).for_form(kernel_metric.form)
        threads = thread_count(n_jobs, self.count * costs.encoding)
        block = max(1, min(BLOCK_ROWS, BLOCK_BYTES // columns) // tile.rows) * tile.rows
        grouped = make_cells(self._rows, metric, cells, (tile.rows, block), threads)
        screen = Angles if tile.is_dot else Grid
        room = CODES_SHARE * rows.values.nbytes + CODES_ALLOWANCE - 12 * self.count
        starts = np.append(grouped.blocks[:, FIRST], len(grouped.numbers))
        kept = 0 if tile.is_transient else np.count_nonzero(starts[1:] * (columns + 15) <= room)
        codes = make_codes(tile, screen, grouped, columns, starts[kept])
        self._layout = Layout(grouped, codes, int(kept), kernel_metric, block, costs)
        self._lister = Lister(kernel_metric, grouped.stored, grouped.numbers[:0])
        run(
            lambda part: encode_blocks(grouped, codes, make_coder(columns), part.start, part.stop),
            pieces(self._layout.kept, min(32, -(-self._layout.kept // (2 * threads)))),
            threads,
        )

    def values(self) -> NDArray[Any]:
        return self._rows.values

    def distances(self, query: NDArray[Any], numbers: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._lister(query, numbers)

    def nearest(
        self, queries: NDArray[Any], k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        threads = thread_count(n_jobs, self._lone_seconds) if 0 < len(queries) <= FEW else 1
        if threads == 1 or k > KEPT_K or k * threads * 64 > self.count:
            return super().nearest(queries, k, n_jobs, radius)
        # Too few queries to share out, so the threads share out the blocks.
        wide, lists, idle = self._ready(queries), [], self._idle_teams[k, threads]
        try:
            team = idle.pop()
        except IndexError:
            parts = (slice(part, None, threads) for part in range(threads))
            team = [Scanner(self._layout, self._tile, k, FEW, blocks) for blocks in parts]

        def answer(scanner: Scanner) -> None:
            out = np.empty((len(wide), k)), np.empty((len(wide), k), np.int64)
            scanner(wide, radius, *out)
            lists.append(out)

        run(answer, team, threads)
        idle.append(team)
        return merge(lists, k)

    def _worker(self, k: int, queries: int) -> Worker:
        scanner = Scanner(self._layout, self._tile, k, queries)
        search = scanner.quickest() if queries <= FEW else Switch(self._layout, scanner)
        return search, scanner.collector.targets

    def _batch_size(self, k: int, threads: int) -> int:
        columns = self._layout.metric.columns
        fitting = (
            BATCH_BYTES // max(4, threads) // (20 * (capacity(k, self.count, columns) + columns))
        )
        return max(1, min(BATCH_QUERIES, fitting))

    def _gains_from_sorting(self, queries: int) -> bool:
        return len(self._layout.cells.centres) > 1

    def _homes(self, queries: Floats) -> NDArray[np.uint16]:
        homes = np.empty(len(queries), np.uint16)
        find_homes(self._layout.cells.planes, pad(queries), homes)
        return homes
