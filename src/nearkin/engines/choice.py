"""Choose an engine for the data. Compiled engines are imported only when one is chosen."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base import mapped
from nearkin.base.checks import is_sparse, stored
from nearkin.base.results import Neighbours
from nearkin.engines import profile
from nearkin.engines.angular import AngularEngine
from nearkin.engines.contested import ContestedEngine
from nearkin.engines.contract import Engine, Rows
from nearkin.engines.pairwise import FunctionEngine, PairwiseEngine, PrecomputedEngine
from nearkin.engines.prepared import PreparedEngine
from nearkin.engines.streamed import StreamedEngine
from nearkin.metrics.forms import UNEQUAL
from nearkin.metrics.table import Metric

SMALL_ROWS, SMALL_CELLS = 2048, 2**19  # such an index starts without a compiled engine
SMALL_PAIRS = 2**19  # rows × queries that NumPy answers in a few milliseconds
PATIENCE = 1.0  # seconds that a process spends in NumPy before loading kernels pays
TRIAL = 4e-4  # seconds that an engine spends measuring every row before it prepares anything
PIECE_CELLS = 2**24  # smaller pieces need less memory, but each starts every query's list anew

MANY_COPIES = 4
MOST_BITS = 2**15 - 1  # the bits engine counts in 16 bits
TREE_COLUMNS = 5  # up to here the tree wins whatever the data
WIDE_COLUMNS = 32  # above it, even trying a tree is dear, so it needs clear evidence
CELL_ROWS = 2000  # fewer would not repay the rounding of each query for each cell
FEW_CELLS = 8  # pay even with little structure: a query's own cell soon shortens its reach
CONTESTED_CELLS = 2**22  # up to here, an index can afford two engines
# Values of `Shape.closeness`: rows on a thin surface or in tight clusters; with some structure.
TIGHT, STRUCTURED = 0.03, 0.12


@contextlib.contextmanager
def one_job() -> Iterator[None]:
    """For a process that ends after this block, and cannot spread the cost of loading kernels."""
    global SMALL_ROWS, SMALL_CELLS, SMALL_PAIRS, PATIENCE
    usual = SMALL_ROWS, SMALL_CELLS, SMALL_PAIRS, PATIENCE
    SMALL_CELLS, SMALL_PAIRS, PATIENCE = 4 * SMALL_CELLS, 32 * SMALL_PAIRS, 2 * PATIENCE
    SMALL_ROWS = SMALL_CELLS
    try:
        yield
    finally:
        SMALL_ROWS, SMALL_CELLS, SMALL_PAIRS, PATIENCE = usual


def is_small(count: int, columns: int) -> bool:
    return count <= SMALL_ROWS and count * columns <= SMALL_CELLS


def sparse_type(values: Any, metric: Metric) -> type | None:
    """The class of sparse matrix in which an engine takes these rows and its queries, if any."""
    if is_sparse(values):
        return type(values)
    if metric.name == "jaccard" and metric.function is None and values.shape[1] > MOST_BITS:
        import scipy.sparse

        return scipy.sparse.csr_array  # type: ignore[no-any-return]
    return None


def is_streamed(values: Any, metric: Metric) -> bool:
    """Whether these rows are mapped, and too many for one engine."""
    is_widened = metric.prepare is not None or metric.function is not None
    return metric.name != "precomputed" and mapped.outgrows_memory(values, is_widened=is_widened)


def piece_size(columns: int, *, is_short_of_memory: bool) -> int:
    """The most rows for an engine that is built for one search."""
    room = mapped.allowed_bytes() // 64 if is_short_of_memory else PIECE_CELLS
    return max(1, min(PIECE_CELLS, max(room, PIECE_CELLS // 16)) // (columns + 4))


def build(
    values: Any, metric: Metric, n_jobs: int | None, *, owned: bool = False, is_warm: bool = False
) -> Engine:
    """An engine for checked rows, dense or CSR, which it copies unless they are `owned`.

    `is_warm` says that kernels are loaded, so that small jobs need not avoid them.
    """
    if is_streamed(values, metric):
        size = piece_size(values.shape[1], is_short_of_memory=True)
        for_piece = partial(_in_memory, metric=metric, n_jobs=n_jobs, owned=True, is_warm=False)
        return StreamedEngine(len(values), size, values.__getitem__, for_piece)
    return _in_memory(values, metric, n_jobs, owned, is_warm)


def _in_memory(
    values: Any, metric: Metric, n_jobs: int | None, owned: bool, is_warm: bool
) -> Engine:
    values = stored(values)
    if metric.name == "precomputed":
        return PrecomputedEngine(values, metric)
    if metric.function is not None:
        return FunctionEngine(values, metric)
    if sparse_type(values, metric):
        from nearkin.engines.sparse import SparseEngine

        return SparseEngine(values, metric)

    def for_size(rows: Rows) -> Engine:
        if is_small(*rows.values.shape) and metric.form:
            return _SmallEngine(rows, metric, n_jobs, is_warm)
        return _compiled(rows, metric, n_jobs)

    def directed(rows: Rows) -> Engine:
        return AngularEngine(rows, n_jobs, for_size) if metric.unit else for_size(rows)

    if metric.prepare is not None:
        return PreparedEngine(Rows(values, owned=owned), metric, n_jobs, directed)
    return directed(Rows(values, owned=owned))


def _compiled(rows: Rows, metric: Metric, n_jobs: int | None) -> Engine:
    choose = partial(_for_distinct_rows, metric=metric, n_jobs=n_jobs)
    if profile.copies(rows) < MANY_COPIES:
        return choose(rows)
    from nearkin.engines.distinct import DistinctEngine

    return DistinctEngine(rows, choose)


def _for_distinct_rows(rows: Rows, metric: Metric, n_jobs: int | None) -> Engine:
    from nearkin.engines.tree import TreeEngine

    form, (count, columns) = metric.form, rows.values.shape
    tree = partial(TreeEngine, metric=metric, n_jobs=n_jobs)
    if form is None or (form == UNEQUAL and columns <= MOST_BITS):
        from nearkin.engines.bits import BitsEngine, is_binary

        if form is None or is_binary(rows.values):
            return BitsEngine(rows, metric, n_jobs, tree)
    has_screen = form.is_square or form.is_gap or form.is_product
    if not has_screen or (columns <= TREE_COLUMNS and not form.is_product):
        return tree(rows)
    shape = profile.shape(rows, metric.stretch(columns))
    screened = partial(_dense, metric=metric, n_jobs=n_jobs, closeness=shape.closeness)
    # Nanoseconds per query, here and below, by curves fitted to timings of both engines.
    dense = count * (0.25 + 0.0085 * columns) * (0.4 if shape.closeness < TIGHT else 1) + 2000
    if not form.is_product and _expected_of_tree(count, columns, shape, metric) < dense:
        engine = tree(rows)
        # Heavy tails and clusters can fool the profile, so the tree has to prove itself.
        probes = rows.wide(rows.sample(min(count, profile.PROBES)))
        share = engine.values_scanned(probes, min(count, 10)) * 0.2 / dense
        if share < 1.3:
            is_close = share > 0.55 and rows.values.size <= CONTESTED_CELLS
            return ContestedEngine(engine, rows, screened) if is_close else engine
        del engine
    return screened(rows)


def _dense(rows: Rows, metric: Metric, n_jobs: int | None, closeness: float) -> Engine:
    from nearkin.engines.dense import DenseEngine

    count, columns = rows.values.shape
    cells = count // CELL_ROWS * (2 if closeness < TIGHT else 1)
    # Wider rows gain from cells sooner: rounding a query is cheap beside screening a cell.
    if closeness >= STRUCTURED * (2.5 if columns > WIDE_COLUMNS else 1):
        cells = min(cells, FEW_CELLS) if closeness < 2 * STRUCTURED else 1
    return DenseEngine(rows, metric, n_jobs, max(1, cells))


def _expected_of_tree(count: int, columns: int, shape: profile.Shape, metric: Metric) -> float:
    if columns > WIDE_COLUMNS and (shape.closeness > TIGHT or shape.dimension > 4.5):
        return np.inf
    # A box fits a Chebyshev ball best, and a Manhattan ball worst.
    growth = 1.7 if metric.form and metric.form.is_max else 2.1 if metric.power == 1 else 1.85
    return float(17 * columns * growth ** min(shape.dimension, 40) * (count / 1e5) ** 0.35)


class _SmallEngine(PairwiseEngine):
    """NumPy at first, then a compiled engine once there is enough work for one."""

    _spent = 0.0  # by all small engines of this process

    def __init__(self, rows: Rows, metric: Metric, n_jobs: int | None, is_warm: bool) -> None:
        super().__init__(rows, metric, n_jobs)
        self._is_warm, self._tried = is_warm, 0.0
        self._compiled: Engine | None = None

    def nearest(
        self, queries: NDArray[Any], k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        if self._compiled is None:
            # Many engines, made for a filter or between two updates, get only a query or two.
            self._tried += len(queries) * (2e-5 + self._wide.size * 2e-9)
            if self._tried < TRIAL and radius == np.inf:
                return self.nearest_among(queries, np.arange(self.count), k)
            is_patient = not self._is_warm and _SmallEngine._spent < PATIENCE
            if is_patient and len(queries) * self.count <= SMALL_PAIRS:
                start = time.perf_counter()
                found = super().nearest(queries, k, n_jobs, radius)
                _SmallEngine._spent += time.perf_counter() - start
                return found
            self._compiled = _compiled(self._rows, self._metric, n_jobs)
            self.name = self._compiled.name
        return self._compiled.nearest(queries, k, n_jobs, radius)
