"""Search each repeated row once, as `distinct` does, but with no kernel."""

import math

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.results import ABSENT, BATCH_CELLS, Neighbours, first_k
from nearkin.base.threads import pieces
from nearkin.engines.contract import Engine, Plan, Rows, spread

CHUNK_CELLS = 2**17  # of rows that are compared at a time


def digests_of(values: Array) -> Floats:
    """A number for each row: the same for copies, and seldom for others."""
    return np.asarray(np.einsum("ij,j->i", values, np.sqrt(np.arange(values.shape[1]) + math.pi)))


class GroupedEngine(Engine):
    def __init__(self, rows: Rows, plan: Plan) -> None:
        """Keeps `rows`. Copies that it fails to find cost time, and change no answer."""
        values, self._rows = rows.values, rows
        self.count, columns = values.shape
        self._members = members = np.argsort(digests_of(values), kind="stable")  # group by group
        is_first = np.ones(self.count, bool)
        for part in pieces(self.count - 1, CHUNK_CELLS // columns):
            some = values[members[part.start : part.stop + 1]]
            is_first[1:][part] = (some[1:] != some[:-1]).any(axis=1)
        starts = np.flatnonzero(is_first)
        by_first_row = np.argsort(members[starts])
        self._starts = starts[by_first_row]
        self._sizes = np.diff(starts, append=self.count)[by_first_row]
        self._groups = np.empty(self.count, np.int32)
        self._groups[members] = np.argsort(by_first_row).astype(np.int32)[np.cumsum(is_first) - 1]
        self._inner = plan(rows.subset(members[self._starts]))
        self.can_measure = self._inner.can_measure

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._inner.name

    def values(self) -> Array:
        return self._rows.values

    def distances(self, query: Array, numbers: Numbers) -> Floats:
        return self._inner.distances(query, self._groups[numbers].astype(np.int64))

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        distances, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        for part in pieces(len(queries), BATCH_CELLS // k):
            near, groups = self._inner.nearest(
                queries[part], min(k, self._inner.count), n_jobs, radius
            )
            for some in pieces(len(near), BATCH_CELLS // (k * near.shape[1])):
                distances[part][some], ids[part][some] = self._expand(near[some], groups[some], k)
        return distances, ids

    def _expand(self, near: Floats, groups: Numbers, k: int) -> Neighbours:
        """The first k rows of each query's nearest groups."""
        sizes = np.where(groups == ABSENT, 0, np.minimum(self._sizes[groups], k))
        is_needed = np.cumsum(sizes, axis=1) - sizes < k
        farthest = np.where(is_needed, near, -np.inf).max(axis=1)
        sizes[near > farthest[:, None]] = 0  # groups that tie with a needed one stay
        lists, places = spread(self._starts[groups].ravel(), sizes.ravel())
        numbers, distances = self._members[places], near.take(lists)
        # Groups are in order of distance already, so only the rows of tied ones have to be sorted.
        is_apart = np.ones(near.shape, bool)
        is_apart[:, 1:] = near[:, 1:] != near[:, :-1]
        order = np.argsort(np.cumsum(is_apart)[lists] * self.count + numbers, kind="stable")
        return first_k((sizes.sum(axis=1), distances, numbers[order]), k)
