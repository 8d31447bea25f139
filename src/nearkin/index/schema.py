"""What an index knows about its rows as a whole, and the checks that new rows must pass."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nearkin.base.arrays import Floats, Matrix, MatrixLike
from nearkin.base.checks import (
    MOST_COLUMNS,
    STORED_TYPES,
    check_names,
    check_queries,
    is_sparse,
    names_of,
    narrowed,
)
from nearkin.engines import planner
from nearkin.index import frames
from nearkin.index.ids import Ids, common_type, following, kind_of
from nearkin.index.metadata import Kind, Metadata, conformed
from nearkin.metrics.facts import facts
from nearkin.metrics.fitted import FittedMetric
from nearkin.metrics.table import MetricLike

DType = np.dtype[Any]


class Schema(NamedTuple):
    """An update makes a new one. What is None before the first rows is decided by them."""

    fitted: FittedMetric
    columns: int
    names: list[str] | None = None  # of the columns
    dtype: DType | None = None  # that added rows take, if it holds them exactly
    rounds: bool = False  # the user chose `dtype`, so they take it even if they must be rounded
    sparse_type: type | None = None  # the class of matrix that engines take; None for arrays
    id_kind: str | None = None  # see `ids.kind_of`
    id_type: DType = np.dtype(np.int64)
    next_id: int | None = 0  # above every id that the index has held, if they are integers
    kinds: Mapping[str, Kind] = {}  # of the metadata's columns
    library: str | None = None  # of the frame that metadata first came in
    recall: float = 1.0  # of a search that names none
    sample_queries: Floats | None = None  # to calibrate on, in place of rows

    def with_rows(self, rows: MatrixLike, n_jobs: int | None) -> tuple[Schema, Matrix]:
        """The schema once these rows are added, and the rows as a segment takes them."""
        check_names(rows, self.names, "rows")
        values = check_queries(rows, self.columns, self.fitted.limits, n_jobs, "rows")
        schema = self
        if self.id_kind is None and values.shape[0]:
            schema = self.for_first(values)._replace(names=self.names or names_of(rows))
        if values.shape[0]:
            assert schema.dtype is not None
            values = in_form(values, schema.sparse_type)
            values = (rounded if self.rounds else narrowed)(values, schema.dtype)
            self.fitted.check_added(values, n_jobs)
        return schema, values

    def for_first(self, values: Matrix) -> Schema:
        """With the type and the form that the first rows decide."""
        dtype = self.dtype if self.rounds else values.dtype
        return self._replace(
            dtype=dtype, sparse_type=planner.sparse_type(values, self.fitted.metric)
        )

    def with_ids(self, ids: Ids) -> Schema:
        """The schema once rows with these ids, at least one, are added."""
        id_type = common_type(self.id_type, ids) if self.id_kind else ids.dtype
        next_id = following(ids, self.next_id or 0)
        return self._replace(id_kind=kind_of(ids), id_type=id_type, next_id=next_id)

    def with_metadata(
        self, given: frames.MetadataLike, count: int
    ) -> tuple[Schema, Metadata, set[str]]:
        """The schema once rows with this metadata are added, its columns, and all names in it."""
        if given is None:
            return self, {}, set()
        columns, library = frames.read(given, count)
        kinds, metadata = conformed(self.kinds, columns)
        return self._replace(kinds=kinds, library=self.library or library), metadata, set(columns)

    def comparable(self, ids: Ids, what: str) -> Ids:
        """`ids`, if they are of this index's kind."""
        if len(ids) and self.id_kind not in (None, kind_of(ids)):
            raise TypeError(
                f"{what} holds {ids[:1].tolist()[0]!r}, but this index's ids are {self.id_kind}."
            )
        return ids


def empty_schema(
    columns: object, metric: MetricLike, p: float | None, parameters: Mapping[str, Any] | None
) -> Schema:
    """For an index that has no rows yet. `columns` is their number, or their names."""
    names = None
    if not hasattr(columns, "__index__") and hasattr(columns, "__iter__"):
        names = [] if isinstance(columns, str) else list(map(str, columns))
    count = columns if names is None else len(names)
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"columns must be a number above 0 or a list of names, not {columns!r}.")
    known = facts(metric)
    if known.is_precomputed or (count > MOST_COLUMNS and known.scales_columns):
        raise ValueError(f"An index with metric={metric!r} cannot start empty. Pass its rows.")
    given, stand_in = dict(parameters or {}), np.broadcast_to(0.0, (1, int(count)))
    if known.whitens and known.learns(given):  # the first rows will bring a covariance
        fitted = FittedMetric.find(metric, p, given | {"V": np.eye(int(count))}, stand_in, 1)
        return Schema(replace(fitted, parameters=given), int(count), names)
    return Schema(FittedMetric.find(metric, p, parameters, stand_in, 1), int(count), names)


def check_dtype(dtype: DTypeLike) -> DType:
    """The type that a user asked to store rows in."""
    names = [own.name for own in STORED_TYPES]
    try:
        if np.dtype(dtype) in STORED_TYPES:
            return np.dtype(dtype)
    except TypeError:
        pass
    raise ValueError(f"dtype must be one of {', '.join(names)}, not {dtype!r}.")


def rounded(values: Matrix, dtype: DType) -> Matrix:
    """Checked rows as `dtype`. Floats may be rounded, but an integer type must hold each value."""
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = values.astype(dtype)
    old, new = (values.data, narrow.data) if is_sparse(values) else (values, narrow)
    faults = np.isinf(new) if dtype.kind == "f" else np.not_equal(old, new)
    if faults.any():
        place = tuple(np.argwhere(faults)[0])
        value = np.asarray(old)[place]
        if is_sparse(values):
            place = np.searchsorted(values.indptr, place[0], "right") - 1, values.indices[place]
        raise ValueError(
            f"rows: row {place[0]}, column {place[1]} is {value:g}, which {dtype} cannot hold."
        )
    if is_sparse(narrow) and np.count_nonzero(new) < np.count_nonzero(old):
        narrow.eliminate_zeros()
    return narrow


def in_form(values: Matrix, sparse_type: type | None) -> Matrix:
    """The same table, as a sparse matrix of this type or else as an array."""
    if sparse_type is None:
        return values.toarray() if is_sparse(values) else values
    return values if type(values) is sparse_type else sparse_type(values)
