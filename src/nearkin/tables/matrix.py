"""A table's numbers as they are, for a search that scales nothing."""

import re

import numpy as np

from nearkin.base.arrays import Floats
from nearkin.tables import quantities, units
from nearkin.tables.frames import Table
from nearkin.tables.identifiers import identity
from nearkin.tables.kinds import recognise
from nearkin.tables.reader import ColumnReader

_COORDINATE = re.compile(r"[xyz]|column_\d+")


def number_columns(table: Table) -> list[str]:
    """The columns that hold numbers and are no identifiers. Coordinates may count, as on a grid."""
    has_header = "column_2" not in table.columns
    return [
        name
        for name in table.columns
        if recognise(table, name).kind == "number"
        and (
            (_COORDINATE.fullmatch(name) and not (name == "column_1" and has_header))
            or not identity(table, name)
        )
    ]


def as_matrix(
    readers: list[ColumnReader], table: Table, allows_gaps: bool
) -> tuple[Floats, list[ColumnReader]]:
    """These columns side by side; and readers that hold later rows to the same units."""
    columns, learned = [], []
    for reader in readers:
        values, strays = quantities.read_with_strays(reader, table)
        for row in (strays if allows_gaps else np.flatnonzero(np.isnan(values)))[:1].tolist():
            cell = table[reader.name].take([row]).cells().tolist()[0]
            hint = table.file.options.spelled("metric", "nan_euclidean") if table.file else "NaN"
            raise ValueError(
                f"{table.cell(row, reader.name)} is {cell!r:.60}, which is not a number. Correct "
                f"it; for empty cells, give {hint}."
            )
        columns.append(values)
        learned.append(units.learned(reader, table, values) if reader.units is None else reader)
    return np.column_stack(columns), learned
