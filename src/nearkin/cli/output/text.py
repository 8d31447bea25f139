"""Results as CSV, TSV or JSON."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np

from nearkin.cli import console
from nearkin.cli.output.results import Columns, Results, as_json, listed, report_as_json, rows_of
from nearkin.tables.frames import ColumnLike, uniquely_named

MANY_CELLS = 2**16  # in a batch; Polars writes them ten times as fast, but has to be loaded
# What a spreadsheet would run. "-5", "+44 20" and "@name" do nothing there.
_FORMULA = re.compile(r"\s*(=.|[-+@].*([A-Za-z]\w*\s*\(|\|.*!))", re.DOTALL)
_FORMULA_FOR_POLARS = r"^[\s\x1c-\x1f]*(=|[-+@](?s:.*)[(!])"  # it matches more, never less
_OF_A_FORMULA = "=(!"  # each has one of these


class Delimited(Results):
    def __init__(self, file: BinaryIO, separator: str, is_for_people: bool) -> None:
        super().__init__(file)
        self._separator, self._is_for_people = separator, is_for_people

    def write_batch(self, columns: Columns) -> None:
        if not self.is_started:
            self._write_rows([[name for name, _ in columns]], self._is_for_people)
        data, is_large = None, len(columns) * len(columns[0][1]) >= MANY_CELLS
        if is_large and all(_is_plain(cells) for _, cells in columns):
            data = self._by_polars([cells for _, cells in columns])
        has_signs = data is None or any(sign in data for sign in _OF_A_FORMULA.encode())
        may_run = self._is_for_people and has_signs and any(_may_run(cells) for _, cells in columns)
        if data is None or may_run:
            self._write_rows(list(rows_of(columns)), may_run)
        else:
            self.file.write(data)

    def _write_rows(self, rows: Sequence[Iterable[object]], may_run: bool) -> None:
        rows = [list(map(_defused, row)) for row in rows] if may_run else rows
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator, lineterminator="\n").writerows(rows)
        self.file.write(text.getvalue().encode(errors="backslashreplace"))

    def _by_polars(self, columns: list[ColumnLike]) -> bytes:
        import polars

        frame = polars.DataFrame({str(at): cells for at, cells in enumerate(columns)})
        texts = polars.col(polars.String)
        frame = frame.with_columns(polars.when(texts != "").then(texts)).fill_nan(None)
        data = io.BytesIO()
        frame.write_csv(data, include_header=False, separator=self._separator)
        return data.getvalue()


def _is_plain(cells: ColumnLike) -> bool:
    """Whether these are text or numbers that Polars writes as Python does."""
    if isinstance(cells, np.ndarray):
        is_text = cells.dtype.kind in "OU" and set(map(type, cells.tolist())) == {str}
        return is_text or cells.dtype.kind in "iu" or cells.dtype == np.float64
    return str(getattr(cells, "dtype", "")) in ("String", "Int32", "Int64")


def _may_run(cells: ColumnLike) -> bool:
    if isinstance(cells, np.ndarray) and cells.dtype.kind not in "OU":
        return False
    if str(getattr(cells, "dtype", "")) == "String":
        return bool(cells.str.contains(_FORMULA_FOR_POLARS).any())
    text = "".join(map(str, cells.tolist() if isinstance(cells, np.ndarray) else listed(cells)))
    return any(sign in text for sign in _OF_A_FORMULA)


def _defused(cell: object) -> object:
    if not (isinstance(cell, str) and _FORMULA.match(cell)):
        return cell
    console.note("Text that a spreadsheet would run as a formula is written after an apostrophe.")
    return f"'{cell}"


class Json(Results):
    def write_batch(self, columns: Columns) -> None:
        names = uniquely_named(name for name, _ in columns)
        rows = ",\n".join(as_json(dict(zip(names, row, strict=True))) for row in rows_of(columns))
        opening = '{"results": [\n' if not self.is_started else ",\n" * bool(self.count and rows)
        self.file.write((opening + rows).encode())

    def finish(self) -> None:
        self.file.write(f"\n], {report_as_json(self.report)[1:]}\n".encode())
        super().finish()
