"""The kinds `number` and `date`. Reading gives float64, with dates in seconds and NaN for a gap.

A frame's new rows must be spelled as the training rows were. A file has conventions of its own,
and options that settle what it leaves open.
"""

import contextlib
import math
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array, Floats
from nearkin.base.checks import LARGEST_VALUE
from nearkin.tables import spelling, units
from nearkin.tables.frames import Column, Table
from nearkin.tables.missing import likely_code
from nearkin.tables.origin import Conventions
from nearkin.tables.reader import ColumnReader
from nearkin.tables.sample import Sample, spread

READABLE = 0.9  # the share of filled cells that makes a column one of numbers or of dates
PLACEHOLDERS, VARIED = 2, 10  # so few distinct words are gaps among so many distinct numbers
_LONG_CODE = re.compile(r"-?[0-9]{16,}")

Rows = NDArray[np.intp]


def recognise_number(sample: Sample) -> ColumnReader | None:
    column, cells = sample.column, sample.cells
    reader = ColumnReader(column.name, "number")
    if _merge_as_floats(spread(column.values)):
        return None
    if column.codes is None:
        return None if column.values.dtype.kind in "Mb" else reader
    are_codes = sum(map(spelling.is_padded, cells)) >= min(2, len(cells) / 5)
    if are_codes or all(isinstance(cell, bool | np.bool_) for cell in cells):
        return None
    file = sample.table.file
    given, usual = (file.options.decimal, file.decimal) if file else (None, None)
    reader = replace(reader, decimal=given or _decimal(cells) or usual or ".")
    # "<=50" and ">50" are classes. An open end needs plain numbers beside it.
    bounds = sum(map(spelling.is_open_ended, cells))
    return reader if (not bounds or len(cells) - bounds > 1) and _mostly(reader, sample) else None


def _merge_as_floats(values: Array) -> bool:
    """Whether these are codes so long that float64 would tell at most half of them apart."""
    if values.dtype.kind not in "iuO":
        return False
    distinct = {cell for cell in values.tolist() if not spelling.is_gap(cell)}
    if not all(_LONG_CODE.fullmatch(str(cell)) for cell in distinct):
        return False
    return 0 < 2 * len(set(map(float, distinct))) <= len(distinct)


def recognise_date(sample: Sample) -> ColumnReader | None:
    column = sample.column
    reader = ColumnReader(column.name, "date")
    if column.codes is None:
        return reader if column.values.dtype.kind == "M" else None
    order, doubtful = spelling.day_first(column.values) if _mostly(reader, sample) else (None, "")
    if doubtful == "":
        return None
    if order is None and doubtful and not sample.table.file:  # there is no option to ask for
        note = f"not read as dates: {doubtful!r} could have the day or the month first"
        return ColumnReader(column.name, "category", note)
    return reader


def _mostly(reader: ColumnReader, sample: Sample) -> bool:
    """Whether nearly all rows can be read; or all but one, or all but a placeholder or two."""
    total, words, file = sample.counts.sum(), 0, sample.table.file
    rows, declared = max((1 - READABLE) * total, total > 3), file and file.options.missing
    for cell, count in zip(sample.cells, sample.counts.tolist(), strict=True):
        if _parse(reader, cell) is None and spelling.label(cell) not in (declared or ()):
            rows, words = rows - count, words + 1
            if rows < 0 and (words > PLACEHOLDERS or len(sample.cells) < VARIED + PLACEHOLDERS):
                return False
    return words < len(sample.cells)


def _parse(reader: ColumnReader, cell: object) -> float | None:
    if reader.kind == "date":
        return spelling.seconds(cell, reader.day_first)
    value = spelling.number(cell, reader.decimal)
    return spelling.open_end(cell, reader.decimal) if value is None else value


def _decimal(cells: Iterable[object]) -> str | None:
    """The decimal mark that these cells show, if any."""
    marks = spelling.decimal_marks(cells)
    return None if marks["."] == marks[","] else max(marks, key=marks.__getitem__)


def learn(reader: ColumnReader, table: Table, is_given: bool) -> tuple[ColumnReader, Column]:
    """Find how the training rows spell the column, and read them."""
    reader, values, strays = examine(reader, table)
    if is_given or table.file:
        _report_strays(reader, table, strays)
    if len(strays):
        cells, others = table[reader.name].take(strays), f" and {len(strays) - 1:,} more"
        line = table.origin.line(strays[0]) if table.origin else f"row {strays[0]}"
        note = f"{cells.cells()[0]!r:.40} in {line}{others * (len(strays) > 1)} taken as missing"
        words = set(map(spelling.label, cells.values[np.unique(cells.coded()[1])]))
        reader = replace(_noted(reader, note), strays=sorted(words))
    return reader, Column(reader.name, values)


def examine(reader: ColumnReader, table: Table) -> tuple[ColumnReader, Floats, Rows]:
    """The reader that these rows call for, their values, and the rows with a stray word."""
    column, file = table[reader.name], table.file
    if file:
        reader = _by_conventions(reader, table, file)
    elif column.codes is not None and reader.kind == "number":
        reader = replace(reader, decimal=_decimal(spread(column.values)) or reader.decimal)
    else:
        reader = _with_date_order(reader, column)
    values, strays = _values(reader, table)
    if reader.kind == "date":
        if zone := spelling.unknown_zone(spread(column.values) if column.codes is not None else ()):
            reader = _noted(reader, f"times in {zone}, an unknown zone, taken as they are written")
        return reader, values, strays
    while file and file.options.missing is None and (code := likely_code(values)) is not None:
        is_code, label = values == code, spelling.label(code)
        values, deny = np.where(is_code, np.nan, values), file.options.spelled("missing", "none")
        note = f"{label} in {is_code.sum():,} rows taken as missing"
        file.note_once(reader.name, label, f"{reader.name}: {note}; {deny} keeps it as a number.")
        reader = replace(_noted(reader, note), missing=[*reader.missing, label])
    return units.learned(reader, table, values), values, strays


def read(reader: ColumnReader, table: Table) -> Column:
    """New rows, by a reader that has learned from others."""
    values, strays = read_with_strays(reader, table)
    _report_strays(reader, table, strays)
    return Column(reader.name, values)


def read_with_strays(reader: ColumnReader, table: Table) -> tuple[Floats, Rows]:
    """The values, and the rows whose cell is neither a value nor a known word for a gap."""
    if table.file:
        reader = _by_conventions(reader, table, table.file)
    else:
        reader = _with_date_order(reader, table[reader.name])
    values, strays = _values(reader, table)
    if reader.kind == "number":
        units.check(reader, table, values)
    return values, strays


def _noted(reader: ColumnReader, note: str) -> ColumnReader:
    return replace(reader, note=", ".join(filter(None, [reader.note, note])))


def _with_date_order(reader: ColumnReader, column: Column) -> ColumnReader:
    if reader.kind != "date" or reader.day_first is not None or column.codes is None:
        return reader
    order, doubtful = spelling.day_first(column.values)
    if order is None and doubtful:
        raise ValueError(
            f"Column {reader.name!r}: {doubtful!r} could have the day or the month first. Write "
            "dates as year-month-day."
        )
    return replace(reader, day_first=order)


def _by_conventions(reader: ColumnReader, table: Table, file: Conventions) -> ColumnReader:
    """The reader with the file's spelling: as given, as the column shows, or as the file does."""
    name, column, options = reader.name, table[reader.name], file.options
    reader = replace(
        reader, missing=list(dict.fromkeys([*reader.missing, *(options.missing or ())]))
    )
    if column.codes is None:
        return reader
    doubtful = None
    if reader.kind == "date":
        order = options.dates == "day-first" if options.dates else file.date_orders.get(name)
        if order is None:
            order, doubtful = spelling.day_first(column.values)
            order = file.day_first if order is None else order
        if order is not None:
            file.date_orders[name], doubtful = order, None
        reader = replace(reader, day_first=order)
        question, choices = "day or the month first", ("dates", "day-first", "month-first")
    else:
        mark = options.decimal or file.decimals.get(name)
        mark = mark or _decimal(spread(column.values)) or file.decimal
        if mark:
            file.decimals[name] = mark
        else:
            suspects = {";": ".,", "\t": ","}.get(file.separator, "," * (reader.decimal == ","))
            mark, doubtful = _last_resort(column.values, suspects)
        reader = replace(reader, decimal=mark)
        question, choices = "decimal mark or a thousands mark", ("decimal", ".", ",")
    if doubtful:
        first, second = (options.spelled(choices[0], each) for each in choices[1:])
        cell = table.cell(int(np.argmax(column.cells() == doubtful)), name)
        raise ValueError(
            f"{cell} is {doubtful!r}, which could have the {question}. Give {first} or {second}"
        )
    return reader


def _last_resort(cells: Array, suspects: str) -> tuple[str, str | None]:
    """The decimal mark where a sample showed none; and a cell such as 1.234, if it is in doubt."""
    marked = [cell for cell in cells if type(cell) is str and ("," in cell or "." in cell)]
    if not any(mark in cell for cell in marked for mark in suspects + ","):
        return ".", None
    if mark := _decimal(marked):
        return mark, None
    doubtful = (cell for cell in marked if any(mark in cell for mark in suspects))
    return ".", next((cell for cell in doubtful if spelling.number(cell, ".") is not None), None)


def _values(reader: ColumnReader, table: Table) -> tuple[Floats, Rows]:
    column, strays = table[reader.name], np.empty(0, np.intp)
    if column.codes is None and (column.values.dtype.kind == "M") == (reader.kind == "date"):
        values = _floats(column.values)
    else:
        distinct, codes = column.coded()
        read, is_stray = _parsed(reader, distinct)
        values, strays = read[codes], np.flatnonzero(is_stray[codes])
    if reader.missing and reader.kind == "number":
        given = [spelling.number(code, ".") for code in reader.missing]
        values = np.where(np.isin(values, np.array(given, float)), np.nan, values)
    for row in (abs(values) > LARGEST_VALUE).nonzero()[0][:1].tolist():
        raise ValueError(
            f"{table.cell(row, reader.name)} is {values[row]}, but numbers must be finite and "
            f"within ±{LARGEST_VALUE:g}. Correct it, or leave it empty."
        )
    return values, strays


def _parsed(reader: ColumnReader, cells: Array) -> tuple[Floats, NDArray[np.bool_]]:
    """Each distinct cell's value, and whether it is a stray word."""
    if (reader.kind, reader.decimal) == ("number", "."):
        with contextlib.suppress(ValueError, TypeError):  # most columns need nothing more
            if "_" not in "".join(cells):
                return cells.astype(np.float64), np.zeros(len(cells), bool)
    gaps = {*reader.strays, *reader.missing}
    read = [
        math.nan if gaps and spelling.label(cell) in gaps else _parse(reader, cell)
        for cell in cells
    ]
    return np.array(read, np.float64), np.array([value is None for value in read], bool)


def _floats(values: Array) -> Floats:
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    seconds = values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values
    return np.asarray(seconds, np.float64)


def _report_strays(reader: ColumnReader, table: Table, strays: Rows) -> None:
    """In a frame, a stray word is an error. In a file it is a gap, unless most cells are such."""
    if not len(strays):
        return
    cells = table[reader.name].take(strays[:100]).cells()
    what = f"{table.cell(strays[0], reader.name)} is {cells[0]!r:.60}, which is not a {reader.kind}"
    if _parse(replace(reader, decimal=".,".replace(reader.decimal, "")), cells[0]) is not None:
        other = "the column's other rows have" if table.file else "the training rows had"
        raise ValueError(f"{what} with the decimal mark {reader.decimal!r}, which {other}.")
    if not table.file:
        raise ValueError(f"{what}. Correct it, or leave it empty.")
    has_digits = any(map(str.isdigit, str(cells[0])))  # as in "3 EUR", which is no placeholder
    if len(strays) > len(table) / 2 and (len(set(cells)) > PLACEHOLDERS or has_digits):
        raise ValueError(f"{what}. Most of the column is not.")
    others = f", as are {len(strays) - 1:,} more" * (len(strays) > 1)
    table.file.note_once(reader.name, "stray", f"{what}. It is taken as missing{others}.")


def plain_numbers(column: Column) -> Column:
    values = column.values
    are_whole = (abs(values) < 2**53).all() and not (values % 1).any()
    return Column(column.name, values.astype(np.int64)) if are_whole else column


def plain_dates(column: Column) -> Column:
    return Column(column.name, np.rint(column.values * 1e6).astype("M8[us]"))
