"""`Index`: exact search over a set of rows that can change.

    snapshot   the index at one moment; updates and compaction    ids     checking and finding ids
    segments   immutable runs of rows, with marks for removals    filtered  searching some rows only
    searches   one call's way through segments and filters        costs   rough timings
    subsets    engines for filters that keep coming back

A search reads `_now` once and takes no lock. An update checks its input, makes a new snapshot under
the lock, and puts it in `_now` as its last step.
"""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.base.checks import (
    MOST_ROWS,
    check_k,
    check_n_jobs,
    check_names,
    check_queries,
    check_radius,
    check_rows,
    is_sparse,
    names_of,
    narrowed,
)
from nearkin.base.locks import ProcessLock
from nearkin.base.results import Lists, Ragged
from nearkin.engines import planner
from nearkin.index.ids import Ids, check_ids, following, is_per_query
from nearkin.index.searches import Search, in_form
from nearkin.index.segments import Segment, View, common_dtype, surviving_rows
from nearkin.index.snapshot import Snapshot
from nearkin.metrics.facts import facts
from nearkin.metrics.fitted import FittedMetric
from nearkin.storage import Saveable, Stacked


class Index(Saveable):
    """Exact nearest-neighbour search.

    Answers are those of a float64 brute force, ordered by distance and then by order of insertion.
    The index keeps its own copy of the rows, unless they are mapped and too large for memory. Any
    number of threads may search and update it at once.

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

    Attributes
    ----------
    columns : int
    column_names : list of str, or None
        Those of the data frame that the rows came in.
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
        self.n_jobs, self.column_names = check_n_jobs(n_jobs), names_of(rows)
        values = check_rows(rows, facts(metric).limits, self.n_jobs)
        fitted = FittedMetric.find(metric, p, metric_params, values, self.n_jobs)
        self._start(values, fitted, None if ids is None else check_ids(ids, values.shape[0]))

    def _start(
        self, values: Any, fitted: FittedMetric, ids: Ids | None, next_id: int | None = None
    ) -> None:
        """Index checked rows, of which there may be none."""
        count, self.columns = values.shape
        self.metric, self._lock, self.dtype = fitted.name, ProcessLock(), values.dtype
        self._sparse_type = planner.sparse_type(values, fitted.metric)
        # Most searches need nothing between the check and the engine.
        self._is_plain = self._sparse_type is None and fitted.metric.is_plain
        views = []
        if count:
            values = in_form(values, self._sparse_type)
            segment = Segment(values, ids, fitted.metric, self.n_jobs, owned=False)
            segment.settle(is_searched=True)
            views, least = [View(segment, count)], next_id or 0
            next_id = max(count, least) if ids is None else following(ids, least)
        id_type = np.dtype(np.int64) if ids is None else ids.dtype
        self._now = Snapshot(views, fitted, id_type, next_id)

    def __len__(self) -> int:
        return self._now.count

    def __contains__(self, name: Any) -> bool:
        now = self._now
        try:
            return not len(now.locate(now.comparable(check_ids([name], None), "ids"))[1])
        except TypeError:  # text among integers, or the reverse
            return False

    def __repr__(self) -> str:
        size = f"{len(self):,} rows × {self.columns:,} columns"
        return f"<Index of {size}, metric={self.metric!r}, engine={self.engine!r}>"

    @property
    def engine(self) -> str:
        """The engine for most rows: "tree", "dense", "sparse", "bits", "pairwise" or "streamed"."""
        views = self._now.views
        return max(views, key=lambda view: view.alive).segment.engine.name if views else "pairwise"

    @property
    def ids(self) -> NDArray[Any]:
        """A new array of the rows' ids, in order of insertion."""
        return self._now.ids()

    @property
    def fitted_metric(self) -> FittedMetric:
        """The metric, with whatever it has learned from the rows."""
        return self._now.fitted

    @property
    def nbytes(self) -> int:
        """About how many bytes the rows and their engines take."""
        sizes = ((view.segment, view.segment.dtype.itemsize + 1) for view in self._now.views)
        return sum(own.count * (own.width * itemsize + 16) for own, itemsize in sizes)

    def search(self, queries: Any, k: int = 10, allow: Any = None) -> tuple[Any, Any]:
        """The distances and ids of each query's k nearest rows, both of shape (n_queries, k).

        With `queries=None`, the neighbours of every stored row, itself left out.

        `allow` is a collection of ids, and no other row is searched. If fewer than k of them are in
        the index, the arrays have fewer columns. It can also hold one collection for each query.
        Then, or with `queries=None`, the results are sequences with one array per query.
        """
        now = self._now
        if type(k) is not int or not 0 < k <= now.count or queries is None:
            k = check_k(k, now.count, own_left_out=queries is None)
        if queries is not None:
            if self.column_names is not None:
                check_names(queries, self.column_names, "queries")
            queries = check_queries(queries, self.columns, now.fitted.limits, self.n_jobs)
            whole = now.whole
            if (
                whole is not None
                and allow is None
                and self._is_plain
                and type(queries) is np.ndarray
            ):
                found = whole.engine.nearest(queries, k, self.n_jobs)
                return found if whole.ids is None else (found[0], whole.ids.take(found[1]))
        search = self._search(now, queries, k, allow)
        if allow is not None and (queries is None or is_per_query(allow)):
            counts, distances, positions = search.nearest_each(queries, k, allow)
            return Lists(counts, distances), Lists(counts, search.now.ids_at(positions))
        found = search.nearest_own(k) if queries is None else search.nearest(queries, k, allow)
        return found[0], search.now.ids_at(found[1])

    def within(self, queries: Any, radius: float, allow: Any = None) -> tuple[Lists, Lists]:
        """The distances and ids of all rows at most `radius` away, nearest first.

        Each is a sequence with one array per query. `queries=None` and `allow` are as in `search`.
        """
        counts, distances, ids = self.within_flat(queries, radius, allow)
        return Lists(counts, distances), Lists(counts, ids)

    def add(self, rows: Any, ids: Any = None) -> NDArray[Any]:
        """Add rows, or one row as a flat array, and return their ids.

        Without `ids`, they are the integers after the largest id that the index has ever held.
        If a row or an id is refused, nothing is added.
        """
        self._check_can_change("add")
        check_names(rows, self.column_names, "rows")
        with self._lock.own():
            now = self._now
            values = check_queries(rows, self.columns, now.fitted.limits, self.n_jobs, "rows")
            if now.count + values.shape[0] > MOST_ROWS:
                raise ValueError(f"An index holds at most {MOST_ROWS:,} rows.")
            new = now.new_ids(ids, values.shape[0])
            if len(new):
                values = narrowed(in_form(values, self._sparse_type), self.dtype)
                now.fitted.check_added(values, self.n_jobs)
                segment = Segment(values, new.copy(), now.fitted.metric, self.n_jobs, owned=False)
                self._now = now.added(segment, self.n_jobs)
        return new

    def remove(self, ids: Any) -> None:
        """Remove the rows with these ids, or with this id. If one is unknown, none is removed."""
        self._check_can_change("remove")
        given = check_ids(ids, None)
        if not len(given):
            return
        with self._lock.own():
            now = self._now
            numbers, unknown = now.locate(now.comparable(given, "ids"))
            for name in unknown[:1].tolist():
                raise ValueError(f"The index has no row with id {name!r}. Nothing was removed.")
            self._now = now.without(numbers, self.n_jobs)

    def compact(self) -> None:
        """Rebuild now what updates have left in pieces. The index also does so by itself."""
        with self._lock.own():
            self._now = self._now.compacted(self.n_jobs)

    def _check_can_change(self, what: str) -> None:
        if self._now.fitted.limits.are_distances:
            raise ValueError(
                f"`{what}` does not go with metric='precomputed', whose queries hold one distance "
                "for each row. Build an index from the rows and columns that you want."
            )

    def within_flat(self, queries: Any, radius: float, allow: Any = None) -> Ragged:
        """`within` as three flat arrays: each query's count, then all distances and all ids."""
        now = self._now
        form = now.fitted.metric.form
        radius = check_radius(radius, may_be_negative=form is not None and form.is_product)
        if queries is not None:
            check_names(queries, self.column_names, "queries")
            queries = check_queries(queries, self.columns, now.fitted.limits, self.n_jobs)
        search = self._search(now, queries, 1, allow)
        counts, distances, positions = search.within(queries, radius, allow)
        return counts, distances, search.now.ids_at(positions)

    def _search(self, now: Snapshot, queries: Any, k: int, allow: Any) -> Search:
        """A search of this snapshot's rows, which are compacted first if that pays."""
        if queries is not None:
            now.fitted.metric.check(queries, "queries")
        if allow is not None:
            self._check_can_change("allow")
        count = now.count if queries is None else queries.shape[0]
        lock = self._lock.own()
        if not now.whole and now.repays_compacting(count, k) and lock.acquire(blocking=False):
            try:
                if self._now is now:
                    now = self._now = now.compacted(self.n_jobs)
            except MemoryError:  # the search can do without
                now.give_up_compacting()
            finally:
                lock.release()
        return Search(now, self._sparse_type, self.n_jobs)

    def rows(self) -> Any:
        """The rows that the index holds, in the order of `ids`. They must not be written to."""
        return self._rows_of(self._now)

    def _rows_of(self, now: Snapshot) -> Any:
        if now.views:
            return now.whole.rows() if now.whole else surviving_rows(now.views)
        return in_form(np.empty((0, self.columns), self.dtype), self._sparse_type)

    def subset(self, numbers: NDArray[np.int64]) -> "Index":
        """An index of these rows alone, under the same metric, that reports row numbers."""
        fitted, rows = self._now.fitted, self.rows()[numbers]
        rows = rows[:, numbers] if fitted.limits.are_distances else rows
        return self.from_checked(rows, fitted, numbers, self.n_jobs, self.column_names)

    @classmethod
    def from_checked(
        cls,
        values: Any,
        fitted: FittedMetric,
        ids: Ids | None,
        n_jobs: int | None,
        names: list[str] | None = None,
        next_id: int | None = None,
    ) -> Self:
        """An index of checked rows and ids, under a metric that is already fitted."""
        index = object.__new__(cls)
        index.n_jobs, index.column_names = n_jobs, names
        index._start(values, fitted, ids, next_id)
        return index

    def __getstate__(self) -> dict[str, Any]:
        # An engine's layout suits one CPU, so it is built again where the pickle is opened.
        now = self._now
        contents = self._rows_of(now), now.fitted, now.given_ids(), now.next_id
        return {**vars(self), "_now": contents, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        rows, *rest = state["_now"]
        self._start(rows.copy() if is_sparse(rows) else rows, *rest)

    def to_state(self) -> dict[str, Any]:
        now = self._now
        if self._sparse_type or not now.views:
            rows = self._rows_of(now)
        else:
            rows = Stacked((now.count, self.columns), common_dtype(now.views), now.chunks())
        return {
            **now.fitted.to_state(),
            "rows": rows,
            "ids": now.given_ids(),
            "next_id": now.next_id,
            "names": self.column_names,
            "n_jobs": self.n_jobs,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        rows, ids, next_id = state["rows"], state["ids"], state["next_id"]
        (count, columns), n_jobs = rows.shape, check_n_jobs(state["n_jobs"])
        if next_id is not None and type(next_id) is not int:
            raise ValueError(f"the next id is {next_id!r}")
        fitted = FittedMetric.from_state(state, columns)
        if count:
            rows = check_rows(rows, fitted.limits, n_jobs)
            fitted.metric.check(rows, "rows")
        ids = None if ids is None else check_ids(ids, count)
        return cls.from_checked(rows, fitted, ids, n_jobs, state["names"], next_id)
