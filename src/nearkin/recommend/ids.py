"""Users and items as numbers. They are numbered in the order of their ids, which settles ties."""

import contextlib
import numbers
from collections.abc import Hashable
from functools import cached_property
from typing import Self

import numpy as np

from nearkin.base.arrays import Array, Ints, Mask, Numbers
from nearkin.tables.frames import Column, ColumnLike, Rows, as_column, no_such, plain_objects

type Id = Hashable

TABLE_SPAN = 4  # integers are numbered through a table if it has at most so many cells per row


class Ids:
    """Distinct ids in order: numbers by value, then anything else as text."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @classmethod
    def of(cls, column: Column, table: str) -> tuple[Self, Ints]:
        """The ids in a column, and each row's number."""
        values, codes = column.values, column.codes
        if codes is None:
            _refuse_gaps(values != values, column, table)
            distinct, places = _distinct(_as_integers(values))
            return cls(distinct), places
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values]
        is_gap = np.array([cell is None or cell == "" for cell in cells], bool)
        if is_gap.any():
            _refuse_gaps(is_gap[codes], column, table)
        order = sorted(range(len(cells)), key=lambda at: _sorting_key(cells[at]))
        distinct = np.fromiter(cells, object, len(cells))[order]
        if all(type(cell) is int for cell in cells):
            with contextlib.suppress(OverflowError):
                distinct = distinct.astype(np.int64)
        return cls(distinct), np.argsort(order).astype(np.int32)[codes]

    def joined(self, other: Ids) -> tuple[Ids, Ints, Ints]:
        """The ids of both, then the new numbers of our own and of the other's."""
        cells = self.at(slice(None)) + other.at(slice(None))
        ids, numbers = self.of(Column.of_objects("", cells), "")
        return ids, numbers[: len(self)], numbers[len(self) :]

    def __len__(self) -> int:
        return len(self.values)

    def at(self, numbers: Rows) -> list[Id]:
        """These ids, as Python's own values."""
        return list(plain_objects(self.values[numbers]).tolist())

    @cached_property
    def _numbers(self) -> dict[Id, int]:
        return {value: at for at, value in enumerate(self.at(slice(None)))}

    def find(self, value: Id, what: str) -> int | None:
        """An id's number, also where it comes in another type than the table had."""
        value = value.as_py() if hasattr(value, "as_py") else value
        try:
            number = self._numbers.get(value)
        except TypeError:
            hint = " For a basket, pass liked=[...]." if what == "user" else ""
            raise TypeError(f"{what} must be one id, not {value!r:.60}.{hint}") from None
        if number is not None:
            return number
        others: list[Id] = [str(value)]  # as a table's rarer objects are kept
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if self.values.dtype.kind == "M":
                others.append(np.array(value, "M8[us]").item())
            elif isinstance(value, str) and str(int(value)) == value:
                others.append(int(value))
        return next((self._numbers[other] for other in others if other in self._numbers), None)

    def find_all(self, values: ColumnLike, what: str) -> tuple[Numbers, list[Id]]:
        """The number of each id, or -1; and the distinct ids that are unknown. One id will do."""
        if isinstance(values, list | set | range) and set(map(type, values)) == {int}:
            with contextlib.suppress(OverflowError):  # an array is looked up much sooner
                values = np.fromiter(values, np.int64)
        column = as_column(what, values)
        given = _as_integers(column.values)
        are_flags = len(given) and all(isinstance(each, bool | np.bool_) for each in given)
        if are_flags and self.values.dtype.kind != "b":
            raise TypeError(f"{what} takes ids, not True and False.")
        if given.dtype.kind == self.values.dtype.kind == "i" and len(self):
            places = np.minimum(np.searchsorted(self.values, given), len(self) - 1)
            found = np.where(self.values[places] == given, places, -1)
        else:
            cells = plain_objects(given).tolist()
            found = np.array([self._numbers.get(cell, -1) for cell in cells], np.int64)
            for at in np.flatnonzero(found < 0).tolist():
                found[at] = -1 if (number := self.find(cells[at], what)) is None else number
        unknown = list(dict.fromkeys(plain_objects(given[found < 0]).tolist()))
        return (found if column.codes is None else found[column.codes]), unknown

    def number(self, value: Id, what: str) -> int:
        """The number of an id that has to be known."""
        number = self.find(value, what)
        if number is None:
            plain = value.item() if isinstance(value, np.generic) else value
            raise ValueError(no_such(what, plain, self._numbers))
        return number


def _sorting_key(cell: object) -> tuple[bool, object]:
    is_number = type(cell) is not str and isinstance(cell, numbers.Real)
    return (False, cell) if is_number else (True, str(cell))


def _refuse_gaps(is_gap: Mask, column: Column, table: str) -> None:
    if is_gap.any():
        raise ValueError(
            f"{table}: row {is_gap.argmax()}, column {column.name!r} is empty. Give it an id, or "
            "drop the row."
        )


def _as_integers(values: Array) -> Array:
    """Whole numbers often arrive as floats: from an array that also holds ratings, for one."""
    if values.dtype.kind == "f" and (abs(values) < 2.0**63).all() and not (values % 1).any():
        return values.astype(np.int64)
    return values


def _distinct(values: Array) -> tuple[Array, Ints]:
    if values.dtype.kind in "iu" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < TABLE_SPAN * len(values) and high < 2**63:
            offsets = values.astype(np.int64, copy=False) - low
            is_used = np.zeros(high - low + 1, bool)
            is_used[offsets] = True
            distinct = (np.flatnonzero(is_used) + low).astype(values.dtype)
            return distinct, (np.cumsum(is_used, dtype=np.int32) - 1)[offsets]
    distinct, codes = np.unique(values, return_inverse=True)
    return distinct, codes.astype(np.int32)
