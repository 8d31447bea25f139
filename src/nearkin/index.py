"""`Index`: exact search over a set of rows."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.checks import (
    check_ids,
    check_k,
    check_n_jobs,
    check_queries,
    check_radius,
    check_rows,
    check_values,
    is_sparse,
    names_of,
)
from nearkin.engines import choice
from nearkin.forms import UNDEFINED
from nearkin.measure import Measure
from nearkin.metrics import first_limits
from nearkin.results import (
    ABSENT,
    BATCH_CELLS,
    Lists,
    Neighbours,
    Ragged,
    joined,
    only,
    without_self,
)
from nearkin.storage import Saveable
from nearkin.threads import pieces

_UNDEFINED_DISTANCE = math.sqrt(UNDEFINED)


class Index(Saveable):
    """Exact nearest-neighbour search.

    Answers are those of a float64 brute force, ordered by distance and then by row number. The
    index keeps its own copy of the rows, and any number of threads may search it at once.

    Parameters
    ----------
    rows : array-like or sparse matrix of shape (n_rows, n_columns)
        Floats, integers or booleans, in any memory layout.
    metric : str or callable
        Any name that scikit-learn accepts, "inner_product", or a function of two rows.
    p : float, optional
        The power, for `metric="minkowski"`.
    ids : array-like of shape (n_rows,), optional
        Distinct integers or strings to report in place of row numbers.
    n_jobs : int, optional
        The most threads to use. None and -1 mean all usable cores, -2 all but one.
    metric_params : dict, optional
        The metric's own parameters, such as `w`, `V` or `VI`.
    """

    def __init__(
        self,
        rows: Any,
        metric: str | Callable[..., float] = "euclidean",
        p: float | None = None,
        ids: ArrayLike | None = None,
        n_jobs: int | None = None,
        *,
        metric_params: Mapping[str, Any] | None = None,
    ) -> None:
        self.metric, self.n_jobs = metric, check_n_jobs(n_jobs)
        values = check_rows(rows, first_limits(metric), self.n_jobs)
        self._measure = Measure.find(metric, p, metric_params, values)
        self._metric = self._measure.metric
        self._limits = self._metric.limits
        if self._limits != first_limits(metric):
            check_values(values, "rows", self._limits, self.n_jobs)
        self._metric.check(values, "rows")
        self._names = names_of(rows)
        self._ids = None if ids is None else check_ids(ids, values.shape[0])
        self._build(values)

    def _build(self, values: Any) -> None:
        self._count, self._columns = values.shape
        self._engine = choice.build(values, self._metric, self.n_jobs)
        self._is_sparse = is_sparse(values) or self._engine.name == "sparse"
        # Most searches need nothing between the check and the engine.
        self._is_plain = not self._is_sparse and self._metric.is_plain

    def __len__(self) -> int:
        return int(self._count)

    def __repr__(self) -> str:
        size = f"{self._count:,} rows × {self._columns:,} columns"
        return f"<Index of {size}, metric={self.metric!r}, engine={self.engine!r}>"

    def __getstate__(self) -> dict[str, Any]:
        # An engine's layout suits one CPU, so it is built again where the pickle is opened.
        return {**vars(self), "_engine": self._rows()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._build(state["_engine"].copy() if is_sparse(state["_engine"]) else state["_engine"])

    def _state(self) -> dict[str, Any]:
        return {
            **self._measure.state(),
            "rows": self._rows(),
            "ids": self._ids,
            "next_id": None,
            "names": self._names,
            "n_jobs": self.n_jobs,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        index, rows = object.__new__(cls), state["rows"]
        index._measure = Measure.from_state(state, rows.shape[1])
        index.metric, index._metric = index._measure.name, index._measure.metric
        index._limits, index.n_jobs = index._metric.limits, check_n_jobs(state["n_jobs"])
        values = check_rows(rows, index._limits, index.n_jobs)
        index._metric.check(values, "rows")
        index._names = state["names"]
        index._ids = None if state["ids"] is None else check_ids(state["ids"], values.shape[0])
        index._build(values)
        return index

    @property
    def engine(self) -> str:
        """The engine chosen for these rows: "tree", "dense", "sparse", "bits" or "pairwise"."""
        return self._engine.name

    def search(self, queries: Any, k: int = 10) -> tuple[NDArray[np.float64], NDArray[Any]]:
        """The distances and ids of each query's k nearest rows, both of shape (n_queries, k).

        With `queries=None`, the neighbours of every stored row, itself left out.
        """
        if queries is None:
            found = self._finished(self._search_own(check_k(k, self._count, own_left_out=True)))
        else:
            if type(k) is not int or not 0 < k <= self._count:
                k = check_k(k, self._count)
            if self._names is not None:
                self._check_names(queries)
            checked = check_queries(queries, self._columns, self._limits, self.n_jobs)
            if self._is_plain and type(checked) is np.ndarray:
                found = self._engine.nearest(checked, k, self.n_jobs)
            else:
                lists = [
                    self._engine.nearest(part, k, self.n_jobs) for part in self._parts(checked)
                ]
                found = self._finished(joined(lists))
        return found if self._ids is None else (found[0], self._ids[found[1]])

    def within(self, queries: Any, radius: float) -> tuple[Lists, Lists]:
        """The distances and ids of all rows at most `radius` away, nearest first.

        Each is a sequence with one array per query. With `queries=None`, the neighbours of
        every stored row, itself left out.
        """
        counts, distances, ids = self._within(queries, radius)
        return Lists(counts, distances), Lists(counts, ids if self._ids is None else self._ids[ids])

    def _rows(self) -> Any:
        """The rows that the index holds. They must not be written to."""
        return self._engine.values()

    def _subset(self, numbers: NDArray[np.int64]) -> "Index":
        """An index of these rows alone, under the same metric, that reports row numbers."""
        subset, rows = object.__new__(Index), self._rows()[numbers]
        vars(subset).update(vars(self), _ids=numbers)
        subset._build(rows[:, numbers] if self._limits.are_distances else rows)
        return subset

    def _check_names(self, queries: Any) -> None:
        names = names_of(queries)
        if names is not None and self._names is not None and len(names) == self._columns:
            for at, (found, wanted) in enumerate(zip(names, self._names, strict=True)):
                if found != wanted:
                    raise ValueError(
                        f"queries: column {at} is {found!r}, but in the rows it is {wanted!r}."
                    )

    def _within(self, queries: Any, radius: float) -> Ragged:
        form = self._metric.form
        radius = check_radius(radius, may_be_negative=form is not None and form.is_product)
        if form is not None and form.skips_nan:
            radius = min(radius, _UNDEFINED_DISTANCE / 1.1)
        if queries is not None:
            self._check_names(queries)
            parts = self._parts(check_queries(queries, self._columns, self._limits, self.n_jobs))
            return joined([self._engine.within(part, radius, self.n_jobs) for part in parts])
        found = self._engine.within(self._rows(), radius, self.n_jobs)
        return only(found, found[2] != np.repeat(np.arange(self._count), found[0]))

    def _search_own(self, k: int) -> Neighbours:
        values, shape = self._rows(), (self._count, k)
        distances, ids = np.empty(shape), np.empty(shape, np.int64)
        for part in pieces(self._count, BATCH_CELLS // k):
            found = self._engine.nearest(values[part], k + 1, self.n_jobs)
            distances[part], ids[part] = without_self(found, np.arange(part.start, part.stop))
        return distances, ids

    def _parts(self, queries: Any) -> Any:
        """Checked queries in the rows' own form, sparse or dense, a bounded amount at a time."""
        self._metric.check(queries, "queries")
        if is_sparse(queries) == self._is_sparse or self._limits.are_distances:
            return [queries]
        import scipy.sparse

        chunks = pieces(queries.shape[0], 4 * BATCH_CELLS // self._columns) or [slice(0)]
        parts = (queries[chunk] for chunk in chunks)
        return (
            scipy.sparse.csr_array(part) if self._is_sparse else part.toarray() for part in parts
        )

    def _finished(self, found: Neighbours) -> Neighbours:
        distances, ids = found
        if self._metric.form is not None and self._metric.form.skips_nan:
            distances[distances >= _UNDEFINED_DISTANCE] = np.nan
        if (ids[:, -1] == ABSENT).any():
            query = np.argmin(ids[:, -1])
            raise ValueError(
                f"{ids.shape[1]} neighbours are wanted, but row {query} of the sparse distance "
                f"matrix holds only {(ids[query] != ABSENT).sum()}. Store more, or ask for fewer."
            )
        return found
