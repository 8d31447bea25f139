"""Files with one basket a line, as tables with a row for each item of each basket."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from nearkin.tables import spelling
from nearkin.tables.files import layout
from nearkin.tables.files.layout import Row
from nearkin.tables.files.source import Request
from nearkin.tables.roles import usual_column

HEADER = "basket", "item"
LEAST_IDS = 5  # rows; fewer may well start with items that occur nowhere else
_WITHIN_A_CELL = re.compile(r"[,;|]")
_NUMBERS = re.compile(r"\d+(\s+\d+)*")
_NAME = re.compile(
    r"((shopping )?(item|product|basket|transaction|order|user|customer)s?\W*)+(id)?"
)
_NUMBERED = re.compile(r"(\D*)(\d+)")

Rows = Callable[[], Iterator[Row]]  # which starts at the top of the file whenever it is called


def unfolded(request: Request, rows: Rows) -> tuple[Request, Rows]:
    """What to read in their place if the rows are baskets; otherwise the same."""
    options = request.options
    if options.baskets is False:
        return request, rows
    head = list(itertools.islice(rows(), layout.LOOKED_AT))
    if not options.baskets and any(_is_of_a_table(cells) for _, cells in head):
        return request, rows
    first_rows = [cells for _, cells in _filled(head)]
    has_header = options.header or (options.header is None and _has_header(first_rows))
    body = first_rows[has_header:]
    split = _splitter(body)
    body = list(map(split, body))
    is_counted = all(cells[0] == str(len(cells) - 1) for cells in body)
    has_ids = not is_counted and _start_with_ids(body)
    start = int(is_counted or has_ids)
    if not body or not (options.baskets or _are_baskets([cells[start:] for cells in body])):
        return request, rows

    def pairs() -> Iterator[Row]:
        yield 0, HEADER
        for line, cells in itertools.islice(_filled(rows()), has_header, None):
            cells = split(cells)
            basket = cells[0] if has_ids else str(line)
            yield from ((line, (basket, item)) for item in cells[start:])

    named = "its first cell" if has_ids else "its line"
    options.note(f"{request.label} is read as one basket a line, each named by {named}.")
    return replace(request, options=replace(options, header=True), wanted=HEADER), pairs


def _is_of_a_table(cells: Sequence[object]) -> bool:
    """Whether a row has a gap before its last cell, or names a user, an item and more."""
    are_blank = list(map(layout.is_blank, cells))
    names = list(map(str, cells))
    is_header = len(names) > 2 and usual_column("user", names) and usual_column("item", names)
    return bool(is_header) or are_blank != sorted(are_blank)


def _filled(rows: Iterable[Row]) -> Iterator[tuple[int, list[str]]]:
    """Without the empty cells that pad short baskets."""
    for line, cells in rows:
        if labels := list(filter(None, map(spelling.label, cells))):
            yield line, labels


def _has_header(rows: Sequence[list[str]]) -> bool:
    """Whether the first row is like `order, items` or `Item 1, Item 2, …`."""
    if len(rows) < 2:
        return False
    names = [spelling.folded(cell) for cell in rows[0]]
    if len(names) <= 2 and any(map(_NAME.fullmatch, names)):
        return True
    numbered = [_NUMBERED.fullmatch(name) for name in names[1:]]
    starts = {
        (found[1], int(found[2]) - at) if found else None for at, found in enumerate(numbered)
    }
    is_counting = len(names) > 2 and len(starts) == 1 and None not in starts
    return is_counting and not any(cell in rows[0][1:] for cells in rows[1:] for cell in cells[1:])


def _splitter(rows: Sequence[list[str]]) -> Callable[[list[str]], list[str]]:
    """What cuts a basket apart, if it is all in one cell: alone, or after the basket's id."""
    lasts, width = [cells[-1] for cells in rows], max(map(len, rows), default=0)
    if width == 1 or (width == 2 and len({cells[0] for cells in rows}) == len(rows)):
        if all(map(_NUMBERS.fullmatch, lasts)):
            return lambda cells: cells[:-1] + cells[-1].split()
        if 3 * sum(bool(_WITHIN_A_CELL.search(cell)) for cell in lasts) > len(lasts):
            return lambda cells: (
                cells[:-1] + list(filter(None, map(str.strip, _WITHIN_A_CELL.split(cells[-1]))))
            )
    return lambda cells: cells


def _start_with_ids(rows: Sequence[list[str]]) -> bool:
    firsts = {cells[0] for cells in rows}
    if len(firsts) < max(len(rows), LEAST_IDS) or any(len(cells) == 1 for cells in rows):
        return False
    return firsts.isdisjoint(cell for cells in rows for cell in cells[1:])


def _are_baskets(rows: Sequence[list[str]]) -> bool:
    """Whether lengths vary and items turn up in several places, as in no table of interactions."""
    lengths = [len(cells) for cells in rows]
    if max(map(lengths.count, set(lengths))) > 0.8 * len(rows):
        return False
    places: dict[str, set[int]] = {}
    for cells in rows:
        for place, cell in enumerate(cells):
            places.setdefault(cell, set()).add(place)
    # The first two places show nothing by themselves: a user may follow another user.
    least = min(2, max(lengths) - 1)
    moving = [cell for cell, own in places.items() if len(own) > 1 and max(own) >= least]
    # One number may be a user, an item and a rating, so numbers need more kinds of length.
    are_words = any(spelling.number(cell, ".") is None for cell in moving)
    return bool(moving) and len(set(lengths)) >= (2 if are_words else 4)
