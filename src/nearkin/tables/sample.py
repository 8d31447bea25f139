"""Some of a column's distinct cells, by which its kind is recognised."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.base.arrays import Array, Numbers
from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table

LOOKED_AT = 2000  # distinct values


def spread(values: Array) -> Array:
    """About `LOOKED_AT` values, from all over."""
    return values[:: max(1, len(values) // LOOKED_AT)]


@dataclass(frozen=True)
class Sample:
    """A column that holds numbers or datetimes as such has no `cells`: its type says enough."""

    table: Table
    column: Column
    cells: Array  # without gaps
    counts: Numbers  # the rows that have each

    @classmethod
    def of(cls, table: Table, name: str) -> Self:
        column = table[name]
        if column.codes is None:
            return cls(table, column, np.empty(0, object), np.empty(0, np.int64))
        counts = np.bincount(column.codes, minlength=len(column.values))
        is_filled = (counts > 0) & ~np.fromiter(map(spelling.is_gap, column.values), bool)
        return cls(table, column, spread(column.values[is_filled]), spread(counts[is_filled]))
