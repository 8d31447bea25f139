"""A table as both jobs read it: its values, its encoders, and which of its cells are gaps."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.base.arrays import Mask
from nearkin.tables import spelling
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.frames import Column, Table
from nearkin.tables.inference import GivenKinds, TypedTable, fit_encoders, infer
from nearkin.tables.reader import ColumnReader

MOST_COLUMNS = 2000
# What programs write for a gap. "None" and "-" are not here, since they are as often real labels.
WRITTEN_GAPS = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])
_TWO_LETTERS = re.compile(r"[A-Z]{2}|")


@dataclass(frozen=True)
class Rows:
    cells: Table  # as the user gave them
    readers: list[ColumnReader]
    read: Table  # the columns in use
    encoders: list[ColumnEncoder]

    @classmethod
    def of(cls, table: Table, kinds: GivenKinds | None) -> Self:
        if not len(table) or not table.columns:
            raise ValueError("The table has no cells.")
        if len(table.columns) > MOST_COLUMNS:
            raise ValueError(
                f"The table has {len(table.columns):,} columns; the limit is {MOST_COLUMNS:,}. "
                "For so many numbers, use KNNImputer or LocalOutlierFactor."
            )
        typed = infer(table, kinds)
        read = _without_written_gaps(table, typed)
        return cls(table, typed.readers, read, fit_encoders(typed.readers, read))

    def unknown(self, reader: ColumnReader) -> tuple[Mask, Mask]:
        """Which of a column's cells are gaps, and which are not read but must be kept."""
        column = self.read.columns.get(reader.name)
        if column is not None and column.codes is None:
            is_unknown = np.asarray(np.isnan(column.values).reshape(len(column), -1).any(axis=1))
            is_stray = is_unknown & self._strays(reader, is_unknown)
            return is_unknown & ~is_stray, is_stray
        cells, codes = (self.read if reader.kind == "category" else self.cells)[reader.name].coded()
        is_gap = np.array([not spelling.label(cell) for cell in cells], bool)[codes]
        return is_gap, np.zeros(len(codes), bool)

    def _strays(self, reader: ColumnReader, is_unknown: Mask) -> Mask:
        """Text among numbers; and a code that the reader took for a gap, if most rows have it.

        That is 999 for "never", say, and no value that went missing.
        """
        file, strays = self.cells.file, set(reader.strays)
        has_guess = bool(file and file.options.missing is None and reader.missing)
        if not (strays or has_guess):
            return np.zeros(len(is_unknown), bool)
        cells, codes = self.cells[reader.name].coded()
        if has_guess:
            is_written = is_unknown & ~np.array(list(map(spelling.is_gap, cells)))[codes]
            if is_written.mean() > 0.5:
                return np.asarray(is_written)
        return np.asarray(np.array([spelling.label(cell) in strays for cell in cells])[codes])


def _without_written_gaps(table: Table, typed: TypedTable) -> Table:
    """The values. A word such as NA is a gap among labels too, if the table's numbers have it."""
    numbers = (table[reader.name] for reader in typed.readers if reader.kind == "number")
    words = WRITTEN_GAPS & {
        cell.strip()
        for column in numbers
        if column.codes is not None
        for cell in column.values
        if isinstance(cell, str)
    }
    columns: dict[str, Column] = dict(typed.values.columns)
    for name in (reader.name for reader in typed.readers if reader.kind == "category" and words):
        labels = columns[name].coded()[0].tolist()
        # Among codes such as EU and US, NA is North America or Namibia.
        if not words.isdisjoint(labels) and not all(map(_TWO_LETTERS.fullmatch, labels)):
            columns[name] = columns[name].mapped(["" if own in words else own for own in labels])
    return replace(typed.values, columns=columns)
