"""What new rows hold that the training rows did not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearkin.tables.column_encoders import ColumnEncoder, runs
from nearkin.tables.frames import Table


@dataclass(frozen=True)
class StrangeCells:
    """The cells of one column that are unlike any in the training rows."""

    column: str
    reason: str  # "not seen in training" or "far out of range"
    rows: NDArray[np.intp]


def strange_cells(encoders: Sequence[ColumnEncoder], read: Table) -> list[StrangeCells]:
    """Unseen categories and values far out of range, for each column that has any."""
    found = []
    for run in runs(encoders, read):
        are_strange = run.are_strange()
        for at in are_strange.any(axis=1).nonzero()[0].tolist():
            own = run.encoders[at]
            found.append(StrangeCells(own.column, own.strange_as, np.flatnonzero(are_strange[at])))
    return found


def has_known_cell(encoders: Sequence[ColumnEncoder], read: Table) -> NDArray[np.bool_]:
    """Which rows have a cell that is neither a gap nor unseen."""
    known = np.zeros(len(read), bool)
    for encoder in encoders:
        if known.all():
            break
        known |= encoder.is_known(read[encoder.column])
    return known
