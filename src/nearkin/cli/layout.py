"""Find the table among a file's first rows: the separator, the header, and what to pass over."""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nearkin.tables import spelling

Row = tuple[int, Sequence[Any]]  # a line number and its cells
SEPARATORS = "\t;,|"  # the rarer in ordinary text, the earlier
LOOKED_AT = 200  # rows
_RULE = re.compile(r"\s*([-=_]{3,}|```\w*)\s*")
FOOTER = 12  # rows at the end that may be totals and footnotes
_FOOTNOTE = re.compile(r"[*©†]|# |(sources?|notes?|quelle)\s*:", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)


def folded(name: Any) -> str:
    """A name without its letter case, spacing and Unicode spelling."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_empty(cells: Sequence[Any]) -> bool:
    """Whether a row holds nothing, or only a ruled line."""
    if cells and isinstance(cells[0], str) and cells[0][:1].isalnum():
        return False
    return all(is_blank(cell) or _RULE.fullmatch(str(cell)) for cell in cells)


def footer_start(rows: list[Sequence[Any]], width: int) -> int:
    """Where a table's last rows stop being data: at a total, or at footnotes.

    A row with one cell could be an id with nothing known about it, so it has to read like a note.
    """
    end = len(rows)
    for at in reversed(range(len(rows))):
        first, *others = (str(cell).strip() for cell in rows[at] if not is_blank(cell))
        if width > 1 and (_TOTAL.fullmatch(first) or (not others and _FOOTNOTE.match(first))):
            end = at
        elif others:
            break
    return end


def split_lines(lines: Iterable[str], separator: str, **dialect: Any) -> Iterator[Row]:
    """The rows that are not empty, each with the line that it starts on."""
    reader, line = csv.reader(lines, delimiter=separator, **dialect), 1
    try:
        for cells in reader:
            if not is_empty(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} cannot be read: {error}. "
            "A cell that starts with a quote must end with one, and double those inside it."
        ) from None


def choose_separator(lines: list[str], wanted: Collection[str]) -> str:
    """The one that shows a wanted name, and then cuts the most rows to the same length."""
    names = set(map(folded, wanted))

    def merit(separator: str) -> tuple[bool, int]:
        cut = split_lines(lines, separator, skipinitialspace=True)
        rows = [cells for _, cells in itertools.islice(cut, LOOKED_AT)]
        for at, cells in enumerate(rows):
            if names.intersection(map(folded, cells)) and len(cells) > 1:
                return True, sum(len(row) == len(cells) for row in rows[at:])
        return False, max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    merits = {separator: merit(separator) for separator in SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    first = folded(next((line for line in lines if line.strip()), "").strip().strip('"'))
    if not merits[best][0] and first in names:
        return ";" if best == "," else best  # one column, perhaps with decimal commas
    is_spaced = not merits[best][1] and merit(" ")[1] > 0.9 * min(len(lines), LOOKED_AT)
    return best if merits[best][1] else " " if is_spaced else ","


@dataclass(frozen=True)
class Layout:
    header: Sequence[Any] | None
    width: int
    start: int  # the place of the first row of data
    titles: int  # rows passed over above the table
    has_units: bool  # a row of words between the header and columns of numbers


def find_layout(
    rows: list[Row], wanted: Collection[str], has_header: bool | None, may_name_rows: bool
) -> Layout:
    """The header is the row that holds a wanted name, or else words above columns of numbers."""
    cells = [row for _, row in rows]
    filled = [sum(not is_blank(cell) for cell in row) for row in cells]
    usual = sorted(filled)[len(filled) // 2]
    full = [at for at, count in enumerate(filled) if 2 * count > usual]
    numeric = _numeric_columns(cells[full[0] + 1 :])
    names = {folded(name) for name in wanted if not name.isdecimal() or int(name) > max(filled)}

    def is_wordy(row: Sequence[Any]) -> bool:
        own = [row[at] for at in numeric if at < len(row) and not spelling.is_gap(row[at])]
        return 2 * sum(not _is_figure(cell) for cell in own) > len(own)

    named = [(-len(names.intersection(map(folded, cells[at]))), at) for at in full[:50]]
    length = Counter(map(len, cells)).most_common(1)[0][0]
    even = [at for at in full if len(cells[at]) >= length] or full
    wordy = [at for at in even[:3] if is_wordy(cells[at]) and filled[at] >= usual - 1]
    top = min(named)[1] if min(named)[0] else (wordy or even)[0]
    if has_header is None:
        has_header = bool(min(named)[0] or wordy) or _stands_out(cells[top:], numeric)
    if not has_header:
        # A first row that is short or sparse is still data, unless it is a title.
        top = next((at for at in range(top) if filled[at] > 1 and not is_wordy(cells[at])), top)
        return Layout(None, length, top, top, False)
    header, below = cells[top], cells[top + 1 :]
    if may_name_rows and below and {_extent(row) for row in below} == {len(header) + 1}:
        header = ["", *header]  # as R writes a table
    width = max(_extent(header), *(min(len(header), _extent(row)) for row in [header, *below]))
    has_units = len(below) > 3 and len(numeric) > 1 and _holds_units(below[0], numeric)
    return Layout(header[:width], width, top + 1 + has_units, top, has_units)


def _extent(row: Sequence[Any]) -> int:
    return max(at for at, cell in enumerate(row) if not is_blank(cell)) + 1


def _is_figure(cell: Any) -> bool:
    readings = spelling.number(cell, "."), spelling.number(cell, ","), spelling.seconds(cell, None)
    return any(reading is not None for reading in readings)


def _numeric_columns(rows: list[Sequence[Any]]) -> list[int]:
    columns = itertools.zip_longest(*rows[-30:])
    filled = ([cell for cell in column if not spelling.is_gap(cell)] for column in columns)
    return [at for at, own in enumerate(filled) if 2 * sum(map(_is_figure, own)) > len(own)]


def _holds_units(row: Sequence[Any], numeric: list[int]) -> bool:
    own = [row[at] for at in numeric if at < len(row) and not spelling.is_gap(row[at])]
    marks = {str(cell).strip() for cell in row}
    return (len(own) > 1 and not any(map(_is_figure, own))) or marks == {"", "-"}


def _stands_out(rows: list[Sequence[Any]], numeric: list[int]) -> bool:
    """Whether a first row with no words above numbers is a header all the same."""
    first = [folded(cell) for cell in rows[0]]
    if len(rows) == 1:
        return not any(map(_is_figure, rows[0]))
    numbers = [int(name) for name in first if name.isdecimal() and len(name) < 5]
    is_run = len(numbers) >= max(3, len(numeric)) and numbers == [
        *range(numbers[0], numbers[-1] + 1)
    ]
    if is_run and (1800 < numbers[0] < 2200 or numbers == [*range(len(first))]):
        return True  # years, or pandas' own names
    verdicts = []
    for at, name in enumerate(first):
        below = [folded(row[at]) for row in rows[1:] if at < len(row)]
        if at not in numeric and (2 * len(set(below)) <= len(below) or not numeric):
            verdicts.append(name not in below)
    return bool(verdicts) and all(verdicts)
