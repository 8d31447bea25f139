"""Tell copies of a row from rows that recur by nature.

A copy comes from a merge gone wrong, or from oversampling. No new row will match it, so a score
must not count on it. A row that recurs by nature, as in a table of a few categories, will come
again, and a score that hid it would be too low.

Equal rows with equal targets are copies if chance does not explain them, unless the table shows in
another way that its rows recur: equal rows often differ in their target, or nearly every row comes
many times.
"""

import numpy as np

from nearkin.base.arrays import Array, Floats, Mask, Numbers
from nearkin.tables.frames import Column, row_numbers

FEWEST_ROWS = 10  # a smaller table shows nothing about chance
RELATED = 10  # related columns make equal rows about so many times likelier than independent ones
DISAGREEING = 0.05  # the share of sets of equal rows whose targets may differ, if they are copies
OFTEN, LONE = 8, 0.05  # rows recur if a set has so many on average, and under this share are alone
PATTERN = 20  # so many sets do not all have sizes with a common factor by chance


def originals(columns: list[Column], targets: Array) -> Numbers:
    """For each row, the row that it is a copy of; its own number if it is no copy."""
    everyone = np.arange(len(targets))
    sets = _equal_sets(columns, len(targets)) if len(targets) >= FEWEST_ROWS else everyone
    _, firsts, sets, sizes = np.unique(sets, True, True, True)
    if len(firsts) == len(everyone):
        return everyone
    _, labels = np.unique(targets, return_inverse=True)
    _, leaders, pairs, counts = np.unique(sets * (labels.max() + 1) + labels, True, True, True)
    agrees = np.bincount(sets[leaders]) == 1
    is_copied = _copied_sets(columns, firsts, sizes, agrees)[sets]
    # Where every row comes g times over, the whole table was repeated. Each g rows are one.
    is_short = len(counts) >= PATTERN and counts.mean() < OFTEN
    repeats = int(np.gcd.reduce(counts)) if is_short else 1
    by_pair = np.argsort(pairs, kind="stable")
    found = np.empty_like(everyone)
    found[by_pair] = by_pair[everyone - everyone % repeats]
    return np.where(is_copied, leaders[pairs], found)


def _equal_sets(columns: list[Column], count: int) -> Numbers:
    """A number for each row that equal rows share. It stops as soon as all rows differ."""
    rows, sets = np.arange(count), np.zeros(count, np.int64)
    for column in columns:
        codes = np.unique(_keys(column)[rows], return_inverse=True)[1]
        _, sets, sizes = np.unique(sets * count + codes, return_inverse=True, return_counts=True)
        rows, sets = rows[sizes[sets] > 1], sets[sizes[sets] > 1]
        if not len(rows):
            break
    numbers = np.arange(count) + count
    numbers[rows] = sets
    return numbers


def _keys(column: Column) -> Array:
    """One value for each row, equal where the cells are."""
    if column.values.ndim > 1:  # a place or a vector
        return row_numbers(column.values)
    return column.values if column.codes is None else column.codes


def _copied_sets(columns: list[Column], firsts: Numbers, sizes: Numbers, agrees: Mask) -> Mask:
    """Which sets of equal rows hold copies, from each one's first row, size and targets."""
    is_copied = sizes > 1
    is_pattern = len(sizes) >= PATTERN and not np.ptp(sizes)
    if sizes.mean() >= OFTEN and (sizes == 1).sum() < LONE * sizes.sum() and not is_pattern:
        return np.zeros(len(sizes), bool)
    expected = _matches_by_chance(columns, firsts[is_copied], sizes[is_copied])
    is_copied[sizes > 1] = RELATED * expected < is_copied.mean()
    return is_copied & bool((is_copied & ~agrees).sum() <= DISAGREEING * is_copied.sum())


def _matches_by_chance(columns: list[Column], rows: Numbers, sizes: Numbers) -> Floats:
    """How many rows would equal each of these if the columns were independent: n × Π share."""
    count = len(columns[0])
    expected = np.full(len(rows), float(count))
    for column in columns:
        _, codes, counts = np.unique(_keys(column), return_inverse=True, return_counts=True)
        # A number that only these rows have is a measurement, which would hardly come again.
        others = counts[codes[rows]] - (sizes - 0.01 if column.codes is None else 0)
        expected *= others / count
        if expected.max() < 1e-12:
            break
    return expected
