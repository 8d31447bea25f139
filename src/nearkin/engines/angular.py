"""Cosine distance, as half the squared Euclidean distance between unit vectors.

A zero vector has no direction. As in scikit-learn, it is at distance 1 from everything.
"""

from collections.abc import Callable

import numpy as np

from nearkin.base.arrays import Array, Floats, Mask, Numbers
from nearkin.base.results import Neighbours, blank, merge, renumber
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.contract import Engine, Rows, in_parts

CHUNK_CELLS = 2**16  # stays in cache
TINY_SQUARE, LIFT = 1e-200, 2.0**600  # rows whose squares could underflow are lifted first


def unit_rows(rows: Rows, n_jobs: int | None) -> Rows:
    """The rows with factors that scale them to length 1, or 0 for a zero row."""
    values = rows.values
    squares = np.empty(len(values))

    def measure(part: slice) -> None:
        squares[part] = np.square(values[part], dtype=np.float64, order="C").sum(axis=1)

    chunks = pieces(len(values), CHUNK_CELLS // values.shape[1])
    run(measure, chunks, thread_count(n_jobs, values.size * 1e-9))
    if squares.min(initial=1) >= TINY_SQUARE:
        return Rows(values, 1 / np.sqrt(squares), rows.owned)
    tiny = np.flatnonzero(squares < TINY_SQUARE)
    if values[tiny].any():
        lifted = np.array(values, order="C")
        lifted[tiny] *= LIFT
        return unit_rows(Rows(lifted, owned=True), n_jobs)
    squares[tiny] = np.inf
    return Rows(values, 1 / np.sqrt(squares), rows.owned)


class AngularEngine(Engine):
    """Gives another engine the rows and queries that have a direction, and answers for the rest."""

    def __init__(self, rows: Rows, n_jobs: int | None, build: Callable[[Rows], Engine]) -> None:
        self.count, self._shape, self._dtype = (
            len(rows.values),
            rows.values.shape,
            rows.values.dtype,
        )
        given, rows = rows, unit_rows(rows, n_jobs)
        self._unlifted = None if rows.values is given.values else given.kept(n_jobs).values
        assert rows.factors is not None
        self._zeros = np.flatnonzero(rows.factors == 0)
        if len(self._zeros):
            self._others = np.flatnonzero(rows.factors)
            rows = rows.subset(self._others)
        self._inner = build(rows) if len(rows.values) else None
        self.can_measure = not self._inner or self._inner.can_measure

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._inner.name if self._inner else "pairwise"

    def values(self) -> Array:
        if self._unlifted is not None:
            return self._unlifted
        if self._inner and not len(self._zeros):
            return self._inner.values()
        return self.take(np.arange(self.count))

    def take(self, numbers: Array) -> Array:
        if self._unlifted is not None:
            return super().take(numbers)
        if self._inner and not len(self._zeros):
            return self._inner.take(numbers)
        values = np.zeros((len(numbers), self._shape[1]), self._dtype)
        if self._inner:
            is_aimed, places = self._aimed(numbers)
            values[is_aimed] = self._inner.take(places)
        return values

    def distances(self, query: Array, numbers: Numbers) -> Floats:
        unit, distances = unit_rows(Rows(query[None]), 1).wide()[0], np.ones(len(numbers))
        if self._inner and unit.any():
            is_aimed, places = self._aimed(numbers)
            distances[is_aimed] = self._inner.distances(unit, places)
        return distances

    def _aimed(self, numbers: Array) -> tuple[slice | Mask, Numbers]:
        """Which of these rows have a direction, and their numbers in the other engine."""
        if not len(self._zeros):
            return slice(None), numbers
        places = np.minimum(self._others.searchsorted(numbers), len(self._others) - 1)
        is_aimed = self._others[places] == numbers
        return is_aimed, places[is_aimed]

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        return in_parts(lambda some: self._answer(some, k, n_jobs, radius), queries, k)

    def _answer(self, queries: Array, k: int, n_jobs: int | None, radius: float) -> Neighbours:
        unit = unit_rows(Rows(queries), n_jobs)
        assert unit.factors is not None
        if self._inner and not len(self._zeros) and unit.factors.all():
            return self._inner.nearest(unit.wide(), k, n_jobs, radius)
        aimed = np.flatnonzero(unit.factors)
        distances, ids = blank(len(queries), k)
        if radius >= 1:
            distances[:], ids[:] = 1.0, np.arange(k)
        lists = [blank(len(aimed), k)]
        if radius >= 1:
            lists[0][0][:, : len(self._zeros)] = 1.0
            lists[0][1][:, : len(self._zeros)] = self._zeros[:k]
        if self._inner:
            found = self._inner.nearest(unit.wide(aimed), min(k, self._inner.count), n_jobs, radius)
            lists.append(
                (found[0], renumber(found[1], self._others)) if len(self._zeros) else found
            )
        distances[aimed], ids[aimed] = merge(lists, k)
        return distances, ids
