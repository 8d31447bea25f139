"""Estimates of the distances from a block of rows to a batch of queries, in NumPy and SciPy.

An estimate need not be a distance: it need only tell, under a proven bound, which rows cannot be
in an answer. `PairwiseEngine` measures the others exactly.
"""

import sys
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from nearkin.base.arrays import Array, Floats
from nearkin.base.threads import pieces
from nearkin.engines.contract import Rows
from nearkin.metrics.forms import PARALLEL, UNDEFINED, UNEQUAL
from nearkin.metrics.table import Ending, Metric

BLUR = 2.0**-34  # totals that give the same distance differ by far less than this share
KEPT_CELLS = 2**22  # up to here, rows that have been made ready for estimates are kept
CENTRE_ROWS = 64  # a sample of this many gives the centre
FLOAT32_SQUARES = 1e30  # no product of two vectors with smaller squared norms overflows float32


class ImpreciseError(Exception):
    """float32 cannot tell these rows apart, or cannot hold them."""


def reach_of(metric: Metric, radius: float) -> float:
    """A total that no row within this distance exceeds."""
    power = {Ending.SQUARE_ROOT: 2, Ending.ARC: 2, Ending.ROOT: metric.power}.get(metric.ending, 1)
    scale = 2.0 if metric.ending == Ending.COSINE else metric.divisor
    with np.errstate(over="ignore"):
        return float(blurred(metric, scale * np.float64(radius) ** power))


def blurred(metric: Metric, totals: Array | np.float64) -> Array:
    """Upper bounds on the totals that give no greater distances than these."""
    floor = 2 * PARALLEL if metric.ending == Ending.COSINE else 1e-300
    return np.asarray(totals + np.abs(totals) * BLUR + floor)


def set_distances(shared: Array, sizes: Array) -> Floats:
    """Jaccard distance, from the members that two sets share and the sum of their sizes."""
    return np.asarray((sizes - 2.0 * shared) / np.maximum(sizes - shared, 1.0), np.float64)


class Estimator(ABC):
    """Estimates for one set of rows. Any number of threads may use it."""

    def __init__(self, rows: Rows, metric: Metric) -> None:
        self.metric, self._rows, self._columns = metric, rows, rows.values.shape[1]

    def rows(self, block: slice) -> Array:
        """These rows, as `estimate` takes them."""
        if self._rows.values.size > KEPT_CELLS:
            return self._ready(self._rows.wide(block))
        return self._kept[block]

    @cached_property
    def _kept(self) -> Array:
        return self._ready(self._rows.wide())

    def _ready(self, rows: Floats) -> Array:
        return rows

    def queries(self, queries: Floats) -> Array:
        """These queries, as `estimate` and `limits` take them."""
        return self._ready(queries)

    @abstractmethod
    def estimate(self, rows: Array, queries: Array) -> Array:
        """A C-contiguous array of shape (rows, queries)."""

    def limits(self, queries: Array, kth: Floats, radius: float) -> Floats:
        """For each query, the largest estimate that a row of its answer can have.

        At least k rows have an estimate of at most `kth`. This version is for exact distances.
        """
        return np.asarray(np.minimum(kth, radius))


class Exact(Estimator):
    """The distances themselves, for a metric that has no shortcut."""

    def estimate(self, rows: Array, queries: Array) -> Array:
        totals, metric = np.empty((len(rows), len(queries))), self.metric
        if len(rows) > len(queries):
            for at, query in enumerate(queries):
                totals[:, at] = metric.totals(rows, query)
        else:
            for at, row in enumerate(rows):
                totals[at] = metric.totals(queries, row)  # every term is symmetric
        return metric.report(totals)


class Sets(Estimator):
    """Jaccard distances. float32 counts exactly up to 2^24, which is more than any width."""

    def _ready(self, rows: Floats) -> Array:
        return np.asarray((rows != 0).astype(np.float32))

    def estimate(self, rows: Array, queries: Array) -> Array:
        sizes = np.add.outer(rows.sum(axis=1, dtype=float), queries.sum(axis=1, dtype=float))
        return set_distances(rows @ queries.T, sizes)


class Gaps(Estimator):
    """SciPy's totals for Manhattan, Chebyshev and Hamming distance.

    Their terms are ours and none is negative, so in any order they are out by a tiny share.
    """

    def estimate(self, rows: Array, queries: Array) -> Array:
        if len(queries) == 1 and "scipy.spatial" not in sys.modules:  # importing it takes longer
            return self.metric.totals(rows, queries[0])[:, None]
        from scipy.spatial.distance import cdist

        form, weights = self.metric.form, self.metric.weights
        assert form is not None
        if form == UNEQUAL:
            return np.asarray(cdist(rows, queries, "hamming") * self._columns)
        name = "chebyshev" if form.is_max else "cityblock"
        return np.asarray(cdist(rows, queries, name, w=weights))  # Chebyshev's are 0 or 1

    def limits(self, queries: Array, kth: Floats, radius: float) -> Floats:
        grown = 1 + (self._columns + 16) * 2.0**-50
        reach = np.minimum(blurred(self.metric, kth * grown), reach_of(self.metric, radius))
        return np.asarray(reach * grown)


class Products(Estimator):
    """One matrix product, for squared distances and inner products.

    Below, x and q are a row and a query, centred and stretched, and T is their exact total.
    Rounding moves any sum of their products by less than e(|x|² + |q|²), where e is `_error`,
    plus `_floor` for underflow.
    """

    def __init__(self, rows: Rows, metric: Metric, dtype: type[np.floating]) -> None:
        super().__init__(rows, metric)
        self._dtype, self._stretch = dtype, metric.stretch(self._columns)
        self._error = 2 * (self._columns + 16) * float(np.finfo(dtype).eps)
        heaviest = max(1.0, float(self._stretch.max())) ** 2
        self._floor = self._columns * (1e-36 if dtype is np.float32 else 1e-300) + 1e-300 * heaviest

    @cached_property
    def _centre(self) -> Floats:
        step = max(1, len(self._rows.values) // CENTRE_ROWS)
        sample = np.sort(self._rows.wide(slice(None, None, step)), axis=0)
        quarter = len(sample) // 4  # outliers would drag the mean away from every other row
        return np.asarray(sample[quarter : len(sample) - quarter].mean(axis=0))

    def _lifted(self, values: Floats, extra: int) -> tuple[Array, Floats]:
        """Centred values with room for more columns, and their squared norms."""
        lifted = np.empty((len(values), self._columns + extra), self._dtype)
        own = lifted[:, : self._columns]
        with np.errstate(over="ignore"):
            if self.metric.weights is None:
                np.subtract(values, self._centre, out=own, casting="same_kind")
            else:
                own[:] = (values - self._centre) * self._stretch
            squares = np.einsum("ij,ij->i", own, own)
        if self._dtype is np.float32 and not squares.max() < FLOAT32_SQUARES:
            raise ImpreciseError
        return lifted, squares


class Squares(Products):
    """The estimate is E = (1 − e)|x|² − 2x·q, so that L = E + (1 − e)|q|² is at most T.

    Also T ≤ L + 2e(|x|² + |q|²), and |x|² ≤ 2|q|² + 2T. Together, T ≤ (L + 6e|q|²) / (1 − 4e).
    So a far row loosens no bound but its own.
    """

    def _ready(self, rows: Floats) -> Array:
        lifted, squares = self._lifted(rows, 1)
        lifted[:, -1] = squares * (1 - self._error)
        return lifted

    def queries(self, queries: Floats) -> Array:
        lifted, squares = self._lifted(queries, 2)
        lifted[:, :-2] *= -2
        lifted[:, -2], lifted[:, -1] = 1, squares
        return lifted

    def estimate(self, rows: Array, queries: Array) -> Array:
        return np.asarray(rows @ queries[:, :-1].T)

    def limits(self, queries: Array, kth: Floats, radius: float) -> Floats:
        error, squares = self._error, queries[:, -1].astype(np.float64)
        upper = (kth + (1 + 5 * error) * squares + self._floor) / (1 - 4 * error)
        reach = np.minimum(blurred(self.metric, upper), reach_of(self.metric, radius))
        return np.asarray(reach - (1 - error) * squares + self._floor)


class InnerProducts(Products):
    """The estimate is −x·q, with no centre. It is within e|q| times the largest |x| of T."""

    @cached_property
    def _centre(self) -> Floats:
        return np.zeros(self._columns)

    @cached_property
    def _longest(self) -> float:
        values = self._rows.values
        return float(np.sqrt(np.einsum("ij,ij->i", values, values, dtype=float).max() + 1e-300))

    def _ready(self, rows: Floats) -> Array:
        return self._lifted(rows, 0)[0]

    def queries(self, queries: Floats) -> Array:
        return -self._ready(queries)

    def estimate(self, rows: Array, queries: Array) -> Array:
        return np.asarray(rows @ queries.T)

    def limits(self, queries: Array, kth: Floats, radius: float) -> Floats:
        norms = np.sqrt(np.einsum("ij,ij->i", queries, queries, dtype=float) + 1e-300)
        error = self._error * norms * self._longest + self._floor * (1 + norms + self._longest)
        return np.asarray(np.minimum(kth + error, radius) + error)


class KnownSquares(Squares):
    """`Squares` over the columns in which neither value is NaN, divided by their number c.

    With masks m and n, and zeros for NaN, the sum is x²·n − 2x·q + m·q². It has three terms for
    each column, so e is larger. The bounds are then those of `Squares`, each divided by c, and c is
    at least the query's known columns less the most gaps in any row.
    """

    def __init__(self, rows: Rows, metric: Metric, dtype: type[np.floating]) -> None:
        super().__init__(rows, metric, dtype)
        self._error = 2 * (2 * self._columns + 16) * float(np.finfo(dtype).eps)
        self._undefined = min(UNDEFINED / self._columns, float(np.finfo(dtype).max))

    @cached_property
    def _centre(self) -> Floats:
        step = max(1, len(self._rows.values) // CENTRE_ROWS)
        sample = np.sort(self._rows.wide(slice(None, None, step)), axis=0)  # NaN comes last
        middles = np.count_nonzero(sample == sample, axis=0) // 2
        return np.asarray(np.nan_to_num(sample[middles, np.arange(self._columns)]))

    @cached_property
    def _most_gaps(self) -> int:
        values = self._rows.values
        parts = pieces(len(values), KEPT_CELLS // self._columns)
        return max(int(np.isnan(values[part]).sum(axis=1).max()) for part in parts)

    def _ready(self, rows: Floats) -> Array:
        ready = np.empty((len(rows), 3, self._columns), self._dtype)
        is_gap = np.isnan(rows)
        with np.errstate(over="ignore"):
            centred = (rows - self._centre).astype(self._dtype, copy=False)
            centred[is_gap] = 0
            squares = centred * centred
        if self._dtype is np.float32 and not squares.max() < FLOAT32_SQUARES / self._columns:
            raise ImpreciseError
        ready[:, 0], ready[:, 1], ready[:, 2] = squares * (1 - self._error), centred, ~is_gap
        return ready.reshape(len(rows), -1)

    def queries(self, queries: Floats) -> Array:
        squares, centred, is_known = np.hsplit(self._ready(queries), 3)
        return np.hstack([is_known, -2 * centred, squares])

    def estimate(self, rows: Array, queries: Array) -> Array:
        totals = rows @ queries.T
        shared = rows[:, -self._columns :] @ queries[:, : self._columns].T
        with np.errstate(invalid="ignore"):
            totals /= shared
        if self._fewest_shared(queries).min() < 1:  # 0 / 0, where two rows share no column
            np.fmin(totals, self._undefined, out=totals)
        return np.asarray(totals)

    def _fewest_shared(self, queries: Array) -> Array:
        return np.asarray(queries[:, : self._columns].sum(axis=1) - self._most_gaps)

    def limits(self, queries: Array, kth: Floats, radius: float) -> Floats:
        error, squares = self._error, queries[:, -self._columns :].sum(axis=1, dtype=np.float64)
        squares /= np.maximum(self._fewest_shared(queries), 1)
        upper = (kth + 7 * error * squares + self._floor) / (1 - 4 * error)
        reach = reach_of(self.metric, radius) / self._columns
        return np.asarray(np.minimum(blurred(self.metric, upper), reach) + self._floor)


def estimator_for(rows: Rows, metric: Metric, dtype: type[np.floating]) -> Estimator:
    """The quickest for this metric. `dtype` is that of the product, if there is a choice."""
    form = metric.form
    if form is None:
        return Sets(rows, metric)
    if form.is_square or form.is_product:
        return (Squares if form.is_square else InnerProducts)(rows, metric, dtype)
    if form.skips_nan:
        return KnownSquares(rows, metric, dtype)
    return Gaps(rows, metric) if form.is_gap or form == UNEQUAL else Exact(rows, metric)
