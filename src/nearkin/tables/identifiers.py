"""Columns that say which row or whose row it is. Their values measure nothing, and may be private.

One is known by its name (`customer_id`, `ssn`), by the form of its cells (an e-mail address), or by
whole numbers that never collide, as measured ones would. The order of the rows plays no part.
"""

import enum
import re

import numpy as np

from nearkin.base.arrays import Array, Floats
from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table
from nearkin.tables.sample import spread


class Identity(enum.Enum):
    UNIQUE = enum.auto()  # it names the row
    REPEATING = enum.auto()  # it names a customer, say, who has several rows
    CODE = enum.auto()  # it names one of a few kinds, as `region_id` does: a category


_PERSON = (
    "customer|cust|client|user|member|patient|subject|participant|respondent|person|employee|emp"
    "|student|applicant|passenger|account|acct|household|owner|driver|player|donor|visitor"
)
_THING = "order|invoice|ticket|transaction|policy|loan|case|record|serial|card|claim|session|item"
_SUFFIX = "id|uuid|guid|key|no|nr|num|number|code|ref"
# These match names as `name_words` spells them.
_ID = re.compile(
    rf"(.* )?(id|uuid|guid|nr|identifier)|id .*|id\d+|[pu]id|index|idx|key|rownames?"
    rf"|(.* )?({_PERSON}|{_THING}|product|movie|store) ?({_SUFFIX})"
)
_OF_A_PERSON = re.compile(rf"id|nr|(.* )?({_PERSON}) ?({_SUFFIX})")
_OF_A_KIND = re.compile(
    r"(.* )?(type|category|class|status|level|kind|genre|gender|sex|race|region|country|state"
    r"|city|source|disposition|method|channel|reason|colou?r|currency|language) id"
)
_PRIVATE = re.compile(
    r"(.* )?(ssn|social security|national insurance|nhs|mrn|iban|passport|e ?mail|(tele)?phone"
    r"|mobile|fax|credit card|ip|mac|imei|vin|licen[cs]e|username|login)"
    r"( (no|nr|num|number|address|addr|hash))?( ?\d)?"
    rf"|(first|last|full|given|family|sur|{_PERSON}) ?name"
)
_OF_THINGS = re.compile(
    r"(.* )?(title|headline|description|text|product|item|film|movie|book|song)( name)?"
)
_ROW_NUMBER = re.compile(r"|unnamed 0( \d)?|level 0|index level 0|row( (no|num|number))?|s?l? ?no")
_MEASURE = re.compile(
    r"(.* )?(day|doy|week|month|quarter|year|yr|date|time|timestamp|ts|t|hour|minute|second|period"
    r"|epoch|step|age|rank|price|cost|amount|income|salary|revenue|sales|total|population|size"
    r"|bytes|area|distance|depth|wavelength|score|value)s?( .*)?"
)
_PRIVATE_CELL = re.compile(
    r"[^@\s]+@[^@\s]+\.[^@\s.]+"  # an e-mail address
    r"|\d{3}-\d\d-\d{4}"  # a social security number
    r"|(\+\d{1,3}[ .-]?)?(\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}|\+\d{1,3}([ -]\d{2,8}){2,4}"
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}"  # a UUID or a digest
    r"|\d{4}([ -]\d{4}){3}|[A-Z]{2}\d\d( ?[A-Z\d]{4}){3,7}( ?[A-Z\d]{1,3})?",  # a card or an IBAN
    re.IGNORECASE,
)
_DIGITS = re.compile(r"\s*-?\d+(\.0*)?\s*")
MANY = 10  # distinct values; fewer under a name such as `store_id` are categories
LEAST_GROUPS = 3
# How many collisions a measured column of the same range would be expected to have. The chance
# that it has none is e to the minus that. Less will do for numbers that fill 0 to n evenly.
COLLISIONS, EVEN_COLLISIONS = 9.0, 4.6


def identity(table: Table, name: str) -> Identity | None:
    """What kind of identifier a column is, by its name or its cells; None if it is none."""
    column, words = table[name], name_words(name)
    is_first = name == next(iter(table.columns))
    is_unnamed = name == "column_1" and "column_2" not in table.columns  # in a file with a header
    counts_rows = bool(is_first and (is_unnamed or _ROW_NUMBER.fullmatch(words)))
    is_named = bool(_ID.fullmatch(words))
    if column.values.dtype.kind in "Mmb" or column.values.ndim > 1 or not _may_be_whole(column):
        return None
    values, rows = _distinct(column)
    if not len(values):
        return None
    numbers, repeats = _whole_numbers(values), len(values) < rows
    usual = Identity.REPEATING if repeats and len(values) >= LEAST_GROUPS else Identity.UNIQUE
    if numbers is None:
        cells = spread(values)
        are_private = [bool(_PRIVATE_CELL.fullmatch(str(cell).strip())) for cell in cells[:50]]
        if np.mean(are_private) > 0.5:
            return usual
        if not (is_named or _PRIVATE.fullmatch(words)) or _are_quantities(cells):
            return None
    is_distinct = len(values) >= max(3, 0.9 * rows)
    if _PRIVATE.fullmatch(words) and (is_distinct or len(values) >= MANY):
        # A column called `phone` or `email` may also count calls, or say what kind was used.
        is_long = numbers is None or np.median(numbers) >= 10_000
        return usual if is_long else None
    if is_named and not is_distinct and len(values) > 1:
        if words in ("index", "idx", "key"):  # as often a measured index, or a key in music
            return None
        least = LEAST_GROUPS if _OF_A_PERSON.fullmatch(words) else MANY
        return usual if len(values) >= least and not _OF_A_KIND.fullmatch(words) else Identity.CODE
    if is_named and is_distinct:
        return usual
    if numbers is None or len(table.columns) == 1:
        return None
    if counts_rows and len(values) >= max(3, rows / 10) and not _are_years(numbers):
        return Identity.UNIQUE  # it repeats only where tables were stacked
    if _MEASURE.fullmatch(words):
        return None
    # Whole numbers are floats for the sake of gaps. Otherwise floats are measurements.
    are_measured = values.dtype.kind == "f" and (rows == len(column) or numbers[-1] > 2**53)
    if table.is_named and not are_measured and _are_long_codes(numbers):
        return usual
    return Identity.UNIQUE if not repeats and _is_counter(numbers) else None


def is_personal(column: Column) -> bool:
    """Whether an identifier comes from the world, as a surname does, and not from a database."""
    cells = column.values[:20]
    are_addresses = 2 * sum(isinstance(cell, str) and "@" in cell for cell in cells) > len(cells)
    return are_addresses or bool(_PRIVATE.fullmatch(name_words(column.name)))


def may_name_people(read: Column) -> bool:
    """Whether a column of names has mostly different ones, under no header such as `title`."""
    labels, codes = read.coded()
    counts = np.bincount(codes, minlength=len(labels))[labels.astype(bool)]
    is_varied = 2 * np.count_nonzero(counts) > counts.sum()
    return bool(is_varied) and not _OF_THINGS.fullmatch(name_words(read.name))


def are_distinct_labels(read: Column) -> bool:
    """Whether a category has a label for nearly every row, and so can link none to another."""
    labels, codes = read.coded()
    counts = np.bincount(codes, minlength=len(labels))[labels.astype(bool)]
    return bool(np.count_nonzero(counts) >= 0.99 * counts.sum() and counts.sum() >= MANY)


def name_words(name: str) -> str:
    """`customerID`, `Customer-Id` and `customer #` as lower-case words with spaces between."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no")
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def _may_be_whole(column: Column) -> bool:
    """A quick test that spares most columns of measurements a sort."""
    if column.values.dtype.kind != "f":
        return True
    some = spread(column.values)
    return bool((np.floor(some) >= some).sum() == (some == some).sum())


def _distinct(column: Column) -> tuple[Array, int]:
    """The distinct values that are no gaps, and the number of rows that have one."""
    if column.codes is None:
        filled = column.values[column.values == column.values]
        # With counts NumPy sorts. Without, it hashes, which takes 30 times as long for many ids.
        return np.unique(filled, return_counts=True)[0], len(filled)
    counts = np.bincount(column.codes, minlength=len(column.values))
    is_filled = (counts > 0) & ~np.fromiter(map(spelling.is_gap, column.values), bool)
    return column.values[is_filled], int(counts[is_filled].sum())


def _whole_numbers(values: Array) -> Floats | None:
    """In order, if all values are such. Large ones lose their last digits."""
    if values.dtype == object and not all(_DIGITS.fullmatch(str(cell)) for cell in values):
        return None
    numbers = np.sort(values.astype(str).astype(float) if values.dtype == object else values * 1.0)
    return numbers if np.isfinite(numbers).all() and not (numbers % 1).any() else None


def _are_quantities(cells: Array) -> bool:
    """Whether most are fractions or dates, as under the name ID for an inner diameter."""

    def is_quantity(cell: object) -> bool:
        value = spelling.number(cell, ".") or spelling.number(cell, ",") or 0
        return bool(value % 1) or spelling.seconds(cell, None) is not None

    return 2 * sum(map(is_quantity, cells[:100])) > len(cells[:100])


def _are_years(numbers: Floats) -> bool:
    return bool(numbers[0] >= 1500 and numbers[-1] <= 2200)


def _are_long_codes(numbers: Floats) -> bool:
    """Whether all have about nine digits or more, equally many, and are not times since 1970."""
    low, high = float(numbers[0]), float(numbers[-1])
    if len(numbers) < MANY or low < 1e6 or not (numbers % 10).any():
        return False
    digits = len(f"{high:.0f}")
    scale = 10.0 ** (digits - 1)
    are_times = digits in (10, 13, 16, 19) and 0.3 * scale < low < high < 2.2 * scale
    are_stamps = digits in (10, 12, 14) and _are_years(numbers // 10 ** (digits - 4))
    # Leading zeros are lost in a tenth of all codes.
    is_even = (numbers >= scale).mean() >= 0.8
    return digits >= 9 and bool(is_even) and not are_times and not are_stamps


def _is_counter(numbers: Floats) -> bool:
    """Whether distinct whole numbers count rows, of which some may have been left out."""
    count, span = len(numbers), numbers[-1] - numbers[0] + 1
    if count < 20 or numbers[0] < 0 or span > 2**53:
        return False
    if np.gcd.reduce(np.diff(numbers).astype(np.int64)) % 5 == 0:  # a grid, or rounded amounts
        return False
    # A short run that starts far from 0 might be years or ages.
    starts_low = numbers[0] <= 1 + 5 * (span / count - 1)
    if not (starts_low or count >= 200 or numbers[0] > 2200) or 19e6 < numbers[0] < 21e6:
        return False
    # Kolmogorov and Smirnov's test, at 1%.
    unevenness = abs((numbers - numbers[0]) / span - np.arange(count) / count).max()
    is_even = starts_low and unevenness < 1.63 / count**0.5
    return bool(count * (count - 1) / (2 * span) >= (EVEN_COLLISIONS if is_even else COLLISIONS))
