"""Count what new rows hold that the training rows did not, over all batches, and say it once."""

from dataclasses import dataclass

import numpy as np

from nearkin.cli import console
from nearkin.models.tuning import Auto
from nearkin.tables import spelling
from nearkin.tables.column_encoders import Category
from nearkin.tables.inference import TypedTable
from nearkin.tables.wording import counted

NOTED = 8  # columns; `--json` has them all


@dataclass
class _Count:
    rows: int
    example: str
    line: str


class StrangeRows:
    def __init__(self, model: Auto) -> None:
        self._model, self._blanks = model, _Count(0, "", "")
        self._counts: dict[tuple[str, str], _Count] = {}  # by column and reason

    def add(self, table: TypedTable) -> None:
        assert table.origin is not None
        known = {name: column.is_filled() for name, column in table.values.columns.items()}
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
                f"{column} is {reason} in {counted(count.rows, 'row')}, such as "
                f"{count.example!r:.60} in {count.line}."
            )
        if counts[NOTED:]:
            console.note(f"{len(counts) - NOTED:,} more columns have such cells.")
        if self._blanks.rows:
            console.note(
                f"No cell is known in {counted(self._blanks.rows, 'row')}, such as "
                f"{self._blanks.line}, so the prediction there is only a guess."
            )
        cells = [
            {"column": column, "reason": reason, "rows": count.rows, "example": count.example}
            for (column, reason), count in counts
        ]
        return {"strange_cells": cells, "rows_with_no_known_cell": self._blanks.rows}
