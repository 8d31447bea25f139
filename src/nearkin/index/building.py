"""An index's first snapshot: from a user's rows, or from rows that are checked already."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nearkin.base.arrays import Matrix, MatrixLike
from nearkin.base.checks import check_names, check_queries, check_rows, names_of
from nearkin.index.approximate import check_sample
from nearkin.index.ids import Ids
from nearkin.index.metadata import Metadata, taken
from nearkin.index.schema import DType, Schema, in_form, rounded
from nearkin.index.segments import Segment, View
from nearkin.index.snapshot import Snapshot
from nearkin.metrics.facts import facts
from nearkin.metrics.fitted import FittedMetric
from nearkin.metrics.table import MetricLike


def schema_of_rows(
    rows: MatrixLike,
    metric: MetricLike,
    p: float | None,
    parameters: Mapping[str, Any] | None,
    dtype: DType | None,
    n_jobs: int | None,
) -> tuple[Schema, Matrix]:
    """The schema that these rows call for, and the rows, checked and rounded."""
    checked = check_rows(rows, facts(metric).limits, n_jobs)
    values = checked if dtype is None else rounded(checked, dtype)
    fitted = FittedMetric.find(metric, p, parameters, values, n_jobs)
    return Schema(fitted, values.shape[1], names_of(rows)), values


def with_sample(schema: Schema, queries: MatrixLike, n_jobs: int | None) -> Schema:
    """The schema with the typical queries that approximate search is tuned on."""
    check_names(queries, schema.names, "sample_queries")
    limits = schema.fitted.limits
    sample = check_queries(queries, schema.columns, limits, n_jobs, "sample_queries")
    return schema._replace(sample_queries=check_sample(in_form(sample, None)))


def first_snapshot(
    schema: Schema,
    rows: Matrix,
    ids: Ids | None,
    metadata: Metadata,
    n_jobs: int | None,
    *,
    owned: bool,
    segments: Sequence[dict[str, Any]] = (),
) -> Snapshot:
    """That of checked rows, of which there may be none. Without `ids`, they are 0, 1, 2, …

    `segments` is what `segment_states` gave for these rows.
    """
    count = rows.shape[0]
    schema = schema.for_first(rows)
    if not count:
        return Snapshot([], schema)
    if ids is None:
        schema = schema._replace(id_kind="integers", next_id=max(count, schema.next_id or 0))
    else:
        schema = schema._replace(id_kind=None).with_ids(ids)
    rows = in_form(rows, schema.sparse_type)
    counts = [state["count"] for state in segments] or [count]
    if sum(counts) != count or min(counts) < 1 or (ids is None and len(counts) > 1):
        raise ValueError(f"its segments do not suit {count} rows")
    views, start = [], 0
    for size, state in itertools.zip_longest(counts, segments):
        own, own_ids, own_metadata = rows, ids, metadata
        if size < count and ids is not None:
            numbers = np.arange(start, start := start + size)
            own, own_ids = rows[start - size : start], ids[numbers]
            own_metadata = taken(metadata, numbers)
        segment = Segment(own, own_ids, own_metadata, schema.fitted.metric, n_jobs, owned=owned)
        segment.settle()
        segment.engine  # noqa: B018 (a build that fails must fail now)
        if state and not segment.is_streamed:
            segment.approximation.restore(state, segment.rows())
        views.append(View(segment, size))
    return Snapshot(views, schema)
