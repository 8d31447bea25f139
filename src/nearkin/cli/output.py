"""Write results, a batch of rows at a time. A file appears whole or not at all."""

import contextlib
import csv
import datetime
import io
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nearkin.cli import console
from nearkin.storage import whole_file
from nearkin.tables.frames import plain_objects, uniquely_named

Columns = list[tuple[str, Any]]  # names, each with a sequence, a NumPy array or a Polars series
SHOWN_ROWS = 40  # on a terminal
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_TEXT = 2**20, 2**14, 2**15 - 1
# What a spreadsheet would run. "-5", "+44 20" and "@name" do nothing there.
_FORMULA = re.compile(r"\s*(=.|[-+@].*([A-Za-z]\w*\s*\(|\|.*!))", re.DOTALL)


def check_destination(path: str | None, *inputs: str | None) -> None:
    """Refuse, before any work, an output that would replace an input or cannot be made."""
    if path in (None, "-"):
        return
    assert path is not None
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        reason = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
        raise ValueError(f"Cannot write {path}: {reason}.")
    for source in filter(None, inputs):
        with contextlib.suppress(OSError):
            read = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
            if os.path.isfile(path) and os.path.samestat(os.stat(path), read):
                raise ValueError(
                    f"{path} is an input, so it will not be replaced. Choose another -o."
                )


def _listed(cells: Any) -> Any:
    """Python's own values, with None for a gap."""
    if isinstance(cells, np.ndarray):
        objects = plain_objects(cells)
        return (
            np.where(cells == cells, objects, np.array(None))
            if cells.dtype.kind == "f"
            else objects
        ).tolist()
    return cells.to_list() if hasattr(cells, "to_list") else cells


def _rows(columns: Columns) -> Iterator[tuple[Any, ...]]:
    return zip(*(_listed(cells) for _, cells in columns), strict=True)


def as_json(value: Any) -> str:
    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return list(map(finite, item))
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), default=str)


class Results:
    """Takes batches of rows that have the same columns."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.count, self.is_started = file, 0, False
        self.report: dict[str, Any] = {}  # for formats that can hold one

    def write(self, given: Columns, added: Columns | None = None) -> None:
        """The user's columns, then ours, which give way where a name is taken."""
        taken = [name for name, _ in given]
        ours = uniquely_named([*dict.fromkeys(taken), *(name for name, _ in added or [])])
        names = ours[len(set(taken)) :]
        columns = given + [
            (name, cells) for name, (_, cells) in zip(names, added or [], strict=True)
        ]
        self._write(columns)
        self.count, self.is_started = self.count + len(columns[0][1]), True

    def _write(self, columns: Columns) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        self.file.flush()


class _Delimited(Results):
    def __init__(self, file: BinaryIO, separator: str, is_for_people: bool) -> None:
        super().__init__(file)
        self._separator, self._is_for_people = separator, is_for_people

    def _write(self, columns: Columns) -> None:
        header = [] if self.is_started else [[name for name, _ in columns]]
        rows: Any = [*header, *_rows(columns)]
        if self._is_for_people and any(
            _may_run(row) for row in [*header, *(cells for _, cells in columns)]
        ):
            rows = (map(_defused, row) for row in rows)
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator, lineterminator="\n").writerows(rows)
        self.file.write(text.getvalue().encode())


def _may_run(cells: Any) -> bool:
    if isinstance(cells, np.ndarray) and cells.dtype.kind not in "OU":
        return False
    return any(sign in text for text in ["".join(map(str, _listed(cells)))] for sign in "=(!")


def _defused(cell: Any) -> Any:
    if not (isinstance(cell, str) and _FORMULA.match(cell)):
        return cell
    console.note("Text that a spreadsheet would run as a formula is written after an apostrophe.")
    return f"'{cell}"


class _Json(Results):
    def _write(self, columns: Columns) -> None:
        names = uniquely_named(name for name, _ in columns)
        rows = ",\n".join(as_json(dict(zip(names, row, strict=True))) for row in _rows(columns))
        opening = '{"results": [\n' if not self.is_started else ",\n" * bool(self.count and rows)
        self.file.write((opening + rows).encode())

    def finish(self) -> None:
        self.file.write(f"\n], {as_json(self.report | {'notes': console.notes})[1:]}\n".encode())
        super().finish()


class _Excel(Results):
    def __init__(self, file: BinaryIO, folder: str) -> None:
        import xlsxwriter

        super().__init__(file)
        options = {"constant_memory": True, "remove_timezone": True, "tmpdir": folder}
        self._book = xlsxwriter.Workbook(file, options)
        self._sheet = self._book.add_worksheet()
        self._sheet.freeze_panes(1, 0)
        day, time = "yyyy-mm-dd", "hh:mm:ss"
        formats = {datetime.date: day, datetime.datetime: f"{day} {time}", datetime.time: time}
        self._formats = {
            kind: self._book.add_format({"num_format": formats[kind]}) for kind in formats
        }

    def _write(self, columns: Columns) -> None:
        if self.count + len(columns[0][1]) >= EXCEL_ROWS or len(columns) > EXCEL_COLUMNS:
            raise ValueError("That is more than an Excel sheet holds. Write .csv or .parquet.")
        header = [] if self.is_started else [tuple(name for name, _ in columns)]
        for at, (name, cells) in enumerate(columns if header else []):  # or dates show as ####
            longest = max(len(str(cell)) for cell in [name, *_listed(cells[:100])])
            self._sheet.set_column(at, at, min(longest, 40) + 2)
        for row, cells in enumerate([*header, *_rows(columns)], self.count + self.is_started):
            for column, cell in enumerate(cells):
                self._put(row, column, cell)

    def _put(self, row: int, column: int, cell: Any) -> None:
        if type(cell) is str and re.fullmatch(r"-?(0|[1-9]\d{0,9})(\.\d{0,4}[1-9])?", cell) and row:
            cell = float(cell)  # from a text file; it shows exactly as it was written
        if type(cell) in self._formats:
            self._sheet.write_datetime(row, column, cell, self._formats[type(cell)])
        elif type(cell) in (bool, int, float) and abs(cell) < (
            1e15 if type(cell) is int else math.inf
        ):
            self._sheet.write(row, column, cell)
        elif cell is not None and cell != "":
            if len(str(cell)) > EXCEL_TEXT:
                raise ValueError(
                    f"Row {row} has a cell too long for Excel. Write .csv or .parquet."
                )
            self._sheet.write_string(row, column, str(cell))

    def finish(self) -> None:
        import xlsxwriter.exceptions

        try:
            self._book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


class _Parquet(Results):
    def __init__(self, file: BinaryIO, folder: str) -> None:
        super().__init__(file)
        self._folder, self._parts = folder, list[Any]()

    def _write(self, columns: Columns) -> None:
        import polars

        series = []
        for name, (_, cells) in zip(
            uniquely_named(name for name, _ in columns), columns, strict=True
        ):
            if not isinstance(cells, polars.Series) and getattr(cells, "dtype", "O") == "O":
                are_texts = all(type(cell) is str for cell in cells)
                cells = [None if cell == "" and not are_texts else cell for cell in cells]
            series.append(polars.Series(name, cells, strict=False))
        path = os.path.join(self._folder, f"{len(self._parts)}.parquet")
        polars.DataFrame(series).write_parquet(path)
        self._parts.append(polars.scan_parquet(path, glob=False))

    def finish(self) -> None:
        import polars

        polars.concat(self._parts, how="vertical_relaxed").sink_parquet(self.file)


class _Terminal(Results):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._names, self._shown = list[str](), list[tuple[Any, ...]]()

    def _write(self, columns: Columns) -> None:
        self._names, room = [name for name, _ in columns], SHOWN_ROWS - len(self._shown)
        self._shown += _rows([(name, cells[:room]) for name, cells in columns])

    def finish(self) -> None:
        from rich.cells import cell_len

        console.finish_progress()
        has_details = self._names[-1].startswith("neighbours")
        width = len(self._names) - has_details
        rows = [list(map(_shown, row[:width])) for row in [self._names, *self._shown]]
        widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
        # The answer is at the end, so columns in the middle give way on a narrow screen.
        kept, room = list(range(width)), os.get_terminal_size(self.file.fileno()).columns or 80
        while len(kept) > 4 and sum(widths[at] + 2 for at in kept) > room:
            del kept[-4]
        lines = [""] if sys.stderr.isatty() else []
        for number, row in enumerate(rows if self.count else []):
            cells = (row[at] + " " * (widths[at] - cell_len(row[at])) for at in kept)
            lines.append("  ".join(cells).rstrip())
            if has_details and number:
                lines += [f"    {line}" for line in self._shown[number - 1][-1].split(" | ")]
        if len(kept) < width or self.count > len(self._shown):
            counts = (self.count - len(self._shown), "rows"), (width - len(kept), "columns")
            hidden = " and ".join(f"{count:,} {what}" for count, what in counts if count)
            lines.append(f"Not shown: {hidden}. -o FILE or a pipe gets everything.")
        print(console.printable("\n".join(lines)), flush=True)


def _shown(cell: Any) -> str:
    text = "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)
    text = console.printable(" ".join(text.split()))
    return text if len(text) <= 30 else text[:29] + "…"


@contextlib.contextmanager
def open_results(path: str | None, is_json: bool = False) -> Iterator[Results]:
    """A file in the format that its name ends with, or standard output."""
    with contextlib.ExitStack() as stack:
        results: Results
        if path is None or path == "-":
            file = sys.stdout.buffer
            kind = _Json if is_json else _Terminal if file.isatty() else None
            results = kind(file) if kind else _Delimited(file, ",", is_for_people=False)
        else:
            suffix = Path(path).suffix.lower()
            if suffix in (".xls", ".xlsm", ".ods", ".npy", ".gz", ".zip"):
                raise ValueError(
                    f"Cannot write {suffix}: choose .csv, .tsv, .xlsx, .parquet or .json."
                )
            file = stack.enter_context(whole_file(path))
            if suffix in (".xlsx", ".parquet"):
                folder = stack.enter_context(
                    tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                )
                results = (_Excel if suffix == ".xlsx" else _Parquet)(file, folder)
            elif suffix == ".json":
                results = _Json(file)
            else:
                results = _Delimited(file, "\t" if suffix == ".tsv" else ",", is_for_people=True)
        yield results
        results.finish()
