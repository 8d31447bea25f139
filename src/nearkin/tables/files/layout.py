"""Find the table among a file's rows: the header, and what to pass over above and below."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from nearkin.tables import spelling
from nearkin.tables.spelling import folded

Row = tuple[int, Sequence[object]]  # a line number and its cells
LOOKED_AT = 200  # rows
_RULE = re.compile(r"\s*([-=_]{3,}|```\w*|\x1a)\s*")  # DOS ends a file with \x1a
FOOTER = 12  # rows at the end that may be totals and footnotes
_FOOTNOTE = re.compile(r"[*©†]|# |(sources?|notes?|quelle)\s*:", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|[^\w?]+|\S{1,3}")
# The two rows below the names in Orange's files: each column's type, then its role.
_ORANGE_TYPES = {"continuous", "discrete", "string", "time", "c", "d", "s", "t"}
_ORANGE_ROLES = {"", "class", "meta", "ignore", "weight", "c", "m", "i", "w"}
CONVINCING = 5  # so many values add up to another by no coincidence
NUMBERED_NAMES = 8  # so many columns that hold 0, 1, 2 and so on are no coincidence


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_empty(cells: Sequence[object]) -> bool:
    """Whether a row holds nothing, or only a ruled line."""
    if cells and isinstance(cells[0], str) and cells[0][:1].isalnum():
        return False
    return all(is_blank(cell) or _RULE.fullmatch(str(cell)) for cell in cells)


def is_title(cells: Sequence[object], width: int, above: Iterable[Sequence[object]]) -> bool:
    """Whether a row is one piece of text, and hardly a record of which only that is known."""
    (at, first), *others = ((at, cell) for at, cell in enumerate(cells) if not is_blank(cell))
    if len(cells) < width:
        return not (others and is_figure(first))
    is_label = any(at < len(row) and row[at] == first for row in above)
    return not others and width > 2 and not is_figure(first) and not is_label


def footer_start(rows: list[Sequence[object]], width: int, is_total: Callable[[int], bool]) -> int:
    """Where a table's last rows stop being records: at a total, or at footnotes.

    A row with one cell could be an id with nothing known about it, so it has to read like a note.
    A row called Total could be the company, so `is_total` has to confirm it.
    """
    end = len(rows)
    for at in reversed(range(len(rows) if width > 1 else 0)):
        first, *others = (str(cell).strip() for cell in rows[at] if not is_blank(cell))
        if (_TOTAL.fullmatch(first) and others and is_total(at)) or (
            not others and _FOOTNOTE.match(first)
        ):
            end = at
        elif others:
            break
    return end


def sums_up(total: Sequence[object], above: Iterable[Sequence[object]]) -> bool:
    """Whether a row holds, in some column, the sum of several rows above it, but for rounding.

    A few values may add up by chance. Then a row with no gaps needs sums or means in most columns.
    """
    claims = {
        (at, mark): value
        for at, cell in enumerate(total)
        for mark in ".,"
        if (value := spelling.number(cell, mark)) and value == value
    }
    sums, counts = dict.fromkeys(claims, 0.0), dict.fromkeys(claims, 0)
    for cells in above:
        for at, mark in claims:
            value = spelling.number(cells[at], mark) if at < len(cells) else None
            if value and value == value:
                sums[at, mark] += value
                counts[at, mark] += 1
    ratios = {key: sums[key] / claims[key] for key in claims if counts[key] > 1}
    summed = [key for key in ratios if abs(ratios[key] - 1) < 2e-3]
    if not summed or any(map(is_blank, total)) or max(counts[key] for key in summed) >= CONVINCING:
        return bool(summed)
    averaged = [key for key in ratios if abs(ratios[key] / counts[key] - 1) < 2e-2]
    return 2 * len({at for at, _ in summed + averaged}) > len({at for at, _ in claims})


@dataclass(frozen=True)
class Layout:
    header: Sequence[object] | None
    width: int
    start: int  # the place of the first row of data
    titles: int  # rows passed over above the table
    units: int  # rows of words between the header and the records


def find_layout(
    rows: list[Row], wanted: Collection[str], has_header: bool | None, may_name_rows: bool
) -> Layout:
    """The header is the row that holds a wanted name, or else words above columns of numbers."""
    cells = [row for _, row in rows]
    filled = [len(row) - sum(map(is_blank, row)) for row in cells]
    usual = sorted(filled)[len(filled) // 2]
    full = [at for at, count in enumerate(filled) if 2 * count > usual]
    numeric = _numeric_columns(cells[full[0] + 1 :])
    names = {folded(name) for name in wanted if not name.isdecimal() or int(name) > max(filled)}

    def is_wordy(row: Sequence[object]) -> bool:
        own = [row[at] for at in numeric if at < len(row) and not spelling.is_gap(row[at])]
        return 2 * sum(not is_figure(cell) for cell in own) > len(own)

    searched = full[: 50 if names else 1]
    named = [(-len(names.intersection(map(folded, cells[at]))), at) for at in searched]
    length = Counter(map(len, cells)).most_common(1)[0][0]
    even = [at for at in full if len(cells[at]) >= length] or full
    wordy = [at for at in even[:3] if is_wordy(cells[at]) and filled[at] >= usual - 1]
    top = min(named)[1] if min(named)[0] else (wordy or even)[0]
    if has_header is None:
        has_header = bool(min(named)[0] or wordy) or _stands_out(cells[top:], numeric, wanted)
    if not has_header:
        # A first row that is short or sparse is still data, unless it is a title.
        top = next((at for at in range(top) if filled[at] > 1 and not is_wordy(cells[at])), top)
        return Layout(None, length, top, top, 0)
    header, below = cells[top], cells[top + 1 :]
    if may_name_rows and below and {_extent(row) for row in below} == {len(header) + 1}:
        header = ["", *header]  # as R writes a table
    width = max(_extent(header), *(min(len(header), _extent(row)) for row in [header, *below]))
    units = _orange_rows(below, numeric) or int(_holds_units(below, numeric))
    return Layout(header[:width], width, top + 1 + units, top, units)


def _extent(row: Sequence[object]) -> int:
    return next(at for at in reversed(range(len(row))) if not is_blank(row[at])) + 1


def is_figure(cell: object) -> bool:
    return (
        spelling.number(cell, ".") is not None
        or spelling.number(cell, ",") is not None
        or spelling.seconds(cell, None) is not None
        or spelling.is_open_ended(cell)
    )


def _numeric_columns(rows: list[Sequence[object]]) -> list[int]:
    columns = itertools.zip_longest(*rows[-30:])
    filled = ([cell for cell in column if not spelling.is_gap(cell)] for column in columns)
    reads = functools.cache(is_figure)  # a word is slow to rule out, and labels recur
    return [at for at, own in enumerate(filled) if 2 * sum(map(reads, own)) > len(own)]


def _orange_rows(rows: list[Sequence[object]], numeric: list[int]) -> int:
    """How many of these rows belong to the header of one of Orange's files."""
    types, roles = ([folded(cell) for cell in row] for row in [*rows[:2], [""], [""]][:2])
    own = [types[at] for at in numeric if at < len(types)]
    are_types = all(cell in _ORANGE_TYPES or " " in cell or not cell for cell in types)
    are_roles = _ORANGE_ROLES.issuperset(roles)
    # Single letters may just as well be labels, unless they stand above numbers.
    is_sure = (
        {"continuous", "discrete"} & set(types) or "class" in roles or _ORANGE_TYPES & set(own)
    )
    return 1 + are_roles if are_types and is_sure and len(rows) > 2 else 0


def _holds_units(rows: list[Sequence[object]], numeric: list[int]) -> bool:
    """Whether the first row has words above numbers, and nothing that a record would have."""
    if len(rows) < 3:
        return False
    cells = {at: str(cell).strip() for at, cell in enumerate(rows[0]) if not spelling.is_gap(cell)}
    words = [cell for at, cell in cells.items() if at in numeric]
    if any(map(is_figure, words)) or not spelling.EXCEL_ERRORS.isdisjoint(words):
        return False
    if any(
        str(row[at]).strip() == cells[at]
        for row in rows[1:]
        for at in cells
        if at < len(row) and row != rows[0]
    ):
        return False
    if len(words) == 1:
        return len(cells) == 1 and _UNIT.fullmatch(words[0]) is not None
    if len(set(words)) == 1 and len(cells) > len(words) and not _UNIT.fullmatch(words[0]):
        return False  # a label beside a placeholder, such as "unknown"
    are_dashes = {str(cell).strip() for cell in rows[0]} == {"", "-"}
    return len(rows) > 3 and len(numeric) > 1 and (len(words) > 1 or are_dashes)


def _stands_out(rows: list[Sequence[object]], numeric: list[int], wanted: Collection[str]) -> bool:
    """Whether a first row with no words above numbers is a header all the same."""
    first = [folded(cell) for cell in rows[0]]
    if len(rows) == 1:
        return not any(map(is_figure, rows[0]))
    numbers = [int(name) for name in first if name.isdecimal() and len(name) < 5]
    is_run = len(numbers) >= max(3, len(numeric)) and numbers == [
        *range(numbers[0], numbers[-1] + 1)
    ]
    others = [spelling.number(cell, ".") or 0 for row in rows[1:] for cell in row]
    if is_run and 1800 < numbers[0] < 2200 and not all(1800 < value < 2200 for value in others):
        return True  # years
    if is_run and numbers[0] == 0 and len(numbers) >= len(first) - (first[0] == ""):
        # These are pandas' own names, or else a record like any other.
        is_likely = len(numbers) >= NUMBERED_NAMES or any(map(str.isdecimal, wanted))
        if first[0] == "" or (is_likely and any(value % 1 for value in others)):
            return True
    # Numbers that are names, such as wavelengths, come in order.
    figures = [spelling.number(first[at], ".") or 0 for at in numeric if at < len(first)]
    is_ordered = len(figures) > 1 and figures in (sorted(set(figures)), sorted(set(figures))[::-1])
    if figures and not is_ordered and not all(1800 < figure < 2200 for figure in figures):
        return False
    verdicts = []
    for at, name in enumerate(first):
        below = [folded(row[at]) for row in rows[1:] if at < len(row)]
        if at not in numeric and (2 * len(set(below)) <= len(below) or not numeric):
            verdicts.append(name not in below)
    return bool(verdicts) and all(verdicts)
