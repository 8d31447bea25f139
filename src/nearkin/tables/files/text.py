"""CSV and its relatives: cells between separators."""

import contextlib
import csv
import itertools
import math
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from nearkin.tables import spelling
from nearkin.tables.files import layout
from nearkin.tables.files.layout import Row
from nearkin.tables.files.lines import TextFile
from nearkin.tables.files.records import Block, RecordSource
from nearkin.tables.files.source import Request
from nearkin.tables.spelling import folded

LARGE_BYTES = 2**20  # a larger file repays loading Polars
SEPARATORS = "::", "\t", ";", ",", "|"  # the rarer in ordinary text, the earlier
SAMPLED_TEXT, LEAST_LINES = 2**17, 20  # characters and lines that show the separator
SPACES = " "  # as a separator, it stands for any run of spaces and tabs
_STAND_IN = "\x1f"  # for a longer separator, since the csv module takes one character
_TAB_OR_QUOTED = re.compile(r'("[^"]*")|\t')
csv.field_size_limit(2**24)


class TextSource(RecordSource):
    unit = "line"

    def __init__(self, request: Request, text: TextFile) -> None:
        self._text, self.label, given = text, request.label, request.options.separator
        head = list(itertools.islice(text.lines(), 2 * layout.LOOKED_AT))
        given = {"tab": "\t", "\\t": "\t", "space": SPACES}.get(given or "", given)
        self._has_hint = bool(head) and head[0].rstrip("\r\n")[:-1] == "sep="  # Excel's own
        if self._has_hint:
            given, head[0] = given or head[0][4], "\n"
        self.separator = given or choose_separator(head, request.wanted)
        self._skips_spaces = any(f'{self.separator} "' in line for line in head[:2])
        super().__init__(request, self._split)

    def _split(self) -> Iterator[Row]:
        rows = split_lines(self._text.lines(), self.separator, self._skips_spaces)
        with self._explained():
            yield from itertools.islice(rows, self._has_hint, None)

    def body(self) -> Iterator[Row | Block]:
        is_simple = len(self.separator.encode()) == 1 and self.separator != SPACES
        if self._text.size < LARGE_BYTES or self._skips_spaces or not is_simple:
            yield from super().body()
            return
        from nearkin.tables.files.blocks import read_block

        splitter, width = _Splitter(self._text.lines(), self.separator, False), len(self.names)
        with self._explained():
            top = max(self.top, self._has_hint)
            yield from (row for row in splitter.rows(top + 1) if row[0] > top)
            count, size = self.batch_size
            while lines := splitter.take(count + layout.FOOTER, size):
                # What follows the last lines may show them to be a footer or a title.
                plain = lines[: -layout.FOOTER]
                columns = plain and read_block(plain, self.separator, width, self.suspects)
                splitter.waiting.extendleft(reversed(lines[len(plain) if columns else 0 :]))
                if columns:
                    yield Block(columns, np.arange(len(plain)) + splitter.line)
                    splitter.line += len(plain)
                else:
                    yield from splitter.rows(splitter.line + len(lines))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except csv.Error as error:
            raise ValueError(
                f"{self.label}, {error}. A cell that starts with a quote must end with one, and "
                "double those inside it."
            ) from None

    @property
    def done(self) -> float:  # type: ignore[override]
        return self._text.done


def split_lines(lines: Iterable[str], separator: str, skips_spaces: bool) -> Iterator[Row]:
    """Each row, with the line that it starts on."""
    if separator == SPACES:
        lines = (
            _TAB_OR_QUOTED.sub(lambda found: found[1] or " ", line).strip() + "\n" for line in lines
        )
    if len(separator) == 1:
        return _Splitter(lines, separator, skips_spaces or separator == SPACES).rows()
    lines = (line.replace(separator, _STAND_IN) for line in lines)
    rows = _Splitter(lines, _STAND_IN, skips_spaces).rows()
    return (
        (line, [str(cell).replace(_STAND_IN, separator) for cell in cells]) for line, cells in rows
    )


class _Splitter:
    """Quotes are as in RFC 4180, except in a line that breaks its rules."""

    def __init__(self, lines: Iterable[str], separator: str, skips_spaces: bool) -> None:
        self._lines, self._separator, self._skips_spaces = iter(lines), separator, skips_spaces
        self.waiting = deque[str]()  # lines that were taken and put back
        self.line = 1  # the number of the next

    def take(self, count: int, size: int) -> list[str]:
        """The next lines: about so many, or so many characters."""
        lines = list(self.waiting)
        self.waiting.clear()
        while len(lines) < count and size > 0:
            some = list(itertools.islice(self._lines, min(1 + len(lines), 256)))
            if not some:
                break
            lines += some
            size -= sum(map(len, some))
        return lines

    def rows(self, stop: float = math.inf) -> Iterator[Row]:
        """The rows that start before this line."""
        taken, separator, skips = list[str](), self._separator, self._skips_spaces

        def feed() -> Iterator[str]:
            while taken or self.line < stop:
                if not (text := self.waiting.popleft() if self.waiting else next(self._lines, "")):
                    return
                taken.append(text)
                yield text

        while True:
            try:
                for cells in csv.reader(
                    feed(), delimiter=separator, strict=True, skipinitialspace=skips
                ):
                    if len(taken) > 1 and _are_whole_rows(taken, separator, len(cells)):
                        raise csv.Error("a quote is left open")
                    yield self.line, cells
                    self.line += len(taken)
                    taken.clear()
                return
            except csv.Error as error:
                other = _other_quoting(taken[0], separator, skips)
                if other is None or (len(taken) == 1 and "field limit" in str(error)):
                    raise csv.Error(f"line {self.line} cannot be read: {error}") from None
                yield self.line, other
                self.line += 1
                self.waiting.extendleft(reversed(taken[1:]))
                taken.clear()


def _are_whole_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether each line of a TSV record is a full row, so that stray quotes have joined them."""
    return separator == "\t" and width > 1 and all(line.count("\t") == width - 1 for line in lines)


def _other_quoting(text: str, separator: str, skips_spaces: bool) -> list[str] | None:
    """A line's cells, if its quotes have backslashes, or are plain text."""
    try:
        if '\\"' in text:
            doubled = re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", text)
            rows = csv.reader(
                [doubled], delimiter=separator, strict=True, skipinitialspace=skips_spaces
            )
            return next(rows)
    except csv.Error:
        pass
    cells = text.rstrip("\r\n").split(separator)
    # Between commas, a lone quote may be the start of a cell that holds one.
    if separator not in ("\t", _STAND_IN) and any(cell.count('"') % 2 for cell in cells):
        return None
    return [cell[1:-1] if re.fullmatch(r'"[^"]*"', cell) else cell for cell in cells]


def choose_separator(lines: list[str], wanted: Collection[str]) -> str:
    """The one that shows a wanted name, and then cuts the most rows to the same length."""
    names, ends = set(map(folded, wanted)), itertools.accumulate(map(len, lines))
    lines = lines[: max(LEAST_LINES, sum(end < SAMPLED_TEXT for end in ends))]
    cuts = {separator: _first_rows(lines, separator) for separator in (*SEPARATORS, SPACES)}

    def merit(separator: str) -> tuple[bool, int]:
        rows = cuts[separator]
        for at, cells in enumerate(rows):
            if names and len(cells) > 1 and names.intersection(map(folded, cells)):
                return True, sum(len(row) == len(cells) for row in rows[at:])
        return False, max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    merits = {separator: merit(separator) for separator in cuts}
    best = max(SEPARATORS, key=merits.__getitem__)
    first = folded(next((line for line in lines if line.strip()), "").strip().strip('"'))
    if not merits[best][0] and first in names:
        return ";" if best == "," else best  # one column, perhaps with decimal commas
    if merits[SPACES][1] > 0.9 * len(cuts[SPACES]) and not _are_phrases(cuts[SPACES]):
        if 2 * merits[best][1] < merits[SPACES][1]:
            return SPACES
        if best == "\t" and merits[SPACES] >= merits[best] and _hold_several_numbers(cuts[best]):
            return SPACES
    return best if merits[best][1] else ","


def _first_rows(lines: list[str], separator: str) -> list[list[str]]:
    rows = []
    if separator == SPACES or any(separator in line for line in lines):
        try:
            for _, cells in itertools.islice(split_lines(lines, separator, True), layout.LOOKED_AT):
                if not layout.is_empty(cells):
                    rows.append(list(map(str, cells)))
        except csv.Error:  # the lines may end within a cell, or this is not their separator
            pass
    return rows


def _are_phrases(rows: list[list[str]]) -> bool:
    """Whether a lone word stands over rows without numbers, as `name` does over full names."""
    cells = (cell for cells in rows[1:LEAST_LINES] for cell in cells)
    return len(rows[0]) == 1 and all(spelling.number(cell, ".") is None for cell in cells)


def _hold_several_numbers(rows: list[list[str]]) -> bool:
    """Whether any row has a cell such as `0.4  0.7`."""

    def is_several(cell: str) -> bool:
        parts = cell.split()
        are_numbers = all(spelling.number(part, ".") is not None for part in parts)
        return len(parts) > 1 and are_numbers and not layout.is_figure(cell)

    return any(is_several(cell) for cells in rows for cell in cells)
