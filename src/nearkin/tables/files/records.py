"""The records among the rows of a text file or a worksheet. All that is passed over is noted."""

import collections
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Numbers
from nearkin.tables.files import baskets, layout
from nearkin.tables.files.layout import Row
from nearkin.tables.files.source import Batch, Request, Source
from nearkin.tables.frames import ColumnLike
from nearkin.tables.spelling import folded

TITLE_ROWS = 3  # that may stand above a repeated header


@dataclass(frozen=True)
class Block:
    """Many records, which have been cut into columns already."""

    columns: list[ColumnLike]
    lines: Numbers


class RecordSource(Source):
    def __init__(self, request: Request, rows: Callable[[], Iterator[Row]]) -> None:
        """`rows` starts at the top of the file whenever it is called."""
        request, rows = baskets.unfolded(request, rows)
        filled = (row for row in rows() if not layout.is_empty(row[1]))
        head, options = list(itertools.islice(filled, layout.LOOKED_AT)), request.options
        if not head:
            raise ValueError(f"{request.label} is empty.")
        may_name_rows = self.separator in (" ", "\t")
        found = layout.find_layout(head, request.wanted, options.header, may_name_rows)
        super().__init__(request, found.header, found.width)
        self._rows, self._keeps_empty = rows, request.keep_empty_rows
        # The line after which the records start.
        self.top = head[found.start - 1][0] if found.start else 0
        self._names = found.header and [folded(cell) for cell in found.header]
        self._units = [list(cells) for _, cells in head[found.start - found.units : found.start]]
        # A row that starts with none of these repeats neither the header nor the units.
        first = self.names[0]
        self.suspects = {self.header[0], first, first.lower(), first.upper()} | {
            cells[0] for cells in self._units
        }
        if found.titles:
            options.note(f"{self.label}: the table starts at {self.unit} {head[found.titles][0]}.")
        if found.header is None:
            options.note(
                f"{self.label} has no header, so its columns are called column_1 and so on."
            )
        elif options.header is None and all(map(layout.is_figure, found.header)):
            option = "--no-header" if options.as_flags else "header=False"
            row = head[found.start - found.units - 1]
            self._note(row, f"is taken as the header; {option} makes it a record")
        for row in head[found.start - found.units : found.start]:
            self._note(row, "holds units or more names, and is left out")

    def _note(self, row: Row, text: str) -> None:
        self.options.note(f"{self.label}, {self.unit} {row[0]} {text}.")

    def body(self) -> Iterator[Row | Block]:
        """All that comes after the header."""
        return itertools.dropwhile(lambda row: row[0] <= self.top, self._rows())

    def batches(self, rows: int, size: int) -> Iterator[Batch]:
        batches = batched(self._records(self.body()), rows, size)
        if rows < sys.maxsize or len(parts := list(batches)) < 2:
            return batches if rows < sys.maxsize else iter(parts)
        from nearkin.tables.files.blocks import joined  # only blocks make a second part

        columns = zip(*(columns for columns, _ in parts), strict=True)
        return iter([(list(map(joined, columns)), np.concatenate([lines for _, lines in parts]))])

    def _records(self, rows: Iterable[Row | Block]) -> Iterator[Row | Block]:
        """The last few rows are held back, since what follows may show them to be no records."""
        held, width, empty = collections.deque[Row](), len(self.names), list[int]()
        for row in rows:
            if isinstance(row, Block):
                yield from map(self._fitted, held)
                held.clear()
                yield row
                continue
            cells = row[1]
            if layout.is_empty(cells):
                # In one column, an empty record is an empty line.
                if not (len(cells) >= width or width == 1) or not all(map(layout.is_blank, cells)):
                    continue
                if not self._keeps_empty:
                    empty += [row[0]] * bool(cells)
                    continue
            elif cells[0] in self.suspects and self._repeats_header(cells):
                self._drop_titles(held)
                self._note(row, "repeats the header, and is left out")
                continue
            elif self._units and list(cells) in self._units:
                self._note(row, "holds units or more names, and is left out")
                continue
            held.append(row)
            if len(held) > layout.FOOTER:
                row = held.popleft()
                yield row if len(row[1]) == width else self._fitted(row)
        while held and not held[-1][1]:
            held.pop()
        yield from map(self._fitted, self._without_footer(list(held)))
        if empty:
            others = f", as are {len(empty) - 1:,} more" * (len(empty) > 1)
            self._note((empty[0], ()), f"is empty, and is left out{others}")

    def _repeats_header(self, cells: Sequence[object]) -> bool:
        return [folded(cell) for cell in cells[: len(self.names)]] == self._names

    def _drop_titles(self, held: collections.deque[Row]) -> None:
        titles = 0
        while held and titles < TITLE_ROWS:
            if layout.is_empty(held[-1][1]):
                held.pop()
            elif layout.is_title(held[-1][1], len(self.names), [own for _, own in held][:-1]):
                self._note(held.pop(), "is a title, and is left out")
                titles += 1
            else:
                return

    def _without_footer(self, last: list[Row]) -> list[Row]:
        filled = [row for row in last if not layout.is_empty(row[1])]

        def is_total(at: int) -> bool:
            above = itertools.takewhile(lambda row: row[0] < filled[at][0], self._rows())
            cells, others = filled[at][1], (own for line, own in above if line > self.top)
            if len(cells) < len(self.names) or layout.sums_up(cells, others):
                return True
            self._note(filled[at], "does not sum the rows above it, so it is taken as a record")
            return False

        end = layout.footer_start([cells for _, cells in filled], len(self.names), is_total)
        for row in filled[end:]:
            self._note(row, "is a total or a footnote, and is left out")
        if end == len(filled):
            return last
        return [row for row in last if end and row[0] <= filled[end - 1][0]]

    def _fitted(self, row: Row) -> Row:
        (line, cells), width = row, len(self.names)
        if len(cells) >= width and all(map(layout.is_blank, cells[width:])):
            return line, cells[:width]
        filled = [cell for cell in cells if not layout.is_blank(cell)]
        if not cells or (self.separator == "\t" and len(filled) == width):  # tabs that align
            return line, filled or [""]
        raise ValueError(
            f"{self.label}, {self.unit} {line} has {len(cells)} cells, but the table has "
            f"{width} columns: {self.separator.join(map(str, cells))!r:.100}"
        )


def batched(records: Iterable[Row | Block], count: int, size: int) -> Iterator[Batch]:
    """Batches of so many rows, or of so many characters. A block is a batch of its own."""
    rows, room = list[Row](), size
    for record in records:
        if not isinstance(record, Block):
            rows.append(record)
            if size < sys.maxsize:
                room -= sum([len(cell) for cell in record[1] if type(cell) is str])
        if rows and (isinstance(record, Block) or len(rows) >= count or room <= 0):
            yield _as_batch(rows)
            rows, room = [], size
        if isinstance(record, Block):
            yield record.columns, record.lines
    if rows:
        yield _as_batch(rows)


def _as_batch(rows: list[Row]) -> Batch:
    lines, cells = zip(*rows, strict=True)
    return list(zip(*cells, strict=True)), np.array(lines, np.int64)
