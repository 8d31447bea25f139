"""The planner: which engine answers, decided when the queries arrive.

    profile      facts about the rows, and the workload of a call
    candidates   what each engine can do, and at what cost
    startup      the cost of compiling and loading kernels
    warming      compiling them ahead of need
    planned      the choice, and when it changes

No choice made here changes an answer. Nothing here imports Numba until a compiled engine is built.
"""

from nearkin.base import mapped
from nearkin.base.arrays import Matrix
from nearkin.base.checks import is_sparse, stored
from nearkin.engines.angular import AngularEngine, unit_rows
from nearkin.engines.contract import Engine, Rows
from nearkin.engines.functions import FunctionEngine, PrecomputedEngine
from nearkin.engines.planner.candidates import MOST_BITS, Dense, Tree, is_small
from nearkin.engines.planner.planned import PlannedEngine
from nearkin.engines.planner.profile import Profile
from nearkin.engines.planner.startup import long_run, one_job
from nearkin.engines.planner.warming import warm_up
from nearkin.engines.prepared import PreparedEngine
from nearkin.metrics.table import Metric

__all__ = [
    "APPROXIMATED_ROWS",
    "build",
    "is_small",
    "is_streamed",
    "long_run",
    "one_job",
    "piece_size",
    "repays_approximating",
    "sparse_type",
    "warm_up",
]

APPROXIMATED_ROWS, APPROXIMATED_COLUMNS = 10_000, range(8, 2**14)
SHAPELESS = 0.6  # a `Shape.closeness` at which rows with no main axes have no cells to speak of
PIECE_CELLS = 2**24  # smaller pieces need less memory, but each starts every query's list anew


def build(
    values: Matrix,
    metric: Metric,
    n_jobs: int | None,
    *,
    owned: bool = False,
    is_busy: bool = False,
) -> Engine:
    """An engine for checked rows that fit in memory. Dense ones are copied unless `owned`.

    `is_busy` says that many searches are coming, so that the build need not wait for them.
    """
    values = stored(values)
    if metric.facts.is_precomputed:
        return PrecomputedEngine(values, metric)
    if metric.function is not None:
        return FunctionEngine(values, metric)

    def planned(rows: Rows) -> Engine:
        engine = PlannedEngine(rows, metric, n_jobs)
        if is_busy:
            engine.prepare()
        return engine

    if sparse_type(values, metric):
        import scipy.sparse

        return planned(Rows(scipy.sparse.csr_array(values), owned=True))

    def directed(rows: Rows) -> Engine:
        return AngularEngine(rows, n_jobs, planned) if metric.unit else planned(rows)

    rows = Rows(values, owned=owned)
    return PreparedEngine(rows, metric, n_jobs, directed) if metric.prepare else directed(rows)


def repays_approximating(values: Matrix, metric: Metric) -> bool:
    """Whether an approximate engine can take these rows, and may well beat the exact ones."""
    form, (count, columns) = metric.form, values.shape
    if is_sparse(values) or metric.prepare or not (form and (form.is_square or form.is_product)):
        return False
    if count < APPROXIMATED_ROWS or columns not in APPROXIMATED_COLUMNS:
        return False
    rows = Rows(values, owned=True)
    profile = Profile(unit_rows(rows, None) if metric.unit else rows, metric)
    tree, dense, usual = Tree(), Dense(), profile.usual_workload
    if (
        tree.takes_rows(profile)
        and tree.searching(profile, usual) < dense.searching(profile, usual) / 4
    ):
        return False
    return profile.shape.closeness < SHAPELESS or profile.shape.breadth < 0.8 * columns


def sparse_type(values: Matrix, metric: Metric) -> type | None:
    """The class of sparse matrix in which an engine takes these rows and its queries, if any."""
    if is_sparse(values):
        return type(values)
    if (
        metric.form is None
        and metric.function is None
        and metric.facts.compares_sets
        and values.shape[1] > MOST_BITS
    ):
        import scipy.sparse

        return scipy.sparse.csr_array  # type: ignore[no-any-return]
    return None


def is_streamed(values: Matrix, metric: Metric) -> bool:
    """Whether these rows are mapped, and too many for one engine."""
    is_widened = metric.prepare is not None or metric.function is not None
    return not metric.facts.is_precomputed and mapped.outgrows_memory(values, is_widened=is_widened)


def piece_size(columns: int, *, is_short_of_memory: bool) -> int:
    """The most rows for an engine that is built for one search."""
    room = mapped.allowed_bytes() // 64 if is_short_of_memory else PIECE_CELLS
    return max(1, min(PIECE_CELLS, max(room, PIECE_CELLS // 16)) // (columns + 4))
