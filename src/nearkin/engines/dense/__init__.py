"""The dense engine: screen every row with 8-bit arithmetic, and measure the few that are left.

planes, cells   group the rows around centres     cpu       the table of tiles
angles, grid    the screens and their bounds      tile      the emitter of the inner loop
codes           rows as the tile reads them       scan      the search kernel
space, costs    norms, and rough timings          scanner   its driver
screening       what it shares with `rotated`
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Floats
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.batches import FEW, Searcher, Worker
from nearkin.engines.contract import Rows, room_for_codes
from nearkin.engines.dense.angles import Angles
from nearkin.engines.dense.cells import FIRST, make_cells
from nearkin.engines.dense.codes import encode_blocks, make_coder, make_codes
from nearkin.engines.dense.costs import Costs
from nearkin.engines.dense.cpu import Tile, best_tile
from nearkin.engines.dense.grid import Grid
from nearkin.engines.dense.planes import find_homes
from nearkin.engines.dense.scanner import Layout, Scanner, Switch
from nearkin.engines.dense.screening import ScreeningEngine
from nearkin.engines.dense.space import pad
from nearkin.metrics.table import Metric

BLOCK_BYTES = 2**17  # of codes: stays in the second-level cache while a batch passes over it
BLOCK_ROWS = 2048  # at most; smaller blocks are thinner shells, but each costs every query an aim


class DenseEngine(ScreeningEngine):
    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        n_jobs: int | None,
        cells: int = 1,
        tile: Tile | None = None,
    ) -> None:
        super().__init__(rows, metric, n_jobs, rows.values.shape[1])
        columns, kernel_metric = rows.values.shape[1], self._metric
        costs = Costs(columns)
        self._tile = tile = (tile or best_tile()).for_form(kernel_metric.form)
        threads = thread_count(n_jobs, self.count * costs.encoding)
        block = max(1, min(BLOCK_ROWS, BLOCK_BYTES // columns) // tile.rows) * tile.rows
        grouped = make_cells(self._rows, metric, cells, (tile.rows, block), threads)
        screen = Angles if tile.is_dot else Grid
        room = room_for_codes(rows.values.nbytes) - 16 * self.count
        starts = np.append(grouped.blocks[:, FIRST], len(grouped.numbers))
        kept = 0 if tile.is_transient else np.count_nonzero(starts[1:] * (columns + 15) <= room)
        codes = make_codes(tile, screen, grouped, columns, starts[kept])
        self._layout = Layout(grouped, codes, int(kept), kernel_metric, block, costs)
        run(
            lambda part: encode_blocks(grouped, codes, make_coder(columns), part.start, part.stop),
            pieces(self._layout.kept, min(32, -(-self._layout.kept // (2 * threads)))),
            threads,
        )

    def _share(self, k: int, part: slice) -> Searcher:
        return Scanner(self._layout, self._tile, k, FEW, part)

    def _worker(self, k: int, queries: int) -> Worker:
        scanner = Scanner(self._layout, self._tile, k, queries)
        search = scanner.quickest() if queries <= FEW else Switch(self._layout, scanner)
        return search, scanner.collector.targets

    def warm_up(self, queries: Floats) -> None:
        super().warm_up(queries)
        for tile in self._tile.in_float32(), self._tile:
            Scanner(replace(self._layout, kept=0), tile, 1, FEW)

    def _gains_from_sorting(self, queries: int) -> bool:
        return len(self._layout.cells.centres) > 1

    def _homes(self, queries: Floats) -> NDArray[np.uint16]:
        homes = np.empty(len(queries), np.uint16)
        find_homes(self._layout.cells.planes, pad(queries), homes)
        return homes
