"""Files as rows of cells, exactly as they were saved, a bounded number at a time."""

import collections
import contextlib
import csv
import io
import itertools
import os
import shutil
import sys
import tempfile
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearkin import storage
from nearkin.cli import console, layout
from nearkin.cli.layout import Row, folded
from nearkin.tables.frames import no_such

CHUNK_CELLS = 2**19
HEAD_BYTES = 2**22  # that decide the encoding
# More code pages would be guessed wrongly more often than they are met. --encoding takes any.
ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1252 cp1251 cp932 gb18030 cp949"
csv.field_size_limit(2**24)


@dataclass(frozen=True)
class Sheet:
    """Some rows of a file. A column is a tuple of cells, a NumPy array or a Polars series."""

    source: "Source"
    columns: dict[str, Any]
    lines: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: NDArray[np.intp]) -> "Sheet":
        places = rows.tolist()
        columns = {
            name: tuple(map(cells.__getitem__, places)) if type(cells) is tuple else cells[rows]
            for name, cells in self.columns.items()
        }
        return Sheet(self.source, columns, self.lines[rows])

    def place(self, row: int) -> str:
        return f"{self.source.label}, {self.source.unit} {self.lines[row]}"

    def output(self) -> list[tuple[str, Any]]:
        """The columns as they came, for `output.Results.write`."""
        return list(zip(self.source.header, self.columns.values(), strict=True))


class Source(ABC):
    """An open table."""

    unit = "row"  # what `Sheet.lines` count, from 1
    separator = ""  # of a text file
    done: float | None = None  # the share that has been read

    def __init__(self, label: str, header: Sequence[Any] | None, width: int) -> None:
        self.label, self.has_header, self.names = label, header is not None, list[str]()
        given = [""] * width if header is None else [str(cell) for cell in header]
        for at, cell in enumerate(given):
            name = " ".join(cell.split()) or f"column_{at + 1}"
            self.names.append(f"{name}_{at + 1}" if name in self.names else name)
        self.header = self.names if header is None else given
        self._given = [folded(cell) for cell in given]

    @abstractmethod
    def sheets(self, size: int | None = None) -> Iterator[Sheet]:
        """All rows, in at least one sheet. A file can be read only once."""

    def whole(self) -> Sheet:
        (sheet,) = self.sheets(sys.maxsize)
        if not len(sheet):
            raise ValueError(f"{self.label} has a header but no rows.")
        return sheet

    def match(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and spacing."""
        found = [own for own in self.names if folded(own) == folded(name)]
        if self._given.count(folded(name)) > max(1, len(found)) or (
            found[1:] and name not in found
        ):
            raise ValueError(f"{self.label} has two columns called {name!r}. Rename one.")
        return name if name in found else found[0] if found else None

    def find(self, name: str) -> str:
        """The column that the user means by a name, or by a position counted from 1."""
        if found := self.match(name):
            return found
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        if name.isdecimal() or not self.has_header:
            raise ValueError(
                f"{self.label} has no column {name!r}. Its columns are numbered from 1 to "
                f"{len(self.names)}."
                + " If they have names, give --header."
                * (not self.has_header)
            )
        raise ValueError(f"{self.label}: {no_such('column', name, self.names)}")

    def find_all(self, given: list[str]) -> list[str]:
        """The columns in options that each give one, or several with commas between."""
        names = ([text] if self.match(text) else text.split(",") for text in given)
        return [self.find(name.strip()) for some in names for name in some]

    def _size(self, size: int | None) -> int:
        return size or max(1, CHUNK_CELLS // len(self.names))


class _Rows(Source):
    """A text file or a worksheet, in which the table has to be found."""

    def __init__(
        self, label: str, rows: Iterator[Row], wanted: Collection[str], options: Namespace
    ) -> None:
        head = list(itertools.islice(rows, layout.LOOKED_AT))
        if not head:
            raise ValueError(f"{label} is empty.")
        found = layout.find_layout(head, wanted, options.header, self.separator in (" ", "\t"))
        super().__init__(label, found.header, found.width)
        self._rows = itertools.chain(head[found.start :], rows)
        if found.titles:
            console.note(f"{label}: the table starts at {self.unit} {head[found.titles][0]}.")
        if found.header is None:
            console.note(f"{label} has no header, so its columns are called column_1 and so on.")
        if found.has_units:
            self._pass_over(head[found.start - 1], "holds units or more names")

    def _pass_over(self, row: Row, reason: str) -> None:
        console.note(f"{self.label}, {self.unit} {row[0]} {reason}, and is left out.")

    def _fitted(self, row: Row) -> Row:
        (line, cells), width = row, len(self.names)
        if len(cells) < width or not all(map(layout.is_blank, cells[width:])):
            raise ValueError(
                f"{self.label}, {self.unit} {line} has {len(cells)} cells, but the table has "
                f"{width} columns: {self.separator.join(map(str, cells))!r:.100}"
            )
        return line, cells[:width]

    def _body(self) -> Iterator[Row]:
        """All rows but a total and footnotes at the end."""
        held = collections.deque(itertools.islice(self._rows, layout.FOOTER))
        for row in self._rows:
            held.append(row)
            yield held.popleft()
        last = list(held)
        end = layout.footer_start([cells for _, cells in last], len(self.names))
        yield from last[:end]
        for row in last[end:]:
            self._pass_over(row, "is a total or a footnote")

    def _data(self) -> Iterator[Row]:
        width = len(self.names)
        for row in self._body():
            row = row if len(row[1]) == width else self._fitted(row)
            if row[1] == self.header:
                self._pass_over(row, "repeats the header")
            else:
                yield row

    def sheets(self, size: int | None = None) -> Iterator[Sheet]:
        data, size = self._data(), self._size(size)
        for count in itertools.count():
            rows = list(itertools.islice(data, size))
            if count and not rows:
                return
            columns = list(zip(*(cells for _, cells in rows), strict=True)) or [()] * len(
                self.names
            )
            lines = np.array([line for line, _ in rows], np.int64)
            yield Sheet(self, dict(zip(self.names, columns, strict=True)), lines)


class _Text(_Rows):
    unit = "line"

    def __init__(self, label: str, file: BinaryIO, wanted: Collection[str], options: Namespace):
        self._file, self._bytes = file, os.fstat(file.fileno()).st_size
        encoding = options.encoding or _encoding(label, file)
        lines = self._lines(label, io.TextIOWrapper(file, encoding, newline=""))
        head = list(itertools.islice(lines, 2 * layout.LOOKED_AT))
        given = {"tab": "\t", "\\t": "\t"}.get(options.separator, options.separator)
        if head:
            head[0] = head[0].removeprefix("\ufeff")
            if head[0].rstrip("\r\n")[:-1] == "sep=":  # Excel's own hint
                given, head[0] = given or head[0][4], "\n"
        if given is not None and len(given) != 1:
            raise ValueError(f"--separator takes one character or 'tab', not {given!r}.")
        self.separator = given or layout.choose_separator(head, wanted)
        is_spaced = self.separator == " " or any(f'{self.separator} "' in line for line in head[:2])
        dialect = {"strict": True, "skipinitialspace": is_spaced}
        rows = layout.split_lines(itertools.chain(head, lines), self.separator, **dialect)
        super().__init__(label, _named(label, rows), wanted, options)

    @property
    def done(self) -> float:  # type: ignore[override]
        return 1.0 if self._file.closed else self._file.tell() / self._bytes

    @staticmethod
    def _lines(label: str, text: io.TextIOWrapper) -> Iterator[str]:
        try:
            yield from text
        except UnicodeError as error:
            raise OSError(f"{label} is not {text.encoding} ({error}). Give --encoding.") from None


def _named(label: str, rows: Iterator[Row]) -> Iterator[Row]:
    try:
        yield from rows
    except ValueError as error:
        raise ValueError(f"{label}, {error}") from None


def _encoding(label: str, file: BinaryIO) -> str:
    import chardet

    head = file.read(HEAD_BYTES)
    file.seek(0)
    found = chardet.detect(head, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS.split())
    if found["encoding"] is None:
        raise ValueError(f"{label} is not CSV, TSV, Parquet, Excel or .npy.")
    name = found["encoding"].replace("ascii", "utf-8")  # the rest of the file may need more
    if not name.lower().startswith("utf"):
        console.note(f"{label} is read as {name}; --encoding gives another.")
    return name


def _worksheet(label: str, file: BinaryIO, wanted: Collection[str], options: Namespace) -> Source:
    """The sheet asked for, or the first with a wanted name, or the largest."""
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except python_calamine.CalamineError as error:
        raise ValueError(f"{label} cannot be read as a workbook: {error}.") from None
    names = set(map(folded, wanted))

    def merit(name: str) -> tuple[bool, int]:
        cells = itertools.chain(*sheets[name].to_python(nrows=50))
        return (True, 0) if names.intersection(map(folded, cells)) else (False, sheets[name].height)

    chosen = options.sheet if options.sheet and len(sheets) > 1 else max(sheets, key=merit)
    if chosen not in sheets:
        raise ValueError(f"{label}: {no_such('sheet', chosen, sheets)}")
    if len(sheets) > 1 and not options.sheet:
        console.note(f"{label}: reading the sheet {chosen!r}; --sheet gives another.")
    first = (sheets[chosen].start or (0, 0))[0] + 1
    rows = (
        (
            line,
            [int(c) if type(c) is float and c.is_integer() and abs(c) < 1e15 else c for c in cells],
        )
        for line, cells in enumerate(sheets[chosen].to_python(), first)
        if not layout.is_empty(cells)
    )
    return _Rows(label, rows, wanted, options)


class _Sliced(Source):
    """A file that can give any range of its rows."""

    count: int

    @abstractmethod
    def _columns(self, start: int, stop: int) -> list[Any]: ...

    def sheets(self, size: int | None = None) -> Iterator[Sheet]:
        for start in range(0, max(1, self.count), self._size(size)):
            stop = min(start + self._size(size), self.count)
            columns = dict(zip(self.names, self._columns(start, stop), strict=True))
            self.done = stop / max(1, self.count)
            yield Sheet(self, columns, np.arange(start, stop) + 1)


class _Parquet(_Sliced):
    def __init__(self, label: str, path: str) -> None:
        import polars

        self._frame, self._error = (
            polars.scan_parquet(path, glob=False),
            polars.exceptions.PolarsError,
        )
        self.label = label
        self.count = self._collect(self._frame.select(polars.len())).item()
        names = self._frame.collect_schema().names()
        super().__init__(label, names, len(names))

    def _collect(self, frame: Any) -> Any:
        try:
            return frame.collect()
        except self._error as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"{self.label} cannot be read as Parquet: {cause}") from None

    def _columns(self, start: int, stop: int) -> list[Any]:
        return list(self._collect(self._frame.slice(start, stop - start)))


class Array(_Sliced):
    """An .npy file, which is mapped, not read."""

    def __init__(self, label: str, path: str) -> None:
        try:
            array = np.load(path, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{label} cannot be read as an array of numbers: {error}") from None
        self.fields = array.dtype.names
        self.array = np.atleast_1d(array) if self.fields else np.atleast_2d(array)
        if self.array.ndim != 2 - bool(self.fields) or not self.array.shape[-1]:
            raise ValueError(f"{label} has shape {array.shape}, but a table has rows and columns.")
        self.count = len(self.array)
        super().__init__(label, self.fields, len(self.fields or ()) or self.array.shape[1])

    def _columns(self, start: int, stop: int) -> list[Any]:
        rows = np.asarray(self.array[start:stop])
        return [rows[name] for name in self.fields] if self.fields else list(rows.T)


@contextlib.contextmanager
def open_table(path: str, options: Namespace, wanted: Collection[str] = ()) -> Iterator[Source]:
    """A file of any format, told by its first bytes. `wanted` names help to find its header."""
    label = "standard input" if path == "-" else path
    with contextlib.ExitStack() as stack:
        if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):  # a pipe cannot seek
            pipe = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "input")
            with open(path, "wb") as copy:
                shutil.copyfileobj(pipe, copy)
        file = stack.enter_context(open(path, "rb"))
        magic = file.read(6)
        file.seek(0)
        if storage.is_saved(path):
            raise ValueError(f"{label} is a saved model, but a table is needed here.")
        if magic == b"\x93NUMPY":
            yield Array(label, path)
        elif magic.startswith(b"PAR1") and not magic[4:].decode("latin-1").isprintable():
            yield _Parquet(label, os.path.abspath(path))
        elif magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            yield _worksheet(label, file, wanted, options)
        else:
            yield _Text(label, file, wanted, options)
