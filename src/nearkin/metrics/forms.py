"""The arithmetic of a distance: a term for each column, and a way to join the terms into a total.

Each function here runs as it stands on NumPy arrays and, compiled, on numbers and SIMD vectors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# Stands for the total between two rows that share no column. It sorts after every real one.
UNDEFINED = 9e307
PARALLEL = 1e-30  # unit vectors this close, squared, differ only by rounding


@dataclass(frozen=True, repr=False)
class Form:
    """Kernels are compiled for one form at a time."""

    term: Callable[[Any, Any, Any], Any]  # of a row's value, the query's value and a power
    join: Callable[[Any, Any], Any]
    weighted: bool = False  # each term is multiplied by its column's weight

    def __repr__(self) -> str:
        return f"Form({self.term.__name__}, {self.join.__name__}, {self.weighted})"

    @property
    def is_max(self) -> bool:
        return self.join is _larger

    @property
    def is_square(self) -> bool:
        return self.term is _square

    @property
    def is_power(self) -> bool:
        return self.term is _power

    @property
    def is_product(self) -> bool:
        return self.term is _product

    @property
    def is_gap(self) -> bool:
        return self.term is _gap

    @property
    def skips_nan(self) -> bool:
        return self.term is _known_square


def _square(a: Any, b: Any, power: Any) -> Any:
    return (a - b) * (a - b)


def _gap(a: Any, b: Any, power: Any) -> Any:
    return abs(a - b)


def _power(a: Any, b: Any, power: Any) -> Any:
    return np.float_power(abs(a - b), power)  # unlike `power`, this is always the C library's


def _unequal(a: Any, b: Any, power: Any) -> Any:
    return (a != b) * 1.0


def _product(a: Any, b: Any, power: Any) -> Any:
    return a * b * -1.0


def _known_square(a: Any, b: Any, power: Any) -> Any:
    return np.fmax((a - b) * (a - b), 0.0)


def _sum(a: Any, b: Any) -> Any:
    return a + b


def _larger(a: Any, b: Any) -> Any:
    return np.fmax(a, b)


def known(a: Any, b: Any) -> Any:
    """1 where neither value is NaN."""
    return (a - b == a - b) * 1.0


def completed(total: Any, shared: Any, columns: Any) -> Any:
    """A total over the `shared` known columns, scaled up to all of them."""
    return np.fmin(total / shared * columns, UNDEFINED)


def cosine(total: Any) -> Any:
    """Cosine distance, from the squared distance between two unit vectors.

    Scaling to unit length disturbs the last few bits. They are rounded away, so that parallel rows
    are at exactly 0, orthogonal ones at exactly 1, and equal angles nearly always tie.
    """
    lifted = total * 129.0  # Veltkamp's split, which rounds to the nearest 46 bits
    return np.fmin((lifted - (lifted - total)) * 0.5, 2.0) * (total > PARALLEL)


SQUARES = Form(_square, _sum)
GAPS = Form(_gap, _sum)
WIDEST_GAP = Form(_gap, _larger)
POWERS = Form(_power, _sum)
UNEQUAL = Form(_unequal, _sum)
PRODUCTS = Form(_product, _sum)
KNOWN_SQUARES = Form(_known_square, _sum)
