"""The kind `vector`: a list of numbers in each cell, such as an embedding.

Reading gives an array of (rows, length), with a row of NaN for a gap.
"""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.base.arrays import Array, Floats, Mask
from nearkin.base.checks import LARGEST_VALUE
from nearkin.tables import spelling
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.frames import Column, Table
from nearkin.tables.reader import ColumnReader
from nearkin.tables.sample import Sample, spread

TREND_AXES = 128  # the trend is linear in so many principal axes
_BRACKETED = re.compile(r"\s*[\[({](.*)[\])}]\s*", re.DOTALL)


def _numbers(cell: object) -> Floats | None:
    """A list's numbers. In a CSV file it is text, such as `[0.1, 0.2]` or `[0.1 0.2]`."""
    if isinstance(cell, str) and (found := _BRACKETED.fullmatch(cell)):
        cell = tuple(found[1].replace(",", " ").split())
    try:
        numbers = np.array(cell, float) if isinstance(cell, tuple) else None
    except ValueError, TypeError:
        return None
    return numbers if numbers is not None and numbers.ndim == 1 else None


def recognise(sample: Sample) -> ColumnReader | None:
    """Lists of whole numbers are sets of items, unless they come as an array."""
    reader = ColumnReader(sample.column.name, "vector")
    if sample.column.values.ndim > 1:
        return reader
    found = [own for own in map(_numbers, sample.cells[:50]) if own is not None]
    if len(found) < len(sample.cells[:50]) or not any((own % 1 > 0).any() for own in found):
        return None
    lengths = [len(own) for own in found if len(own)]
    if 2 * max(map(lengths.count, lengths)) <= len(lengths):
        return ColumnReader(reader.name, "ignore", "lists of numbers that differ in length")
    return reader


def learn(reader: ColumnReader, table: Table, is_given: bool) -> tuple[ColumnReader, Column]:
    column = read(reader, table)
    return replace(reader, length=column.values.shape[1]), column


def read(reader: ColumnReader, table: Table) -> Column:
    column = table[reader.name]
    values = column.values if column.values.ndim == 2 else _parsed(column, reader.length, table)
    if reader.length and values.shape[1] != reader.length and len(values):
        raise ValueError(_wrong_length(table, 0, reader.name, values.shape[1], reader.length))
    values = values if values.dtype.kind == "f" and values.itemsize > 2 else values.astype("f4")
    is_sound = (abs(values) <= min(LARGEST_VALUE, float(np.finfo(values.dtype).max))).all(axis=1)
    doubtful = np.flatnonzero(~is_sound)
    for row in doubtful[~np.isnan(values[doubtful]).all(axis=1)][:1].tolist():
        raise ValueError(
            f"{table.cell(row, reader.name)} holds {abs(values[row]).max()}, but a vector's "
            "numbers must be finite. Correct it, or leave the whole cell empty."
        )
    return Column(reader.name, values)


def _parsed(column: Column, length: int, table: Table) -> Floats:
    cells, codes = column.coded()
    used, firsts = np.unique(codes, return_index=True)
    found: dict[int, Floats] = {}
    for row, code in sorted(zip(firsts.tolist(), used.tolist(), strict=True)):
        numbers = np.empty(0) if spelling.is_gap(cells[code]) else _numbers(cells[code])
        if numbers is None:
            where = table.cell(row, column.name)
            raise ValueError(f"{where} is {cells[code]!r:.60}, which is not a list of numbers.")
        if len(numbers):
            found[code], length = numbers, length or len(numbers)
            if len(numbers) != length:
                raise ValueError(_wrong_length(table, row, column.name, len(numbers), length))
    values = np.full((len(cells), length or 1), np.nan)
    for code, numbers in found.items():
        values[code] = numbers
    return values[codes]


def _wrong_length(table: Table, row: int, name: str, length: int, wanted: int) -> str:
    return f"{table.cell(row, name)} has {length:,} numbers, but the other vectors have {wanted:,}."


@dataclass(frozen=True)
class Vector(ColumnEncoder):
    """All numbers share one scale, so the vectors keep their own order of distances."""

    saved_as = "vector"
    mean: Floats
    spread: float
    has_gaps: bool
    axes: Array  # the principal ones, as columns

    @classmethod
    def fit(cls, column: Column) -> Self:
        gaps = np.isnan(column.values[:, 0])
        known = column.values[~gaps] if gaps.any() else column.values
        known = known if len(known) else np.zeros((1, known.shape[1]))
        mean = known.mean(axis=0, dtype=np.float64)
        size = float(np.sqrt(known.var(axis=0, dtype=np.float64).sum())) or 1.0
        axes = np.eye(len(mean))
        if len(mean) > TREND_AXES:
            from sklearn.utils.extmath import randomized_svd

            some = ((spread(known) - mean) / size).astype(np.float32)
            axes = randomized_svd(some, min(TREND_AXES, len(some)), n_iter=2, random_state=0)[2].T
        return cls(column.name, mean, size, bool(gaps.any()), np.ascontiguousarray(axes, "f4"))

    @property
    def width(self) -> int:
        return len(self.mean) + self.has_gaps

    @property
    def description(self) -> str:
        return f"{len(self.mean):,} numbers on one scale" + ", gaps marked" * self.has_gaps

    def coordinates(self, column: Column) -> Array:
        """A gap is as far from the mean as a usual row is, or it would be near to all of them."""
        points, gaps = (column.values - self.mean) / self.spread, ~self.is_known(column)
        points[gaps] = 0
        return np.column_stack([points, gaps]) if self.has_gaps else np.asarray(points)

    def is_known(self, column: Column) -> Mask:
        return np.asarray(~np.isnan(column.values[:, 0]))

    @property
    def size(self) -> int:
        return int(self.axes.shape[1])

    def entries(self, column: Column) -> tuple[Array, Array]:
        values = (self.coordinates(column)[:, : len(self.mean)] @ self.axes).T.astype(np.float32)
        return np.broadcast_to(np.arange(self.size, dtype=np.int32)[:, None], values.shape), values


def fit_vector(column: Column, columns: int) -> list[ColumnEncoder]:
    return [Vector.fit(column)]
