"""Numbers such as -999, which many files write for a gap."""

import re

import numpy as np

from nearkin.base.arrays import Floats
from nearkin.tables import spelling
from nearkin.tables.sample import spread

# All nines, a 16-bit limit, or a round negative number. -1 and -100 are too often real.
_CODE = re.compile(r"-9|-?99+(\.9+)?|-3276[78]|-(?!100$)[1-9]00+")
LEAST_VALUES = 5  # distinct ones beside the code, which show what the column's range is
STEPS = 10  # a negative code lies at least so many of the column's steps below its values


def likely_code(values: Floats) -> float | None:
    """The least or greatest value, if it looks like a code, recurs, and lies far from the rest."""
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    for end, sign in zip(map(float, ends), (-1, 1), strict=True):
        if not _CODE.fullmatch(spelling.label(end)) or end * sign < 0 or (values == end).sum() < 2:
            continue
        rest = np.unique(values[(values != end) & (values == values)])
        if len(rest) < LEAST_VALUES:
            continue
        if sign > 0 and np.mean([spelling.label(value)[-1] == "9" for value in spread(rest)]) > 0.5:
            continue  # among prices such as 199 and 4.99, 999 is one more
        gap = abs(end - rest[0 if sign < 0 else -1])
        is_only_negative = sign < 0 <= rest[0] and gap > STEPS * np.median(np.diff(rest))
        if is_only_negative or gap > np.ptp(rest):
            return end
    return None
