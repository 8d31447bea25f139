"""Decide what kind of thing each column holds, and read its cells as that kind.

Reading gives float64 for a number or a date (in seconds), a label for a category, and a sorted
tuple of words for a list or a text.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.checks import LARGEST_VALUE
from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table, no_such

KINDS = ("number", "category", "date", "list", "text", "ignore")
AS_ASKED = "as asked"  # the note on a column that the user left out
READABLE = 0.9  # the share of filled cells that makes a column one of numbers or of dates
LOOKED_AT = 2000  # distinct values that decide a column's kind
PLACEHOLDERS, VARIED = 2, 10  # so few distinct words are gaps among so many distinct numbers
ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|guid|nr\.?)$"
    r"|^(id[^a-z]|(index|idx|key|rownames?|unnamed: 0)$))|[a-z]I[dD]$"
)
WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class ColumnReader:
    """How one column is read."""

    name: str
    kind: str
    note: str = ""  # why it is ignored, or what else the user should know
    decimal: str = "."
    day_first: bool | None = None
    separator: str = "|"
    strays: list[str] = field(default_factory=list)  # words that training rows had for a gap

    def read(self, column: Column) -> Column:
        if self.kind in ("number", "date"):
            return Column(self.name, self._checked_quantities(column))
        named = Column(self.name, *column.coded())
        read = {"category": spelling.label, "list": self._items, "text": _words}[self.kind]
        return named.mapped([read(cell) for cell in named.values])

    def quantities(self, column: Column) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Numbers or seconds, and the rows whose cell is neither that nor a gap."""
        if column.codes is None and (column.values.dtype.kind == "M") == (self.kind == "date"):
            return _floats(column.values), np.empty(0, np.intp)
        distinct, codes = column.coded()
        read = list(map(self.parse, distinct))
        is_stray = np.array([value is None for value in read], bool)
        return np.array(read, np.float64)[codes], np.flatnonzero(is_stray[codes])

    def _checked_quantities(self, column: Column) -> NDArray[np.float64]:
        fitted = self
        if self.kind == "date" and self.day_first is None and column.codes is not None:
            fitted = self.fitted_to(column.values)  # the training rows did not show the order
            if doubt := _doubt(fitted, column):
                raise ValueError(f"Column {self.name!r}: {doubt}. Write dates as year-month-day.")
        values, strays = fitted.quantities(column)
        for row, cell in zip(strays, column.take(strays).cells(), strict=True):
            if spelling.label(cell) not in self.strays:
                raise ValueError(
                    f"Row {row}, column {self.name!r} is {cell!r}, which is not a {self.kind}. "
                    "Correct it, or leave it empty."
                )
        check_sizes(values, lambda row: f"Row {row}, column {self.name!r}")
        return values

    def fitted_to(self, cells: NDArray[Any]) -> "ColumnReader":
        """The reader with the decimal mark or order of dates that these cells show, if any."""
        if self.kind == "date":
            order = spelling.day_first(cells)[0]
            return self if order is None else replace(self, day_first=order)
        marks = spelling.decimal_marks(_spread(cells))
        return replace(self, decimal=max(marks, key=lambda at: (marks[at], at == self.decimal)))

    def parse(self, cell: Any) -> float | None:
        if self.kind == "date":
            return spelling.seconds(cell, self.day_first)
        return spelling.number(cell, self.decimal)

    def _items(self, cell: Any) -> tuple[str, ...]:
        items = cell if isinstance(cell, tuple) else spelling.label(cell).split(self.separator)
        return tuple(sorted({spelling.label(item).casefold() for item in items} - {""}))


def check_sizes(values: NDArray[np.float64], place: Callable[[int], str]) -> None:
    for row in np.flatnonzero(abs(values) > LARGEST_VALUE)[:1].tolist():
        raise ValueError(
            f"{place(row)} is {values[row]}, but numbers must be finite and within "
            f"±{LARGEST_VALUE:g}. Correct it, or leave it empty."
        )


def _words(cell: Any) -> tuple[str, ...]:
    return tuple(sorted(set(WORD.findall(spelling.label(cell).casefold()))))


def _floats(values: NDArray[Any]) -> NDArray[np.float64]:
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    seconds = values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values
    return np.asarray(seconds, np.float64)


def _spread(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: max(1, len(values) // LOOKED_AT)]


def by_name(given: Mapping[Any, Any] | None, table: Table) -> dict[str, Any]:
    """A setting for each of some columns, which an array's user may give by position."""
    named = {}
    for key, value in (given or {}).items():
        name = f"x{key}" if not table.is_named and f"x{key}" in table.columns else str(key)
        named[table[name].name] = value
    return named


def choose_readers(table: Table, kinds: Mapping[Any, str] | None) -> list[ColumnReader]:
    """A reader for every column. `kinds` overrides what the cells suggest."""
    given = by_name(kinds, table)
    for kind in given.values():
        if kind not in KINDS:
            raise ValueError(no_such("kind of column", kind, KINDS))
    return [
        _told(column, given[name]) if name in given else _inferred(column, len(table.columns) > 1)
        for name, column in table.columns.items()
    ]


def _told(column: Column, kind: str) -> ColumnReader:
    reader = ColumnReader(column.name, kind, AS_ASKED if kind == "ignore" else "")
    if column.codes is None or kind in ("ignore", "category", "text"):
        return reader
    if kind == "list":
        return replace(reader, separator=_separator(column.values, 0) or "|")
    return reader.fitted_to(column.values)


def _inferred(column: Column, has_company: bool) -> ColumnReader:
    reader = by_content(column)
    if reader.kind in ("number", "date") and column.codes is not None:
        reader = _with_strays(reader, column)
    if reader.kind == "ignore":
        return reader
    read = reader.read(column)
    if read.codes is None:
        filled = read.values[read.values == read.values]
        distinct = np.unique(filled)
        is_constant = len(distinct) + (len(filled) < len(read)) < 2
        is_id = reader.kind == "number" and _are_ids(column.name, filled, distinct, has_company)
    else:
        counts = np.bincount(read.codes, minlength=len(read.values))
        is_constant, counts = int(np.count_nonzero(counts)) < 2, counts[read.values.astype(bool)]
        filled = read.values[read.values.astype(bool)]
        share = 0.9 if ID_NAME.search(column.name) else 0.99
        is_id = reader.kind == "category" and np.count_nonzero(counts) >= share * counts.sum()
        is_id &= counts.sum() >= (3 if ID_NAME.search(column.name) else 10)
    if is_constant:
        return ColumnReader(column.name, "ignore", "constant" if len(filled) else "empty")
    return ColumnReader(column.name, "ignore", reader.note or "an id") if is_id else reader


def _are_ids(name: str, values: NDArray[Any], distinct: NDArray[Any], has_company: bool) -> bool:
    if len(distinct) < max(3, 0.9 * len(values)) or (distinct % 1).any():
        return False
    # Without such a name, only counting will do. A short run might be years or ages.
    is_count = distinct[-1] - distinct[0] + 1 == len(values) == len(distinct)
    is_long = len(values) >= (20 if distinct[0] in (0, 1) else 200)
    return bool(ID_NAME.search(name) or (is_count and is_long and has_company))


def by_content(column: Column, decimal: str = ".", day_first: bool | None = None) -> ColumnReader:
    """The reader that the cells suggest. The last two settle what the cells leave open."""
    if column.codes is None:
        kinds = {"M": "date", "b": "category"}
        return ColumnReader(column.name, kinds.get(column.values.dtype.kind, "number"))
    counts = np.bincount(column.codes, minlength=len(column.values))
    is_filled = (counts > 0) & ~np.fromiter(map(spelling.is_gap, column.values), bool)
    cells, counts = _spread(column.values[is_filled]), _spread(counts[is_filled])
    category = ColumnReader(column.name, "category")
    if all(isinstance(cell, bool | np.bool_) for cell in cells):  # or there are none
        return category
    are_codes = sum(map(spelling.is_padded, cells)) >= min(2, len(cells) / 5)
    for kind in ("date",) if are_codes else ("number", "date"):
        reader = ColumnReader(column.name, kind, "", decimal, day_first).fitted_to(
            column.values[is_filled]
        )
        if _mostly(reader.parse, cells, counts):
            if doubt := _doubt(reader, column):
                return replace(category, note=f"not read as dates: {doubt}")
            return reader
    if any(isinstance(cell, tuple) for cell in cells):
        items = (item for cell in cells[:100] if isinstance(cell, tuple) for item in cell)
        if any(isinstance(item, float | np.floating) and item % 1 for item in items):
            return ColumnReader(column.name, "ignore", "lists of numbers; give each place a column")
        return ColumnReader(column.name, "list")
    if separator := _separator(cells, 0.1):
        return ColumnReader(column.name, "list", separator=separator)
    words = np.mean([len(str(cell).split()) for cell in cells])
    is_varied = len(cells) > 0.5 * counts.sum()
    is_text = (words >= 1.8 and is_varied) or (words >= 4 and len(cells) > 30)
    return ColumnReader(column.name, "text") if is_text else category


def _mostly(parse: Callable[[Any], Any], cells: NDArray[Any], counts: NDArray[Any]) -> bool:
    """Whether nearly all rows can be read; or all but one, or all but a placeholder or two."""
    rows, words = max((1 - READABLE) * counts.sum(), counts.sum() > 3), 0
    for cell, count in zip(cells, counts.tolist(), strict=True):
        if parse(cell) is None:
            rows, words = rows - count, words + 1
            if rows < 0 and (words > PLACEHOLDERS or len(cells) < VARIED + PLACEHOLDERS):
                return False
    return True


def _doubt(reader: ColumnReader, column: Column) -> str:
    is_open = reader.kind == "date" and reader.day_first is None
    cell = spelling.day_first(column.values)[1] if is_open else None
    return f"{cell!r} could have the day or the month first" if cell else ""


def _with_strays(reader: ColumnReader, column: Column) -> ColumnReader:
    rows = reader.quantities(column)[1]
    if not len(rows):
        return reader
    others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
    cells = column.take(rows).cells()
    note = f"{cells[0]!r:.40} in row {rows[0]}{others} taken as missing"
    return replace(reader, note=note, strays=sorted(set(map(spelling.label, cells))))


def _separator(cells: NDArray[Any], share: float) -> str | None:
    """The mark that splits more than this share of cells into short items that recur."""
    texts = [cell for cell in _spread(cells) if isinstance(cell, str)]
    for mark in "|;,":
        items = [item.strip() for text in texts for item in text.split(mark)]
        are_many = sum(mark in text for text in texts) > share * len(texts)
        are_short = sum(len(item.split()) for item in items) < 3 * len(items)
        if are_many and (mark == "|" or not share or (are_short and len(set(items)) < len(texts))):
            return mark
    return None


def read_columns(readers: list[ColumnReader], is_named: bool, table: Table, owner: str) -> Table:
    """The columns that are in use, read. They are matched by name if both sides have names."""
    if not table.is_named or not (is_named or readers[0].name in table.columns):
        if len(table.columns) != len(readers):
            raise ValueError(
                f"X has {len(table.columns)} features, but {owner} is expecting {len(readers)} "
                "features as input."
            )
        pairs = zip(readers, table.columns.values(), strict=True)
        table = Table.of(replace(column, name=reader.name) for reader, column in pairs)
    used = [reader for reader in readers if reader.kind != "ignore"]
    missing = [reader.name for reader in used if reader.name not in table.columns]
    if missing:
        others = f" Also missing: {', '.join(map(repr, missing[1:]))}." if missing[1:] else ""
        spare = sorted(table.columns.keys() - {reader.name for reader in readers})
        raise ValueError(
            f"{no_such('column', missing[0], spare)} The model was fitted with it.{others}"
        )
    return Table.of(reader.read(table[reader.name]) for reader in used)
