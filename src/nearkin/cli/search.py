"""`nearkin search`."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin import storage
from nearkin.base.results import BATCH_CELLS
from nearkin.cli import console
from nearkin.cli.cells import Cells
from nearkin.cli.output import check_destination, open_results
from nearkin.cli.sheets import Array, Sheet, Source, open_table
from nearkin.index import Index
from nearkin.tables.frames import as_column, no_such
from nearkin.tables.kinds import ID_NAME

USUAL_K = 10
FIRST_BATCH, BATCH_SECONDS = 1024, 1.0  # batches grow until the bar moves about so often
STREAMED_BATCH = 8192  # every batch reads and indexes such rows again


def run(options: Namespace) -> None:
    check_destination(options.output, options.rows, options.queries)
    console.progress("Indexing", None)
    index, names, ids = _index(options)
    k, done = options.k or min(USUAL_K, len(index)), 0
    size = STREAMED_BATCH if index.engine == "streamed" else FIRST_BATCH
    with (
        open_table(options.queries, options, names or []) as source,
        open_results(options.output) as results,
    ):
        for queries, before, after in _queries(source, names, options):
            start = 0
            while start < len(queries) or not results.is_started:
                console.progress(
                    "Searching", before + (after - before) * start / max(1, len(queries))
                )
                began, batch = time.perf_counter(), queries[start : start + size]
                try:
                    distances, found = index.search(batch, k)
                except ValueError as error:
                    shift = f" Rows are counted from query {done}." * bool(done)
                    raise ValueError(f"{error}{shift}") from None
                if time.perf_counter() - began < BATCH_SECONDS:
                    size = max(1, min(4 * size, BATCH_CELLS // 4 // k))
                results.write(
                    [
                        ("query", np.repeat(np.arange(done, done + len(batch)), k)),
                        ("rank", np.tile(np.arange(1, k + 1), len(batch))),
                        ("id", found.ravel() if ids is None else ids[found.ravel()]),
                        ("distance", distances.ravel()),
                    ]
                )
                start, done = start + len(batch), done + len(batch)


def _index(options: Namespace) -> tuple[Index, list[str] | None, NDArray[Any] | None]:
    """The index, the names of its columns, and what to call its rows."""
    if os.path.isfile(options.rows) and storage.is_saved(options.rows):
        index = storage.load(options.rows)
        if not isinstance(index, Index):
            raise ValueError(f"{options.rows} holds a {type(index).__name__}, not an Index.")
        if options.metric or options.id:
            raise ValueError(
                "A saved Index has its own metric and ids. Leave --metric and --id out."
            )
        return index, None, None
    metric = options.metric or "euclidean"
    with open_table(options.rows, options, [options.id] if options.id else []) as source:
        if _is_plain(source, options):
            assert isinstance(source, Array)
            return Index(source.array, metric), None, None
        sheet, id_name = source.whole(), options.id and source.find(options.id)
    cells, unwanted = Cells(sheet, options), {id_name, *source.find_all(options.ignore)}
    columns = {name: as_column(name, sheet.columns[name]) for name in source.names}
    names = [name for name in columns if name not in unwanted]
    others = [
        name for name in names if cells.kind(columns[name]) != "number" or ID_NAME.search(name)
    ]
    if len(others) == len(names):
        raise ValueError(f"{source.label} has no column of numbers. Try `nearkin similar`.")
    if others:
        console.note(f"Left out, as ids or not numbers: {', '.join(others)}.")
    names = [name for name in names if name not in others]
    index = Index(_numbers(sheet, names, cells, options), metric)
    return index, names, columns[id_name].cells() if id_name else None


def _is_plain(source: Source, options: Namespace) -> bool:
    return isinstance(source, Array) and not (source.fields or options.id or options.ignore)


def _queries(
    source: Source, names: list[str] | None, options: Namespace
) -> Iterator[tuple[NDArray[Any], float, float]]:
    """Arrays of queries, each with the shares of the file that come before it and with it."""
    if (
        isinstance(source, Array)
        and not source.fields
        and len(source.names) == len(names or source.names)
    ):
        yield source.array, 0, 1
        return
    if names is None or (not source.has_header and len(source.names) == len(names)):
        own = source.names
    else:
        own = [source.match(name) or "" for name in names]
        if "" in own:
            raise ValueError(
                f"{source.label}: {no_such('column', names[own.index('')], source.names)}"
            )
    cells, before = None, 0.0
    for sheet in source.sheets():
        cells, after = cells or Cells(sheet, options), source.done or 1.0
        yield _numbers(sheet, own, cells, options), before, after
        before = after


def _numbers(sheet: Sheet, names: list[str], cells: Cells, options: Namespace) -> NDArray[Any]:
    columns = []
    for name in names:
        values, strays = cells.quantities(sheet, name, "number")
        faults = strays if options.metric == "nan_euclidean" else np.flatnonzero(np.isnan(values))
        for row in faults[:1].tolist():
            raise ValueError(
                f"{sheet.place(row)}: {name} is {sheet.columns[name][row]!r:.60}, which is not a "
                "number. Correct it; for empty cells, give --metric nan_euclidean."
            )
        columns.append(values)
    return np.column_stack(columns)
