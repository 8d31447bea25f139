"""Means, variances and covariances that do not depend on how the rows are ordered or divided.

A floating-point sum depends on its order, so these are sums of integers. A first pass finds each
column's `Extent`. The second rounds every value to a grid of 2⁵⁷ steps across that extent, which is
finer than float64 at its ends, and cuts the step's number into three digits. Products of digits are
small enough for float64 to add them exactly, in any order. Only the final quotients are rounded.
"""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.threads import pieces

DIGITS, BITS = 3, 19  # a digit lies within ±2¹⁸, so a product of two within ±2³⁶
CHUNK_CELLS = 2**14  # stays in cache, and is far below the 2¹⁷ products that float64 adds exactly
PRODUCT_ROWS = 1024  # a matrix product needs so many rows to run at speed
INT64_ROWS = 2**24  # so many rows' products fit a 64-bit sum
LEAST_EXPONENT = -600  # a column narrower than this power of 2 has no variance that float64 holds
SAMPLE_ROWS = 64


@dataclass(frozen=True)
class Extent:
    """Each column's least and greatest value, or NaN if it has none. `+` joins those of parts."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Array) -> Extent:
        whole = cls(*np.full((2, rows.shape[1]), np.nan))
        for part in pieces(len(rows), max(PRODUCT_ROWS, 4 * CHUNK_CELLS // rows.shape[1])):
            some = np.asfortranarray(rows[part]) if rows.shape[1] < 32 else rows[part]
            whole += cls(np.fmin.reduce(some), np.fmax.reduce(some))
        return whole

    def __add__(self, other: Extent) -> Extent:
        return Extent(np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    def grid(self) -> tuple[Floats, Numbers]:
        """Each column's centre, and an e such that its values lie within 2ᵉ of that."""
        centres = np.nan_to_num((self.low + self.high) / 2)
        reach = np.nan_to_num(np.fmax(self.high - centres, centres - self.low))
        return centres, np.maximum(np.frexp(reach)[1], LEAST_EXPONENT).astype(np.int64)


@dataclass(frozen=True)
class Moments:
    """Sums by column, in steps of the grid, as Python integers. `+` joins those of parts.

    NaN is left out, which makes sense only without the products of different columns.
    """

    extent: Extent  # of all the rows, not only of this part
    counts: Array
    sums: Array
    squares: Array  # for each column, or with `has_products` for each pair of columns

    @classmethod
    def of(cls, rows: Array, extent: Extent | None = None, *, has_products: bool = False) -> Self:
        """Those of at least one row. For a part of the rows, give the extent of the whole."""
        extent = extent or Extent.of(rows)
        parts = [_sums(rows[part], extent, has_products) for part in pieces(len(rows), INT64_ROWS)]
        return cls(extent, *(sum(own[1:], own[0]) for own in zip(*parts, strict=True)))

    def __add__(self, other: Moments) -> Moments:
        sums, squares = self.sums + other.sums, self.squares + other.squares
        return Moments(self.extent, self.counts + other.counts, sums, squares)

    def means(self) -> Floats:
        steps = (self.sums / np.maximum(self.counts, 1)).astype(np.float64)
        means: Floats = self.extent.grid()[0] + np.ldexp(steps, self._step_exponents())
        return means

    def spread(self, ddof: int) -> Floats:
        """The variances or the covariance matrix: (n Σxy − Σx Σy) / (n (n − ddof))."""
        counts, exponents = self.counts, self._step_exponents()
        across = np.s_[:, None] if self.squares.ndim == 2 else np.s_[:]
        scatter = counts * self.squares - self.sums * self.sums[across]
        steps = (scatter / np.maximum(counts * (counts - ddof), 1)).astype(np.float64)
        spread: Floats = np.ldexp(steps, exponents + exponents[across])
        return spread

    def _step_exponents(self) -> Numbers:
        return self.extent.grid()[1] - (DIGITS * BITS - 1)


def _sums(rows: Array, extent: Extent, has_products: bool) -> tuple[Array, Array, Array]:
    (centres, exponents), columns = extent.grid(), rows.shape[1]
    scales = np.ldexp(1.0, BITS - 1 - exponents)[:, None]
    counts, sums = np.full(columns, len(rows)), np.zeros((DIGITS, columns), np.int64)
    # Entry s holds the products of digits i and j with i + j = s, which share a place value.
    squares = np.zeros((2 * DIGITS - 1, columns, *[columns] * has_products), np.int64)
    for part in pieces(
        len(rows), max(CHUNK_CELLS // columns, PRODUCT_ROWS if has_products else 128)
    ):
        rest = np.array(rows[part].T, np.float64, order="C")
        rest -= centres[:, None]
        rest *= scales
        if (is_missing := np.isnan(rest)).any():
            counts -= is_missing.sum(axis=1)
            rest[is_missing] = 0
        digits = np.empty((DIGITS, *rest.shape))
        for digit in digits:
            rest -= np.rint(rest, out=digit)
            rest *= 2.0**BITS
        sums += digits.sum(axis=2).astype(np.int64)
        for i, j in itertools.combinations_with_replacement(range(DIGITS), 2):
            own = digits[i] @ digits[j].T if has_products else np.vecdot(digits[i], digits[j])
            squares[i + j] += (own if i == j else own + own.T).astype(np.int64)
    return counts.astype(object), _from_digits(sums), _from_digits(squares)


def _from_digits(digits: Numbers) -> Array:
    whole: Array = digits[0].astype(object)
    for digit in digits[1:]:
        whole = (whole << BITS) + digit.astype(object)
    return whole


def sample(rows: Array, start: int, total: int) -> Floats:
    """This part's share of an even sample of `total` rows. Its first row is number `start`."""
    step = max(1, total // SAMPLE_ROWS)
    return np.array(rows[-start % step :: step], np.float64)
