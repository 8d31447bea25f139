"""An open table, whatever its format, and a batch of its rows."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Numbers
from nearkin.tables import spelling
from nearkin.tables.frames import Column, ColumnLike, Table, as_column, no_such
from nearkin.tables.options import ReadOptions
from nearkin.tables.origin import Conventions, Origin
from nearkin.tables.reader import ColumnReader
from nearkin.tables.spelling import folded

BATCH_ROWS, BATCH_CELLS, BATCH_BYTES = 2**14, 2**19, 2**22  # a batch ends at whichever comes first
LOOKED_AT = 1000  # rows that show a file's decimal mark and order of dates

# A batch's columns, and the line of each row.
Batch = tuple[Sequence[ColumnLike], Numbers]


@dataclass(frozen=True)
class Request:
    """What the caller of `open_table` asked for."""

    label: str  # the file's name in messages
    options: ReadOptions
    wanted: Collection[str]
    keep_empty_rows: bool


@dataclass(frozen=True)
class Sheet:
    """Some rows of a file. A column is a tuple of cells, a NumPy array or a Polars series."""

    source: Source
    columns: dict[str, ColumnLike]
    origin: Origin

    def __len__(self) -> int:
        return len(self.origin.lines)

    def take(self, rows: NDArray[np.intp]) -> Sheet:
        places = rows.tolist()
        columns = {
            name: tuple(map(cells.__getitem__, places)) if type(cells) is tuple else cells[rows]
            for name, cells in self.columns.items()
        }
        return Sheet(self.source, columns, replace(self.origin, lines=self.origin.lines[rows]))

    def table(
        self,
        names: Iterable[str] | Mapping[str, str] | None = None,
        readers: Iterable[ColumnReader] = (),
        inferred: Collection[str] = (),
    ) -> Table:
        """These columns, or all. A mapping gives each name that is wanted the file's own.

        A large file's plain numbers and dates come much sooner, and as such, if the caller gives
        the `readers` that the table is for, or the columns whose kinds will be `inferred`.
        """
        if not isinstance(names, Mapping):
            names = {name: name for name in (self.columns if names is None else names)}
        kinds: dict[str, str | None] = dict.fromkeys(inferred)
        kinds |= {each.name: each.kind for each in readers if "%" not in (each.units or "")}
        columns = {
            name: (name in kinds and self._converted(name, self.columns[own], kinds[name]))
            or self._column(name, own)
            for name, own in names.items()
        }
        return Table(columns, len(self), origin=self.origin)

    def _converted(self, name: str, cells: ColumnLike, kind: str | None) -> Column | None:
        if str(getattr(cells, "dtype", "")) != "String" or kind not in (None, "number", "date"):
            return None
        from nearkin.tables.files import blocks

        file = self.origin.file
        if (
            kind != "number"
            and not file.options.missing
            and (dates := blocks.as_dates(name, cells))
        ):
            return dates
        if kind == "date":
            return None
        mark = file.options.decimal or file.decimals.get(name) or file.decimal
        numbers = blocks.as_numbers(name, cells, mark == "." if mark else file.separator == ",")
        return None if numbers and kind is None and blocks.may_be_codes(cells) else numbers

    def _column(self, name: str, own: str) -> Column:
        """A spreadsheet's errors, such as #REF!, become gaps."""
        column = as_column(name, self.columns[own])
        if column.codes is None or spelling.EXCEL_ERRORS.isdisjoint(column.values):
            return column
        is_error = np.array([cell in spelling.EXCEL_ERRORS for cell in column.values])
        first, *others = np.flatnonzero(is_error[column.codes]).tolist()
        self.origin.file.note_once(
            name,
            "error",
            f"{self.origin.place(first)}: {own} is the error {column.cells()[first]}. It is taken "
            f"as missing{f', as are {len(others):,} more' * bool(others)}.",
        )
        return column.mapped(np.where(is_error, np.array(None), column.values).tolist())

    def as_saved(self) -> list[tuple[str, ColumnLike]]:
        """The columns as they came, under the names that they had."""
        return list(zip(self.source.header, self.columns.values(), strict=True))


class Source(ABC):
    """An open table."""

    unit = "row"  # what a sheet's lines count, from 1
    separator = ""  # of a text file
    done: float | None = None  # the share that has been read

    def __init__(self, request: Request, header: Sequence[object] | None, width: int) -> None:
        self.label, self.options = request.label, request.options
        self.has_header, names = header is not None, dict[str, None]()
        given = [""] * width if header is None else [str(cell) for cell in header]
        for at, cell in enumerate(given):
            name = " ".join(cell.split()) or f"column_{at + 1}"
            while name in names:
                name = f"{name}_{at + 1}"
            names[name] = None
        self.names = list(names)
        self.header = self.names if header is None else given
        self._given = Counter(map(folded, given))
        self._folded = dict[str, list[str]]()
        for name in names:
            self._folded.setdefault(folded(name), []).append(name)

    @abstractmethod
    def batches(self, rows: int, size: int) -> Iterator[Batch]:
        """All rows, in batches of about so many rows or bytes at most."""

    @property
    def batch_size(self) -> tuple[int, int]:
        """The most rows, and the most bytes."""
        return max(1, min(BATCH_ROWS, BATCH_CELLS // len(self.names))), BATCH_BYTES

    def sheets(self, is_bounded: bool = True) -> Iterator[Sheet]:
        """All rows, in at least one sheet. The first shows the file's conventions."""
        batches = self.batches(*(self.batch_size if is_bounded else (sys.maxsize, sys.maxsize)))
        batch: Batch | None = next(batches, ([()] * len(self.names), np.empty(0, np.int64)))
        file = None
        while batch is not None:
            file = file or self._conventions(*batch)
            yield Sheet(self, dict(zip(self.names, batch[0], strict=True)), Origin(file, batch[1]))
            batch = next(batches, None)

    def whole(self) -> Sheet:
        (sheet,) = self.sheets(is_bounded=False)
        if not len(sheet):
            raise ValueError(f"{self.label} has a header but no rows.")
        return sheet

    def _conventions(self, columns: Sequence[ColumnLike], lines: Numbers) -> Conventions:
        step = max(1, len(lines) // LOOKED_AT)
        texts = (_every(step, cells) for cells in columns if not isinstance(cells, np.ndarray))
        sample = {cell for cells in texts for cell in cells if type(cell) is str}
        marks = spelling.decimal_marks(sample)
        shown = (mark for mark in marks if marks[mark] > 0.9 * sum(marks.values()))
        spelled = next(shown, None), spelling.day_first(sample)[0]
        return Conventions(self.label, self.unit, self.separator, self.options, *spelled)

    def match(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and spacing."""
        found = self._folded.get(folded(name), [])
        if self._given[folded(name)] > max(1, len(found)) or (found[1:] and name not in found):
            raise ValueError(f"{self.label} has two columns called {name!r}. Rename one.")
        return name if name in found else found[0] if found else None

    def lookup(self, name: str) -> str | None:
        """The column that the user means by a name, or by a position counted from 1."""
        is_position = name.isdecimal() and 1 <= int(name) <= len(self.names)
        return self.match(name) or (self.names[int(name) - 1] if is_position else None)

    def find(self, name: str) -> str:
        """As `lookup`, with an error if there is no such column."""
        if found := self.lookup(name):
            return found
        if name.isdecimal() or not self.has_header:
            hint = f" If they have names, give {self.options.spelled('header', True)}."
            raise ValueError(
                f"{self.label} has no column {name!r}. Its columns are numbered from 1 to "
                f"{len(self.names)}.{hint * (not self.has_header)}"
            )
        raise ValueError(f"{self.label}: {no_such('column', name, self.names)}")

    def listed(self, given: Iterable[str]) -> list[str]:
        """The names in options that each give one, or several with commas between."""
        names = ([text] if self.match(text) else text.split(",") for text in given)
        return [name.strip() for some in names for name in some]

    def find_all(self, given: Iterable[str]) -> list[str]:
        return list(map(self.find, self.listed(given)))

    def columns_for(self, readers: Sequence[ColumnReader]) -> dict[str, str]:
        """For each column that a model's readers need, its name in this file."""
        needed = [name for reader in readers if reader.is_used for name in reader.sources]
        if not self.has_header and len(self.names) == len(readers):
            own = {reader.name: name for reader, name in zip(readers, self.names, strict=True)}
            return {name: own[name] for name in needed}
        found = {name: self.match(name) for name in needed}
        is_numbered = None not in found.values() and len(self.names) == len(readers) + 1
        if not self.has_header and not is_numbered:  # like the table that the model came from
            raise ValueError(
                f"{self.label} has no header, so it needs the model's {len(readers)} columns in "
                f"order, but it has {len(self.names)}."
            )
        for name in (name for name in needed if found[name] is None):
            spare = [own for own in self.names if own not in found.values()]
            raise ValueError(f"{self.label}: {no_such('column', name, spare)} The model needs it.")
        return {name: str(own) for name, own in found.items()}


def _every(step: int, cells: ColumnLike) -> Sequence[object]:
    """Polars takes far longer over a slice with a step."""
    is_series = hasattr(cells, "gather_every")
    return list(cells.gather_every(step).to_list() if is_series else cells[::step])


def whole_or_as_is(cell: object) -> object:
    """5 for 5.0, from a format that holds all numbers as floats."""
    return int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 1e15 else cell
