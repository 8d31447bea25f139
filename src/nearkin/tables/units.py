"""Percent and currency signs. 35% is 0.35, as in a workbook, so a plain 35 beside it is not 35."""

from dataclasses import replace

import numpy as np

from nearkin.base.arrays import Floats, Mask
from nearkin.tables.frames import Column, Table
from nearkin.tables.reader import ColumnReader

CURRENCIES = "$€£¥"
MARGIN = 1.5  # a value up to so many times the largest training value is on the same scale


def learned(reader: ColumnReader, table: Table, values: Floats) -> ColumnReader:
    """The reader with the signs and the scale of these training rows."""
    column = table[reader.name]
    signs = _signs(column, values)
    if "%" in signs:
        reason = (
            "other cells have a % sign, which divides by 100. Give it to all of them or to none"
        )
        _refuse(table, column, ~_has(column, "%") & (abs(values) > 1), reason)
    largest = float(np.fmax.reduce(abs(values), initial=0))
    return replace(reader, units=signs, largest=largest)


def check(reader: ColumnReader, table: Table, values: Floats) -> None:
    """Refuse new rows that are on another scale or in another currency than the training rows."""
    column = table[reader.name]
    if column.codes is None and "%" not in (reader.units or ""):  # there is no sign on either side
        return
    signs, sizes = _signs(column, values), abs(values)
    if reader.units is None:
        learned(reader, table, values)
        return
    if "%" in reader.units:
        # A fraction is the same value, written by a program. A typed 1 might be 1%.
        is_fraction = (sizes <= max(reader.largest, min(1, MARGIN * reader.largest))) & (
            (sizes < 1) | ~_has(column, "")
        )
        reason = "the training rows have a % sign, which divides by 100. Write it here too"
        _refuse(table, column, ~_has(column, "%") & ~is_fraction & (sizes > 0), reason)
    elif "%" in signs and reader.largest > MARGIN:
        reason = "the training rows have no % sign, which divides by 100. Leave it out"
        _refuse(table, column, _has(column, "%") & (sizes > 0), reason)
    if known := reader.units.replace("%", ""):
        for sign in (sign for sign in signs if sign not in known + "%"):
            reason = f"the training rows are in {known}. Convert it"
            _refuse(table, column, _has(column, sign) & (sizes > 0), reason)


def _signs(column: Column, values: Floats) -> str:
    """The signs in cells that were read as numbers."""
    if column.codes is None:
        return ""
    text = "".join([cell for cell in column.values if type(cell) is str])
    found = (sign for sign in "%" + CURRENCIES if sign in text)
    return "".join(sign for sign in found if (_has(column, sign) & (values == values)).any())


def _has(column: Column, sign: str) -> Mask:
    """Which rows are text that holds this."""
    if column.codes is None:
        return np.zeros(len(column), bool)
    found = [type(cell) is str and sign in cell for cell in column.values]
    return np.array(found, bool)[column.codes]


def _refuse(table: Table, column: Column, is_wrong: Mask, reason: str) -> None:
    for row in np.flatnonzero(is_wrong)[:1].tolist():
        cell = column.take([row]).cells().tolist()[0]
        raise ValueError(f"{table.cell(row, column.name)} is {cell!r:.60}, but {reason}.")
