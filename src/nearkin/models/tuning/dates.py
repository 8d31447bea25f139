"""When each row happened, so that a model can be tried on later rows than it learned from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from nearkin.base.arrays import Floats, Mask, Numbers
from nearkin.models.tuning.settings import Key
from nearkin.models.tuning.splits import MOST_HELD_OUT, Split
from nearkin.tables.column_encoders import Amount, ColumnEncoder
from nearkin.tables.frames import Column, Table
from nearkin.tables.inference import TypedTable, read_as

LATER = 0.2  # the share of the rows that are held out as later ones
FEWEST_EARLIER, FEWEST_LATER = 10, 5
STEPS = 0.85, 0.7, 0.55  # where the periods start that settings for the future are chosen on
IN_STEP = 0.85  # the rank correlation with the time, from which a column is a clock too
LOOKED_AT = 2000


@dataclass(frozen=True)
class Timeline:
    name: str
    times: Floats  # NaN where a row has no date
    is_asked: bool  # the user named it, and wants settings for the future

    @classmethod
    def given(cls, column: Column, typed: TypedTable | None) -> Self:
        """From the user's `time`. `typed` is the table, if the column is one of its own."""
        read = typed.values.columns.get(column.name) if typed else None
        if read is None or read.codes is not None:
            read = _as_times(column)
        timeline = cls(column.name, read.values, True)
        if timeline.later_split() is None:
            raise ValueError(
                f"time ({column.name}) must set at least {FEWEST_LATER} later rows apart from "
                f"{FEWEST_EARLIER} earlier ones. It has too few distinct dates, or too few rows."
            )
        return timeline

    @classmethod
    def found(cls, typed: TypedTable) -> Self | None:
        """Of the date columns, the one that is mostly filled and latest: not a date of birth."""
        dates = (typed.values[each.name] for each in typed.readers if each.kind == "date")
        options = [cls(column.name, column.values, False) for column in dates]
        return max(
            (each for each in options if each.later_split() is not None),
            key=lambda each: (np.isnan(each.times).mean() < 0.1, np.nanmedian(each.times)),
            default=None,
        )

    def take(self, rows: Numbers) -> Self:
        return type(self)(self.name, self.times[rows], self.is_asked)

    def later_split(self) -> Split | None:
        """The earlier rows and the last fifth, if there are enough of both."""
        cut = self._cut(1 - LATER)
        earlier, later = np.flatnonzero(self.times <= cut), np.flatnonzero(self.times > cut)
        are_enough = len(earlier) >= FEWEST_EARLIER and len(later) >= FEWEST_LATER
        return (earlier, later[:MOST_HELD_OUT]) if are_enough else None

    def forward_splits(self) -> list[Split]:
        """Some periods, the latest first, each with the rows before it to learn from."""
        splits, end = [], np.inf
        for cut in map(self._cut, STEPS):
            is_within = (self.times > cut) & (self.times <= end)
            splits.append((np.flatnonzero(self.times <= cut), np.flatnonzero(is_within)))
            end = cut
        return [(train, test) for train, test in splits if len(train) and len(test)]

    def _cut(self, share: float) -> float:
        """The last time of about this share of the rows. It is never the very last time."""
        known = np.sort(self.times[~np.isnan(self.times)])
        earlier = known[known < known[-1:].sum()]
        return float(earlier[: int(share * len(known))].max(initial=-np.inf))

    def clocks(self, read: Table, encoders: list[ColumnEncoder]) -> list[Key]:
        """The amounts that rise or fall with the time. Later rows lie beyond all their values."""
        keys = []
        for encoder in (each for each in encoders if isinstance(each, Amount)):
            pairs = np.array([self.times[:LOOKED_AT], read[encoder.column].values[:LOOKED_AT]])
            ranks = rankdata(pairs[:, ~np.isnan(pairs).any(axis=0)], axis=1)
            if (
                ranks.size
                and np.ptp(ranks, axis=1).all()
                and abs(np.corrcoef(ranks)[0, 1]) > IN_STEP
            ):
                keys.append(encoder.key)
        return keys


def _as_times(column: Column) -> Column:
    """Dates as seconds. Numbers, such as years, are left as they are."""
    is_number = column.codes is None and column.values.dtype.kind != "M"
    is_number |= all(cell is None or isinstance(cell, int | float) for cell in column.values)
    return read_as(column, "number" if is_number else "date")


@dataclass(frozen=True)
class Horizon:
    """Where the training rows end. The names of the fields are keys in saved files."""

    column: str | None  # None if new rows do not come with their time. Then all count as later
    last: float

    def are_later(self, read: Table) -> Mask:
        if self.column is None:
            return np.ones(len(read), bool)
        return np.asarray(read[self.column].values > self.last)
