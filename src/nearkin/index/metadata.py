"""The values that users keep beside their rows, as typed columns of NumPy arrays.

No data frame library holds them: adding one row stays quick, and a forked child can do it.
"""

import copy
import datetime
import decimal
import difflib
import functools
import itertools
import operator
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.base.arrays import Array, Mask, Numbers
from nearkin.base.checks import is_missing

EXACT_INTEGERS = 2**53  # floats hold every integer up to here
FEW_VALUES = 4  # comparing with each of them is quicker than a general test of membership

# The name of each kind, by the types that it takes. A bool is an int and a datetime is a date, so
# the order counts.
KINDS: dict[str, type | tuple[type, ...]] = {
    "text": str,
    "boolean": (bool, np.bool_),
    "duration": (datetime.timedelta, np.timedelta64),
    "integer": (int, np.integer),
    "float": (float, np.floating),
    "datetime": (datetime.datetime, np.datetime64),
    "date": datetime.date,
    "time": datetime.time,
    "decimal": decimal.Decimal,
    "UUID": uuid.UUID,
    "bytes": bytes,
    "list": (list, tuple, np.ndarray),
    "dict": dict,
}
NESTED = ("list", "dict")
NUMBERS = {"integer", "float"}
# By NumPy's code for a type: its kind, and what stands in an array where a value is missing.
_ARRAY_KINDS = {"b": "boolean", "i": "integer", "f": "float", "M": "datetime"}
_BLANKS = {"b": False, "i": 0, "f": np.nan, "M": np.datetime64("NaT", "us"), "O": None}


class Kind(NamedTuple):
    """What a column holds."""

    name: str | None = None  # a key of `KINDS`, or None while every value is missing
    zone: str | None = None  # in which datetimes came; they are stored in UTC
    is_wide: bool = False  # it has had an integer that a float would round

    def __str__(self) -> str:
        return f"{self.name} values" + " with a time zone" * bool(self.zone)

    def is_like(self, other: Kind) -> bool:
        """Whether values of the two kinds can be compared."""
        if self.name is None or other.name is None or {self.name, other.name} <= NUMBERS:
            return True
        return self.name == other.name and bool(self.zone) == bool(other.zone)


@dataclass(frozen=True, eq=False)
class Column:
    """Never written to. Its values are bool, int64, float64, datetime64 or objects."""

    values: Array
    present: Mask

    @classmethod
    def blank(cls, count: int, dtype: np.dtype[np.generic]) -> Column:
        return cls(np.full(count, _BLANKS[dtype.kind], dtype), np.zeros(count, bool))

    def take(self, which: Numbers | Mask) -> Column:
        return Column(self.values[which], self.present[which])

    def has(self, wanted: Column, which: Numbers | slice) -> Mask:
        """Whether each of these rows has one of the wanted values, which may include none."""
        values, present, own = self.values[which], self.present[which], self._comparable(wanted)
        if 0 < len(own) <= FEW_VALUES:
            tests = (values == own[at : at + 1] for at in range(len(own)))
            is_found: Mask = functools.reduce(operator.or_, tests)
        elif values.dtype == object:
            is_found = np.fromiter(map(set(own).__contains__, values), bool, len(values))
        else:
            is_found = np.isin(values, own)
        return is_found & present if wanted.present.all() else is_found | ~present

    def runs(self, wanted: Column) -> list[Numbers]:
        """For each wanted value, the rows that have it, in order. The first call sorts the rows."""
        keys, codes, rows = self._sorted
        own = self._comparable(wanted)
        if codes is not None:
            own = np.array([codes[value] for value in own if value in codes], keys.dtype)
        edges = (keys.searchsorted(own, side).tolist() for side in ("left", "right"))
        runs = [rows[start:stop] for start, stop in zip(*edges, strict=True)]
        return runs if wanted.present.all() else [*runs, np.flatnonzero(~self.present)]

    @cached_property
    def _sorted(self) -> tuple[Array, dict[object, int] | None, Numbers]:
        """The values that are present, or for objects their codes, in order; and their rows."""
        rows = np.flatnonzero(self.present)
        keys, codes = self.values[rows], None
        if keys.dtype == object:
            keys, codes = coded(keys)
        order = np.argsort(keys, kind="stable")
        return keys[order], codes, rows[order]

    def _comparable(self, wanted: Column) -> Array:
        """The wanted values in this column's type, less the numbers that it cannot hold."""
        own: Array = wanted.values[wanted.present]
        if not len(own):
            return self.values[:0]
        if {own.dtype.kind, self.values.dtype.kind} == {"i", "f"}:
            with np.errstate(invalid="ignore"):
                cast = own.astype(self.values.dtype)
            own = cast[cast.astype(object) == own.astype(object)]
        return own


# A segment's columns. One that is not there is missing in every row.
Metadata = dict[str, Column]


def coded(values: Array) -> tuple[Array, dict[object, int]]:
    """A small integer for each object, and the integer of each distinct one, in their order."""
    cells = values.tolist()
    codes = dict(zip(dict.fromkeys(cells), itertools.count()))
    dtype = np.min_scalar_type(len(codes))
    return np.fromiter(map(codes.__getitem__, cells), dtype, len(cells)), codes


def taken(metadata: Metadata, which: Numbers | Mask) -> Metadata:
    return {name: column.take(which) for name, column in metadata.items()}


def stacked(parts: Sequence[Metadata], counts: Sequence[int]) -> Metadata:
    """The metadata of several runs of rows, with so many rows each, as that of one."""
    whole = {}
    for name, first in {name: own for part in parts for name, own in part.items()}.items():
        columns = [
            part.get(name) or Column.blank(count, first.values.dtype)
            for part, count in zip(parts, counts, strict=True)
        ]
        values = np.concatenate([column.values for column in columns])
        whole[name] = Column(values, np.concatenate([column.present for column in columns]))
    return whole


def either(first: Metadata, second: Metadata, is_second: Mask) -> Metadata:
    """The columns of `second`, with the values of `first` in the rows that the mask leaves out."""
    count = len(is_second)
    both = stacked([{name: first[name] for name in second if name in first}, second], [count] * 2)
    return taken(both, np.arange(count) + count * is_second)


def from_array(values: Array, present: Mask | None, what: str) -> tuple[Kind, Column]:
    """A copy of a flat array as a column. Without `present`, NaN and NaT are what is missing."""
    code = values.dtype.kind
    if code not in "biufM" or (code == "u" and int(values.max(initial=0)) >= 2**63):
        return from_cells(list(values) if code == "m" else values.tolist(), what)
    if code == "M":
        coarse = values.astype("M8[us]")
        is_fine = np.datetime_data(values.dtype)[0] == "ns" and (coarse < values).any()
        values = values.copy() if is_fine else coarse
    else:
        values = values.astype({"b": bool, "f": np.float64}.get(code, np.int64))
    present = values == values if present is None else present & (values == values)
    is_wide = code in "iu" and not _are_exact(values)
    name = _ARRAY_KINDS[values.dtype.kind] if present.any() else None
    return Kind(name, None, is_wide), Column(values, present)


def from_cells(cells: list[object], what: str) -> tuple[Kind, Column]:
    """Python values as a column. They must be of one kind, or missing."""
    types, present = set(map(type, cells)), np.ones(len(cells), bool)
    if not types <= {str, int, bool}:
        present[:] = [not is_missing(cell) for cell in cells]
        cells = list(itertools.compress(cells, present))
        types = set(map(type, cells))
    names = set(map(_kind_name, types))
    if None in names or (len(names) > 1 and names != NUMBERS):
        raise _complaint(cells, np.flatnonzero(present), what)
    name = "float" if len(names) > 1 else next(iter(names), None)
    if name in ("boolean", "datetime", *NUMBERS):
        values, zone = (
            _datetimes(cells, what) if name == "datetime" else (_numbers(cells, what), None)
        )
        kind, column = from_array(values, None, what)
        kind = kind._replace(zone=zone) if zone else kind
    else:
        if name in NESTED or name == "duration" or (name == "text" and types != {str}):
            cells = list(map(_plain, cells))
        values = np.fromiter(cells, object, len(cells))
        kind, column = Kind(name), Column(values, np.ones(len(cells), bool))
    if len(cells) == len(present):
        return kind, column
    whole = Column.blank(len(present), column.values.dtype)
    whole.values[present], whole.present[present] = column.values, column.present
    return kind, whole


def _kind_name(own: type) -> str | None:
    return next((name for name, types in KINDS.items() if issubclass(own, types)), None)


def _complaint(cells: list[object], rows: Numbers, what: str) -> TypeError:
    first = Kind(_kind_name(type(cells[0])))
    for row, cell in zip(rows, cells, strict=True):
        kind = Kind(_kind_name(type(cell)))
        if kind.name is None:
            return TypeError(
                f"{what}: row {row} is {cell!r:.60}, but a value must be one of {', '.join(KINDS)}."
            )
        if not kind.is_like(first):
            break
    return TypeError(f"{what} holds {first}, but row {row} is {cell!r:.60}.")


def _numbers(cells: list[object], what: str) -> Array:
    values = np.array(cells)
    if values.dtype.kind not in "bi" and not (values.dtype.kind == "f" and _are_exact(values)):
        for whole in (int(cell) for cell in cells if isinstance(cell, int | np.integer)):
            if not -(2**63) <= whole < 2**63 or (
                values.dtype.kind == "f" and float(whole) != whole
            ):
                raise ValueError(f"{what} holds {whole}, which is too large. Store it as text.")
    return values


def _datetimes(cells: list[object], what: str) -> tuple[Array, str | None]:
    zoned = {getattr(cell, "tzinfo", None) is not None for cell in cells}
    if len(zoned) > 1:
        raise TypeError(f"{what} mixes datetimes with and without a time zone.")

    def in_utc(cell: object) -> np.datetime64:
        if hasattr(cell, "to_datetime64"):  # pandas' own, which has nanoseconds
            return np.datetime64(cell.to_datetime64())
        if isinstance(cell, datetime.datetime) and cell.tzinfo:
            cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
        return np.datetime64(cell)

    return np.array(list(map(in_utc, cells))), "UTC" if True in zoned else None


def _plain(cell: object) -> object:
    """A copy that the caller cannot change, in a type that a file can hold."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, np.timedelta64):
        return cell.astype("m8[us]").item()
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    return copy.deepcopy(list(cell) if isinstance(cell, tuple) else cell)


def _are_exact(values: Array) -> bool:
    low, high = values.min(initial=0), values.max(initial=0)
    return bool(low > -EXACT_INTEGERS and high < EXACT_INTEGERS)


def conformed(
    known: Mapping[str, Kind], new: Mapping[str, tuple[Kind, Column]]
) -> tuple[dict[str, Kind], Metadata]:
    """The kinds of an index that had `known` ones and takes these columns, and their metadata."""
    kinds, metadata = dict(known), {}
    for name, (kind, column) in new.items():
        old = known.get(name)
        if old is None:
            for meant in difflib.get_close_matches(name, known.keys() - new.keys(), 1, 0.85):
                raise ValueError(
                    f"metadata has a new column {name!r}, and lacks {meant!r}. If that is no slip, "
                    f"give {meant!r} too, as None."
                )
        if old is None or old.name is None:
            kinds[name] = kind
        elif kind.name is not None and kind != old:
            kinds[name], column = _joined(name, old, kind, column)
        if kind.name is not None:
            metadata[name] = column
    return kinds, metadata


def _joined(name: str, old: Kind, new: Kind, column: Column) -> tuple[Kind, Column]:
    if not old.is_like(new):
        first = column.values[column.present][:1].tolist()[0]
        raise TypeError(f"metadata column {name!r} holds {old}, so it cannot take {first!r:.60}.")
    if old.name == new.name:
        return old._replace(is_wide=old.is_wide or new.is_wide), column
    values = np.where(column.present, column.values, 0)
    # In pandas, a missing value turns a column of integers into floats.
    if old.name == "integer" and _are_exact(values) and (values == np.rint(values)).all():
        return old, Column(values.astype(np.int64), column.present)
    if old.is_wide or new.is_wide:
        raise ValueError(
            f"metadata column {name!r} would mix floats with integers that they round."
        )
    return Kind("float"), Column(np.where(column.present, values, np.nan), column.present)


def no_such_column(name: object, known: Iterable[str]) -> ValueError:
    names = list(known)
    if not names:
        return ValueError(f"where: there is no column {name!r}, since the index has no metadata.")
    close = difflib.get_close_matches(str(name), names, 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ValueError(f"where: the metadata has no column {name!r}, only {names}.{hint}")
