"""A large search under `nan_euclidean`, split by which columns the rows and the queries lack.

Gaps leave an engine nothing to rule out, so every query is compared with every row. But between
rows with one pattern of gaps and queries with another, the distance is a fixed multiple of the
Euclidean distance over the columns that both have. Each common pair of patterns is searched that
way, and its lists are measured again. The answers are those of `Index.search`, bit for bit.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from nearkin.base.arrays import Array, Mask, Numbers
from nearkin.base.results import BATCH_CELLS, Neighbours, blank, merge
from nearkin.base.threads import pieces
from nearkin.index import Index

LEAST_PAIRS = 2 * 10**9  # queries × rows; a smaller job is over in seconds anyway
COMMON_ROWS, COMMON_QUERIES = 3000, 200  # a rarer pattern would not repay an index of its own
BLUR = 1 + 1e-9  # two ways of rounding one distance differ by far less
EXACT_TOTAL = 2.0**40  # below it, totals of whole numbers are exact, and give distinct distances


class PatternSearch:
    """For an index under `nan_euclidean`, whose rows do not change."""

    def __init__(self, index: Index) -> None:
        self._index, self._rows = index, index.rows()

    def batches(
        self, queries: Array, asked: Numbers, k: int
    ) -> Iterator[tuple[Numbers, Neighbours]]:
        """Some of the `asked` queries and their k nearest rows, until all have had their turn."""
        size, others = BATCH_CELLS // max(k + 1, queries.shape[1]), asked
        if len(asked) * len(self._rows) >= LEAST_PAIRS and k < COMMON_ROWS and self._groups[0]:
            groups, rare = _by_pattern(np.isnan(queries)[asked], COMMON_QUERIES)
            left = [asked[rare]]
            for group in groups:
                for part in pieces(len(group), size):
                    own = asked[group[part]]
                    (distances, ids), is_sure = self._search_alike(queries[own], k)
                    left.append(own[~is_sure])
                    yield own[is_sure], (distances[is_sure], ids[is_sure])
            others = np.concatenate(left)
        for part in pieces(len(others), size):
            yield others[part], self._index.search(queries[others[part]], k)

    @cached_property
    def _groups(self) -> tuple[list[Numbers], Index | None]:
        """The rows of each common pattern, and an index of all the others."""
        groups, rare = _by_pattern(np.isnan(self._rows), COMMON_ROWS)
        return groups, self._index.subset(rare) if groups and len(rare) else None

    @cached_property
    def _are_rows_whole(self) -> bool:
        return _are_whole(self._rows)

    def _search_alike(self, queries: Array, k: int) -> tuple[Neighbours, Mask]:
        """The lists for queries of one pattern, and which of them are certain.

        A list is in doubt if a row that was not measured could tie with its last.
        """
        groups, rare = self._groups
        found, beyond = blank(len(queries), k), np.full(len(queries), np.inf)
        if rare is not None:
            distances, ids = rare.search(queries, k)
            found = merge([found, (np.nan_to_num(distances, nan=np.inf), ids)], k)
        for group in groups:
            shared = np.flatnonzero(~np.isnan(self._rows[group[0]] + queries[0]))
            if len(shared):
                index = Index(self._rows[group[:, None], shared], n_jobs=self._index.n_jobs)
                distances, places = index.search(queries[:, shared], k + 1)
                distances *= np.sqrt(queries.shape[1] / len(shared))
                beyond = np.minimum(beyond, distances[:, -1])
                self._take_in(found, queries, (distances, group[places]))
        last = found[0][:, -1]
        is_exact = self._are_rows_whole and _are_whole(queries)
        return found, (last < np.inf) & (is_exact | (last == 0) | (last * BLUR + 1e-150 < beyond))

    def _take_in(self, found: Neighbours, queries: Array, rough: Neighbours) -> None:
        """Measure those of these rows that may be near enough, and merge them into `found`."""
        is_near = rough[0] <= found[0][:, -1:] * BLUR + 1e-150
        changed = np.flatnonzero(is_near[:, 0])
        distances, ids = np.full(is_near[changed].shape, np.inf), rough[1][changed]
        owners, places = np.nonzero(is_near[changed])
        metric = self._index.fitted_metric.metric
        for part in pieces(len(owners), 2**16 // queries.shape[1]):
            cells = owners[part], places[part]
            pairs = self._rows[ids[cells]], queries[changed[cells[0]]]
            distances[cells] = metric.report(metric.totals(*(own.astype(float) for own in pairs)))
        old = found[0][changed], found[1][changed]
        found[0][changed], found[1][changed] = merge([old, (distances, ids)], old[1].shape[1])


def _by_pattern(gaps: Mask, least: int) -> tuple[list[Numbers], Numbers]:
    """The rows of each pattern that at least so many have, commonest first; and the other rows."""
    packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, patterns, counts = np.unique(keys, return_inverse=True, return_counts=True)
    order, ends = np.argsort(patterns, kind="stable"), np.cumsum(counts)
    common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= least)]
    groups = [order[ends[at] - counts[at] : ends[at]] for at in common]
    return groups, np.flatnonzero(counts[patterns] < least)


def _are_whole(values: Array) -> bool:
    largest = (EXACT_TOTAL / values.shape[1]) ** 0.5 / 2
    parts = (values[part] for part in pieces(len(values), 2**16 // values.shape[1]))
    return not any(((abs(own) > largest) | (own % 1 > 0)).any() for own in parts)
