"""Choose an engine for the data. Compiled engines are imported only when one is chosen."""

import math
import os
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engines import survey
from nearkin.engines.angular import AngularEngine
from nearkin.engines.contract import Engine, Rows
from nearkin.engines.pairwise import PairwiseEngine
from nearkin.metrics import Metric
from nearkin.results import Neighbours

SMALL_ROWS, SMALL_CELLS = 2048, 2**19  # such an index starts without a compiled engine
SMALL_PAIRS = 2**19  # rows × queries that NumPy answers in a few milliseconds
PATIENCE = 1.0  # seconds that a process spends in NumPy before loading kernels pays

MANY_COPIES = 4
TREE_COLUMNS = 5  # the tree wins whatever the data
STRUCTURED = 0.12  # a closeness below which cells pay
CELL_ROWS = 640  # fewer would not repay the rounding of each query for each cell


def build(values: NDArray[Any], metric: Metric, n_jobs: int | None) -> Engine:
    """An engine with its own copy of checked rows."""

    def for_size(rows: Rows) -> Engine:
        is_small = len(rows.values) <= SMALL_ROWS and rows.values.size <= SMALL_CELLS
        return (_SmallEngine if is_small else _compiled)(rows, metric, n_jobs)

    rows = Rows(values)
    return AngularEngine(rows, n_jobs, for_size) if metric.unit else for_size(rows)


def _compiled(rows: Rows, metric: Metric, n_jobs: int | None) -> Engine:
    if survey.copies(rows) < MANY_COPIES:
        return _tree_or_dense(rows, metric, n_jobs)
    from nearkin.engines.distinct import DistinctEngine

    return DistinctEngine(rows, lambda distinct: _tree_or_dense(distinct, metric, n_jobs))


def _tree_or_dense(rows: Rows, metric: Metric, n_jobs: int | None) -> Engine:
    count, columns = rows.values.shape
    shape = None if columns <= TREE_COLUMNS else survey.shape(rows)
    force = os.environ.get("FORCE")
    if os.environ.get("SHOW"): print(shape)
    if force == "tree" or (not force and (shape is None or _tree_wins(count, columns, shape.dimension))):
        from nearkin.engines.tree import TreeEngine

        return TreeEngine(rows, metric, n_jobs)
    from nearkin.engines.dense import DenseEngine

    if force and force != "auto": return DenseEngine(rows, metric, n_jobs, max(1, count // int(force)))
    cells = count // CELL_ROWS if shape.closeness < STRUCTURED else 1
    return DenseEngine(rows, metric, n_jobs, max(1, cells))


def _tree_wins(count: int, columns: int, dimension: float) -> bool:
    return columns <= 32 and dimension < math.log2(count) / 2


class _SmallEngine(PairwiseEngine):
    """NumPy at first, then a compiled engine once there is enough work for one."""

    _spent = 0.0  # by all small engines of this process

    def __init__(self, rows: Rows, metric: Metric, n_jobs: int | None) -> None:
        super().__init__(rows, metric, n_jobs)
        self._compiled: Engine | None = None

    def nearest(
        self, queries: NDArray[Any], k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        if self._compiled is None:
            if len(queries) * self.count <= SMALL_PAIRS and _SmallEngine._spent < PATIENCE:
                start = time.perf_counter()
                found = super().nearest(queries, k, n_jobs, radius)
                _SmallEngine._spent += time.perf_counter() - start
                return found
            self._compiled = _compiled(self._rows, self._metric, n_jobs)
            self.name = self._compiled.name
        return self._compiled.nearest(queries, k, n_jobs, radius)
