"""How hard to search for a recall, from queries whose true neighbours are known.

For each of their neighbours, a `Calibration` records what it takes to find it: the score of its
cell, and its place in the shortlist. The effort for any k and any recall then follows by counting.
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Array, Ints, Mask, Numbers, Singles
from nearkin.base.results import ABSENT
from nearkin.base.threads import pieces, run
from nearkin.engines import costs
from nearkin.engines.approximate.lists import Lists
from nearkin.engines.approximate.searcher import MOST_CELLS, Effort, Searcher, demand_of, gap_of
from nearkin.engines.approximate.wanted import EVERYONE
from nearkin.engines.contract import Rows
from nearkin.engines.distance import store_rows
from nearkin.engines.rotated.centres import make_router, route
from nearkin.engines.rotated.probes import SIZE, TAIL, Encoder, word_of

QUERIES = 1200
MOST_K, SMALL_K = 128, 24
MOST_TWINS = 32  # copies of a row that can be left out of its neighbours, with the row itself
LONGEST_LIST = 288
# The first cells hold about so many rows, up to `SMALL_K` and above it, and are at least so many.
FIRST_ROWS, LEAST_FIRST_CELLS = (160, 640), 3
LADDER = np.unique((1.15 ** np.arange(80)).astype(int))  # counts of cells
CHUNK_QUERIES = 150
SPARES = 1, 1.08, 1.18, 1.35, 1.6, 2, 3, 5  # lengths of a shortlist, over k + 1
# With less thrift, unusual queries keep more of their recall. So more must be clearly quicker.
THRIFTS, CLEARLY = (0.03, 0.08, 0.25), 0.88
PAYING = 0.3  # of all the rows; to screen more of them, the exact engine is as quick
SHORTFALL, STANDARD_ERRORS = 0.01, 4  # recall may fall so far short, if the sample errs by so many


@dataclass(frozen=True)
class Sample:
    queries: Rows
    truth: Numbers  # each query's nearest rows
    left_out: Mask  # those of them that are to be treated as if they were not in the index
    first_group: int  # so many queries are of one kind, and the rest of another


@dataclass(frozen=True)
class Calibration:
    """Each array has a row for each query. Scores are as in `rotated.centres`."""

    count: int  # of the rows at the time
    first_group: int  # as in `Sample`; the recall must hold for each group
    first_cells: Ints  # for a k up to `SMALL_K`, and above
    first_scores: Singles  # of the best rows in those cells: `SMALL_K` columns, then `MOST_K`
    sizes: Singles
    cell_scores: Singles  # of each neighbour's nearer cell
    cell_ranks: Singles  # of the same, from 1
    places: Array  # of each neighbour in a long shortlist
    ladder: Singles  # the score within which `LADDER[i]` cells lie
    most_tail: float

    def check(self, cells: int) -> None:
        """Refuse one from a file, unless its shapes agree."""
        tables = self.first_scores, self.cell_scores, self.cell_ranks, self.places, self.ladder
        widths, first = (SMALL_K + MOST_K, MOST_K, MOST_K, MOST_K, len(LADDER)), self.first_cells
        is_whole = [table.shape for table in tables] == [(len(self.sizes), n) for n in widths]
        if not (is_whole and first.shape == (2,) and 0 < first.min() <= first.max() <= cells):
            raise ValueError("its calibration is not whole")

    def effort(self, lists: Lists, k: int, depth: int, recall: float) -> Effort | None:
        """The least for k neighbours among the nearest `depth`, if it beats exact search."""
        if depth > MOST_K:
            return None
        tier, cells = int(depth > SMALL_K), len(lists.edges) - 1
        kth, first = self.first_scores[:, tier * SMALL_K + depth - 1], int(self.first_cells[tier])
        is_usual, ranks = kth < np.inf, self.cell_ranks[:, :depth]
        own = (
            np.where(is_usual, kth, 0)[:, None],
            self.sizes[:, None],
            lists.panels.stages.is_product,
        )
        gaps, rungs = gap_of(self.cell_scores[:, :depth], *own), gap_of(self.ladder, *own)
        least_gap = float(rungs[is_usual, 0].min(initial=0))
        is_free, rows = ~is_usual[:, None] | (ranks <= first), len(lists.panels.numbers) / cells
        best, least = None, math.inf
        for thrift in THRIFTS:
            demands = np.where(is_free, -np.inf, demand_of(gaps, ranks, thrift))
            steps, least = demand_of(rungs, LADDER, thrift), least * CLEARLY
            for spare in SPARES:
                is_listed = self.places[:, :depth] < math.ceil(spare * (depth + 1))
                groups = np.split(np.where(is_listed, demands, np.inf), [self.first_group])
                margin = max(_least_margin(group, recall) for group in groups if len(group))
                if margin == np.inf:
                    continue
                counts = np.append(first, np.maximum(LADDER, first))[(steps <= margin).sum(axis=1)]
                visited = np.where(is_usual & (counts <= MOST_CELLS * cells), counts, cells).mean()
                length = math.ceil(spare * (k + 1))
                seconds = seconds_for(lists, visited, length)
                if seconds < least and visited * rows < PAYING * self.count:
                    rule = max(margin, -1e30), thrift, math.ceil(visited), self.most_tail, least_gap
                    best, least = Effort(first, length, *rule), seconds
        return best


def seconds_for(lists: Lists, cells: float, shortlist: int) -> float:
    """For one query that visits so many cells."""
    rows = cells * len(lists.panels.numbers) / (len(lists.edges) - 1)
    screened = int(lists.centres.stages.edges[-1])
    return costs.approximating(rows, screened, shortlist, lists.metric.columns)


def _least_margin(margins: Singles, recall: float) -> float:
    """The margin that finds enough neighbours, with room for the error of the sample."""
    ordered = np.sort(margins, axis=None)

    def finding(share: float) -> float:
        return float(ordered[min(math.ceil(share * len(ordered)), len(ordered)) - 1])

    # One query more that found nothing keeps a small sample from seeming certain.
    found = np.append((margins <= finding(recall)).mean(axis=1), 0)
    error = found.std() / math.sqrt(len(margins))
    wanted = recall + max(error * (recall < 0.995), STANDARD_ERRORS * error - SHORTFALL)
    return finding(wanted) if wanted <= 1 else math.inf


def calibrate(lists: Lists, homes: Ints, sample: Sample) -> Calibration:
    queries, truth, twins = sample.queries, sample.truth, sample.left_out
    count, cells = len(lists.numbers), len(lists.edges) - 1
    wanted = _without(truth, twins, MOST_K)
    first = [max(LEAST_FIRST_CELLS, round(rows * cells / homes.size)) for rows in FIRST_ROWS]
    parts: list[tuple[int, list[Array]]] = []

    def shortlists(part: slice, cells: int, length: int) -> tuple[Array, Array]:
        effort, size = Effort(cells, length + MOST_TWINS), part.stop - part.start
        searcher = Searcher(lists, 1, effort, size)
        searcher.for_queries(store_rows(queries.subset(part)))(size, EVERYONE, None)
        left_out = np.where(twins[part], truth[part], ABSENT - 1)[:, : twins.sum(axis=1).max()]
        is_twin = (searcher.listed[:, :, None] == left_out[:, None, :]).any(axis=2)
        return _without(searcher.scores, is_twin, length), _without(
            searcher.listed, is_twin, length
        )

    def study(part: slice) -> None:
        scores, sizes, tails = _cell_scores(lists, queries.subset(part))
        their_cells = homes[wanted[part]]
        own = np.take_along_axis(scores, their_cells.reshape(len(their_cells), -1), 1)
        own = own.reshape(their_cells.shape).min(axis=2)
        scores.sort(axis=1)
        ranks = np.array([*map(np.searchsorted, scores, own)]) + 1
        generous = int(min(np.quantile(ranks, 0.9995), MOST_CELLS * cells))
        places = _places(wanted[part], shortlists(part, max(generous, first[1]), LONGEST_LIST)[1])
        firsts = shortlists(part, first[0], SMALL_K)[0], shortlists(part, first[1], MOST_K)[0]
        ladder, ranks = scores[:, np.minimum(LADDER, cells) - 1], ranks.astype(np.float32)
        parts.append((part.start, [np.hstack(firsts), sizes, own, ranks, places, ladder, tails]))

    run(study, pieces(len(truth), CHUNK_QUERIES), lists.source.threads)
    parts.sort(key=lambda part: part[0])
    *tables, tails = (np.concatenate(own) for own in zip(*(part[1] for part in parts), strict=True))
    tables = [table.astype(np.float32) if table.dtype.kind == "f" else table for table in tables]
    most_tail = max(0.02, 1.25 * float(np.quantile(tails, 0.995)))
    return Calibration(count, sample.first_group, np.array(first, np.int32), *tables, most_tail)  # type: ignore[call-arg, arg-type]


def _cell_scores(lists: Lists, queries: Rows) -> tuple[Singles, Array, Array]:
    """Each query's scores for all cells, its size, and the share of that which is off the axes."""
    count, stages = len(queries.values), lists.panels.stages
    encoder = Encoder(lists.source.axes, stages, count, is_query=True)
    encoder.encode(encoder.reader(store_rows(queries)), np.arange(count, dtype=np.int32))
    router, probes = make_router(lists.centres, count), encoder.probes
    route(router, probes, np.empty((count, 1), np.int32))
    tails = probes.words[:, word_of(stages, len(stages.edges) - 2) + TAIL].view(np.float32)
    sizes = probes.facts[:, SIZE]
    return router.scores.reshape(-1, router.width)[:count], sizes, tails * tails / (sizes + 1e-30)


def _without(table: Array, is_left_out: Mask, width: int) -> Array:
    """The start of each row, less what is left out."""
    return np.take_along_axis(table, np.argsort(is_left_out, axis=1, kind="stable")[:, :width], 1)


def _places(wanted: Numbers, listed: Numbers) -> Array:
    """Where each wanted row is in its query's list, or else the largest place."""
    order = listed.argsort(axis=1)
    ordered = np.take_along_axis(listed, order, 1)
    at = np.minimum([*map(np.searchsorted, ordered, wanted)], listed.shape[1] - 1)
    is_there = np.take_along_axis(ordered, at, 1) == wanted
    return np.where(is_there, np.take_along_axis(order, at, 1), 2**16 - 1).astype(np.uint16)
