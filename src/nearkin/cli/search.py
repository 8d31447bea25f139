"""`nearkin search`."""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from nearkin import storage
from nearkin.base.arrays import Array
from nearkin.base.checks import check_k
from nearkin.base.progress import SEARCHING, watched
from nearkin.base.results import BATCH_CELLS
from nearkin.cli import console
from nearkin.cli.columns import read_options
from nearkin.cli.destination import check_destination
from nearkin.cli.inputs import load_as
from nearkin.cli.output import Columns, open_results
from nearkin.index import Index
from nearkin.metrics.facts import facts
from nearkin.tables.files import ArraySource, Source, open_table
from nearkin.tables.frames import Column, Table, no_such
from nearkin.tables.matrix import as_matrix, number_columns
from nearkin.tables.places import EARTH_RADIUS, checked_degrees, find_places, find_places_by_name
from nearkin.tables.reader import ColumnReader
from nearkin.tables.spelling import folded

USUAL_K = 10
FIRST_BATCH, BATCH_SECONDS = 1024, 1.0  # batches grow until results come about so often
STREAMED_BATCH = 8192  # every batch reads and indexes such rows again


@dataclass(frozen=True)
class Rows:
    """What is searched."""

    index: Index
    readers: list[ColumnReader] | None  # of its columns, if they come from a table
    names: list[str]  # of all the columns in that table
    has_header: bool
    ids: Array | None  # what to call its rows
    are_places: bool = False  # in degrees, with distances in km


def run(options: Namespace) -> None:
    check_destination(options.output, options.rows, options.queries)
    console.progress("Indexing", None)
    with watched(_show_indexing):
        rows = _rows(options)
    index = rows.index
    if not len(index):
        raise ValueError(f"{options.rows} holds no rows to search.")
    k, done = options.k or min(USUAL_K, len(index)), 0
    check_k(k, len(index))
    size = STREAMED_BATCH if index.engine == "streamed" else FIRST_BATCH
    with (
        open_table(options.queries, read_options(options), rows.names * rows.has_header) as source,
        open_results(options.output) as results,
    ):
        for queries, names, before, after in _queries(source, rows, options):
            start, each = 0, (after - before) / max(1, len(queries))
            while start < len(queries) or not results.is_started:
                began, batch = time.perf_counter(), queries[start : start + size]
                show = partial(_show_search, before + each * start, each * len(batch))
                show(SEARCHING, 0)
                try:
                    with watched(show):
                        distances, found = index.search(batch, k, recall=options.recall)
                except ValueError as error:
                    shift = f" Rows are counted from query {done}." * bool(done)
                    raise ValueError(f"{error}{shift}") from None
                if time.perf_counter() - began < BATCH_SECONDS:
                    size = max(1, min(4 * size, BATCH_CELLS // 4 // k))
                numbers = np.arange(len(batch))
                labels = numbers + done if names is None else names[numbers + start]
                results.write(_lines(rows, labels, distances, found))
                start, done = start + len(batch), done + len(batch)


def _lines(rows: Rows, queries: Array, distances: Array, found: Array) -> Columns:
    """One for each query and neighbour. `queries` says what to call each query."""
    k = found.shape[1]
    return [
        ("query", np.repeat(queries, k)),
        ("rank", np.tile(np.arange(1, k + 1), len(queries))),
        ("id", found.ravel() if rows.ids is None else rows.ids[found.ravel()]),
        ("distance", distances.ravel() * (EARTH_RADIUS if rows.are_places else 1)),
    ]


def _show_indexing(stage: str, done: float) -> None:
    console.progress(f"Indexing: {'trial searches' if stage == SEARCHING else stage.lower()}", done)


def _show_search(before: float, share: float, stage: str, done: float) -> None:
    """For a batch that is this share of all the queries. It may build an engine first."""
    if stage == SEARCHING:
        console.progress(stage, before + share * done)
    else:
        _show_indexing(stage, done)


def _rows(options: Namespace) -> Rows:
    if storage.is_saved(options.rows):
        index = load_as(options.rows, Index, "an Index")
        if options.metric or options.id:
            raise ValueError(
                "A saved Index has its own metric and ids. Leave --metric and --id out."
            )
        names = list(map(str, index.column_names or ()))
        readers = [ColumnReader(name, "number") for name in names]
        return Rows(index, readers or None, names, bool(names), None)
    metric, wanted = options.metric or "euclidean", [options.id] if options.id else []
    with open_table(options.rows, read_options(options), wanted) as source:
        ignored = [name for name in source.listed(options.ignore) if source.lookup(name)]
        if isinstance(source, ArraySource) and not (source.fields or options.id or ignored):
            return Rows(Index(source.array, metric, recall=options.recall), None, [], False, None)
        id_name = options.id and source.find(options.id)
        table = source.whole().table(inferred=set(source.names) - {id_name})
    offered = table.without({id_name, *source.find_all(ignored)})
    names = number_columns(offered)
    if not names:
        raise ValueError(f"{source.label} has no column of numbers. Try `nearkin similar`.")
    if others := [name for name in offered.columns if name not in names]:
        console.note(f"Left out, as ids or not numbers: {', '.join(others)}.")
    readers = [ColumnReader(name, "number") for name in names]
    ids = table[id_name].cells() if id_name else None
    for pair in [] if options.metric else find_places(offered)[:1]:
        if set(names) <= set(pair):
            console.note(f"{' and '.join(pair)} are a place in degrees, so distances are in km.")
            readers = [ColumnReader(name, "number") for name in pair]
            index = Index(_radians(readers, table), "haversine")
            return Rows(index, readers, source.names, source.has_header, ids, are_places=True)
        console.note(
            f"Beside other numbers, {' and '.join(pair)} are numbers too. For distances in km, "
            f"--ignore {','.join(name for name in names if name not in pair)}"
        )
    matrix, readers = as_matrix(readers, table, facts(metric).allows_nan)
    index = Index(matrix, metric, recall=options.recall)
    return Rows(index, readers, source.names, source.has_header, ids)


def _radians(readers: list[ColumnReader], table: Table) -> Array:
    degrees = as_matrix(readers, table, allows_gaps=False)[0]
    columns = [Column(each.name, own) for each, own in zip(readers, degrees.T, strict=True)]
    return np.asarray(np.radians(checked_degrees(columns, table).values))


def _query_columns(source: Source, rows: Rows, options: Namespace) -> dict[str, str]:
    """For each of the index's columns, its name among the queries. Names count if both have any."""
    known = {folded(name) for name in rows.names}
    ignored = [
        source.find(name)
        for name in source.listed(options.ignore)
        if source.lookup(name)
        or not (name.isdecimal() or {folded(name), *map(folded, options.ignore)} & known)
    ]
    ignored += [source.find(options.query_id)] if options.query_id else []
    own = [name for name in source.names if name not in ignored]
    if rows.readers is None:
        return {name: name for name in own}
    names = [reader.name for reader in rows.readers]
    if not (source.has_header and rows.has_header):
        for theirs, ours in (source.names, names), (source.names, rows.names), (own, names):
            if len(theirs) == len(ours):
                return {name: theirs[ours.index(name)] for name in names}
        raise ValueError(
            f"{source.label} has {len(source.names)} columns, but the rows have {len(names)}."
        )
    if rows.are_places and len(pairs := find_places_by_name(own)) == 1:  # `lng` for `lon`, say
        return dict(zip(names, pairs[0], strict=True))
    found = {name: source.match(name) for name in names}
    for name in (name for name in names if found[name] is None):
        raise ValueError(f"{source.label}: {no_such('column', name, source.names)}")
    return {name: str(own) for name, own in found.items()}


def _queries(
    source: Source, rows: Rows, options: Namespace
) -> Iterator[tuple[Array, Array | None, float, float]]:
    """Arrays of queries, each with its ids, and the shares of the file before it and with it."""
    names = _query_columns(source, rows, options)
    if isinstance(source, ArraySource) and not source.fields and len(names) == len(source.names):
        yield source.array, None, 0, 1
        return
    readers = rows.readers or [ColumnReader(name, "number") for name in names]
    before, allows_nan = 0.0, facts(rows.index.metric).allows_nan
    for sheet in source.sheets():
        after = source.done or 1.0
        table = sheet.table(names, readers)
        id_name = options.query_id and source.find(options.query_id)
        ids = sheet.table([id_name])[id_name].cells() if id_name else None
        if rows.are_places:
            yield _radians(readers, table), ids, before, after
        else:
            yield as_matrix(readers, table, allows_nan)[0], ids, before, after
        before = after
