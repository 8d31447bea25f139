"""A snapshot as the state that a file holds, and back. docs/files.md lists the keys."""

from typing import Any

import numpy as np

from nearkin.base.arrays import Array
from nearkin.base.checks import check_queries, check_rows
from nearkin.base.mapped import map_of
from nearkin.engines import planner
from nearkin.index import frames
from nearkin.index.approximate import check_recall, check_sample
from nearkin.index.building import first_snapshot
from nearkin.index.ids import ID_KINDS, Ids, check_ids
from nearkin.index.metadata import KINDS, Column, Kind, coded
from nearkin.index.schema import Schema, check_dtype
from nearkin.index.segments import surviving_metadata
from nearkin.index.snapshot import Snapshot
from nearkin.metrics.fitted import FittedMetric
from nearkin.storage import Stacked

CODED = ("text", "UUID")  # kinds of metadata whose distinct values are saved once


def segment_states(now: Snapshot) -> list[dict[str, Any]]:
    """What approximate answers depend on: where the segments end, and what each has learned."""
    if now.schema.recall < 1:
        now.is_approximated()
    if not any(view.segment.approximation.engine for view in now.views) and (
        now.schema.recall == 1 or now.count < planner.APPROXIMATED_ROWS
    ):
        return []
    return [
        {"count": view.alive, **view.segment.approximation.to_state(view.numbers())}
        for view in now.views
    ]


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
        "recall": schema.recall,
        "sample_queries": schema.sample_queries,
        "segments": segment_states(now),
    }


def from_state(state: dict[str, Any], n_jobs: int | None) -> Snapshot:
    """The keys that are read with `get` are not in format 1."""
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
    sample = state.get("sample_queries")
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
        recall=check_recall(state.get("recall")),
        sample_queries=None
        if sample is None
        else check_sample(check_queries(sample, columns, fitted.limits, n_jobs)),
    )
    metadata = {name: column for name, (_, column) in read.items() if column}
    return first_snapshot(
        schema,
        rows,
        ids,
        metadata,
        n_jobs,
        owned=map_of(rows) is None,
        segments=state.get("segments", ()),
    )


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
