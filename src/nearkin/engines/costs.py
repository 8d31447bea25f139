"""The one table of costs. They steer choices that affect speed alone, never an answer.

Every entry is in seconds, for one thread of the machine in docs/speed.md. Only their ratios matter,
so they serve on other machines too. `python benchmarks/fit_costs.py` fits the entries of `Costs`.
A *value* is one cell of the rows, and a *pair* is one query with one row.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """Every engine's cost is a sum of these, each times a count, so least squares can fit them."""

    # The pairwise engine.
    pairwise_call: float = 1.3e-4
    pairwise_ready_value: float = 1e-9  # making a value ready, once for each batch of queries
    pairwise_pair: float = 6.4e-10
    pairwise_product_value: float = 2.3e-11  # a pair's value, in a matrix product
    pairwise_gap_value: float = 3.8e-10  # the same in SciPy's loops
    pairwise_power_value: float = 1.2e-8  # the same where it is raised to a power
    numpy_neighbour: float = 4.1e-7  # gathering and sorting one
    numpy_measured_value: float = 3.3e-9
    # SciPy's k-d tree.
    kdtree_build_row: float = 1.6e-7
    kdtree_build_value: float = 6.5e-9
    kdtree_call: float = 1.2e-4
    kdtree_neighbour: float = 2.2e-7
    kdtree_scanned_value: float = 1.2e-9
    # Our tree.
    tree_build: float = 2.1e-4
    tree_build_row: float = 1.8e-8
    tree_build_value: float = 3.9e-9
    tree_query: float = 3e-7
    tree_neighbour: float = 5.8e-8
    tree_scanned_value: float = 2.3e-10
    tree_power_value: float = 2e-9  # the same where it is raised to a power
    # The dense engine as a whole.
    dense_build: float = 5.8e-4
    dense_build_row: float = 1.1e-7
    dense_build_value: float = 1.1e-9
    dense_call: float = 5e-6
    dense_query: float = 1.5e-6
    dense_neighbour: float = 8.8e-8
    dense_neighbour_value: float = 1.1e-9
    dense_pair: float = 2e-10
    dense_pair_value: float = 8.1e-12
    dense_streamed_value: float = 2.7e-11  # reading a code from memory, once for each batch
    # The same on principal axes.
    rotated_build: float = 1e-2
    rotated_build_axis_value: float = 1e-6  # finding the axes
    rotated_build_row: float = 5e-7
    rotated_build_value: float = 4e-9
    rotated_build_product: float = 2.6e-11  # of a value and an axis
    rotated_call: float = 3e-5
    rotated_query_value: float = 1.2e-8
    rotated_neighbour: float = 3e-7
    rotated_neighbour_value: float = 1.2e-9
    rotated_pair: float = 2.5e-10
    rotated_pair_value: float = 5.5e-12  # for the values that are screened
    rotated_streamed_value: float = 3e-11
    # The bits engine.
    bits_build: float = 4.4e-4
    bits_build_value: float = 2.4e-10
    bits_neighbour: float = 1e-7
    bits_pair: float = 2.9e-10
    bits_pair_value: float = 3.6e-12
    # Searching each repeated row once.
    distinct_build_row: float = 1.2e-8
    distinct_build_value: float = 1e-9
    distinct_neighbour: float = 2e-8
    grouped_build_row: float = 1e-7  # the same with no kernel
    grouped_build_value: float = 4e-9
    grouped_call: float = 5e-5
    grouped_neighbour: float = 8e-8
    # Sparse rows. A *posting* is a value of the rows in a column that a query uses.
    blocks_build_value: float = 1.5e-8
    blocks_call: float = 4e-4
    blocks_pair: float = 4e-9
    blocks_posting: float = 2.9e-9
    blocks_gap_posting: float = 1.1e-8
    blocks_measured_value: float = 2.5e-8
    inverted_build: float = 5e-4
    inverted_build_value: float = 5.2e-8
    inverted_call: float = 1.5e-4
    inverted_posting: float = 2e-9
    inverted_measured_value: float = 5e-9


COSTS = Costs()

# Starting an engine in a process. `python benchmarks/fit_costs.py --only start` measures these.
IMPORTING_NUMBA = 0.3
IMPORTING_SCIPY = 0.25  # its k-d tree
LOADING_KERNELS = 0.07  # those of one engine, from the disk cache
COMPILING = {
    "tree": 4.4,
    "dense": 5.4,
    "rotated": 9.0,
    "bits": 2.2,
    "inverted": 2.8,
    "distinct": 0.8,
}

# The parts of a dense search, between which that engine chooses for itself: for each row or
# candidate, a fixed part and a part for each column.
DENSE_SCREENING = 1e-10, 6e-12  # for one query of a batch
DENSE_SCREENING_FLOAT32 = 1e-10, 2.3e-11
DENSE_STREAMING = 7e-10, 4e-11  # for a lone query, which waits for memory
DENSE_OFFERING = 1.2e-8, 0.0  # what skimming saves for a row that the tile then need not keep
DENSE_MEASURING = 4e-8, 3e-10  # one exact total, with its way through the collector
DENSE_ENCODING = 6e-8, 5e-10

# What an index weighs, before it knows an engine: to rebuild or not, and how to apply a filter.
CALL = 3e-5  # the Python around one more call to an engine


def building(rows: int, columns: int) -> float:
    """Gathering so many rows and building an engine for them."""
    return 1.5e-3 + rows * (1e-7 + 1.2e-9 * columns)


def scanning(engine: str, rows: int, columns: int, queries: int) -> float:
    """Passing over so many rows. `engine` is an engine's name, or "function"."""
    if engine == "streamed":
        return building(rows, columns) + queries * rows * columns * 7e-12
    if engine == "function":
        return queries * rows * (1e-7 + 1e-9 * columns)
    # A tree passes over few, however many there are.
    return 0.0 if engine == "tree" else (queries + 4) * rows * (1e-10 + 7e-12 * columns)


def listing(engine: str, neighbours: int, columns: int) -> float:
    """Finding, measuring and sorting so many neighbours."""
    return neighbours * ((4e-8 if engine == "tree" else 8e-8) + 8e-10 * columns)


def measuring(engine: str | None, rows: int, columns: int, queries: int) -> float:
    """Computing the distance to each of so many rows. None is for an engine that cannot."""
    if engine is None:
        return math.inf
    per_value = {"pairwise": 2e-9, "tree": 3e-9}.get(engine, 3e-10)
    return queries * (CALL / 2 + rows * (1e-8 + per_value * columns))


def approximating(rows: float, screened: int, shortlist: int, columns: int) -> float:
    """One query that visits cells with so many rows, and measures a shortlist."""
    return rows * (4e-10 + 1e-11 * screened) + shortlist * (2e-7 + 4e-10 * columns)
