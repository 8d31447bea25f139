"""Numbers, dates and gaps as people write them. A reader returns None for anything else."""

import datetime
import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable

import dateutil.parser

# Where a number or a date is expected. Among categories, most of these are real labels.
GAPS = frozenset(
    ["", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "–", "—", "."]
)
EMPTY = ("", "?")  # gaps in any column
EXCEL_ERRORS = frozenset(
    ["#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
)
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # as it would be written again
# Hours east of UTC. Names that stand for several zones, such as IST and BST, are not here. The
# North American ones are as in RFC 5322.
ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
ZONES |= {"UTC": 0, "GMT": 0, "UT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
ZONES |= {"EEST": 3, "MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}

_OPEN_ENDED = re.compile(r"\s*(?:(?:[<>]=?|[≤≥])\s*(.*\d.*)|(.*\d)\s?\+)\s*")
_ZONE_NAME = re.compile(r"\d:\d\d[^-+]*?\b(?![AP]M\b)([A-Z]{3,5})\s*$")
# dateutil reads GMT+0100 in POSIX's way, as an hour west. Everybody else means east.
# A zone's name after its offset adds nothing.
_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[-+]\d)|\s*\(.*\)$|(?<=[-+]\d{4}) [A-Z]{3,5}$")
_DRESSING = re.compile(r"^[$€£¥]\s*|(?<=^[-+])[$€£¥]|\s*[$€£¥%]$")
_SIGNS = str.maketrans({"−": "-", "’": "'"})
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
# In these, the mark cannot be one of thousands.
_PLAIN_FRACTIONS = {
    mark: re.compile(rf"-?(?:[0-9]+[{mark}](?:[0-9]{{4,}}|[0-9][0-9]?)|0[{mark}][0-9]{{3}})")
    for mark in ".,"
}
_PADDED = re.compile(r"\s*0\d+\s*")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NUMERIC_DAY = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
_DATE = re.compile(
    rf"(?P<day>{_NUMERIC_DAY.pattern.replace('2 ?', '3 ?')}|\d{{4}}[-/.]\d\d?[-/.]\d\d?"
    rf"|(?:[a-z]+,? )?(?:\d\d?(?:st|nd|rd|th|\.)?[- /]?{_MONTH}|{_MONTH} ?\d\d?(?:st|nd|rd|th)?)"
    r",?[- /]?(?:\d{4}|\d\d))(?:,?[ T]+(?P<time>\d\d?:\d\d.*))?",
    re.IGNORECASE,
)
_TIME = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?", re.IGNORECASE)
_WHOLE_MONTH = re.compile(r"[12]\d{3}-(0[1-9]|1[0-2])")
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_EPOCH = datetime.datetime(1970, 1, 1)


def is_gap(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().casefold() in GAPS)


def is_padded(cell: object) -> bool:
    """Whether this is a code such as 00420, whose zeros a number would lose."""
    return isinstance(cell, str) and _PADDED.fullmatch(cell) is not None


def number(cell: object, decimal: str) -> float | None:
    """A number or a duration in seconds; NaN for a gap."""
    if not isinstance(cell, str):
        if isinstance(cell, datetime.timedelta):
            return cell.total_seconds()
        if isinstance(cell, datetime.time):
            return cell.hour * 3600.0 + cell.minute * 60 + cell.second
        return math.nan if cell is None else float(cell) if hasattr(cell, "__float__") else None
    if "_" not in cell and (decimal == "." or "." not in cell):
        try:
            return float(cell.replace(decimal, "."))
        except ValueError:
            pass
    text, scale = cell.strip(), 100 if "%" in cell else 1
    if _TIME.fullmatch(text):
        moment = _parsed(text, False)
        return None if moment is None else number(moment.time(), decimal)
    if not _NUMBERS[decimal].fullmatch(text):
        if is_gap(text):
            return math.nan
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
        text = f"-{text[:-1]}" if text[-1] == "-" else text
        text = _DRESSING.sub("", f"-{text[1:-1]}" if text[0] + text[-1] == "()" else text)
        if not _NUMBERS[decimal].fullmatch(text):
            return None
    text = text.replace("," if decimal == "." else ".", "").replace(decimal, ".")
    return float(text.replace(" ", "").replace("'", "").replace(",", "")) / scale


def open_end(cell: object, decimal: str) -> float | None:
    """The limit in a cell such as 3+ or <0.5."""
    found = _OPEN_ENDED.fullmatch(cell) if isinstance(cell, str) else None
    return number(found[1] or found[2], decimal) if found else None


def is_open_ended(cell: object) -> bool:
    if not isinstance(cell, str) or not _OPEN_ENDED.fullmatch(cell):
        return False
    return open_end(cell, ".") is not None or open_end(cell, ",") is not None


def decimal_marks(cells: Iterable[object]) -> dict[str, int]:
    """How many of these can be read only with a decimal point, and only with a comma."""
    left = [cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)]
    counts = {}
    for mark, plain in _PLAIN_FRACTIONS.items():
        others = list(itertools.filterfalse(plain.fullmatch, left))
        counts[mark], left = len(left) - len(others), others
    for cell in left:
        marks = [mark for mark in counts if number(cell, mark) is not None]
        if len(marks) == 1:
            counts[marks[0]] += 1
    return counts


def day_first(cells: Iterable[object]) -> tuple[bool | None, str | None]:
    """Whether these dates put the day first, if they show it, and one that depends on it."""
    orders, doubtful, dates = set(), None, set()
    for cell in cells:
        if isinstance(cell, str) and (found := _NUMERIC_DAY.match(cell.strip())):
            first, second = int(found[1]), int(found[3])
            dates.add((first, second, found[0][found.end(3) :]))
            if max(first, second) > 12 or found[2] == ".":
                orders.add(second <= 12)
            elif first != second:
                doubtful = doubtful or cell
    if dates and not orders:
        # One day of every month is a run of months. The other way, it is a few days of January.
        firsts, seconds, years = (len(set(parts)) for parts in zip(*dates, strict=True))
        if min(firsts, seconds) == 1 and max(firsts, seconds) >= (4 if years > 1 else 12):
            orders.add(firsts == 1)
    return orders.pop() if len(orders) == 1 else None, doubtful


def unknown_zone(cells: Iterable[object]) -> str | None:
    """The name of a time zone in these dates that is not among `ZONES`."""
    found = (_ZONE_NAME.search(cell) for cell in cells if isinstance(cell, str))
    return next((each[1] for each in found if each and each[1] not in ZONES), None)


def seconds(cell: object, is_day_first: bool | None) -> float | None:
    """A date as seconds since 1970, in UTC if it names a zone; NaN for a gap."""
    if is_gap(cell):
        return math.nan
    if isinstance(cell, str):
        cell = _moment(cell.strip(), bool(is_day_first))
    if isinstance(cell, datetime.datetime):
        return cell.timestamp() if cell.tzinfo else (cell - _EPOCH).total_seconds()
    return (cell - _EPOCH.date()).total_seconds() if isinstance(cell, datetime.date) else None


def _moment(text: str, is_day_first: bool) -> datetime.datetime | None:
    text += "-01" if _WHOLE_MONTH.fullmatch(text) else ""
    found = _DATE.fullmatch(text)
    if not found:
        return None
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        day = _parsed(found["day"], is_day_first and not text[:4].isdigit())
        time = _parsed(_BEFORE_OFFSET.sub("", found["time"]), False) if found["time"] else _EPOCH
        return day and time and datetime.datetime.combine(day, time.timetz())


class _Years(dateutil.parser.parserinfo):  # type: ignore[misc]
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Two digits mean 1940 to 2039. dateutil's own range moves with today's date."""
        return year if year > 99 or century_specified else 1940 + (year - 40) % 100


_PARSER = dateutil.parser.parser(_Years())


def _offset(name: str | None, seconds: int | None) -> int | None:
    """A zone's seconds east of UTC. Left to itself, dateutil would ask the machine's own zone."""
    return 3600 * ZONES[name] if seconds is None and name in ZONES else seconds


@functools.lru_cache(2**17)  # a column has few distinct days and times of day
def _parsed(text: str, is_day_first: bool) -> datetime.datetime | None:
    try:
        found: datetime.datetime = _PARSER.parse(
            text, dayfirst=is_day_first, default=_EPOCH, tzinfos=_offset
        )
    except ValueError, OverflowError:
        return None
    return found


def folded(name: object) -> str:
    """A name without its letter case, spacing and Unicode spelling."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()


def same_label(label: str, match_case: bool = False) -> str:
    """The same for labels that differ in spacing, Unicode spelling, a last full stop or case."""
    text = " ".join(unicodedata.normalize("NFKC", label).rstrip("\0").split())
    text = text[:-1] if text.endswith(".") and text[-2:-1].isalnum() else text
    return text if match_case else text.casefold()


def loose(label: str) -> str | float:
    """The same for labels that another program would have written for the same value."""
    text = same_label(label)
    value = None if is_gap(text) else number(text.replace(",", "."), ".")
    return _TRUTHS.get(text, text) if value is None else value


def label(cell: object) -> str:
    """A category's name, the same whether it came as 1, 1.0 or " 1". A gap's is empty."""
    if isinstance(cell, str):
        return "" if (text := cell.strip()) in EMPTY else text
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)
