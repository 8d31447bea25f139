"""Long runs of regular lines, which Polars reads ten times as fast as the csv module does.

A block is read in this way only if the slow way would give the same cells and pass over nothing.
"""

import io
import re
from collections.abc import Collection, Sequence

import polars

from nearkin.tables import spelling
from nearkin.tables.frames import Column, ColumnLike

_EMPTY = r"^(?:[\s\x1c-\x1f]*$|\s*(?:[-=_]{3}|```))"  # or part of a ruled line
_DAY = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_TIME = r"[0-2][0-9]:[0-5][0-9]:[0-5][0-9]"
_ISO = {
    _DAY: "%Y-%m-%d",
    f"{_DAY} {_TIME}": "%Y-%m-%d %H:%M:%S",
    f"{_DAY}T{_TIME}": "%Y-%m-%dT%H:%M:%S",
}


def read_block(
    lines: list[str], separator: str, width: int, suspects: Collection[object]
) -> list[ColumnLike] | None:
    """The columns of text, if each line is one record and starts with none of the `suspects`."""
    text, mark = "".join(lines), rf"\x{ord(separator):02x}"
    cell = rf'(?:[^"\r\n{mark}]*|"(?:[^"\r\n]|"")*")'
    regular = rf"\A(?:{cell}(?:{mark}{cell}){{{width - 1}}}\r?\n)*\z"
    try:
        if text[0] == "\ufeff" or not polars.Series([text]).str.contains(regular)[0]:
            return None
        schema = dict.fromkeys(map(str, range(width)), polars.String)
        data = io.BytesIO(text.encode())
        frame = polars.read_csv(data, has_header=False, separator=separator, schema=schema)
    except polars.exceptions.PolarsError, UnicodeError:  # such as a pattern too large to compile
        return None
    columns = [own.fill_null("") if own.null_count() else own for own in frame.get_columns()]
    if len(frame) != len(lines) or columns[0].is_in(list(map(str, suspects))).any():
        return None
    is_empty = columns[0].str.contains(_EMPTY)
    for column in columns[1:]:
        if is_empty.any():
            is_empty &= column.str.contains(_EMPTY)
    return None if is_empty.any() else list(columns)


def joined(parts: Sequence[ColumnLike]) -> ColumnLike:
    return polars.concat([polars.Series("", part, polars.String) for part in parts], rechunk=True)


def may_be_codes(cells: polars.Series) -> bool:
    """Whether any cell has leading zeros, or more digits than a float holds, as in 007."""
    return bool(cells.str.contains(r"^[-+]?(0[0-9]|[0-9]{16})").any())


def as_numbers(name: str, cells: polars.Series, may_have_points: bool) -> Column | None:
    """None unless every cell is a plain number or empty."""
    if spelling.number(first := _first(cells), ".") is None:
        return None
    for dtype in [polars.Int64] * ("." not in first) + [polars.Float64] * may_have_points:
        if _lost_nothing(numbers := cells.cast(dtype, strict=False), cells):
            return Column(name, numbers.to_numpy())
    return None


def as_dates(name: str, cells: polars.Series) -> Column | None:
    """None unless every cell is empty, or a date in the same one of the commonest ISO forms."""
    first = _first(cells)
    for pattern, form in _ISO.items():
        if re.fullmatch(pattern, first) and cells.str.contains(f"^(?:{pattern})?$").all():
            dates = cells.str.to_datetime(form, time_unit="us", strict=False)
            if _lost_nothing(dates, cells):
                return Column(name, dates.to_numpy())
    return None


def _first(cells: polars.Series) -> str:
    """The first filled cell near the top. It can rule out a reading of the whole column."""
    return next(filter(None, cells.head(100).to_list()), "")


def _lost_nothing(read: polars.Series, cells: polars.Series) -> bool:
    """Whether only empty cells were read as gaps."""
    return not read.null_count() or read.null_count() == (cells == "").sum()
