"""`Index`: exact search over a set of rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.checks import check_k, check_n_jobs, check_queries, check_radius, check_rows
from nearkin.engines import choice
from nearkin.engines.contract import BATCH_CELLS
from nearkin.metrics import find_metric
from nearkin.results import blank, without_self
from nearkin.threads import pieces


class Index:
    """Exact nearest-neighbour search.

    Answers are those of a float64 brute force, ordered by distance and then by row number. The
    index keeps its own copy of the rows, and any number of threads may search it at once.

    Parameters
    ----------
    rows : array-like of shape (n_rows, n_columns)
        Floats, integers or booleans, in any memory layout.
    metric : {"euclidean", "cosine"}
    p : float, optional
        The power of the Minkowski metric.
    ids : array-like of shape (n_rows,), optional
        Distinct integers or strings to report in place of row numbers.
    n_jobs : int, optional
        The most threads to use. None and -1 mean all usable cores, -2 all but one.
    """

    def __init__(
        self,
        rows: ArrayLike,
        metric: str = "euclidean",
        p: float | None = None,
        ids: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric, self.p, self.n_jobs = metric, p, check_n_jobs(n_jobs)
        values = check_rows(rows, self.n_jobs)
        found = find_metric(metric, p, None, values)
        self._count, self._columns = values.shape
        self._ids = None if ids is None else _check_ids(ids, len(values))
        self._engine = choice.build(values, found, self.n_jobs)

    def __len__(self) -> int:
        return int(self._count)

    def __repr__(self) -> str:
        size = f"{self._count:,} rows × {self._columns:,} columns"
        return f"<Index of {size}, metric={self.metric!r}, engine={self.engine!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # An engine's layout suits one CPU, so it is built again where the pickle is opened.
        return type(self), (self._engine.values(), self.metric, self.p, self._ids, self.n_jobs)

    @property
    def engine(self) -> str:
        """The engine chosen for these rows: "tree", "dense" or "pairwise"."""
        return self._engine.name

    def search(
        self, queries: ArrayLike | None, k: int = 10
    ) -> tuple[NDArray[np.float64], NDArray[Any]]:
        """The distances and ids of each query's k nearest rows, both of shape (n_queries, k).

        With `queries=None`, the neighbours of every stored row, itself left out.
        """
        if queries is None:
            found = self._search_own(check_k(k, self._count, own_left_out=True))
        else:
            if type(k) is not int or not 0 < k <= self._count:
                k = check_k(k, self._count)
            checked = check_queries(queries, self._columns, self.n_jobs)
            found = self._engine.nearest(checked, k, self.n_jobs)
        return found if self._ids is None else (found[0], self._ids[found[1]])

    def within(
        self, queries: ArrayLike | None, radius: float
    ) -> tuple[list[NDArray[np.float64]], list[NDArray[Any]]]:
        """The distances and ids of all rows at most `radius` away: an array for each query.

        With `queries=None`, the neighbours of every stored row, itself left out.
        """
        radius, is_own = check_radius(radius), queries is None
        checked = (
            self._engine.values() if is_own else check_queries(queries, self._columns, self.n_jobs)
        )
        counts, distances, ids = self._engine.within(checked, radius, self.n_jobs)
        if is_own:
            owners = np.repeat(np.arange(self._count), counts)
            others = ids != owners
            counts = np.bincount(owners[others], minlength=self._count)
            distances, ids = distances[others], ids[others]
        ids = ids if self._ids is None else self._ids[ids]
        ends = np.cumsum(counts)
        parts = list(map(slice, (ends - counts).tolist(), ends.tolist()))
        return [distances[part] for part in parts], [ids[part] for part in parts]

    def _search_own(self, k: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        values, (distances, ids) = self._engine.values(), blank(self._count, k)
        for part in pieces(self._count, BATCH_CELLS // k):
            found = self._engine.nearest(values[part], k + 1, self.n_jobs)
            distances[part], ids[part] = without_self(found, np.arange(part.start, part.stop))
        return distances, ids


def _check_ids(ids: ArrayLike, count: int) -> NDArray[Any]:
    given = np.array(ids, dtype=None if isinstance(ids, np.ndarray) else object)
    if given.shape != (count,):
        raise ValueError(f"ids has shape {given.shape}, but there are {count} rows.")
    if given.dtype.kind not in "iuU":
        wanted = str if isinstance(given[0], str) else int | np.integer
        for row, value in enumerate(given):
            if not isinstance(value, wanted):
                raise TypeError(f"ids must be all integers or all strings; row {row} has {value!r}.")
        given = given if wanted is str else np.array(given.tolist())
    ordered = np.sort(given)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        first, second = np.flatnonzero(given == repeated[0])[:2]
        raise ValueError(f"Rows {first} and {second} have the same id, {repeated[0]}.")
    return given
