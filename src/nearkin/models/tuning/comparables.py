"""An Auto estimator's nearest rows among those that pass a filter."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nearkin.base.arrays import Array, Numbers
from nearkin.base.results import joined
from nearkin.index import Index
from nearkin.models.inputs import RowsLike
from nearkin.models.tuning.gaps import Queries
from nearkin.tables.frames import Column, Table, make_frame


def matching(cells: Table, target: Column, where: Any) -> Numbers:
    """The numbers of the rows that pass a filter. An index of no real points applies it."""
    cells = Table.of({target.name: target, **cells.columns}.values())
    names = map(str, where) if isinstance(where, Mapping) and where else cells.columns
    frame = make_frame([(name, cells[name].cells()) for name in names], None, "polars")
    index = Index(np.arange(len(cells), dtype=float)[:, None], metadata=frame)
    return np.asarray(index.within([[0]], len(cells), where=where)[1][0])


class Filter:
    """Which places in the index a query may get. `order` has each place's training row."""

    def __init__(
        self, order: Numbers, rows: int, allow: RowsLike, exclude: RowsLike, passing: Numbers | None
    ) -> None:
        self._order, self._rows = order, rows
        self._shared = np.ones(rows, bool) if passing is None else self._flags(passing, "where")
        self._each: dict[str, list[Any]] = {}
        for name, given in ("allow", allow), ("exclude", exclude):
            if given is None:
                continue
            items = list(given) if isinstance(given, list | tuple | set | range) else given
            first = next(iter(items), 0) if isinstance(items, Iterable) else 0
            if isinstance(first, Iterable) and not isinstance(first, str):
                self._each[name] = list(items)
            else:
                self._shared &= self._flags(items, name) == (name == "allow")

    @property
    def is_per_query(self) -> bool:
        return bool(self._each)

    def check(self, queries: int) -> None:
        for name, own in self._each.items():
            if len(own) != queries:
                raise ValueError(f"{name} has {len(own):,} lists, but X has {queries:,} rows.")

    def places(self, query: int | None = None) -> Numbers | None:
        """None for all."""
        flags = self._shared
        for name, own in self._each.items() if query is not None else ():
            flags = flags & (self._flags(own[query or 0], name) == (name == "allow"))
        return None if flags.all() else np.flatnonzero(flags[self._order])

    def _flags(self, given: RowsLike, name: str) -> Array:
        rows = np.asarray(list(given) if isinstance(given, set) else given).ravel()
        if rows.dtype == object and all(isinstance(own, bool | None) for own in rows):
            rows = rows.astype(bool)  # a comparison with a gap is not true
        if rows.dtype == bool:
            if len(rows) != self._rows:
                raise ValueError(
                    f"{name} has {len(rows):,} flags, but the model has {self._rows:,} rows."
                )
            return rows
        if len(rows) and rows.dtype.kind not in "iu":
            raise TypeError(f"{name} must hold row numbers, or a flag for each training row.")
        for row in rows[(rows < 0) | (rows >= self._rows)][:1]:
            raise ValueError(f"{name} holds {row}, but rows run from 0 to {self._rows - 1}.")
        flags = np.zeros(self._rows, bool)
        flags[rows.astype(np.intp)] = True
        return flags


def nearest(batches: Iterable[Queries], k: int, wanted: Filter, order: Numbers) -> tuple[Any, Any]:
    """Distances and training rows: as arrays, or as lists of them if each query has a filter."""
    if not wanted.is_per_query:
        allow = wanted.places()
        distances, places = joined([queries.search(k, allow) for queries in batches])
        return distances, order[places]
    found, done = {}, 0
    for queries in batches:
        for numbers, index, points in queries.groups():
            for query, point in zip((numbers + done).tolist(), points, strict=True):
                found[query] = index.search(point[None], k, wanted.places(query))
        done += len(queries.points)
    lists = [found[query] for query in range(done)]
    return [own[0][0] for own in lists], [order[own[1][0]] for own in lists]
