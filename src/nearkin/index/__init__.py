"""`Index`: search over a set of rows that can change.

    snapshot   the index at one moment, and updates      ids        checking and finding ids
    schema     what holds for all rows; checks new ones  metadata   typed columns beside the rows
    segments   immutable runs of rows, with removals     frames     metadata as data frames
    searches   a batch's way through the segments        filters    from a user's filter to rows
    lone       the same for one query, compiled          subsets    filters that keep coming back
    saving     a snapshot in a file                      filtered   searching some rows only
    building   the first snapshot                        approximate  searches that may miss rows

A search reads `_now` once and takes no lock. An update checks its input, makes a new snapshot under
the lock, and puts it in `_now` as its last step.
"""

import functools
import importlib
import itertools
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from nearkin.base.arrays import Floats, Matrix, MatrixLike, Numbers
from nearkin.base.checks import (
    MOST_ROWS,
    check_k,
    check_n_jobs,
    check_names,
    check_queries,
    check_radius,
    is_sparse,
)
from nearkin.base.locks import ProcessLock, no_fork
from nearkin.base.results import ABSENT, Lists, Ragged
from nearkin.index import approximate, building, frames, saving
from nearkin.index.building import first_snapshot
from nearkin.index.filters import Where, excluded_rows, wanted_rows
from nearkin.index.frames import Frame, MetadataLike
from nearkin.index.ids import Ids, IdsLike, as_ids, check_ids, is_per_query, lasting
from nearkin.index.metadata import Metadata, either
from nearkin.index.schema import DType, Schema, check_dtype, empty_schema
from nearkin.index.searches import Search, measured_recall
from nearkin.index.segments import Segment, surviving_metadata
from nearkin.index.snapshot import Snapshot
from nearkin.metrics.fitted import FittedMetric
from nearkin.metrics.table import MetricLike
from nearkin.storage import Saveable

LONE_K = 256  # up to here, a lone query is quickest in `lone`
LONE_PATIENCE = 4000  # lone queries that repay importing Numba for `lone`
RECKONING = 16  # lone queries between two estimates of whether compacting pays
_ARRAY, _FLOAT64, _FLOAT32 = np.ndarray, np.dtype(np.float64), np.dtype(np.float32)


class Index(Saveable):
    """Nearest-neighbour search, over rows that can change and can carry metadata.

    Unless a `recall` is given, answers are those of a float64 brute force. Lists are ordered by
    distance and then by order of insertion.
    The index keeps its own copy of the rows, unless they are mapped and too large for memory. Any
    number of threads may search and update it at once.

    Parameters
    ----------
    rows : array-like or sparse matrix of shape (n_rows, n_columns), optional
        Floats, integers or booleans, in any memory layout.
    metric : str or callable
        Any name that scikit-learn accepts, "inner_product", or a function of two rows.
    p : float, optional
        The power, for `metric="minkowski"`.
    ids : array-like of shape (n_rows,), optional
        Distinct integers, strings or UUIDs to report in place of row numbers.
    n_jobs : int, optional
        The most threads to use. None and -1 mean all usable cores, -2 all but one.
    metric_params : dict, optional
        The metric's own parameters, such as `w`, `V` or `VI`.
    columns : int or list of str, optional
        In place of `rows`, for an index that starts empty: how many columns, or their names.
    dtype : str or NumPy type, optional
        Round all rows to this type, such as "float32". By default no row is ever rounded.
    metadata : data frame, dict of columns or list of dicts, optional
        Values to keep with each row, for `where` and `metadata`.
    recall : float, optional
        The share of the true neighbours that searches must find on average, such as 0.95. The index
        tunes itself to that, and stays exact where missing rows would save little.
    sample_queries : array-like of shape (n_queries, n_columns), optional
        At least 100 typical queries to tune on, if they are unlike the rows. The index keeps them.

    Examples
    --------
    >>> index = Index(columns=2, dtype="float32")
    >>> index.upsert([[0, 1], [0, 2]], ["a", "b"], metadata={"year": [2023, 2024]})
    >>> index.search([0, 0], k=10, where={"year": 2024})
    (array([[2.]]), array([['b']], dtype=object))
    """

    def __init__(
        self,
        rows: MatrixLike | None = None,
        metric: MetricLike = "euclidean",
        p: float | None = None,
        ids: IdsLike | None = None,
        n_jobs: int | None = None,
        *,
        metric_params: Mapping[str, Any] | None = None,
        columns: int | Iterable[str] | None = None,
        dtype: DTypeLike | None = None,
        metadata: MetadataLike | None = None,
        recall: float | None = None,
        sample_queries: MatrixLike | None = None,
    ) -> None:
        n_jobs, stored = check_n_jobs(n_jobs), None if dtype is None else check_dtype(dtype)
        wanted = approximate.check_recall(recall)
        if columns is not None:
            schema, values = empty_schema(columns, metric, p, metric_params), None
        elif rows is not None:
            schema, values = building.schema_of_rows(rows, metric, p, metric_params, stored, n_jobs)
        else:
            raise TypeError(
                "Pass rows or, for an index that starts empty, the number of `columns`."
            )
        schema = schema._replace(dtype=stored, rounds=dtype is not None, recall=wanted)
        if sample_queries is not None:
            schema = building.with_sample(schema, sample_queries, n_jobs)
        if values is None:
            self._start(Snapshot([], schema), n_jobs)
            if rows is not None or ids is not None or metadata is not None:
                self.add(np.empty((0, schema.columns)) if rows is None else rows, ids, metadata)
        else:
            schema, own, _ = schema.with_metadata(metadata, values.shape[0])
            given = None if ids is None else check_ids(ids, values.shape[0])
            self._start(first_snapshot(schema, values, given, own, n_jobs, owned=False), n_jobs)
        if wanted < 1:
            self._now.is_approximated()

    def _start(self, now: Snapshot, n_jobs: int | None) -> None:
        fitted = now.schema.fitted
        self.metric, self.n_jobs, self._now, self._lock = fitted.name, n_jobs, now, ProcessLock()
        self._is_plain = fitted.metric.is_plain
        self._recall = now.schema.recall if now.schema.recall < 1 else None
        columns = now.schema.columns  # the brief check is slower than the full one for long rows
        self._lone_shape = (1, columns) if columns < 64 and self._is_plain else None

    @classmethod
    def from_checked(
        cls,
        values: Matrix,
        fitted: FittedMetric,
        ids: Ids | None,
        n_jobs: int | None,
        names: list[str] | None = None,
        recall: float | None = None,
    ) -> Self:
        """An index of checked rows and ids, under a metric that is already fitted."""
        schema = Schema(fitted, values.shape[1], names, recall=approximate.check_recall(recall))
        index, now = (
            object.__new__(cls),
            first_snapshot(schema, values, ids, {}, n_jobs, owned=False),
        )
        Index._start(index, now, n_jobs)
        return index

    def __len__(self) -> int:
        return self._now.count

    def __contains__(self, name: object) -> bool:
        now = self._now
        try:
            return bool(now.find(now.schema.comparable(as_ids([name], "ids"), "ids"))[0] != ABSENT)
        except TypeError:  # an id of another kind
            return False

    def __repr__(self) -> str:
        size = f"{len(self):,} rows × {self.columns:,} columns"
        return f"<Index of {size}, metric={self.metric!r}, engine={self.engine!r}>"

    @property
    def engine(self) -> str:
        """The engine in use: tree, dense, sparse, bits, pairwise, streamed or approximate."""
        if not (views := self._now.views):
            return "pairwise"
        segment = max(views, key=lambda view: view.alive).segment
        return (
            "approximate" if self._recall and segment.approximation.engine else segment.engine.name
        )

    @property
    def recall(self) -> float:
        """The recall of a search that names none; 1 for exact search."""
        return self._now.schema.recall

    @property
    def ids(self) -> Ids:
        """A new array of the rows' ids, in order of insertion."""
        return self._now.ids()

    @property
    def columns(self) -> int:
        """How many values each row has."""
        return self._now.schema.columns

    @property
    def column_names(self) -> list[str] | None:
        """The columns' names, if `columns` or a data frame of rows gave any."""
        names = self._now.schema.names
        return names and list(names)

    @property
    def dtype(self) -> DType:
        """The type in which the rows are stored."""
        return self._now.dtype

    @property
    def fitted_metric(self) -> FittedMetric:
        """The metric, with whatever it has learned from the rows."""
        return self._now.schema.fitted

    @property
    def nbytes(self) -> int:
        """About how many bytes the rows and their engines take."""
        sizes = ((view.segment, view.segment.dtype.itemsize + 1) for view in self._now.views)
        engines = (view.segment.approximation.engine for view in self._now.views)
        lists = sum(engine.nbytes for engine in engines if engine)
        return lists + sum(own.count * (own.width * itemsize + 16) for own, itemsize in sizes)

    def search(
        self,
        queries: MatrixLike | None,
        k: int = 10,
        allow: IdsLike | None = None,
        where: Where | None = None,
        exclude: IdsLike | None = None,
        recall: float | None = None,
    ) -> tuple[Any, Any]:
        """The distances and ids of each query's k nearest rows, both of shape (n_queries, k).

        If there are fewer than k rows, or fewer pass the filters, the arrays have fewer columns.

        Parameters
        ----------
        queries : array-like or sparse matrix, or None
            A flat array is one query. None stands for every stored row, itself left out.
        k : int
        allow, exclude : collection of ids, optional
            Search only these rows; search all but these. Either can also hold one collection for
            each query. Then, or with any filter and `queries=None`, the results are sequences with
            one array per query.
        where : dict or Narwhals expression, optional
            Search only the rows whose metadata match. A dict gives each column a value or a list
            of values, as in `{"tenant": "a", "year": [2023, 2024]}`.
        recall : float, optional
            In place of the index's own, for this call. 1 is exact.
        """
        now, is_filtered = self._now, not (allow is None and where is None and exclude is None)
        if type(k) is not int or k < 1:
            k = check_k(k)
        # A tree can answer in a microsecond, so the commonest query is checked here, in brief.
        if not (
            type(queries) is _ARRAY
            and queries.shape == self._lone_shape
            and (queries.dtype is _FLOAT64 or queries.dtype is _FLOAT32)
            and math.hypot(*queries.tolist()[0]) <= now.largest
        ):
            queries = self._checked(now, queries)
            if type(queries) is not _ARRAY:
                return self._search_all(now, queries, k, allow, where, exclude, recall)
        if (self._recall or recall is not None) and (wanted := self._recall_for(now, recall)) < 1:
            if is_filtered or now.whole is None:
                return self._search_all(now, queries, k, allow, where, exclude, wanted)
            k, engine = min(k, now.count), now.whole.engine
            exactly = functools.partial(engine.nearest, k=k, n_jobs=self.n_jobs)
            found = approximate.nearest(
                now.views[0], queries, k, wanted, self.n_jobs, exactly, now.count
            )
            return found if now.whole.ids is None else (found[0], now.whole.ids.take(found[1]))
        whole = now.direct
        if whole is not None and not is_filtered:
            found = whole.engine.nearest(queries, k if k < now.count else now.count, self.n_jobs)
            return found if whole.ids is None else (found[0], whole.ids.take(found[1]))
        if is_filtered:
            allow, exclude = lasting(allow), lasting(exclude)
        is_lone = len(queries) == 1 and k <= LONE_K and now.has_kernel
        if is_lone and (_lone or _load_lone()):
            now.searches += 1
            if not now.searches % RECKONING:
                now = self._compacted(now, 1, k, RECKONING)
            if not is_filtered:
                answer = _lone.nearest(now, queries, k, self.n_jobs)
            elif is_per_query(allow) or (exclude is not None and is_per_query(exclude)):
                answer = None
            else:
                subsets = wanted_rows(now, allow, where, is_lone=True)
                excluded = None if exclude is None else excluded_rows(now, exclude)
                answer = _lone.nearest_wanted(now, queries, k, subsets, excluded, self.n_jobs)
            if answer is not None:
                return answer[0], answer[1]
        return self._search_all(now, queries, k, allow, where, exclude, 1.0)

    def _recall_for(self, now: Snapshot, recall: float | None) -> float:
        """That of one call, or 1 if no segment could make use of less."""
        wanted = now.schema.recall if recall is None else approximate.check_recall(recall)
        return wanted if wanted < 1 and now.is_approximated() else 1.0

    def measure_recall(
        self, queries: MatrixLike | None = None, k: int = 10, recall: float | None = None
    ) -> float:
        """The share of these queries' true k nearest rows that `search` finds.

        Parameters
        ----------
        queries : array-like, optional
            By default, up to 1,000 of the rows, each without itself.
        k : int
        recall : float, optional
            In place of the index's own.

        Examples
        --------
        >>> Index([[0], [1], [3]], recall=0.9).measure_recall(k=1)
        1.0
        """
        now, k = self._now, check_k(k)
        checked = self._checked(now, queries)
        return measured_recall(now, checked, k, self._recall_for(now, recall), self.n_jobs)

    def _checked(self, now: Snapshot, queries: MatrixLike | None) -> Matrix | None:
        if queries is None:
            return None
        schema = now.schema
        if schema.names is not None:
            check_names(queries, schema.names, "queries")
        checked = check_queries(queries, schema.columns, schema.fitted.limits, self.n_jobs)
        if not self._is_plain:
            schema.fitted.metric.check(checked, "queries")
        return checked

    def _search_all(
        self,
        now: Snapshot,
        queries: Matrix | None,
        k: int,
        allow: IdsLike | None,
        where: Where | None,
        exclude: IdsLike | None,
        recall: float | None,
    ) -> tuple[Floats, Ids] | tuple[Lists, Lists]:
        k = min(k, max(0, now.count - (queries is None)))
        search = self._search(now, queries, k, allow, where, exclude, self._recall_for(now, recall))
        is_filtered = not (allow is None and where is None and exclude is None)
        if is_filtered and (queries is None or is_per_query(allow) or is_per_query(exclude)):
            counts, distances, positions = search.nearest_each(queries, k)
            return Lists(counts, distances), Lists(counts, search.now.ids_at(positions))
        found = search.nearest_own(k) if queries is None else search.nearest(queries, k)
        return found[0], search.now.ids_at(found[1])

    def within(
        self,
        queries: MatrixLike | None,
        radius: float,
        allow: IdsLike | None = None,
        where: Where | None = None,
        exclude: IdsLike | None = None,
    ) -> tuple[Lists, Lists]:
        """The distances and ids of all rows at most `radius` away, nearest first.

        Each is a sequence with one array per query. The other parameters are as in `search`.
        """
        counts, distances, ids = self.within_flat(queries, radius, allow, where, exclude)
        return Lists(counts, distances), Lists(counts, ids)

    def within_flat(
        self,
        queries: MatrixLike | None,
        radius: float,
        allow: IdsLike | None = None,
        where: Where | None = None,
        exclude: IdsLike | None = None,
    ) -> Ragged:
        """`within` as three flat arrays: each query's count, then all distances and all ids."""
        now = self._now
        radius = check_radius(radius, may_be_negative=now.schema.fitted.metric.facts.is_signed)
        checked = self._checked(now, queries)
        search = self._search(now, checked, 1, allow, where, exclude)
        counts, distances, positions = search.within(checked, radius)
        return counts, distances, search.now.ids_at(positions)

    def _search(
        self,
        now: Snapshot,
        queries: Matrix | None,
        k: int,
        allow: IdsLike | None,
        where: Where | None,
        exclude: IdsLike | None,
        recall: float = 1.0,
    ) -> Search:
        for what, given in (("allow", allow), ("where", where), ("exclude", exclude)):
            if given is not None:
                self._check_can_change(what)
        now.searches += 1
        if recall == 1:
            now = self._compacted(now, now.count if queries is None else queries.shape[0], k, 1)
        return Search(now, self.n_jobs, lasting(allow), where, lasting(exclude), recall)

    def _compacted(self, now: Snapshot, queries: int, k: int, calls: int) -> Snapshot:
        """The same rows, which are compacted first if so many more searches make that pay."""
        now.direct = now.whole if now.is_plain else None
        # New segments would miss other rows, and a search must not change later answers.
        if now.whole or self._recall or not now.repays_compacting(queries, k, calls):
            return now
        lock = self._lock.own()
        if lock.acquire(blocking=False):
            try:
                if self._now is now:
                    now = self._now = now.compacted(self.n_jobs)
            except MemoryError:  # the search can do without
                now.give_up_compacting()
            finally:
                lock.release()
        return now

    def add(
        self, rows: MatrixLike, ids: IdsLike | None = None, metadata: MetadataLike | None = None
    ) -> Ids:
        """Add rows, or one row as a flat array, and return their ids.

        Without `ids`, they are the integers after the largest id that the index has ever held.
        `metadata` is a data frame, a list of dicts, or a dict that gives each column a value for
        each row or one for all. If anything is refused, nothing is added.
        """
        self._check_can_change("add")
        with self._lock.own():
            now = self._now
            schema, values = now.schema.with_rows(rows, self.n_jobs)
            new = now.new_ids(ids, values.shape[0])
            schema, own, _ = schema.with_metadata(metadata, len(new))
            self._now = self._with_rows(now, [], schema, values, new.copy(), own)
        return new

    def upsert(self, rows: MatrixLike, ids: IdsLike, metadata: MetadataLike | None = None) -> None:
        """Add rows, each in place of any row that has its id. The parameters are those of `add`.

        It is one step: a search sees all the old rows or all the new ones. A replaced row counts as
        newly inserted, and keeps its values in the columns that `metadata`, or its own dict, lacks.
        """
        self._check_can_change("upsert")
        with self._lock.own():
            now = self._now
            schema, values = now.schema.with_rows(rows, self.n_jobs)
            new = schema.comparable(check_ids(ids, values.shape[0]), "ids")
            schema, own, given = schema.with_metadata(metadata, len(new))
            if lacking := now.schema.kinds.keys() - given:
                own |= now.metadata_of(new, lacking)
            for name, is_lacking in frames.left_out(metadata).items():
                own |= either(own, now.metadata_of(new, [name]), is_lacking)
            self._now = self._with_rows(now, now.locate(new)[0], schema, values, new, own)

    def remove(self, ids: IdsLike) -> None:
        """Remove the rows with these ids, or with this id. If one is unknown, none is removed."""
        self._check_can_change("remove")
        given = check_ids(ids, None)
        if not len(given):
            return
        with self._lock.own():
            now = self._now
            numbers, unknown = now.locate(now.schema.comparable(given, "ids"))
            for name in unknown[:1].tolist():
                raise ValueError(f"The index has no row with id {name!r}. Nothing was removed.")
            self._now = now.updated(numbers, None, now.schema, self.n_jobs)

    def compact(self) -> None:
        """Rebuild now what updates have left in pieces. The index also does so by itself."""
        with self._lock.own():
            now = self._now.compacted(self.n_jobs)
            if self._recall:
                now.is_approximated()
            self._now = now

    def _with_rows(
        self,
        now: Snapshot,
        removed: list[Numbers],
        schema: Schema,
        values: Matrix,
        ids: Ids,
        metadata: Metadata,
    ) -> Snapshot:
        if not len(ids):
            return now if schema is now.schema else Snapshot(now.views, schema, now)
        if now.count + len(ids) - sum(map(len, removed)) > MOST_ROWS:
            raise ValueError(f"An index holds at most {MOST_ROWS:,} rows.")
        segment = Segment(values, ids, metadata, schema.fitted.metric, self.n_jobs, owned=False)
        return now.updated(removed, segment, schema.with_ids(ids), self.n_jobs)

    def _check_can_change(self, what: str) -> None:
        if self._now.schema.fitted.limits.are_distances:
            raise ValueError(
                f"`{what}` does not go with metric='precomputed', whose queries hold one distance "
                "for each row. Build an index from the rows and columns that you want."
            )

    def get(self, ids: IdsLike) -> Matrix:
        """A copy of the rows with these ids, or with this id, in the order given."""
        now = self._now
        return now.rows_at(now.known(ids))

    def metadata(self, ids: IdsLike | None = None) -> Frame:
        """A data frame with the metadata of these ids, in the order given; by default of `ids`.

        It is from the library whose frame first brought metadata, or else from Polars.
        """
        now = self._now
        positions = now.positions() if ids is None else now.known(ids)
        columns = now.metadata_at(positions)
        return frames.as_frame(columns, now.schema.kinds, len(positions), now.schema.library)

    def rows(self) -> Matrix:
        """All the rows, in the order of `ids`. They may be the index's own: never write to them."""
        return self._now.rows()

    def subset(self, numbers: Numbers) -> Index:
        """An index of these rows of `rows()` alone, under the same metric, with them as its ids."""
        now = self._now
        fitted, rows = now.schema.fitted, now.rows()[numbers]
        rows = rows[:, numbers] if fitted.limits.are_distances else rows
        return self.from_checked(rows, fitted, numbers, self.n_jobs, now.schema.names, self._recall)

    def __getstate__(self) -> dict[str, Any]:
        # An engine's layout suits one CPU, so it is built again where the pickle is opened.
        now = self._now
        contents = now.schema, now.rows(), saving.given_ids(now), surviving_metadata(now.views)
        return {**vars(self), "_now": (*contents, saving.segment_states(now)), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        schema, rows, ids, metadata, segments = state["_now"]
        rows = rows.copy() if is_sparse(rows) else rows
        now = first_snapshot(
            schema, rows, ids, metadata, self.n_jobs, owned=False, segments=segments
        )
        self._start(now, self.n_jobs)

    def to_state(self) -> dict[str, Any]:
        return {**saving.to_state(self._now), "n_jobs": self.n_jobs}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        index, n_jobs = object.__new__(cls), check_n_jobs(state["n_jobs"])
        Index._start(index, saving.from_state(state, n_jobs), n_jobs)
        return index


_lone: Any = None  # the module `lone`, once it is loaded
_lone_calls = itertools.count()


def _load_lone() -> bool:
    """Load the kernels for lone queries, if the process has others or has had many such queries."""
    global _lone
    if "numba" in sys.modules or next(_lone_calls) >= LONE_PATIENCE:
        with no_fork:
            _lone = importlib.import_module("nearkin.index.lone")
    return _lone is not None
