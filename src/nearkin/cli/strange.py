"""Count what new rows hold that the training rows did not, over all batches, and say it once."""

from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Mask
from nearkin.cli import console
from nearkin.models.tuning import Auto
from nearkin.tables import spelling
from nearkin.tables.column_encoders import Category
from nearkin.tables.frames import Column
from nearkin.tables.inference import TypedTable

NOTED = 8  # columns; `--json` has them all


@dataclass
class _Count:
    rows: int
    example: str
    line: str


class StrangeRows:
    def __init__(self, model: Auto) -> None:
        self._model, self._counts, self._blanks = (
            model,
            dict[tuple[str, str], _Count](),
            _Count(0, "", ""),
        )

    def add(self, table: TypedTable) -> None:
        assert table.origin is not None
        known = {name: _is_filled(column) for name, column in table.values.columns.items()}
        for found in self._model.strange_cells(table):
            first = int(found.rows[0])
            cell = table[found.column].take([first]).cells().tolist()[0]
            count = _Count(0, spelling.label(cell), table.origin.line(first))
            self._counts.setdefault((found.column, found.reason), count).rows += len(found.rows)
            if found.reason == Category.strange_as:
                known[found.column][found.rows] = False
        blanks = np.flatnonzero(~np.any(list(known.values()), axis=0))
        if len(blanks) and not self._blanks.rows:
            self._blanks.line = table.origin.line(int(blanks[0]))
        self._blanks.rows += len(blanks)

    def report(self) -> dict[str, object]:
        """Tell the user. Returns the same, in full, for `--json`."""
        counts = sorted(self._counts.items(), key=lambda pair: -pair[1].rows)
        for (column, reason), count in counts[:NOTED]:
            console.note(
                f"{column} is {reason} in {_rows(count.rows)}, such as {count.example!r:.60} in "
                f"{count.line}."
            )
        if counts[NOTED:]:
            console.note(f"{len(counts) - NOTED:,} more columns have such cells.")
        if self._blanks.rows:
            console.note(
                f"No cell is known in {_rows(self._blanks.rows)}, such as {self._blanks.line}, so "
                "the prediction there is only a guess."
            )
        cells = [
            {"column": column, "reason": reason, "rows": count.rows, "example": count.example}
            for (column, reason), count in counts
        ]
        return {"strange_cells": cells, "rows_with_no_known_cell": self._blanks.rows}


def _is_filled(column: Column) -> Mask:
    if column.codes is not None:
        return column.values.astype(bool)[column.codes]
    return np.asarray(
        (column.values == column.values).any(axis=tuple(range(1, column.values.ndim)))
    )


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
