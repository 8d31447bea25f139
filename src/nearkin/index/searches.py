"""One call's search of one snapshot: over all its segments, under any filter.

Queries have been checked. Results hold positions, which the snapshot turns into ids.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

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
from nearkin.index.filtered import FilteredSegment
from nearkin.index.ids import as_ids, filters
from nearkin.index.segments import surviving_rows
from nearkin.index.snapshot import Snapshot
from nearkin.metrics.forms import UNDEFINED

_UNDEFINED_DISTANCE = math.sqrt(UNDEFINED)


def in_form(values: Any, sparse_type: type | None) -> Any:
    """The same table, as a sparse matrix of this type or else as an array."""
    if sparse_type is None:
        return values.toarray() if is_sparse(values) else values
    return values if type(values) is sparse_type else sparse_type(values)


@dataclass
class Search:
    now: Snapshot
    sparse_type: type | None  # the rows' own
    n_jobs: int | None

    def nearest(self, queries: Any, k: int, allow: Any = None) -> Neighbours:
        """Each query's k nearest allowed rows, or all of them if there are fewer."""
        return self._finished(self._nearest(queries, k, allow))

    def nearest_own(self, k: int) -> Neighbours:
        """The k nearest others of each row."""
        shape, positions, done = (self.now.count, k), self.now.positions(), 0
        distances, others = np.empty(shape), np.empty(shape, np.int64)
        for rows in self.now.chunks():
            for part in pieces(rows.shape[0], BATCH_CELLS // k):
                own = slice(done + part.start, done + part.stop)
                found = self._nearest(rows[part], k + 1, None)
                distances[own], others[own] = without_self(found, positions[own])
            done += rows.shape[0]
        return self._finished((distances, others))

    def nearest_each(self, queries: Any, k: int, allow: Any) -> Ragged:
        """`nearest` where lists can differ in length: with a filter each, or for the rows."""

        def answer(some: Any, own: Any) -> Ragged:
            return as_ragged(self.nearest(some, k + (queries is None), own))

        return at_most(self._lists(queries, allow, answer), k)

    def within(self, queries: Any, radius: float, allow: Any) -> Ragged:
        """All allowed rows at most `radius` from each query."""
        if self.now.fitted.limits.allows_nan:
            radius = min(radius, _UNDEFINED_DISTANCE / 1.1)

        def answer(some: Any, own: Any) -> Ragged:
            filtered, parts = self._filtered(own), []
            for part in self._parts(some):
                lists = [shifted(s.within(part, radius, self.n_jobs), at) for s, at in filtered]
                parts.append(merge_ragged(lists or [as_ragged(blank(part.shape[0], 0))]))
            return joined(parts)

        return self._lists(queries, allow, answer)

    def _nearest(self, queries: Any, k: int, allow: Any) -> Neighbours:
        filtered, parts = self._filtered(allow), []
        for part in self._parts(queries):
            lists = [shifted(s.nearest(part, k, self.n_jobs), at) for s, at in filtered]
            parts.append(merge(lists, k) if lists else blank(part.shape[0], 0))
        return joined(parts)

    def _lists(self, queries: Any, allow: Any, answer: Callable[[Any, Any], Ragged]) -> Ragged:
        """Call `answer` with each filter and its queries. None stands for the rows themselves."""
        now = self.now
        if queries is None:
            if not now.count:
                return as_ragged(blank(0, 0))
            rows = now.whole.rows() if now.whole else surviving_rows(now.views)
            found = self._lists(rows, allow, answer)
            return only(found, found[2] != np.repeat(now.positions(), found[0]))
        groups = filters(allow, queries.shape[0])
        if groups is None:
            return answer(queries, allow)
        found = joined([answer(queries[members], own) for own, members in groups])
        return reordered(found, np.argsort(np.concatenate([members for _, members in groups])))

    def _filtered(self, allow: Any) -> list[tuple[FilteredSegment, int]]:
        """Each segment that has rows to search, with its first position."""
        if allow is not None:
            allow = self.now.comparable(as_ids(allow, "allow"), "allow")
        filtered = zip(
            (FilteredSegment(view, allow) for view in self.now.views), self.now.starts, strict=True
        )
        return [(segment, start) for segment, start in filtered if segment.count]

    def _parts(self, queries: Any) -> Iterable[Any]:
        """The queries in the rows' own form, sparse or dense, a bounded amount at a time."""
        is_ready = is_sparse(queries) == (self.sparse_type is not None)
        if is_ready or self.now.fitted.limits.are_distances:
            return [queries]
        chunks = pieces(queries.shape[0], 4 * BATCH_CELLS // queries.shape[1]) or [slice(0)]
        return (in_form(queries[chunk], self.sparse_type) for chunk in chunks)

    def _finished(self, found: Neighbours) -> Neighbours:
        (distances, positions), limits = found, self.now.fitted.limits
        if limits.allows_nan:
            distances[distances >= _UNDEFINED_DISTANCE] = np.nan
        if limits.are_distances and (positions[:, -1] == ABSENT).any():
            query = np.argmin(positions[:, -1])
            raise ValueError(
                f"{positions.shape[1]} neighbours are wanted, but row {query} of the sparse "
                f"distance matrix holds only {(positions[query] != ABSENT).sum()}. Store more, or "
                "ask for fewer."
            )
        return found
