"""Results as a workbook. What Excel cannot hold as a number or a date is written as text."""

import datetime
import io
import math
import re
from typing import BinaryIO

import xlsxwriter
import xlsxwriter.exceptions

from nearkin.cli.output.results import Columns, Results, listed, rows_of

MOST_ROWS, MOST_COLUMNS = 2**20, 2**14
MOST_TEXT = 2**15 - 1  # in UTF-16's units, of which an emoji takes two
FIRST_DAY = 1900, 3  # Excel has no days before 1900, and counts a 29 February in that year
_SHOWN_AS_WRITTEN = re.compile(r"(?!-0$)-?(0|[1-9][0-9]{0,9})(\.[0-9]{0,4}[1-9])?")


class Excel(Results):
    def __init__(self, file: BinaryIO, folder: str) -> None:
        super().__init__(file)
        options = {"constant_memory": True, "remove_timezone": True, "tmpdir": folder}
        self._packed = io.BytesIO()  # XlsxWriter cannot clean up after a write that fails
        self._book = xlsxwriter.Workbook(self._packed, options)
        self._sheet = self._book.add_worksheet()
        self._sheet.freeze_panes(1, 0)
        day, time = "yyyy-mm-dd", "hh:mm:ss"
        formats = {datetime.date: day, datetime.datetime: f"{day} {time}", datetime.time: time}
        self._formats = {
            kind: self._book.add_format({"num_format": formats[kind]}) for kind in formats
        }

    def write_batch(self, columns: Columns) -> None:
        if self.count + len(columns[0][1]) >= MOST_ROWS or len(columns) > MOST_COLUMNS:
            raise ValueError("That is more than an Excel sheet holds. Write .csv or .parquet.")
        header = [] if self.is_started else [tuple(name for name, _ in columns)]
        for at, (name, cells) in enumerate(columns if header else []):  # or dates show as ####
            longest = max(len(str(cell)) for cell in [name, *listed(cells[:100])])
            self._sheet.set_column(at, at, min(longest, 40) + 2)
        for row, cells in enumerate([*header, *rows_of(columns)], self.count + self.is_started):
            for column, cell in enumerate(cells):
                self._put(row, column, cell)

    def _put(self, row: int, column: int, cell: object) -> None:
        if type(cell) is str and row and _SHOWN_AS_WRITTEN.fullmatch(cell):  # from a text file
            cell = float(cell)
        if type(cell) in self._formats and _fits_a_date(cell):
            self._sheet.write_datetime(row, column, cell, self._formats[type(cell)])
        elif isinstance(cell, int | float) and abs(cell) < (
            1e15 if type(cell) is int else math.inf
        ):
            self._sheet.write(row, column, cell)
        elif text := "" if cell is None else str(cell):
            if len(text.encode("utf-16-le", "replace")) > 2 * MOST_TEXT:
                raise ValueError(
                    f"Row {row} has a cell too long for Excel. Write .csv or .parquet."
                )
            if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter takes it for XML
                self._sheet.write_rich_string(row, column, text[0], text[1], text[2:])
            else:
                self._sheet.write_string(row, column, text)

    def finish(self) -> None:
        try:
            self._book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        self.file.write(self._packed.getbuffer())
        super().finish()


def _fits_a_date(cell: object) -> bool:
    if isinstance(cell, datetime.datetime | datetime.time) and cell.utcoffset():
        return False
    return not isinstance(cell, datetime.date) or (cell.year, cell.month) >= FIRST_DAY
