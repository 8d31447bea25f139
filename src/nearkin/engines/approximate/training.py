"""Learn a design and its calibration from the rows. The same rows always give the same."""

import math

import numpy as np

from nearkin.base.arrays import Floats, Mask, Numbers
from nearkin.engines import planner
from nearkin.engines.angular import unit_rows
from nearkin.engines.approximate.calibration import (
    MOST_K,
    MOST_TWINS,
    QUERIES,
    Calibration,
    calibrate,
)
from nearkin.engines.approximate.lists import Design, Lists, find_homes, make_lists
from nearkin.engines.contract import Rows
from nearkin.engines.dense.cpu import best_tile
from nearkin.engines.distance import store_rows
from nearkin.engines.rotated.axes import find_axes, make_axes
from nearkin.engines.rotated.cells import Source, k_means
from nearkin.engines.rotated.panels import LOSS
from nearkin.engines.rotated.probes import WIDEST_STAGE, make_stages
from nearkin.engines.rotated.staging import FACTS_BYTES, edges_for, most_axes, slim
from nearkin.metrics.table import Metric

CELLS_PER_ROOT = 5  # times the square root of the number of rows
SAMPLE_PER_CELL, ROUNDS = 40, 5  # of k-means
FIRST_SHARE, LAST_SHARE = 0.75, 0.95  # of the variance: in the first stage, and in all
FIRST_AXES = 64  # at least, or a quarter of the columns; the centres lie on these
CODES_SHARE = 0.5  # of the rows' bytes as float32, at most
# Where `FIRST_SHARE` takes this many axes, cells overlap so much that each row goes in two.
SECOND_CELL_AXES = 64


def train(
    rows: Rows, metric: Metric, sample_queries: Floats | None, n_jobs: int | None, threads: int
) -> tuple[Design, Lists, Calibration] | None:
    """None where the rows do not lend themselves to it."""
    (count, columns), tile = rows.values.shape, slim(best_tile())
    cells, stretch = round(CELLS_PER_ROOT * math.sqrt(count)), metric.stretch(columns)
    # The rows that serve as queries take no part in k-means, which would draw centres to them.
    sample = rows.sample(min(count, QUERIES + SAMPLE_PER_CELL * cells))
    examined = _examined(rows, metric, sample[:QUERIES], sample_queries, n_jobs)
    if examined is None:
        return None
    centre, unit, vectors, shares = find_axes(rows, stretch, most_axes(columns), threads)
    edges = edges_for(shares, FIRST_SHARE, LAST_SHARE, WIDEST_STAGE)
    is_broad = edges[1] >= SECOND_CELL_AXES
    edges = [edge for edge in edges[:-1] if not 0 < edge < min(columns // 4, FIRST_AXES)] + edges[
        -1:
    ]
    vectors = vectors[: edges[-1]]
    source = Source(store_rows(rows), make_axes(centre, stretch, unit, vectors), threads)
    routing = make_stages(tile, edges[:2], source.axes, False)
    centres = k_means(source, routing, sample[QUERIES:].astype(np.int32), cells, ROUNDS)
    if len(centres) < cells / 4:  # most rows are copies of a few
        return None
    has_room = 2 * (edges[-1] + FACTS_BYTES) <= CODES_SHARE * 4 * columns
    homes = find_homes(source, routing, centres, 1 + (has_room and is_broad))
    design = Design(centre, unit, vectors, np.array(edges, np.int32), centres, homes)
    lists = make_lists(design, rows, metric, threads)
    if np.isinf(lists.panels.facts[:, LOSS]).any():  # a row is too far out to get a score
        return None
    return design, lists, calibrate(lists, homes, *examined)


def _examined(
    rows: Rows, metric: Metric, own: Numbers, given: Floats | None, n_jobs: int | None
) -> tuple[Rows, Numbers, Mask] | None:
    """Queries, their true neighbours, and which of those are the query's own row or its copies."""
    queries = rows.subset(own) if given is None else Rows(given)
    if given is not None and metric.unit:
        queries = unit_rows(queries, n_jobs)
    exact = planner.build(rows.values, metric, n_jobs, owned=True)
    with planner.long_run():
        distances, truth = exact.nearest(queries.values, MOST_K + MOST_TWINS, n_jobs)
    twins = np.zeros(truth.shape, bool)
    if given is None:
        is_own = truth == own[:, None]
        own_distance = (distances * is_own).sum(axis=1, keepdims=True)
        twins = is_own | (distances == own_distance)
    usable = np.flatnonzero(twins.sum(axis=1) <= MOST_TWINS)
    if 2 * len(usable) < len(truth):
        return None
    return queries.subset(usable), truth[usable], twins[usable]
