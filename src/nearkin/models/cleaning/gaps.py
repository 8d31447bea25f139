"""`impute`: fill the gaps in a table's numbers and categories, and change no other cell.

Every fill is a copy of a cell that the column already has. So it has the column's type and
spelling, and is a value that can occur there.
"""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.base.arrays import Array, Mask, Numbers
from nearkin.base.checks import check_n_jobs
from nearkin.models.cleaning.guesses import guess
from nearkin.models.cleaning.rows import Rows
from nearkin.tables import spelling
from nearkin.tables.frames import (
    Column,
    Table,
    TableLike,
    as_table,
    make_frame,
    plain_objects,
    uniquely_named,
)
from nearkin.tables.inference import GivenKinds, by_name
from nearkin.tables.reader import AS_ASKED, ColumnReader
from nearkin.tables.wording import aligned, counted

MARK = "filled"  # the name of the column that lists each row's filled cells
USUAL = {"number": "median", "category": "commonest"}

_log = logging.getLogger("nearkin")


@dataclass(frozen=True)
class ColumnFill:
    """What was done about one column's gaps.

    The errors are on `hidden` known cells: the mean absolute error for a number, and the share
    that is wrong for a category. `baseline_error` is that of the median, or the commonest value.
    """

    name: str
    gaps: int
    method: str | None  # "neighbours", "median" or "commonest"; None if the gaps were left
    note: str = ""  # why they were left, or what else the user should know
    kind: str = ""
    hidden: int = 0
    error: float | None = None
    baseline_error: float | None = None


@dataclass(frozen=True, repr=False)
class FillReport:
    """A `ColumnFill` for each column that has gaps. It prints as a table."""

    columns: list[ColumnFill] = field(default_factory=list)

    def __repr__(self) -> str:
        return self.text()

    def text(self) -> str:
        if not self.columns:
            return "There are no gaps to fill."
        filled = [column for column in self.columns if column.method]
        total = sum(column.gaps for column in filled)
        lines = [f"Filled {counted(total, 'cell')}."]
        if filled:
            lines[0] += " The errors are on known cells that were hidden."
            head = "Column", "Gaps", "Hidden", "Error", "Neighbours", "Baseline", "Filled by"
            lines += ["", *aligned([head, *map(_cells, filled)], "<>><>><")]
        notes = [f"{column.name}: {column.note}." for column in self.columns if column.note]
        return "\n".join(lines + [""] * bool(notes) + notes)


def _cells(column: ColumnFill) -> list[str]:
    is_number = column.kind == "number"

    def shown(error: float | None) -> str:
        if error is None:
            return "-"
        return f"{float(f'{error:.3g}'):,.12g}" if is_number else f"{error:.1%}"

    counts = f"{column.gaps:,}", f"{column.hidden:,}"
    errors = "mean absolute" if is_number else "share wrong", column.error, column.baseline_error
    return [column.name, *counts, errors[0], *map(shown, errors[1:]), column.method or ""]


class Imputation(NamedTuple):
    """What `impute` returns."""

    table: TableLike
    report: FillReport


@dataclass(frozen=True)
class Fills:
    """For each column that gets any: the rows to fill, and the rows whose cells go there."""

    copies: dict[str, tuple[Numbers, Numbers]]
    count: int  # of rows in the table
    report: FillReport

    def order(self, name: str) -> Numbers:
        """The rows whose cells, taken in turn, make up the filled column."""
        (gaps, sources), order = self.copies[name], np.arange(self.count)
        order[gaps] = sources
        return order

    def marks(self) -> Array:
        """For each row, the names of the columns in which it was filled."""
        marks = np.full(self.count, "", object)
        for name, (gaps, _) in self.copies.items():
            marks[gaps] = np.where(marks[gaps] == "", name, marks[gaps] + f" | {name}")
        return marks


def impute(
    table: TableLike,
    *,
    columns: Iterable[str] | None = None,
    column_kinds: GivenKinds | None = None,
    n_jobs: int | None = None,
) -> Imputation:
    """Fill the gaps in numbers and categories from similar rows.

    For each column, some known cells are hidden and guessed. If the neighbours guess them no better
    than the median or the commonest value does, that value fills the gaps instead.

    Parameters
    ----------
    table : a frame, a dict of columns or an array
    columns : list of str, optional
        Fill only these. The others still help to find similar rows.
    column_kinds : dict, optional
        As for `TableEncoder`. An ignored column is neither used nor filled.
    n_jobs : int, optional
        The most threads to use. The default is all usable cores.

    Returns
    -------
    table : a frame from the library that the input came from
        With one more column, `filled`, which names the cells that were filled in each row.
    report : FillReport
        Each column's errors on the hidden cells, and what filled it.

    Examples
    --------
    >>> sizes = {"size": ["S", "S", "S", "L", "L", "L"], "kg": [1, 1, None, 9, 9, 9]}
    >>> filled, report = impute(sizes)
    >>> list(filled["kg"]), list(filled["filled"])
    ([1.0, 1.0, 1.0, 9.0, 9.0, 9.0], ['', '', 'kg', '', '', ''])
    """
    if nw.dependencies.is_polars_lazyframe(table):
        table = table.collect()
    cells, frame = as_table(table), nw.from_native(table, pass_through=True)
    names = [columns] if isinstance(columns, str) else columns
    wanted = None if names is None else by_name(dict.fromkeys(names), cells)
    fills = find_fills(cells, wanted, column_kinds, n_jobs)
    if not isinstance(frame, nw.DataFrame):
        frame = nw.from_native(
            make_frame(((n, c.cells()) for n, c in cells.columns.items()), table)
        )
    changed = [
        own[fills.order(str(own.name))]
        for own in frame.iter_columns()
        if str(own.name) in fills.copies
    ]
    mark = uniquely_named([*cells.columns, MARK])[-1]
    marks = nw.new_series(mark, fills.marks().tolist(), backend=frame.implementation)
    return Imputation(frame.with_columns(*changed, marks).to_native(), fills.report)


def find_fills(
    table: Table, wanted: Collection[str] | None, kinds: GivenKinds | None, n_jobs: int | None
) -> Fills:
    """The fills for these columns, or for all."""
    rows, n_jobs = Rows.of(table, kinds), check_n_jobs(n_jobs)
    # A latitude and a longitude with gaps are filled as the two numbers that they are.
    places = [own for own in rows.readers if own.kind == "place" and rows.unknown(own)[0].any()]
    if names := [name for reader in places for name in reader.sources]:
        given = {key: kind for key, kind in (kinds or {}).items() if kind != "place"}
        rows = Rows.of(table, given | dict.fromkeys(names, "number"))
    readers = [
        reader
        for reader in rows.readers
        if (wanted is None or reader.name in wanted) and reader.note != AS_ASKED
    ]
    copies, lines = {}, []
    for done, reader in enumerate(readers):
        _log.info("Filling gaps", extra={"done": done / len(readers)})
        name, (is_gap, is_stray) = reader.name, rows.unknown(reader)
        gaps, is_known = np.flatnonzero(is_gap), ~(is_gap | is_stray)
        if is_known.all():
            continue
        line = ColumnFill(name, len(gaps), None, _strays_note(table[name], is_stray), reader.kind)
        if len(gaps) and (reason := _reason_to_leave(reader, rows.read, is_known)):
            line = replace(line, note=f"{len(gaps):,} left empty, since {reason}")
        elif len(gaps):
            others = [each for each in rows.encoders if each.column != name]
            found = guess(rows.read, others, rows.read[name], is_known, gaps, n_jobs)
            copies[name] = gaps, found.sources
            line = replace(
                line,
                method="neighbours" if found.uses_neighbours else USUAL[reader.kind],
                hidden=found.hidden,
                error=found.error if others else None,
                baseline_error=found.usual_error,
            )
        lines.append(line)
    return Fills(copies, len(table), FillReport(lines))


def _reason_to_leave(reader: ColumnReader, read: Table, is_known: Mask) -> str:
    if not is_known.any():
        return "the column has no value"
    if reader.is_identifier:
        return "it is an id"
    if reader.kind not in USUAL:
        return f"it is not a number or a category ({reader.note or reader.kind})"
    values = read[reader.name].cells()[is_known]
    if (values == values[0]).all():
        return "the other cells all have one value, whose absence a gap may mean"
    return ""


def _strays_note(cells: Column, is_stray: Mask) -> str:
    if not is_stray.any():
        return ""
    example = spelling.label(plain_objects(cells.cells()[is_stray])[0])
    return f"{is_stray.sum():,} kept as written, such as {example!r:.40}"
