"""One call's search of one snapshot: over all its segments, under any filter.

Queries have been checked. Results hold positions, which the snapshot turns into ids.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Matrix
from nearkin.base.checks import is_sparse
from nearkin.base.results import (
    ABSENT,
    BATCH_CELLS,
    Neighbours,
    Ragged,
    as_ragged,
    at_most,
    blank,
    joined,
    merge,
    merge_ragged,
    only,
    reordered,
    shifted,
    without_self,
)
from nearkin.base.threads import pieces
from nearkin.index.approximate import recall_of
from nearkin.index.filtered import FilteredSegment
from nearkin.index.filters import Where, excluded_rows, wanted_rows
from nearkin.index.ids import Ids, IdsLike, as_ids, for_each_query
from nearkin.index.schema import in_form
from nearkin.index.snapshot import Snapshot
from nearkin.metrics.forms import UNDEFINED

MEASURED_ROWS = 1000  # at most, as queries for `measured_recall`
_UNDEFINED_DISTANCE = math.sqrt(UNDEFINED)
LONGER = 256  # queries that exclude no more ids than this each are searched as one batch

# Takes queries, the ids that they allow and exclude, and how many rows may be dropped afterwards.
Answer = Callable[[Matrix, IdsLike | None, IdsLike | None, int], Ragged]


@dataclass
class Search:
    now: Snapshot
    n_jobs: int | None
    allow: IdsLike | None = None
    where: Where | None = None
    exclude: IdsLike | None = None
    recall: float = 1.0

    def nearest(self, queries: Matrix, k: int) -> Neighbours:
        """Each query's k nearest wanted rows, or all of them if there are fewer."""
        return self._finished(self._nearest(queries, k, self.allow, self.exclude))

    def nearest_own(self, k: int) -> Neighbours:
        """The k nearest others of each row, without a filter."""
        shape, positions, done = (self.now.count, k), self.now.positions(), 0
        distances, others = np.empty(shape), np.empty(shape, np.int64)
        for rows in self.now.chunks() if k else ():
            for part in pieces(rows.shape[0], BATCH_CELLS // k):
                own = slice(done + part.start, done + part.stop)
                found = self._nearest(rows[part], k + 1, None, None)
                distances[own], others[own] = without_self(found, positions[own])
            done += rows.shape[0]
        return self._finished((distances, others))

    def nearest_each(self, queries: Matrix | None, k: int) -> Ragged:
        """`nearest` where lists can differ in length: with a filter each, or for the rows."""

        def answer(
            some: Matrix, allow: IdsLike | None, exclude: IdsLike | None, spare: int
        ) -> Ragged:
            length = k + (queries is None) + spare
            return as_ragged(self._finished(self._nearest(some, length, allow, exclude)))

        return at_most(self._lists(queries, answer), k)

    def within(self, queries: Matrix | None, radius: float) -> Ragged:
        """All wanted rows at most `radius` from each query."""
        if self.now.schema.fitted.limits.allows_nan:
            radius = min(radius, _UNDEFINED_DISTANCE / 1.1)

        def answer(some: Matrix, allow: IdsLike | None, exclude: IdsLike | None, _: int) -> Ragged:
            filtered, parts = self._filtered(allow, exclude), []
            for part in self._parts(some):
                lists = [shifted(own.within(part, radius, self.n_jobs), at) for own, at in filtered]
                parts.append(merge_ragged(lists or [as_ragged(blank(part.shape[0], 0))]))
            return joined(parts)

        return self._lists(queries, answer)

    def _nearest(
        self, queries: Matrix, k: int, allow: IdsLike | None, exclude: IdsLike | None
    ) -> Neighbours:
        filtered, parts = self._filtered(allow, exclude), []
        for part in self._parts(queries):
            lists = [
                shifted(own.nearest(part, k, self.recall, self.n_jobs), at) for own, at in filtered
            ]
            parts.append(merge(lists, k) if lists else blank(part.shape[0], 0))
        return joined(parts)

    def _lists(self, queries: Matrix | None, answer: Answer) -> Ragged:
        """Call `answer` with each filter and its queries. None stands for the rows themselves."""
        now = self.now
        if queries is None:
            found = self._lists(now.rows(), answer)
            return only(found, found[2] != np.repeat(now.positions(), found[0]))
        count = queries.shape[0]
        allowed = for_each_query(self.allow, count, "allow")
        excluded = for_each_query(self.exclude, count, "exclude")
        if allowed is None and excluded is None:
            return answer(queries, self.allow, self.exclude, 0)
        # Queries share a search if they allow the same. A few excluded rows are dropped afterwards.
        own_ids = [as_ids(own, "exclude") for own in excluded or ()]
        groups: dict[tuple[int, int, int], list[int]] = {}
        for query in range(count):
            is_long = excluded is not None and len(own_ids[query]) > LONGER
            key = (
                id(allowed[query]) if allowed else 0,
                id(excluded[query]) if excluded and is_long else 0,
                # What an approximate list misses depends on its length, so that must be its own.
                len(own_ids[query]) if excluded and self.recall < 1 else 0,
            )
            groups.setdefault(key, []).append(query)
        parts = []
        for (_, long_list, _), members in groups.items():
            allow = allowed[members[0]] if allowed else self.allow
            if excluded is None or long_list:
                exclude = own_ids[members[0]] if long_list else self.exclude
                parts.append(answer(queries[members], allow, exclude, 0))
            else:
                dropped = [own_ids[query] for query in members]
                found = answer(queries[members], allow, None, max(map(len, dropped)))
                parts.append(self._without(found, dropped))
        return reordered(joined(parts), np.argsort(np.concatenate(list(groups.values()))))

    def _without(self, found: Ragged, dropped: list[Ids]) -> Ragged:
        """Each list less the rows with its own ids."""
        now, queries = self.now, np.arange(len(dropped))
        given = [now.schema.comparable(own, "exclude") for own in dropped if len(own)]
        if not given:
            return found
        if len({own.dtype for own in given}) > 1:  # NumPy would mix int64 and uint64 as floats
            given = [own.astype(object) for own in given]
        positions = now.find(np.concatenate(given))
        pairs = positions * len(queries) + np.repeat(queries, list(map(len, dropped)))
        return only(found, ~np.isin(found[2] * len(queries) + np.repeat(queries, found[0]), pairs))

    def _filtered(
        self, allow: IdsLike | None, exclude: IdsLike | None
    ) -> list[tuple[FilteredSegment, int]]:
        """Each segment that has rows to search, with its first position."""
        subsets = wanted_rows(self.now, allow, self.where)
        excluded, filtered = excluded_rows(self.now, exclude), []
        for at, (view, start) in enumerate(zip(self.now.views, self.now.starts, strict=True)):
            own = FilteredSegment(
                view, subsets[at] if subsets else None, excluded[at] if excluded else None
            )
            filtered += [(own, start)] * (own.count > 0)
        return filtered

    def _parts(self, queries: Matrix) -> Iterable[Matrix]:
        """The queries in the rows' own form, sparse or dense, a bounded amount at a time."""
        schema = self.now.schema
        is_ready = is_sparse(queries) == (schema.sparse_type is not None)
        if is_ready or schema.fitted.limits.are_distances or not self.now.views:
            return [queries]
        chunks = pieces(queries.shape[0], 4 * BATCH_CELLS // queries.shape[1]) or [slice(0)]
        return (in_form(queries[chunk], schema.sparse_type) for chunk in chunks)

    def _finished(self, found: Neighbours) -> Neighbours:
        (distances, positions), limits = found, self.now.schema.fitted.limits
        if limits.allows_nan:
            distances[distances >= _UNDEFINED_DISTANCE] = np.nan
        if limits.are_distances and (positions[:, -1:] == ABSENT).any():
            query = np.argmin(positions[:, -1])
            raise ValueError(
                f"{positions.shape[1]} neighbours are wanted, but row {query} of the sparse "
                f"distance matrix holds only {(positions[query] != ABSENT).sum()}. Store more, or "
                "ask for fewer."
            )
        return found


def measured_recall(
    now: Snapshot, queries: Matrix | None, k: int, recall: float, n_jobs: int | None
) -> float:
    """The share of the true neighbours found at this `recall`. None stands for some of the rows."""
    own = None
    if queries is None:
        own = now.positions()[:: -(-now.count // MEASURED_ROWS) or 1]
        queries = now.rows_at(own)
    lists = []
    for wanted in recall, 1.0:
        found = Search(now, n_jobs, recall=wanted).nearest(queries, k + (own is not None))
        lists.append(found if own is None or not len(own) else without_self(found, own))
    return recall_of(lists[0][1], lists[1][1])
