"""The column to predict, where it comes as a file's cells: classes or numbers, with gaps."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.base.arrays import Floats, Mask
from nearkin.tables import labels, quantities, spelling
from nearkin.tables.frames import Column, Table
from nearkin.tables.kinds import recognise
from nearkin.tables.reader import ColumnReader

MOST_CLASS_NUMBERS = 10  # a target of more distinct whole numbers is a quantity
MOST_DECIMALS = 10
NOT_AVAILABLE = "#N/A"  # from a failed lookup in Excel: harmless as a category, but no class


@dataclass(frozen=True)
class Targets:
    column: Column
    is_known: Mask
    are_classes: bool
    reader: ColumnReader


def read_targets(table: Table, name: str, task: str | None = None) -> Targets:
    """Classes if they are text or a few whole numbers that recur, unless `task` says otherwise."""
    column, reader = table[name], ColumnReader(name, "category")
    if task == "regression" or recognise(table, name).kind == "number":
        number, values, strays = quantities.examine(ColumnReader(name, "number"), table)
        is_known = values == values
        distinct = np.unique(values[is_known])
        are_whole = not (distinct % 1).any() and abs(distinct).max(initial=0) < 2**53
        are_few = len(distinct) <= min(MOST_CLASS_NUMBERS, max(2, is_known.sum() / 2))
        are_classes = task == "classification" if task else bool(are_whole and are_few)
        if len(strays) and not are_classes:
            option = table.file.options.spelled("task", "classification") if table.file else "it"
            raise ValueError(
                f"{table.cell(strays[0], name)} is {column.cells()[strays[0]]!r:.60}, which is "
                f"not a number. Correct it, leave it empty, or give {option}."
            )
        if not are_classes:
            return Targets(Column(name, values), is_known, False, number)
        if are_whole and not len(strays) and not any(map(_is_name, column.values[:1000])):
            return Targets(
                Column(name, np.nan_to_num(values).astype(np.int64)), is_known, True, number
            )
        reader = ColumnReader(name, "category", missing=number.missing)
    if column.values.dtype == bool:
        return Targets(column, np.ones(len(column), bool), True, reader)
    if table.file and column.codes is not None and (column.values == NOT_AVAILABLE).any():
        place = table.cell(int(np.argmax(column.cells() == NOT_AVAILABLE)), name)
        text = f"{place} is the error {NOT_AVAILABLE}. It is taken as missing, as is any other."
        table.file.note_once(name, NOT_AVAILABLE, text)
        cells = [None if cell == NOT_AVAILABLE else cell for cell in column.values]
        table = replace(table, columns={name: column.mapped(cells)})
    reader, column = labels.learn_category(reader, table, True)
    for label in column.values:
        if table.file and label and spelling.is_gap(label):
            text = f"{name}: {label!r} is taken as a class. Only an empty cell or ? is unknown."
            table.file.note_once(name, label, text)
    return Targets(column, column.cells() != "", True, reader)


def read_true_numbers(reader: ColumnReader, table: Table) -> tuple[ColumnReader, Floats]:
    """The targets that new rows come with. A saved model keeps no reader for its target, so one
    that has not learned yet looks for a code such as -999 in these rows."""
    if reader.units is None:
        reader, column = quantities.learn(reader, table, True)
        return replace(reader, units=None), column.values
    return reader, quantities.read(reader, table).values


def _is_name(cell: object) -> bool:
    """Whether a class among numbers would lose something as a number, as 007 and 3+ would."""
    is_none = isinstance(cell, str) and cell.strip().casefold() == "none"
    return is_none or spelling.is_padded(cell) or spelling.is_open_ended(cell)


def warranted_decimals(targets: Floats) -> int | None:
    """How many decimals a prediction deserves: those of the targets, and more for a mean of few
    distinct values, such as 1 to 5 stars. None if the targets are not rounded."""
    distinct = np.unique(targets)
    for decimals in range(MOST_DECIMALS + 1):
        if np.allclose(
            distinct.round(decimals),
            distinct,
            rtol=2e-7 if _are_single(distinct) else 1e-14,
            atol=0,
        ):
            # The last digit should be a hundredth of the targets' range at most.
            return max(decimals, int(np.ceil(-np.log10((np.ptp(distinct) or 100) / 100))))
    return None


def _are_single(values: Floats) -> bool:
    """Whether they were once float32, in which 0.1 is 0.10000000149."""
    return bool(abs(values).max() < 1e38 and (values.astype(np.float32) == values).all())
