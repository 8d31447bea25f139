"""Write a column's numbers with the digits that its spread warrants."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.base.arrays import Array

YEARS = 1000, 2400  # numbers that all lie in this range get no comma
MOST_PLACES = 20


@dataclass(frozen=True)
class Numerals:
    """Call it with a number to get its text.

    Examples
    --------
    >>> Numerals.of(np.array([51.5, 51.508]))(51.504321), Numerals.of(np.array([1950, 2020]))(1990)
    ('51.50432', '1990')
    """

    places: int  # after the point; zeros at the end are dropped
    has_commas: bool

    @classmethod
    def of(cls, values: Array) -> Self:
        """With three digits or more for the spread of most of these values."""
        known = values[np.isfinite(values)].astype(np.float64)
        if not len(known):
            return cls(0, True)
        low, first, last, high = np.quantile(known, [0, 0.1, 0.9, 1]).tolist()
        spread = last - first or high - low or abs(high) or 1
        places = max(0, 2 - math.floor(math.log10(min(spread, 1e300))))
        return cls(places, not YEARS[0] <= low <= high <= YEARS[1])

    def __call__(self, value: float) -> str:
        if self.places > MOST_PLACES or abs(value) >= 1e15:
            return f"{value:.4g}"
        text = f"{value:z{',' * self.has_commas}.{self.places}f}"
        return text.rstrip("0").rstrip(".") if self.places else text
