"""Each engine's statement to the planner: what it can do, what that costs, and how to build it.

To add an engine, write a `Candidate` and put it in `CANDIDATES`. Costs are seconds on one thread,
as sums of entries of `costs.Costs`. An engine's own module is imported only to build it.
"""

import math
import sys
from abc import ABC, abstractmethod

import numpy as np

from nearkin.engines import costs, pairwise
from nearkin.engines.contract import Engine, Plan, Rows
from nearkin.engines.planner.profile import USUAL_K, Profile, Workload
from nearkin.metrics.forms import UNEQUAL

SMALL_ROWS, SMALL_CELLS = 2048, 2**19  # for so few, building an engine can wait for good reason
MANY_COPIES, FEWEST_TO_GROUP = 4, 256
MOST_BITS = 2**15 - 1  # the bits engine counts in 16 bits
KDTREE_CELLS = 2**24  # SciPy's tree keeps a float64 copy
TREE_COLUMNS = 5  # up to here a tree beats the dense engine whatever the data
WIDE_COLUMNS = 32  # above it, even trying a tree is dear, so it needs clear evidence
CELL_ROWS = 2000  # fewer would not repay the rounding of each query for each cell
FEW_CELLS = 8  # pay even with little structure: a query's own cell soon shortens its reach
# Values of `Shape.closeness`: rows on a thin surface or in tight clusters; with some structure.
TIGHT, STRUCTURED = 0.03, 0.12
TIGHT_SHARE = 0.4  # of such rows, that the dense engine screens
ROTATED_ROWS, ROTATED_COLUMNS = 8000, range(48, 2**14)  # at least; those that principal axes serve
BROAD = 0.6  # rows whose breadth is this share of their columns have no axes that matter most
MOST_BLUR = 2.5

# For 10 neighbours among 100,000 rows of dimension d, a tree scans TREE_ROWS × growth^d of them.
# A box fits a Chebyshev ball best, and a Manhattan ball worst.
TREE_ROWS = 85
TREE_GROWTH = {"chebyshev": 1.7, "manhattan": 2.1, "other": 1.85}
TREE_POWER = 0.35  # that number grows as this power of the number of rows, and of k
THIN_DIMENSION = 4.5  # wide rows of a higher dimension leave a tree no chance


def is_small(count: int, columns: int) -> bool:
    return count <= SMALL_ROWS and count * columns <= SMALL_CELLS


class Candidate(ABC):
    key: str  # names it in `costs.COMPILING`, if it has kernels
    name: str | None  # of the engine, as users see it; None if that is another engine's
    module: str  # that `build` imports from
    can_measure = True  # see `Engine.can_measure`
    copies_rows = False  # the engine holds the rows in a layout of its own
    is_dear = False  # it is built only for searches that repay it, never in the hope of them

    @property
    def is_compiled(self) -> bool:
        return self.key in costs.COMPILING

    def kernels(self, profile: Profile) -> str:
        """A name that is the same for all rows that the same compiled code serves."""
        form = profile.metric.form
        parts = (form.term.__name__, form.join.__name__, f"_{form.weighted:d}") if form else ()
        return self.key + "".join(parts)

    def importing(self) -> float:
        """The time to import what it needs, other than kernels."""
        return 0.0

    @abstractmethod
    def takes_rows(self, profile: Profile) -> bool:
        """Whether it can serve these rows under their metric."""

    def takes_workload(self, profile: Profile, workload: Workload) -> bool:
        return True

    @abstractmethod
    def building(self, profile: Profile) -> float: ...

    @abstractmethod
    def searching(self, profile: Profile, workload: Workload) -> float: ...

    @abstractmethod
    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        """The engine. What is learned in building it may be noted in the profile."""


def _measured(profile: Profile, workload: Workload) -> float:
    """The rows that get an exact distance. No bound can discard the copies of a neighbour."""
    copies = (
        1.0 if profile.is_sparse or is_small(profile.count, profile.columns) else profile.copies
    )
    return workload.queries * min(profile.count, workload.k + copies)


def _scanned_by_tree(profile: Profile, k: int) -> float:
    """The values that a tree looks at for one query."""
    form, count, columns = profile.metric.form, profile.count, profile.columns
    assert form is not None
    if profile.scanned_by_tree is not None:
        usual = profile.scanned_by_tree
    elif form.skips_nan:  # a box with a gap rules out little, and a second pass counts the gaps
        return 2.0 * profile.values
    elif not (form.is_square or form.is_gap or form.is_power):
        usual = profile.values
    else:
        dimension: float = columns
        if columns > TREE_COLUMNS:
            dimension = min(profile.shape.dimension, 40)
        if columns > WIDE_COLUMNS and (
            profile.shape.closeness > TIGHT or dimension > THIN_DIMENSION
        ):
            return profile.values
        kind = "chebyshev" if form.is_max else "manhattan" if form.is_gap else "other"
        usual = columns * TREE_ROWS * TREE_GROWTH[kind] ** dimension * (count / 1e5) ** TREE_POWER
    return float(min(profile.values, usual * (k / USUAL_K) ** TREE_POWER))


class Pairwise(Candidate):
    key = name = "pairwise"
    module = "nearkin.engines.pairwise"

    def takes_rows(self, profile: Profile) -> bool:
        return not profile.is_sparse

    def building(self, profile: Profile) -> float:
        return 0.0

    def searching(self, profile: Profile, workload: Workload) -> float:
        table, form, columns = profile.costs, profile.metric.form, profile.columns
        if form is None:
            pair = 8 * table.pairwise_pair + columns * table.pairwise_product_value
        elif form.skips_nan:  # two products, one of them three times as wide, and a division
            pair = 2 * table.pairwise_pair + 5 * columns * table.pairwise_product_value
        elif form.is_square or form.is_product:
            pair = table.pairwise_pair + columns * table.pairwise_product_value
        elif form.is_power:
            pair = columns * table.pairwise_power_value
        else:
            pair = 2 * table.pairwise_pair + columns * table.pairwise_gap_value
        batches = math.ceil(workload.queries / pairwise.BATCH_QUERIES)
        return (
            batches * (table.pairwise_call + profile.values * table.pairwise_ready_value)
            + workload.queries * profile.count * pair
            + _measured(profile, workload)
            * (table.numpy_neighbour + columns * table.numpy_measured_value)
        )

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        return pairwise.PairwiseEngine(profile.rows, profile.metric, n_jobs)


class KDTree(Candidate):
    key, name = "kdtree", "tree"
    module = "nearkin.engines.kdtree"

    def importing(self) -> float:
        return 0.0 if "scipy.spatial" in sys.modules else costs.IMPORTING_SCIPY

    def takes_rows(self, profile: Profile) -> bool:
        form = profile.metric.form
        if profile.is_sparse or form is None or profile.values > KDTREE_CELLS:
            return False
        return form.is_square or form.is_gap or (form.is_power and profile.metric.power >= 1)

    def building(self, profile: Profile) -> float:
        table = profile.costs
        return profile.count * table.kdtree_build_row + profile.values * table.kdtree_build_value

    def searching(self, profile: Profile, workload: Workload) -> float:
        table, form = profile.costs, profile.metric.form
        value = table.pairwise_power_value if form and form.is_power else table.kdtree_scanned_value
        return (
            table.kdtree_call
            + workload.queries * _scanned_by_tree(profile, workload.k) * value
            + _measured(profile, workload) * table.kdtree_neighbour
        )

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        from nearkin.engines.kdtree import KDTreeEngine

        engine = KDTreeEngine(profile.rows, profile.metric, n_jobs)
        if Dense().takes_rows(profile) and profile.scanned_by_tree is None:
            seconds = engine.seconds_per_query(profile.probes(), min(profile.count, USUAL_K))
            profile.scanned_by_tree = seconds / profile.costs.kdtree_scanned_value
        return engine


class Tree(Candidate):
    key = name = "tree"
    module = "nearkin.engines.tree"
    copies_rows = True

    def kernels(self, profile: Profile) -> str:
        is_narrow = not profile.metric.unit and np.can_cast(profile.dtype, np.float32)
        return super().kernels(profile) + ("_32" if is_narrow else "_64")

    def takes_rows(self, profile: Profile) -> bool:
        form = profile.metric.form
        return not profile.is_sparse and form is not None and not form.is_product

    def building(self, profile: Profile) -> float:
        table = profile.costs
        return (
            table.tree_build
            + profile.count * table.tree_build_row
            + profile.values * table.tree_build_value
        )

    def searching(self, profile: Profile, workload: Workload) -> float:
        table, form = profile.costs, profile.metric.form
        value = table.tree_power_value if form and form.is_power else table.tree_scanned_value
        scanning = _scanned_by_tree(profile, workload.k) * value
        return (
            workload.queries * (table.tree_query + scanning)
            + _measured(profile, workload) * table.tree_neighbour
        )

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        from nearkin.engines.tree import TreeEngine

        engine = TreeEngine(profile.rows, profile.metric, n_jobs)
        if Dense().takes_rows(profile):
            k = min(profile.count, USUAL_K)
            profile.scanned_by_tree = engine.values_scanned(profile.probes(), k)
        return engine


class Dense(Candidate):
    key = name = "dense"
    module = "nearkin.engines.dense"

    def takes_rows(self, profile: Profile) -> bool:
        form = profile.metric.form
        if profile.is_sparse or form is None:
            return False
        return form.is_product or (
            (form.is_square or form.is_gap) and profile.columns > TREE_COLUMNS
        )

    def building(self, profile: Profile) -> float:
        table = profile.costs
        return (
            table.dense_build
            + profile.count * table.dense_build_row
            + profile.values * table.dense_build_value
        )

    def searching(self, profile: Profile, workload: Workload) -> float:
        table, columns = profile.costs, profile.columns
        rows = profile.count * (TIGHT_SHARE if profile.shape.closeness < TIGHT else 1)
        query = table.dense_query + rows * (table.dense_pair + columns * table.dense_pair_value)
        neighbour = table.dense_neighbour + columns * table.dense_neighbour_value
        return (
            table.dense_call
            + rows * columns * table.dense_streamed_value
            + workload.queries * query
            + _measured(profile, workload) * neighbour
        )

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        from nearkin.engines.dense import DenseEngine

        closeness = profile.shape.closeness
        cells = profile.count // CELL_ROWS * (2 if closeness < TIGHT else 1)
        # Wider rows gain from cells sooner: rounding a query is cheap beside screening a cell.
        if closeness >= STRUCTURED * (2.5 if profile.columns > WIDE_COLUMNS else 1):
            cells = min(cells, FEW_CELLS) if closeness < 2 * STRUCTURED else 1
        return DenseEngine(profile.rows, profile.metric, n_jobs, max(1, cells))


class Rotated(Candidate):
    """The dense engine on principal axes: dearer to build, and quicker where a few axes matter."""

    key, name = "rotated", "dense"
    module = "nearkin.engines.rotated"
    is_dear = True

    def takes_rows(self, profile: Profile) -> bool:
        form = profile.metric.form
        if profile.is_sparse or form is None or not (form.is_square or form.is_product):
            return False
        return profile.count >= ROTATED_ROWS and profile.columns in ROTATED_COLUMNS

    def takes_workload(self, profile: Profile, workload: Workload) -> bool:
        shape = profile.shape
        # Codes blur a distance by 3% of a row's norm, and so admit (1 + blur)^dimension times more.
        blur = 0.03 / math.sqrt(2 * shape.closeness + 1e-9)
        return shape.breadth < BROAD * profile.columns and shape.dimension * blur < MOST_BLUR

    def building(self, profile: Profile) -> float:
        table, axes = profile.costs, min(profile.columns, 384)
        return (
            table.rotated_build
            + axes * profile.columns * table.rotated_build_axis_value
            + profile.count * table.rotated_build_row
            + profile.values * (table.rotated_build_value + axes * table.rotated_build_product)
        )

    def searching(self, profile: Profile, workload: Workload) -> float:
        table, columns = profile.costs, profile.columns
        screened = math.sqrt(profile.shape.breadth * columns)  # as measured on real rows, roughly
        rows = profile.count * (TIGHT_SHARE if profile.shape.closeness < TIGHT else 1)
        query = rows * (table.rotated_pair + screened * table.rotated_pair_value)
        neighbour = table.rotated_neighbour + columns * table.rotated_neighbour_value
        return (
            table.rotated_call
            + rows * screened * table.rotated_streamed_value
            + workload.queries * (query + columns * table.rotated_query_value)
            + _measured(profile, workload) * neighbour
        )

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        from nearkin.engines.rotated import RotatedEngine
        from nearkin.jit.runtime import can_fuse

        def plain(rows: Rows) -> Engine:
            return Dense().build(Profile(rows, metric), n_jobs, plan)

        rows, metric = profile.rows, profile.metric
        return RotatedEngine(rows, metric, n_jobs, plain) if can_fuse() else plain(rows)


class Bits(Candidate):
    key = name = "bits"
    module = "nearkin.engines.bits"
    can_measure, copies_rows = False, True

    def takes_rows(self, profile: Profile) -> bool:
        form = profile.metric.form
        if profile.is_sparse or profile.columns > MOST_BITS:
            return False
        return form is None or (form == UNEQUAL and profile.is_binary)

    def takes_workload(self, profile: Profile, workload: Workload) -> bool:
        return workload.is_binary

    def building(self, profile: Profile) -> float:
        return profile.costs.bits_build + profile.values * profile.costs.bits_build_value

    def searching(self, profile: Profile, workload: Workload) -> float:
        table = profile.costs
        query = profile.count * table.bits_pair + profile.values * table.bits_pair_value
        return workload.queries * query + _measured(profile, workload) * table.bits_neighbour

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        from nearkin.engines.bits import BitsEngine

        return BitsEngine(profile.rows, profile.metric, n_jobs)


class Distinct(Candidate):
    """Its costs leave out those of the engine behind it, which is planned in its turn."""

    key, name, copies_rows = "distinct", None, True
    module = "nearkin.engines.distinct"

    def kernels(self, profile: Profile) -> str:
        return self.key

    def takes_rows(self, profile: Profile) -> bool:
        return not profile.is_sparse

    def takes_workload(self, profile: Profile, workload: Workload) -> bool:
        return profile.count > FEWEST_TO_GROUP and profile.copies >= MANY_COPIES

    def building(self, profile: Profile) -> float:
        table = profile.costs
        return (
            profile.count * table.distinct_build_row + profile.values * table.distinct_build_value
        )

    def searching(self, profile: Profile, workload: Workload) -> float:
        return workload.queries * workload.k * profile.costs.distinct_neighbour

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        from nearkin.engines.distinct import DistinctEngine

        return DistinctEngine(profile.rows, plan)


class Grouped(Distinct):
    key, copies_rows = "grouped", False
    module = "nearkin.engines.grouped"

    def building(self, profile: Profile) -> float:
        table = profile.costs
        return profile.count * table.grouped_build_row + profile.values * table.grouped_build_value

    def searching(self, profile: Profile, workload: Workload) -> float:
        table = profile.costs
        return table.grouped_call + workload.queries * workload.k * table.grouped_neighbour

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        from nearkin.engines.grouped import GroupedEngine

        return GroupedEngine(profile.rows, plan)


class Blocks(Candidate):
    key, name, can_measure = "blocks", "sparse", False
    module = "nearkin.engines.sparse.blocks"

    def takes_rows(self, profile: Profile) -> bool:
        return profile.is_sparse

    def building(self, profile: Profile) -> float:
        return profile.values * profile.costs.blocks_build_value

    def searching(self, profile: Profile, workload: Workload) -> float:
        table, form = profile.costs, profile.metric.form
        posting = table.blocks_gap_posting if form and form.is_gap else table.blocks_posting
        query = profile.count * table.blocks_pair + profile.postings * posting
        neighbour = profile.values / profile.count * table.blocks_measured_value
        return (
            table.blocks_call + workload.queries * query + _measured(profile, workload) * neighbour
        )

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        from nearkin.engines.sparse.blocks import SparseBlockEngine

        return SparseBlockEngine(profile.rows.values, profile.metric)


class Inverted(Candidate):
    key, name, can_measure = "inverted", "sparse", False
    module = "nearkin.engines.sparse.inverted"

    def kernels(self, profile: Profile) -> str:
        return f"{super().kernels(profile)}_{profile.metric.unit:d}"

    def takes_rows(self, profile: Profile) -> bool:
        return profile.is_sparse

    def building(self, profile: Profile) -> float:
        return profile.costs.inverted_build + profile.values * profile.costs.inverted_build_value

    def searching(self, profile: Profile, workload: Workload) -> float:
        table = profile.costs
        neighbour = profile.values / profile.count * table.inverted_measured_value
        reading = workload.queries * profile.postings * table.inverted_posting
        return table.inverted_call + reading + _measured(profile, workload) * neighbour

    def build(self, profile: Profile, n_jobs: int | None, plan: Plan) -> Engine:
        from nearkin.engines.sparse.inverted import SparseEngine

        return SparseEngine(profile.rows.values, profile.metric)


CANDIDATES: tuple[Candidate, ...] = (
    Pairwise(),
    KDTree(),
    Tree(),
    Dense(),
    Rotated(),
    Bits(),
    Distinct(),
    Grouped(),
    Blocks(),
    Inverted(),
)
