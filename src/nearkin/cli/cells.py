"""A sheet's cells as numbers, dates and labels, by the conventions of the file that they are in.

What cannot be read is named by its line. What could be read in two ways stops the command.
"""

import contextlib
import unicodedata
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.cli import console
from nearkin.cli.sheets import Sheet
from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table, as_column
from nearkin.tables.kinds import ID_NAME, PLACEHOLDERS, ColumnReader, by_content, check_sizes

LOOKED_AT = 1000  # rows that show a file's decimal mark and order of dates


class Cells:
    """Reads the sheets of one file. The first shows its conventions."""

    def __init__(self, first: Sheet, options: Namespace) -> None:
        self._options, self._told = options, set[str]()
        self._settled: dict[str, ColumnReader] = {}
        step = max(1, len(first) // LOOKED_AT)
        texts = (cells[::step] for cells in first.columns.values() if type(cells) is tuple)
        sample = {cell for cells in texts for cell in cells if type(cell) is str}
        marks = spelling.decimal_marks(sample)
        shown = [mark for mark in marks if marks[mark] > 0.9 * sum(marks.values())]
        self._decimal: str | None = options.decimal or next(iter(shown), None)
        self._day_first = (
            options.dates == "day-first" if options.dates else spelling.day_first(sample)[0]
        )

    def kind(self, column: Column) -> str:
        """What a column of this file holds. If it is dates, their order is settled later."""
        return by_content(column, self._decimal or ".", day_first=True).kind

    def inferred(self, sheet: Sheet, name: str, kind: str | None) -> Column:
        """A column to learn from, of the given kind or of the one that its cells suggest."""
        raw = as_column(name, sheet.columns[name])
        column = self.column(sheet, name, ColumnReader(name, kind or self.kind(raw)))
        is_id = not kind and column.values.dtype.kind == "f" and ID_NAME.search(name)
        return raw if is_id and np.nanmax(column.values, initial=0) >= 2**53 else column

    def numbers(self, sheet: Sheet, name: str) -> NDArray[np.float64]:
        return self.column(sheet, name, ColumnReader(name, "number")).values

    def column(self, sheet: Sheet, name: str, reader: ColumnReader) -> Column:
        """One column, ready for the reader and under its name."""
        if reader.kind in ("number", "date"):
            values, strays = self.quantities(sheet, name, reader.kind)
            self._tell(sheet, name, reader.kind, strays)
            if reader.kind == "date":
                return Column(reader.name, (values * 1e6).astype("M8[us]"))
            return Column(reader.name, values)
        column = as_column(reader.name, sheet.columns[name])
        is_labelled = reader.kind == "category" and column.codes is not None
        return self.labels(column) if is_labelled else column

    def quantities(self, sheet: Sheet, name: str, kind: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """Numbers, or dates in seconds; and the rows whose cell is neither that nor a gap."""
        cells, values = sheet.columns[name], None
        if name not in self._settled:
            column = as_column(name, cells)
            self._settled[name] = self._settle(sheet, column, kind)
            _check_percentages(sheet, column, self._settled[name])
        reader, strays = self._settled[name], np.empty(0, np.intp)
        if type(cells) is tuple and (reader.kind, reader.decimal) == ("number", "."):
            with contextlib.suppress(ValueError, TypeError):  # most columns need nothing more
                values = np.array(cells, np.float64)
        if values is None:
            values, strays = reader.quantities(as_column(name, cells))
        check_sizes(values, lambda row: f"{sheet.place(row)}: {name}")
        return values, strays

    def _settle(self, sheet: Sheet, column: Column, kind: str) -> ColumnReader:
        reader = ColumnReader(
            column.name, kind, decimal=self._decimal or ".", day_first=self._day_first
        )
        if column.codes is None or (
            self._options.dates if kind == "date" else self._options.decimal
        ):
            return reader
        reader = reader.fitted_to(column.values)
        if kind == "date":
            doubt = spelling.day_first(column.values)[1] if reader.day_first is None else None
            fix = "day or the month first. Give --dates day-first or --dates month-first"
        else:
            doubt = self._doubtful_number(column, sheet.source.separator)
            fix = "decimal mark or a thousands mark. Give --decimal . or --decimal ,"
        if doubt:
            place = sheet.place(int(np.argmax(column.cells() == doubt)))
            raise ValueError(f"{place}: {column.name} is {doubt!r}, which could have the {fix}")
        return reader

    def _doubtful_number(self, column: Column, separator: str) -> Any:
        """A cell such as 1.234, where nothing else in the file shows what its mark means."""
        suspect = {";": ".,", "\t": ","}.get(separator, "")
        if self._decimal or not suspect or any(spelling.decimal_marks(column.values).values()):
            return None
        marked = (cell for cell in column.values if cell and any(mark in cell for mark in suspect))
        return next((cell for cell in marked if spelling.number(cell, ".") is not None), None)

    def _tell(self, sheet: Sheet, name: str, kind: str, strays: NDArray[Any]) -> None:
        if not len(strays):
            return
        cell = sheet.columns[name][int(strays[0])]
        what = f"{sheet.place(strays[0])}: {name} is {cell!r:.60}, which is not a {kind}."
        words = {sheet.columns[name][row] for row in strays[:100].tolist()}
        if len(strays) > len(sheet) / 2 and len(words) > PLACEHOLDERS:
            raise ValueError(f"{what} Most of the column is not.")
        if name not in self._told:
            self._told.add(name)
            others = f", as are {len(strays) - 1:,} more" * (len(strays) > 1)
            console.note(f"{what} It is taken as missing{others}.")

    def labels(self, column: Column) -> Column:
        """Labels that differ only in spacing or letter case become the commonest spelling."""
        spaced = (" ".join(spelling.label(cell).split()) for cell in column.coded()[0])
        column = column.mapped([unicodedata.normalize("NFC", label) for label in spaced])
        if self._options.match_case:
            return column
        (labels, codes), usual = column.coded(), dict[str, str]()
        for _, label in sorted(zip(-np.bincount(codes), labels, strict=True)):
            kept = usual.setdefault(label.casefold(), label)
            if kept != label and column.name not in self._told:
                self._told.add(column.name)
                console.note(
                    f"{column.name}: {label!r} is taken as {kept!r}, and so on; --match-case "
                    "keeps them apart."
                )
        return column.mapped([usual[label.casefold()] for label in labels])

    def table(self, sheet: Sheet, readers: Mapping[str, ColumnReader]) -> Table:
        """The columns that these readers need, given by their names in the sheet."""
        return Table.of(self.column(sheet, name, reader) for name, reader in readers.items())


def _check_percentages(sheet: Sheet, column: Column, reader: ColumnReader) -> None:
    """35% is 0.35, as in a workbook; but then a plain 35 beside it is probably not 35."""
    if column.codes is None or not any("%" in cell for cell in column.values if type(cell) is str):
        return
    is_plain = np.array(["%" not in str(cell) for cell in column.values])[column.codes]
    is_large = abs(reader.quantities(column)[0]) > 1
    for row in np.flatnonzero(is_plain & is_large)[:1]:
        raise ValueError(
            f"{sheet.place(row)}: {column.name} is {column.cells()[row]!r}, but other cells have "
            "a % sign, which divides by 100. Give it to all of them or to none."
        )
