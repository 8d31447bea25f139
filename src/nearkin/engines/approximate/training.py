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
    Sample,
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
from nearkin.metrics.table import Ending, Metric

CELLS_PER_ROOT = 5  # times the square root of the number of rows
SAMPLE_PER_CELL, ROUNDS = 40, 5  # of k-means
LEAST_PER_CELL = 8
FIRST_SHARE, LAST_SHARE = 0.75, 0.95  # of the variance: in the first stage, and in all
FIRST_AXES = 64  # at least, or a quarter of the columns; the centres lie on these
CODES_SHARE = 0.5  # of the rows' bytes as float32, at most
# Where `FIRST_SHARE` takes this many axes, cells overlap so much that each row goes in two.
SECOND_CELL_AXES = 64
# Near copies of a row end where its neighbours' squared distances leap by this factor. A longer run
# may be a cluster that queries will fall in too, so it takes a clearer leap.
LEAP, LONG_LEAP = 2, 9
FEW_TWINS = 0.03  # if a smaller share of rows have any, they hardly move the mean recall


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
    trained = sample[QUERIES:]
    trained = trained[~np.isin(trained, examined.truth[examined.left_out])]  # nor do their copies
    if len(trained) < LEAST_PER_CELL * cells:
        return None
    centre, unit, vectors, shares = find_axes(rows, stretch, most_axes(columns), threads)
    edges = edges_for(shares, FIRST_SHARE, LAST_SHARE, WIDEST_STAGE)
    is_broad = edges[1] >= SECOND_CELL_AXES
    least = min(columns // 4, FIRST_AXES, edges[-1])
    edges = [edge for edge in edges if not 0 < edge < least]
    vectors = vectors[: edges[-1]]
    source = Source(store_rows(rows), make_axes(centre, stretch, unit, vectors), threads)
    routing = make_stages(tile, edges[:2], source.axes, False)
    centres = k_means(source, routing, trained.astype(np.int32), cells, ROUNDS)
    if len(centres) < cells / 4:  # most rows are copies of a few
        return None
    has_room = 2 * (edges[-1] + FACTS_BYTES) <= CODES_SHARE * 4 * columns
    homes = find_homes(source, routing, centres, 1 + (has_room and is_broad))
    design = Design(centre, unit, vectors, np.array(edges, np.int32), centres, homes)
    lists = make_lists(design, rows, metric, threads)
    if np.isinf(lists.panels.facts[:, LOSS]).any():  # a row is too far out to get a score
        return None
    return design, lists, calibrate(lists, homes, examined)


def _examined(
    rows: Rows, metric: Metric, own: Numbers, given: Floats | None, n_jobs: int | None
) -> Sample | None:
    """The given queries or else these rows, with their true neighbours."""
    queries = rows.subset(own) if given is None else Rows(given)
    if given is not None and metric.unit:
        queries = unit_rows(queries, n_jobs)
    exact = planner.build(rows.values, metric, n_jobs, owned=True)
    with planner.long_run():
        distances, truth = exact.nearest(queries.values, MOST_K + MOST_TWINS, n_jobs)
    if given is not None:
        return Sample(queries, truth, truth < 0, len(truth))
    is_own = truth == own[:, None]
    twins = _twins(distances, is_own, metric)
    usable = np.flatnonzero(twins.sum(axis=1) <= MOST_TWINS)
    if 2 * len(usable) < len(truth):
        return None
    if (twins != is_own).any(axis=1).mean() < FEW_TWINS:
        return Sample(queries.subset(usable), truth[usable], twins[usable], len(usable))
    # A query may be one more of the near copies, or have none. The recall must hold either way.
    both = np.append(usable, np.arange(len(truth)))
    return Sample(
        queries.subset(both), truth[both], np.vstack([twins[usable], is_own]), len(usable)
    )


def _twins(distances: Floats, is_own: Mask, metric: Metric) -> Mask:
    """A row itself, its copies and its near copies, which a new query would not have."""
    beyond = distances - (distances * is_own).sum(axis=1, keepdims=True)
    if metric.ending == Ending.SQUARE_ROOT:
        beyond *= beyond
    factors = np.where(np.arange(beyond.shape[1] - 1) < MOST_TWINS, LEAP, LONG_LEAP)
    # Under inner products longer rows can come before a row's own, and then leaps say nothing.
    leaps = (beyond[:, :1] > -1e-3 * beyond[:, -1:]) & (factors * beyond[:, :-1] < beyond[:, 1:])
    twins: Mask = is_own | (beyond == 0)
    twins[:, :-1] |= np.logical_or.accumulate(leaps[:, ::-1], axis=1)[:, ::-1]
    return twins
