"""A snapshot as the state that a file holds, and back. docs/files.md lists the keys."""

from typing import Any

import numpy as np

from nearkin.base.arrays import Array, Matrix
from nearkin.base.checks import check_rows
from nearkin.base.mapped import map_of
from nearkin.index import frames
from nearkin.index.ids import ID_KINDS, Ids, check_ids
from nearkin.index.metadata import KINDS, Column, Kind, Metadata, coded
from nearkin.index.schema import Schema, check_dtype, in_form
from nearkin.index.segments import Segment, View, surviving_metadata
from nearkin.index.snapshot import Snapshot
from nearkin.metrics.fitted import FittedMetric
from nearkin.storage import Stacked

CODED = ("text", "UUID")  # kinds of metadata whose distinct values are saved once


def first_snapshot(
    schema: Schema,
    rows: Matrix,
    ids: Ids | None,
    metadata: Metadata,
    n_jobs: int | None,
    *,
    owned: bool,
) -> Snapshot:
    """That of checked rows, of which there may be none. Without `ids`, they are 0, 1, 2, …"""
    count = rows.shape[0]
    schema = schema.for_first(rows)
    if not count:
        return Snapshot([], schema)
    if ids is None:
        schema = schema._replace(id_kind="integers", next_id=max(count, schema.next_id or 0))
    else:
        schema = schema._replace(id_kind=None).with_ids(ids)
    rows = in_form(rows, schema.sparse_type)
    segment = Segment(rows, ids, metadata, schema.fitted.metric, n_jobs, owned=owned)
    segment.settle()
    segment.engine  # noqa: B018 (a build that fails must fail now)
    return Snapshot([View(segment, count)], schema)


def given_ids(now: Snapshot) -> Ids | None:
    """The surviving rows' ids, or None if they are still the row numbers."""
    return None if now.whole and now.whole.ids is None else now.ids()


def to_state(now: Snapshot) -> dict[str, Any]:
    schema, metadata = now.schema, surviving_metadata(now.views)
    is_in_parts = now.views and not schema.sparse_type
    return {
        **schema.fitted.to_state(),
        "rows": Stacked((now.count, schema.columns), now.dtype, now.chunks())
        if is_in_parts
        else now.rows(),
        "dtype": now.dtype.name if schema.rounds else None,
        "names": schema.names,
        "ids": given_ids(now),
        "id_kind": schema.id_kind,
        "next_id": schema.next_id,
        "metadata": {
            name: _column_state(kind, metadata.get(name)) for name, kind in schema.kinds.items()
        },
        "library": schema.library,
    }


def from_state(state: dict[str, Any], n_jobs: int | None) -> Snapshot:
    """Format 1 has no `dtype`, `id_kind`, `metadata` or `library`."""
    rows, next_id, dtype = state["rows"], state["next_id"], state.get("dtype")
    count, columns = rows.shape
    id_kind = state.get("id_kind", "strings" if next_id is None else "integers")
    if (next_id is not None and type(next_id) is not int) or id_kind not in (None, *ID_KINDS):
        raise ValueError(f"the ids are {id_kind!r}, and the next is {next_id!r}")
    if state.get("library") not in (None, *frames.LIBRARIES):
        raise ValueError(f"the metadata's library is {state['library']!r}")
    fitted = FittedMetric.from_state(state, columns)
    if count:
        rows = check_rows(rows, fitted.limits, n_jobs)
        fitted.metric.check(rows, "rows")
    ids = None if state["ids"] is None else check_ids(state["ids"], count)
    read = {name: _column(own, count) for name, own in state.get("metadata", {}).items()}
    schema = Schema(
        fitted,
        columns,
        state["names"],
        dtype=None if dtype is None else check_dtype(dtype),
        rounds=dtype is not None,
        id_kind=id_kind,
        id_type=np.dtype(np.int64) if ids is None else ids.dtype,
        next_id=next_id,
        kinds={name: kind for name, (kind, _) in read.items()},
        library=state.get("library"),
    )
    metadata = {name: column for name, (_, column) in read.items() if column}
    return first_snapshot(schema, rows, ids, metadata, n_jobs, owned=map_of(rows) is None)


def _column_state(kind: Kind, column: Column | None) -> dict[str, object]:
    state: dict[str, object] = {"kind": kind.name, "zone": kind.zone, "is_wide": kind.is_wide}
    if column is None:
        return state
    state |= {"values": column.values, "present": column.present}
    if kind.name in CODED:
        codes, distinct = coded(column.values)
        state |= {"values": np.fromiter(distinct, object, len(distinct)), "codes": codes}
    return state


def _column(state: dict[str, Any], count: int) -> tuple[Kind, Column | None]:
    kind = Kind(state["kind"], state["zone"], state["is_wide"])
    if kind.name not in (None, *KINDS):
        raise ValueError(f"metadata holds {kind}")
    if "values" not in state:
        return kind, None
    values: Array = state["values"][state["codes"]] if "codes" in state else state["values"]
    present = state["present"]
    if (
        not values.shape == present.shape == (count,)
        or present.dtype != bool
        or values.dtype.kind not in "bifMO"
    ):
        raise ValueError(f"a column of metadata does not suit {count} rows")
    return kind, Column(values, present)
