"""Drive the scan from Python, for one thread."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Floats
from nearkin.base.threads import checkpoint, pieces
from nearkin.engines.batches import FEW, SEARCHER_ARGUMENTS
from nearkin.engines.dense.cells import CELL, Cells
from nearkin.engines.dense.codes import Codes, make_codes
from nearkin.engines.dense.costs import Costs
from nearkin.engines.dense.cpu import Tile
from nearkin.engines.dense.scan import AWAY, HOME, make_probes, search
from nearkin.engines.distance import KernelMetric, make_scorer
from nearkin.engines.select import make_collector

CALL_CELLS = 2**29  # rows × columns × queries between two looks for Ctrl-C
WORTH_COMPILING = 0.05  # seconds that the float32 tile must promise to save


@dataclass(frozen=True)
class Layout:
    """Everything that a search reads and never writes."""

    cells: Cells
    codes: Codes
    kept: int  # the number of blocks that `codes` holds; later ones are transient
    metric: KernelMetric
    block: int  # the most rows in one
    costs: Costs


class Scanner:
    """The kernel with its scratch space, called in stretches that Ctrl-C can end."""

    def __init__(
        self, layout: Layout, tile: Tile, k: int, slots: int, blocks: slice = slice(None)
    ) -> None:
        cells, columns = layout.cells, layout.metric.columns
        every = np.arange(len(cells.blocks), dtype=np.int32)
        skims, skimmed = _skims(layout, k) if slots > FEW and not tile.is_float else (every[:0], 0)
        steps = np.concatenate([skims, *(every[blocks] + n * len(every) for n in (HOME, AWAY))])
        scorer = make_scorer(cells.stored, cells.numbers, columns)
        self.collector = make_collector(layout.metric, scorer, cells.numbers, k, slots, slots)
        self.probes = make_probes(tile, columns, slots, k, skimmed)
        size = CALL_CELLS // (slots * layout.block * (columns + 64))
        is_kept = steps % len(every) < (0 if tile.is_transient else layout.kept)
        self._stretches: list[Callable[..., None]] = []
        for run in np.split(steps, np.flatnonzero(np.diff(is_kept)) + 1):
            codes = layout.codes
            if len(run) and (tile.is_transient or run[0] % len(every) >= layout.kept):
                own = replace(tile, is_transient=True)
                codes = make_codes(own, codes.screen, cells, columns, layout.block)
            fixed = cells, codes, self.probes, self.collector
            self._stretches += [
                search.bind(*fixed, run[part], then=(1, 1, *SEARCHER_ARGUMENTS))
                for part in pieces(len(run), size) or [slice(0)]
            ]

    def __call__(self, *arguments: Any) -> None:
        for at, stretch in enumerate(self._stretches):
            checkpoint()
            stretch(at == 0, at == len(self._stretches) - 1, *arguments)

    def quickest(self) -> Callable[..., None]:
        """The same function, with no Python in it if one stretch is all."""
        whole = functools.partial(self._stretches[0], 1, 1)
        return whole if len(self._stretches) == 1 else self


def _skims(layout: Layout, k: int) -> tuple[NDArray[np.int32], int]:
    """Which blocks to skim, and how many panels of each. Skimming rows saves offering some."""
    rows, tile = int(k * layout.costs.offering / layout.costs.screening), layout.codes.tile
    if not tile.is_dot or min(rows, len(layout.cells.stored.values) // 2) < 4 * k:
        return np.empty(0, np.int32), 0
    cells = layout.cells.blocks[:, CELL]
    firsts, lasts = np.searchsorted(cells, cells), np.searchsorted(cells, cells, "right")
    gaps = np.maximum(1, (lasts - firsts) * layout.block // max(rows, layout.block))
    chosen = np.flatnonzero((np.arange(len(cells)) - firsts) % gaps == gaps // 2)
    return chosen.astype(np.int32), -(-max(rows, 128) // tile.rows)


class Switch:
    """Gives each batch to the 8-bit tile or the float32 one, whichever has cost less."""

    def __init__(self, layout: Layout, coarse: Scanner) -> None:
        self._layout, self.coarse = layout, coarse
        self.fine: Scanner | None = None
        self._coarse_seconds = self._fine_seconds = 0.0  # for one query
        self._missed = 0.0

    def __call__(self, queries: Floats, *rest: Any) -> None:
        layout, costs, own = self._layout, self._layout.costs, self.coarse.collector
        if self.fine is None and self._missed > WORTH_COMPILING:
            self.fine = Scanner(layout, layout.codes.tile.in_float32(), own.k, len(own.targets))
        is_fine = self.fine is not None and self._fine_seconds < self._coarse_seconds
        scanner = self.fine if self.fine and is_fine else self.coarse
        scanner.collector.targets[:] = own.targets
        scanner.collector.measured[0] = scanner.collector.scanned[0] = 0
        scanner(queries, *rest)
        screened = int(scanner.collector.scanned[0]) / len(queries)
        measuring = int(scanner.collector.measured[0]) / len(queries) * costs.measuring
        encoded = min(screened, len(layout.cells.numbers) / len(queries))
        fine = screened * costs.screening_float32 + encoded * costs.encoding
        if is_fine:
            self._fine_seconds = fine + measuring
            return
        self._coarse_seconds = screened * costs.screening + measuring
        if self.fine is None:  # at best, it measures the answer and little else
            self._fine_seconds = fine + 2 * own.k * costs.measuring
            self._missed += max(0, self._coarse_seconds - self._fine_seconds) * len(queries)
